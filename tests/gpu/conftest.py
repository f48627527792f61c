from contextlib import ExitStack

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
