"""The GPUs that a process may use. Needs no CUDA package, so a coordinator with the base install can ask."""

import ctypes
import subprocess
import sys
from uuid import UUID

_TIMEOUT_S = 180


def visible_gpus() -> list[str]:
    """Return the GPUs' UUIDs in CUDA's order. A child asks, since a process cannot fork safely after cuInit."""
    child = subprocess.run([sys.executable, "-I", __file__], capture_output=True, text=True, timeout=_TIMEOUT_S)
    return child.stdout.split()


def _print_uuids() -> None:
    library, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    if library.cuInit(0) or library.cuDeviceGetCount(ctypes.byref(count)):
        return
    for ordinal in range(count.value):
        device, uuid = ctypes.c_int(), ctypes.create_string_buffer(16)
        # The second version tells the MIG instances of one GPU apart.
        if library.cuDeviceGet(ctypes.byref(device), ordinal) or library.cuDeviceGetUuid_v2(uuid, device):
            return
        print(f"GPU-{UUID(bytes=uuid.raw)}")


if __name__ == "__main__":
    _print_uuids()
