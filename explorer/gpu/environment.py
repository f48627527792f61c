"""Describes the GPU and the libraries that this process has loaded."""

import os
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from cuda.bindings import driver
from nvmath.bindings import cublas, cublasLt

from explorer.gpu.cublas.libraries import loaded_files
from explorer.gpu.graphs import checked
from explorer.gpu.measure.monitor import Monitor
from explorer.model.environment import Environment, variables_of


def describe(ordinal: int, monitor: Monitor) -> Environment:
    return replace(
        identify(ordinal),
        driver=monitor.driver_version(),
        cublas_version=_version(cublas),
        cublas_file=", ".join(loaded_files("libcublas.so")),
        mig=monitor.mig(),
        counts_clock=True,
    )


def identify(ordinal: int) -> Environment:
    """Describe the GPU as far as that is possible without NVML or the classic library."""
    checked(driver.cuInit(0))
    device = checked(driver.cuDeviceGet(ordinal))

    def attribute(name: str) -> int:
        status, value = driver.cuDeviceGetAttribute(
            getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), device
        )
        return 0 if status else int(value)

    cuda = checked(driver.cuDriverGetVersion())
    return Environment(
        gpu=checked(driver.cuDeviceGetName(256, device)).split(b"\0")[0].decode(),
        compute_capability=f"{attribute('COMPUTE_CAPABILITY_MAJOR')}.{attribute('COMPUTE_CAPABILITY_MINOR')}",
        sm_count=attribute("MULTIPROCESSOR_COUNT"),
        l2_bytes=attribute("L2_CACHE_SIZE"),
        memory_bytes=int(checked(driver.cuDeviceTotalMem(device))),
        memory_bus_bits=attribute("GLOBAL_MEMORY_BUS_WIDTH"),
        max_sm_mhz=attribute("CLOCK_RATE") // 1000,
        max_memory_mhz=attribute("MEMORY_CLOCK_RATE") // 1000,
        cuda_version=f"{cuda // 1000}.{cuda % 1000 // 10}",
        cublaslt_version=_version(cublasLt),
        cublaslt_file=", ".join(loaded_files("libcublasLt.so")),
        mps=bool(attribute("MPS_ENABLED")),
        date=datetime.now(UTC).date().isoformat(),
        variables=variables_of(os.environ),
    )


def _version(library: Any) -> str:
    return ".".join(str(library.get_property(part)) for part in range(3))
