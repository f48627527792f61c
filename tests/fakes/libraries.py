"""Builds the fake driver, cuBLASLt and cuBLAS of tests/fakes/cuda, and reads what they were asked to do."""

import ctypes
import hashlib
import os
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np

from explorer.candidates.kinds import program_of
from explorer.model.cache import cache_folder
from explorer.native.calls import Operands, query_of
from explorer.native.encoding import ANYWHERE, Guarded, encode
from explorer.native.runtime import Api, Route, Runtime
from tests import cxx
from tests.fakes.worker import QUICK, TARGET

SOURCES = Path(__file__).with_name("cuda")
KNOBS = (
    "out_of_memory",
    "other_gpu",
    "patches",
    "mps",
    "bad_image",
    "launch_fails",
    "check_status",
    "matmul_status",
    "old_code",
    "stub_kernels",
    "old_driver",
)
_CONTEXTS = count(1)


@cache
def built(*flags: str) -> Path:
    """A folder with the libraries under their real names, for 12 and 13; and with libfake.so, which is all in one."""
    digest = hashlib.sha256(repr([flags, *(path.read_bytes() for path in sorted(SOURCES.iterdir()))]).encode())
    folder = cache_folder("fakes") / digest.hexdigest()[:16]
    with cxx.building(folder) as is_needed:
        if is_needed:
            _build(folder, flags)
    return folder


def _build(folder, flags):
    parts = {"driver": ("state", "driver", "memory", "streams"), "lt": ("lt",), "classic": ("classic",)}
    objects = {name: folder / f"{name}.o" for name in parts}
    for name, stems in parts.items():
        source = cxx.joined([SOURCES / f"{stem}.cpp" for stem in stems], folder / f"{name}.cpp")
        cxx.gxx(*flags, "-fPIC", "-c", source, "-o", objects[name])

    def link(name, parts, *needs):
        (script := folder / f"{name}.map").write_text(f"{name} {{ global: cu*; fake_*; local: *; }};")
        linking = [f"-Wl,-soname,{name},--version-script={script},-rpath,{folder},--no-as-needed", *needs]
        cxx.gxx(*flags, "-shared", *(objects[part] for part in parts), *linking, "-o", folder / name)
        return folder / name

    link("libfake.so", objects, "-Wl,-Bsymbolic")
    driver = link("libcuda.so.1", ["driver"])
    for major in (12, 13):
        link(f"libcublas.so.{major}", ["classic"], link(f"libcublasLt.so.{major}", ["lt"], driver), driver)


def parse_log(text):
    """Each line as a dict, whose `call` is lt, classic or kernel."""
    lines = (line.split() for line in text.splitlines())
    return [
        {"call": call} | {name: int(x) if x.isdigit() else x for name, x in (pair.split("=") for pair in pairs)}
        for call, *pairs in lines
    ]


@cache
def _loaded():
    """Under a name of its own, so that nothing else in this process takes it for a driver."""
    library = ctypes.CDLL(os.fspath(built() / "libfake.so"))
    library.fake_get.restype, library.fake_take_log.restype = ctypes.c_int64, ctypes.c_char_p
    return library, Api(library, library)


class FakeLibraries:
    """In this process: with a new context, no fault, and an empty log."""

    def __init__(self):
        self.library, self.api = _loaded()
        self.set(**dict.fromkeys(KNOBS, 0), context=next(_CONTEXTS))
        self.take_log()

    def set(self, **knobs):
        for name, value in knobs.items():
            self.library.fake_set(name.encode(), ctypes.c_int64(value))

    def get(self, *names):
        return [self.library.fake_get(name.encode()) for name in names]

    def take_log(self):
        return parse_log(self.library.fake_take_log().decode())

    def run(self, problem, a, b, c, candidate=QUICK):
        """One call through the runtime, on NumPy arrays."""
        picks = [Guarded(problem, program_of(TARGET, problem, candidate))]
        route = Route(Runtime(encode(picks, ANYWHERE, {}).tobytes()), self.api, query_of(problem))
        alpha, beta = (np.array(x, problem.scale_type.aliases[0]) for x in (problem.alpha, problem.beta))
        a, b, c, at_alpha, at_beta = (x.ctypes.data for x in (a, b, c, alpha, beta))
        return route.launch(Operands(a, b, c, c, 0, 0, 0, at_alpha, at_beta, 0, 0, 0))

    def algos_run(self):
        return [line.get("algo", "kernel") for line in self.take_log()]
