"""What a program's environment needs for the interposer to be in it. interposer/preload.cpp reads the same."""

import zlib
from collections.abc import Mapping
from enum import IntEnum
from pathlib import Path

from explorer.model.errors import ExplorerError

PLAN = "EXPLORER_PLAN"  # the file of the serialized plan
SERVE_WITHOUT_WORKSPACE = "EXPLORER_SERVE_WITHOUT_WORKSPACE"
COLLECTORS = "EXPLORER_COLLECTORS"  # the commands that want the counts, the innermost first
COUNTERS = "EXPLORER_COUNTERS"  # a folder for the counts
SITES = "EXPLORER_SITES"  # whether call sites are noted
LOGS = "EXPLORER_LOGS"  # the folder in which `record` has the libraries write their logs
QUIET_LOGS = "EXPLORER_QUIET_LOGS"  # whether those are switched off in a process that counts
OBSERVE = "EXPLORER_OBSERVE"  # the number of an Observation


class Observation(IntEnum):
    """How closely the calls are watched. Each includes those before it."""

    NONE = 0
    HOST = 1  # when the host makes them, and whether they are captured
    GPU = 2  # when the GPU ends the last long one
    EACH = 3  # some calls are compared with the default, and some are timed


def plan_file(words: bytes) -> bytes:
    return words + zlib.crc32(words).to_bytes(8, "little")


def without_interposer(environment: Mapping[str, str]) -> dict[str, str]:
    """Drop the variables that set the library to work. It may stay preloaded, and then passes every call on."""
    return {
        name: value
        for name, value in environment.items()
        if name not in (PLAN, COLLECTORS, COUNTERS, SITES, QUIET_LOGS, OBSERVE)
    }


def preloading(library: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that preload the library. What is preloaded already comes first, as a sanitizer must."""
    if any(mark in str(library) for mark in ":;$"):
        raise ExplorerError(
            f"{library} cannot be preloaded, since its path holds a colon, a semicolon or a dollar sign"
        )
    if " " in str(library):  # which separates two files in LD_PRELOAD, and not two folders in the search path
        additions = {"LD_PRELOAD": library.name, "LD_LIBRARY_PATH": str(library.parent)}
    else:
        additions = {"LD_PRELOAD": str(library)}
    return {name: ":".join(filter(None, [environment.get(name), value])) for name, value in additions.items()}
