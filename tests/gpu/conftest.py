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
