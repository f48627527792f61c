"""Choosing a cuBLAS build, and telling which files a process has loaded. Imports no CUDA package."""

import ctypes
from pathlib import Path

from explorer.model.errors import InputError


def find_pair(folder: Path) -> tuple[Path, Path]:
    """cuBLASLt and cuBLAS of one major version, in `folder` or its lib64 or lib."""
    if not folder.is_dir():
        raise InputError(f"--cublas: {folder} is not a folder")
    for place in (folder, folder / "lib64", folder / "lib"):
        for cublas in sorted(place.glob("libcublas.so.[0-9]*"), key=lambda path: len(path.name)):
            lt = cublas.with_name(cublas.name.replace("libcublas", "libcublasLt"))
            if lt.exists():
                return lt.resolve(), cublas.resolve()
    raise InputError(f"--cublas: {folder} does not hold both libcublas.so.N and libcublasLt.so.N")


def preload(pair: tuple[Path, Path]) -> None:
    """Must precede every CUDA import. LD_LIBRARY_PATH loses to an installed wheel; a loaded library does not."""
    for path in pair:
        ctypes.CDLL(str(path), mode=ctypes.RTLD_GLOBAL)


def loaded_files(stem: str) -> list[str]:
    """The files mapped into this process whose names begin with `stem`."""
    lines = Path("/proc/self/maps").read_text(errors="replace").splitlines()
    paths = (line.split(maxsplit=5)[-1] for line in lines)
    return sorted({path for path in paths if path.rpartition("/")[2].startswith(stem)})
