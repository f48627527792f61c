import pytest

from explorer.gpu.driver import has_driver


def pytest_collection_modifyitems(items):
    """Only a missing driver skips the GPU tests; with a driver, a broken install fails them."""
    if not has_driver():
        for item in items:
            if "gpu" in item.keywords and item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="no NVIDIA driver"))
