"""Choosing a cuBLAS build, and telling which files a process has loaded. Imports no CUDA package."""

import ctypes
from pathlib import Path

from explorer.model.errors import InputError


def find_pair(given: Path) -> tuple[Path, Path]:
    """Return cuBLASLt and cuBLAS of one release: in a folder, its lib64 or lib, or beside the named libcublas."""
    if given.is_file() and given.name.startswith("libcublas.so"):
        places = [[given]]
    elif given.is_dir():
        places = [sorted(place.glob("libcublas.so.[0-9]*")) for place in (given, given / "lib64", given / "lib")]
    else:
        raise InputError(f"--cublas: {given} is not a folder, nor a libcublas.so.N")
    for files in places:
        both = ((file.with_name(file.name.replace("libcublas", "libcublasLt")), file) for file in files)
        pairs = [(lt, cublas) for lt, cublas in both if lt.exists()]
        majors = dict.fromkeys("".join(cublas.name.split(".")[2:3]) for _, cublas in pairs)
        if len(majors) > 1:
            raise InputError(f"--cublas: {given} holds cuBLAS {' and '.join(majors)}: name one, as in {files[0]}")
        if pairs:
            return pairs[0][0].resolve(), pairs[0][1].resolve()
    raise InputError(f"--cublas: {given} does not hold both libcublas.so.N and libcublasLt.so.N")


def preload(pair: tuple[Path, Path]) -> None:
    """Load the libraries before any CUDA import. An installed wheel beats LD_LIBRARY_PATH, but not a loaded one."""
    for path in pair:
        ctypes.CDLL(str(path), mode=ctypes.RTLD_GLOBAL)


def loaded_files(stem: str) -> list[str]:
    """Return the files mapped into this process whose names begin with `stem`."""
    lines = Path("/proc/self/maps").read_text(errors="replace").splitlines()
    paths = (line.split(maxsplit=5)[-1] for line in lines)
    return sorted({path for path in paths if path.rpartition("/")[2].startswith(stem)})
