"""Whether this machine has an NVIDIA driver. Needs no CUDA package, so the base install can ask."""

import ctypes
from contextlib import suppress
from pathlib import Path


def driver_cuda_version() -> int | None:
    """Return the driver's CUDA version, as 13000 for 13.0; 0 if it is unusable, and None if there is no driver."""
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0 if Path("/dev/nvidiactl").exists() else None
    version = ctypes.c_int()
    library.cuDriverGetVersion(ctypes.byref(version))
    return version.value


def open_first_gpu() -> None:
    """Make the first GPU's context, which lasts as long as the process. Its next user reports any failure."""
    with suppress(OSError):
        library = ctypes.CDLL("libcuda.so.1")
        if library.cuInit(0) == 0:
            library.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)


def has_driver() -> bool:
    return driver_cuda_version() is not None


def fitting_extra() -> str:
    """Return the extra of this package that fits the driver."""
    return "cu13" if (driver_cuda_version() or 0) >= 13000 else "cu12"
