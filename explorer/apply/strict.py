"""Whether a plan holds on this machine, asked before a program starts: python -m explorer.apply.strict PROGRAM.

It runs in a process of its own, since it opens a GPU and loads cuBLASLt. The plan comes on standard input.
"""

import ctypes
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from explorer.model.environment import Environment
from explorer.model.errors import ExplorerError
from explorer.native.encoding import encode
from explorer.native.runtime import Api, Runtime

_TIMEOUT_S = 180


def staleness_for(tuned_on: Environment, program: str, environment: Mapping[str, str]) -> str:
    """Return how this machine differs from the plan's, or nothing if the plan holds on some GPU and library."""
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__, program],
        input=encode([], tuned_on, {}).tobytes(),
        env={**environment, "PYTHONPATH": ":".join(path or "." for path in sys.path)},
        capture_output=True,
        timeout=_TIMEOUT_S,
    )
    if done.returncode:
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ExplorerError(f"the plan could not be checked: {last_line}")
    return done.stdout.decode(errors="replace").strip()


def _libraries(program: str) -> Iterator[ctypes.CDLL]:
    """Yield the cuBLASLt that the program is linked to, or else each that it could load."""
    listing = ""
    with suppress(OSError):
        listing = subprocess.run(["ldd", shutil.which(program) or ""], capture_output=True, text=True).stdout
    linked = re.findall(r"libcublasLt\S* => (/.+) \(0x", listing)
    for name in linked or _wheels_and_search_path():
        with suppress(OSError):
            yield ctypes.CDLL(name)


def _wheels_and_search_path() -> list[str]:
    # By name first: once a file is loaded by its path, its name would find that one again.
    wheels = (str(file) for folder in sys.path for file in Path(folder).glob("nvidia/*/lib/libcublasLt.so.1[23]"))
    return ["libcublasLt.so.13", "libcublasLt.so.12", *wheels]


def _each_gpu(driver: ctypes.CDLL) -> Iterator[None]:
    """Make each visible GPU's context current in turn."""
    if driver.cuCtxGetId(None, ctypes.byref(ctypes.c_uint64())) == 0:
        yield
        return
    context = ctypes.c_void_p()
    for ordinal in count():
        if driver.cuInit(0) or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), ordinal):
            return
        driver.cuCtxSetCurrent(context)
        yield


def _least_staleness(runtime: Runtime, program: str) -> str:
    driver, found = ctypes.CDLL("libcuda.so.1"), []
    apis = [Api(driver, lt) for lt in _libraries(program)]
    for _ in _each_gpu(driver) if apis else ():
        found += [stale.text for api in apis if (stale := runtime.staleness(api))]
        if "" in found:
            return ""
    if not found:
        sys.exit("no GPU is visible" if apis else "no cuBLASLt was found; put its folder on LD_LIBRARY_PATH")
    return min(found, key=len)


if __name__ == "__main__":
    print(_least_staleness(Runtime(sys.stdin.buffer.read()), sys.argv[1]))
