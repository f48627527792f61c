"""Finds what C++ tests need to be compiled, and builds them."""

import fcntl
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from itertools import chain
from pathlib import Path

import pytest

WARNINGS = ["-Wall", "-Wextra", "-Wshadow", "-Werror"]
WHEELS = [folder for path in sys.path for folder in sorted(Path(path).glob("nvidia/cu*"))]
NVCC = next(
    filter(None, map(shutil.which, ["nvcc", "/usr/local/cuda/bin/nvcc", *(x / "bin/nvcc" for x in WHEELS)])), None
)


def run(*command, **options) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]
    return done.stdout


@cache
def toolkit() -> Path | None:
    """nvcc may be a wrapper script, so it is asked where it lives."""
    if not NVCC:
        return None
    steps = subprocess.run([NVCC, "--dryrun", "-x", "cu", "-c", "/dev/null"], capture_output=True, text=True).stderr
    return next((Path(line.partition("=")[2]) for line in steps.splitlines() if line.startswith("#$ TOP=")), None)


@cache
def cublas() -> Path:
    """The folder whose include/ has cuBLAS's headers: the toolkit, or a wheel. Else the test is skipped."""
    if shutil.which("g++") and toolkit():
        for folder in (toolkit(), *WHEELS):
            if (folder / "include/cublasLt.h").exists():
                return folder
    pytest.skip("no g++, nvcc or cuBLAS headers")


def include_flag() -> str:
    """Searched last, since a wheel's runtime headers need not be of nvcc's release."""
    return f"-idirafter{cublas() / 'include'}"


def link_flags(folder: Path | None = None) -> list[str]:
    """Wheels have no unversioned libcublasLt.so for -lcublasLt to find."""
    library = max((folder or cublas()).glob("libcublasLt.so.??" if folder else "lib*/libcublasLt.so.??"))
    names = (library.name, library.name.replace("Lt", ""))
    return [f"-L{library.parent}", *(f"-l:{name}" for name in names), "-Xlinker", f"-rpath={library.parent}"]


def gxx(*arguments) -> str:
    return run("g++", include_flag(), "-std=c++17", *WARNINGS, "-isystem", toolkit() / "include", *arguments)


def joined(sources, path: Path) -> Path:
    """Write one file for several, since most of a compiler's time goes to the headers that all of them include."""
    macros = {source: re.findall(r"^#define (\w+)", source.read_text(), re.MULTILINE) for source in sources}
    lines = [[f'#include "{source}"', *(f"#undef {name}" for name in names)] for source, names in macros.items()]
    path.write_text("\n".join(['#pragma GCC diagnostic ignored "-Wsubobject-linkage"', *chain(*lines), ""]))
    return path


def nvcc(*arguments) -> str:
    return run(NVCC, "-Xcompiler", include_flag(), "-std=c++17", f"-L{toolkit() / 'lib'}", *arguments)


@contextmanager
def building(folder: Path):
    """Whether the folder is still to be filled. Of the tests that run side by side, one does that."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield not (folder / "built").exists()
        (folder / "built").touch()
