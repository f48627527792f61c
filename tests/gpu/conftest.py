from contextlib import ExitStack

import pytest

from explorer.gpu.worker.live import LiveDevice


@pytest.fixture(scope="module")
def device():
    with LiveDevice() as live:
        yield live


@pytest.fixture(scope="module")
def bench():
    """The worker's insides, in this process."""
    from explorer.gpu.worker.operations import Bench

    with ExitStack() as stack:
        yield Bench(lambda position: None, stack)
