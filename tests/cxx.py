"""Finds what an exported header needs to be compiled, and builds the program that uses one."""

import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from explorer import Problem
from explorer.candidates.small.settings import first_settings

LINEAR = Problem(4096, 16, 4096, dtype="bf16", layout="TN")  # the two problems of gpu/use_plan.cu
SMALL = Problem(5, 5, 5, 100_000)
SMALL_WAY = first_settings(SMALL)[0]
WARNINGS = ["-Wall", "-Wextra", "-Wshadow", "-Werror"]
NVCC = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")


def run(*command) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@cache
def toolkit() -> Path | None:
    """nvcc may be a wrapper script, so it is asked where it lives."""
    if not NVCC:
        return None
    steps = subprocess.run([NVCC, "--dryrun", "-x", "cu", "-c", "/dev/null"], capture_output=True, text=True).stderr
    return next((Path(line.partition("=")[2]) for line in steps.splitlines() if line.startswith("#$ TOP=")), None)


@cache
def cublas() -> Path | None:
    """The folder whose include/ has cuBLAS's headers: the toolkit, or a wheel."""
    wheels = [folder for path in sys.path for folder in sorted(Path(path).glob("nvidia/cu*"))]
    found = (folder for folder in (toolkit(), *wheels) if (folder / "include/cublasLt.h").exists())
    return next(found, None) if toolkit() else None


def include_flag() -> str:
    """Searched last, since a wheel's runtime headers need not be of nvcc's release."""
    return f"-idirafter{cublas() / 'include'}"


def link_flags(folder: Path | None = None) -> list[str]:
    """Wheels have no unversioned libcublasLt.so for -lcublasLt to find."""
    library = min((folder or cublas()).glob("libcublasLt.so.*" if folder else "lib*/libcublasLt.so.*"))
    names = (library.name, library.name.replace("Lt", ""))
    return [f"-L{library.parent}", *(f"-l:{name}" for name in names), "-Xlinker", f"-rpath={library.parent}"]


def build_use_plan(folder: Path, architecture: str, libraries: Path | None = None) -> Path:
    """Against the plan.hpp in `folder`."""
    source, program = Path(__file__).parent / "gpu" / "use_plan.cu", folder / "use_plan"
    flags = ["-std=c++17", f"-arch={architecture}", f"-I{folder}", "-Xcompiler", include_flag()]
    run(NVCC, *flags, source, "-o", program, *link_flags(libraries))
    return program
