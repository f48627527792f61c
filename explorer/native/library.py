"""Finds and loads the compiled runtime."""

import ctypes
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from explorer.model.cache import cache_folder
from explorer.model.errors import ExplorerError
from explorer.native import build

# Those of library/python.cpp: the result, and then the parameters.
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "open_api": (c_void_p, c_void_p, c_void_p),
    "open_plan": (c_void_p, c_char_p, c_size_t),
    "close_plan": (None, c_void_p),
    "staleness": (c_bool, c_void_p, c_void_p, c_void_p),
    "load": (None, c_void_p, c_void_p),
    "open_route": (c_void_p, c_void_p, c_void_p, c_char_p, c_void_p),
    "close_route": (None, c_void_p),
    "miss": (None, c_void_p, c_void_p),
    "launch": (None, c_void_p, c_char_p, c_void_p),
    "rebind": (c_int, c_char_p),
    "open_session": (c_void_p, c_void_p),
    "close_session": (None, c_void_p),
    "enter": (c_bool, c_void_p),
    "leave": (None, c_void_p),
    "rows": (c_size_t, c_void_p, c_char_p, c_size_t),
}


def library_file() -> Path:
    """Return the installed library. A checkout whose C++ has changed since gets another, built into the cache."""
    for folder in (build.FOLDER, cache_folder("runtime")):
        if (folder / build.file_name()).exists():
            return folder / build.file_name()
    try:
        return build.build(cache_folder("runtime"))
    except OSError as error:
        raise ExplorerError(f"explorer's runtime is not installed, and cannot be built here: {error}") from error


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(library_file()))
    for name, (result, *parameters) in FUNCTIONS.items():
        function = getattr(loaded, f"explorer_{name}")
        function.restype, function.argtypes = result, parameters
    return loaded
