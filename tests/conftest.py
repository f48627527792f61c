import pytest
from hypothesis import settings

from explorer.gpu.driver import has_driver

settings.register_profile("seeded", derandomize=True, deadline=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Only a missing driver skips the GPU tests; with a driver, a broken install fails them."""
    if not has_driver():
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="no NVIDIA driver"))
