"""Files that can be made again: compiled kernels and plans, maps, and the marks of picks that were verified here."""

import os
from pathlib import Path


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "explorer", name).absolute()
