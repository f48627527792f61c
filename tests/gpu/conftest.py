import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from explorer.gpu.worker.live import LiveDevice


@pytest.fixture(scope="module")
def device():
    with LiveDevice() as live:
        yield live


@pytest.fixture(scope="module")
def operations():
    """The worker's insides, in this process."""
    from explorer.gpu.worker.operations import Operations

    with ExitStack() as stack:
        yield Operations(lambda position: None, stack)


@pytest.fixture(scope="module")
def release(device):
    return tuple(map(int, device.environment.cublaslt_version.split(".")[:2]))


@pytest.fixture(scope="module")
def libraries(device):
    """The folder of the cuBLAS that the worker has loaded."""
    return Path(device.environment.cublaslt_file.split(", ")[0]).parent


@pytest.fixture
def on_gpu(libraries):
    """The options with which tests/native/programs.py starts a program on that cuBLAS."""
    return {"fake": False, "LD_LIBRARY_PATH": os.pathsep.join([str(libraries), os.environ.get("LD_LIBRARY_PATH", "")])}


@pytest.fixture
def cublas_12_9(release):
    """It brought scales by rows and blocks, and algos on arrays of pointers."""
    if release < (12, 9):
        pytest.skip("needs cuBLAS 12.9")


@pytest.fixture
def torch(release):
    module = pytest.importorskip("torch")
    if int(module.version.cuda.partition(".")[0]) != release[0]:
        pytest.skip("PyTorch calls another major version of cuBLAS")
    module.manual_seed(0)
    return module
