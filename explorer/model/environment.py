"""The machine and the libraries on which a run was measured."""

from dataclasses import dataclass

# The library's picks and their times depend on these, so runs that differ in one are never joined.
IDENTITY = ("gpu", "sm_count", "driver", "cublas_version", "cublaslt_version", "mps", "mig")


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

    def differences(self, other: "Environment", names: tuple[str, ...] = IDENTITY) -> list[str]:
        """How `other` differs in what matters, as in `gpu NVIDIA H200, not NVIDIA H100`."""
        pairs = ((name, getattr(self, name), getattr(other, name)) for name in names)
        return [f"{name} {theirs}, not {ours}" for name, ours, theirs in pairs if ours != theirs]

    @property
    def mixed_libraries(self) -> bool:
        """Whether cuBLAS and cuBLASLt come from different releases or installs."""
        folders = {file.rpartition("/")[0] for file in (self.cublas_file, self.cublaslt_file)}
        return self.cublas_version != self.cublaslt_version or len(folders) > 1

    def __str__(self) -> str:
        return f"{self.gpu}, cuBLAS {self.cublas_version}" if self.cublas_version else self.gpu
