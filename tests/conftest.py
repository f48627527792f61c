import gc
import os
import signal
from itertools import count

import pytest
from hypothesis import settings

from explorer.gpu.driver import has_driver
from tests.fakes.libraries import FakeLibraries
from tests.outside import ABSENT, SAMPLES
from tests.paths import ROOT

settings.register_profile("seeded", derandomize=True, deadline=None)
settings.load_profile("seeded")

NO_DRIVER = "no NVIDIA driver"
os.environ["XDG_CACHE_HOME"] = str(ROOT / "build" / "cache")  # so that no test reads or fills the user's own
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or idle threads take a quarter of each short process's time

# A shell's background job ignores SIGINT, and nohup SIGHUP. Every process that a test starts would inherit that.
for number, handler in {signal.SIGINT: signal.default_int_handler, signal.SIGHUP: lambda *_: None}.items():
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, handler)


def pytest_collection_modifyitems(items):
    """Only a missing driver skips the GPU tests; with a driver, a broken install fails them."""
    if not has_driver():
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason=NO_DRIVER))


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks the objects of PyTorch and transformers


def _fail_if_skipped(report):
    """In CI a skip hides a test that nobody runs. Only a GPU and other people's files cannot be installed."""
    if report.skipped and os.environ.get("CI") == "true":
        reason = report.longrepr[2]
        if not (reason.endswith(NO_DRIVER) or (reason.endswith(ABSENT) and not SAMPLES.is_dir())):
            report.outcome, report.longrepr = "failed", f"CI allows no skip but for lack of a GPU. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


@pytest.fixture
def fake(monkeypatch):
    """Plans run on the fake libraries."""
    libraries = FakeLibraries()
    monkeypatch.setattr("explorer.apply.engine.process_api", lambda version: libraries.api)
    return libraries


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _forget_results(monkeypatch, tmp_path_factory):
    """Each tuning in this process begins with an empty cache of results. tests/tune/test_remembered.py undoes that."""
    folders = (tmp_path_factory.mktemp("results") for _ in count())
    monkeypatch.setattr("explorer.tune.remembered.cache_folder", lambda name: next(folders))
