"""Map where cuBLAS switches kernels, and what each switch costs. What is public is the commands and `__all__`."""

import lazy_loader

# The names are those of __init__.pyi. Each is imported on first use, so that `explorer --help` and the worker process
# start without pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
