"""The driver and the cuBLASLt that this process has loaded, for the runtime to call."""

import ctypes
from functools import cache
from pathlib import Path

from explorer.gpu.cublas.libraries import loaded_files
from explorer.native.runtime import Api


@cache
def process_api(version: str) -> Api:
    """Return the loaded driver and cuBLASLt. Of two releases, take the one with the major number of `version`."""
    if not loaded_files("libcublasLt.so"):  # CuPy loads it only at its first GEMM
        from cuda.pathfinder import load_nvidia_dynamic_lib

        load_nvidia_dynamic_lib("cublasLt")
    wanted = f"libcublasLt.so.{version.partition('.')[0]}"
    return _api_of(max(loaded_files("libcublasLt.so"), key=lambda file: Path(file).name.startswith(wanted)))


@cache
def _api_of(file: str) -> Api:
    return Api(ctypes.CDLL("libcuda.so.1"), ctypes.CDLL(file))
