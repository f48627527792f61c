"""The command line on the fake GPU, worker process and all: `python -m tests.fakes.cli sweep ...`."""

from functools import partial

from explorer.api import devices
from explorer.cli.main import main
from explorer.gpu.worker.live import LiveDevice
from tests.fakes.worker import FakeOperations

if __name__ == "__main__":
    devices.has_driver = lambda: True
    devices.LiveDevice = partial(LiveDevice, factory=FakeOperations)
    main()
