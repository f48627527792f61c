"""What a program's environment needs for the interposer to be in it. interposer/preload.cpp reads the same."""

import zlib
from collections.abc import Mapping
from pathlib import Path

from explorer.model.errors import ExplorerError

PLAN, TALLY, SITES, QUIET_LOGS = "EXPLORER_PLAN", "EXPLORER_TALLY", "EXPLORER_SITES", "EXPLORER_QUIET_LOGS"
SERVE_WITHOUT_WORKSPACE = "EXPLORER_SERVE_WITHOUT_WORKSPACE"
SAID = "said"  # a file among the tallies, once a process has told the user why the plan does not hold


def plan_file(words: bytes) -> bytes:
    return words + zlib.crc32(words).to_bytes(8, "little")


def without_interposer(environment: Mapping[str, str]) -> dict[str, str]:
    """The library may stay preloaded: without these it passes every call on."""
    return {name: value for name, value in environment.items() if name not in (PLAN, TALLY, SITES, QUIET_LOGS)}


def preloading(library: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """The variables to set. What is preloaded already comes first, as a sanitizer must."""
    if any(mark in str(library) for mark in ":;$"):
        raise ExplorerError(
            f"{library} cannot be preloaded, since its path holds a colon, a semicolon or a dollar sign"
        )
    if " " in str(library):  # which separates two files in LD_PRELOAD, and not two folders in the search path
        additions = {"LD_PRELOAD": library.name, "LD_LIBRARY_PATH": str(library.parent)}
    else:
        additions = {"LD_PRELOAD": str(library)}
    return {name: ":".join(filter(None, [environment.get(name), value])) for name, value in additions.items()}
