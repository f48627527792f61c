"""The command line on the fake GPU, worker process and all: `python -m tests.fake_cli sweep ...`."""

from functools import partial

from explorer.api import devices
from explorer.cli.main import main
from explorer.gpu.worker.live import LiveDevice
from tests.fakes import FakeBench

if __name__ == "__main__":
    devices.has_driver = lambda: True
    devices.LiveDevice = partial(LiveDevice, factory=FakeBench)
    main()
