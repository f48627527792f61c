"""Builds programs on an exported header."""

import ctypes
from pathlib import Path

from explorer import Problem
from explorer.candidates.small.settings import first_settings
from explorer.export import cpp
from explorer.native.calls import Shape, shape_of
from explorer.plans.guards import served_by
from tests import cxx
from tests.fakes.libraries import built

HERE = Path(__file__).parent
LINEAR = Problem(4096, 16, 4096, dtype="bf16", layout="TN")  # the two problems of use_plan.cu
SMALL = Problem(5, 5, 5, 100_000)
SMALL_KERNEL = first_settings(SMALL)[0]


def build_use_plan(folder, architecture, libraries=None):
    """Against the plan.hpp in `folder`. That program was written for the first release, and is never changed."""
    flags = [f"-arch={architecture}", f"-I{folder}", *cxx.link_flags(libraries)]
    cxx.nvcc(HERE / "use_plan.cu", "-o", folder / "use_plan", *flags)
    return folder / "use_plan"


class Shim:
    """A plan's header as a library that Python can call. Its entries are named by their numbers."""

    def __init__(self, stored, folder, fake=False, architecture="native"):
        folder.mkdir(exist_ok=True)
        (folder / "plan.hpp").write_text(cpp.header(stored, list(served_by(stored)))[0])
        common = ["-shared", f"-I{folder}", "-o", folder / "shim.so"]
        if fake:
            linking = [built() / "libfake.so", f"-Wl,-rpath,{built()},-Bsymbolic"]
            cxx.gxx("-fPIC", "-fvisibility=hidden", *common, HERE / "shim.cpp", HERE / "fake_runtime.cpp", *linking)
        else:
            libraries = cxx.link_flags(Path(stored.environment.cublaslt_file.split(", ")[0]).parent)
            cxx.nvcc(
                "-x",
                "cu",
                f"-arch={architecture}",
                "-Xcompiler=-fPIC,-fvisibility=hidden",
                *common,
                HERE / "shim.cpp",
                *libraries,
            )
        self._library = ctypes.CDLL(str(folder / "shim.so"))

    def run(self, problem, a, b, c, scalars=0, on_device=False, c_in=0, bias=0, scales=(0, 0)):
        """The number of the pick that ran, if one did."""
        beta = scalars and scalars + problem.scale_type.size
        words = (ctypes.c_int64 * len(Shape._fields))(*shape_of(problem))
        pointers = (ctypes.c_void_p * 9)(a, b, c, bias, *scales, scalars, beta, c_in)
        number = self._library.run_product(
            words, pointers, ctypes.c_double(problem.alpha), ctypes.c_double(problem.beta), on_device
        )
        assert number >= -1, f"cuBLAS status {-number - 100}"
        return None if number < 0 else number


_SHIMS = {}


def shim_for(stored, folder, fake=False):
    if folder not in _SHIMS:
        _SHIMS[folder] = Shim(stored, folder, fake)
    return _SHIMS[folder]
