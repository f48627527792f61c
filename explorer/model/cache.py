"""Files that can be made again: compiled kernels and plans, maps, and the marks of picks that were verified here."""

import os
from contextlib import suppress
from pathlib import Path

from explorer.model.files import replace_file


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "explorer", name).absolute()


def keep_in_cache(path: Path, data: bytes) -> None:
    with suppress(OSError):  # without a cache it is only slower
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, data)
