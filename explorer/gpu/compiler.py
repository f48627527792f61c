"""Compiles generated kernels with NVRTC, and keeps them on disk. It needs no GPU."""

import math
import os
import zlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache

from cuda.bindings import nvrtc

from explorer.candidates.kinds import MisfitError, program_of
from explorer.model.cache import cache_folder, keep_in_cache
from explorer.model.environment import Target
from explorer.model.errors import ExplorerError
from explorer.model.steps import KernelSource
from explorer.model.trial import Trial

PREAMBLE = '#define EXPLORER_KERNEL extern "C" __global__\n'


class CompileError(ExplorerError):
    pass


def compile_ahead(trials: Iterable[Trial], target: Target, share: float = 1) -> None:
    """Compile the trials' kernels side by side. An error is raised later, when its kernel is needed."""
    kernels = []
    for problem, candidate in trials:
        with suppress(MisfitError):
            kernels += [step.kernel for step in program_of(target, problem, candidate).launches] if candidate else []
    if kernels:
        compile_all(kernels, target, share)


def compile_all(kernels: Iterable[KernelSource], target: Target, share: float = 1) -> dict[str, bytes]:
    """Return the cubins of the kernels that compile, by name. NVRTC runs on this share of the cores."""
    images = {}

    def attempt(kernel: KernelSource) -> None:
        with suppress(CompileError):
            images[kernel.name] = compiled(kernel, target)

    with ThreadPoolExecutor(math.ceil(share * len(os.sched_getaffinity(0)))) as pool:
        list(pool.map(attempt, dict.fromkeys(kernels)))
    return images


@lru_cache(maxsize=4096)
def compiled(kernel: KernelSource, target: Target) -> bytes:
    """Return the kernel's cubin. Its source is cached beside it, for a person to read or profile."""
    architecture = f"sm_{target.architecture}{'a' * kernel.is_architecture_specific}"
    _, major, minor = nvrtc.nvrtcVersion()
    path = cache_folder("kernels") / f"{kernel.name}.{architecture}.{major}.{minor}"
    with suppress(OSError):
        if (stored := path.read_bytes())[4:] and stored[:4] == _checksum(stored[4:]):
            return stored[4:]
    source = "".join([PREAMBLE, *kernel.templates, kernel.definition]).encode()
    keep_in_cache(source_file := path.with_name(f"{kernel.name}.cu"), source)
    image = compile_source(source, source_file.name, architecture)
    keep_in_cache(path, _checksum(image) + image)
    return image


def _checksum(image: bytes) -> bytes:
    return zlib.crc32(image).to_bytes(4)


def compile_source(source: bytes, name: str, architecture: str) -> bytes:
    options = [b"--std=c++17", f"-arch={architecture}".encode()]
    _, program = nvrtc.nvrtcCreateProgram(source, name.encode(), 0, [], [])
    try:
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
            log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
            nvrtc.nvrtcGetProgramLog(program, log)
            raise CompileError("it does not compile: " + log.decode(errors="replace").strip("\0\n")[:2000])
        image = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
        nvrtc.nvrtcGetCUBIN(program, image)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    return bytes(image)
