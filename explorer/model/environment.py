"""The machine and the libraries on which a run was measured."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

# cuBLAS's choices and their times depend on these, so runs that differ in one are never joined.
IDENTITY = ("gpu", "sm_count", "driver", "cublas_version", "cublaslt_version", "mps", "mig", "variables")
# They change what cuBLAS picks or computes.
VARIABLES = (
    "NVIDIA_TF32_OVERRIDE",
    "CUBLAS_EMULATE_SINGLE_PRECISION",
    "CUBLAS_EMULATE_DOUBLE_PRECISION",
    "CUBLAS_BATCH_INVARIANCE_FLAGS",
    "CUBLASLT_HEURISTICS_LUT_FILE",
)
NO_VARIABLES = "none"
# The KiB of shared memory that one block can have, by architecture. Every GPU from Turing on gives at least 64.
_SHARED_KIB = {80: 163, 86: 99, 87: 163, 89: 99, 90: 227, 100: 227, 101: 227, 103: 227, 110: 227, 120: 99, 121: 99}


class Target(NamedTuple):
    """The GPU that a candidate is made for."""

    architecture: int  # 90 for sm_90
    sm_count: int
    shared_bytes: int  # the limit of one block. An SM has 1 KiB more, which each block takes for itself


def variables_of(environ: Mapping[str, str]) -> str:
    return " ".join(f"{name}={environ[name]}" for name in VARIABLES if environ.get(name)) or NO_VARIABLES


@dataclass(frozen=True)
class Environment:
    gpu: str
    compute_capability: str = ""
    sm_count: int = 0
    l2_bytes: int = 0
    memory_bytes: int = 0
    memory_bus_bits: int = 0
    max_sm_mhz: int = 0
    max_memory_mhz: int = 0
    driver: str = ""
    cuda_version: str = ""
    cublas_version: str = ""
    cublas_file: str = ""
    cublaslt_version: str = ""
    cublaslt_file: str = ""
    mps: bool = False
    mig: bool = False
    date: str = ""
    variables: str = NO_VARIABLES
    counts_clock: bool = False  # its timings have the SM clock as counted on the GPU, and not as NVML reports it

    @property
    def target(self) -> Target:
        architecture = int("".join(filter(str.isdecimal, self.compute_capability))[:3] or 0)
        return Target(architecture, self.sm_count, _SHARED_KIB.get(architecture, 64) << 10)

    @property
    def memory_bytes_a_second(self) -> float:
        """The theoretical memory bandwidth, or 0 if it is not known."""
        return 2e6 * self.max_memory_mhz * self.memory_bus_bits / 8

    def differences(self, other: "Environment", names: tuple[str, ...] = IDENTITY) -> list[str]:
        """Return how `other` differs in what matters, as in `gpu NVIDIA H200, not NVIDIA H100`."""
        pairs = ((name, getattr(self, name), getattr(other, name)) for name in names)
        return [f"{name} {theirs}, not {ours}" for name, ours, theirs in pairs if ours != theirs]

    @property
    def mixed_libraries(self) -> bool:
        """Whether cuBLAS and cuBLASLt come from different releases or installs."""
        folders = {file.rpartition("/")[0] for file in (self.cublas_file, self.cublaslt_file)}
        return self.cublas_version != self.cublaslt_version or len(folders) > 1

    def __str__(self) -> str:
        library = f", cuBLAS {self.cublas_version}" if self.cublas_version else ""
        return self.gpu + library + (f", {self.variables}" if self.variables != NO_VARIABLES else "")
