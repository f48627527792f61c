"""The results of earlier searches, in the cache. Each file is replaced whole, so several tuners can share them."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib import resources
from pathlib import Path

from explorer.model.cache import cache_folder, keep_in_cache
from explorer.model.environment import Environment
from explorer.model.errors import NONSENSE
from explorer.model.rules import Rules
from explorer.model.version import __version__
from explorer.plans.file import entry_from, entry_json
from explorer.plans.staleness import PLAN_IDENTITY
from explorer.plans.values import LENDS_ALGO, LITTLE_GAIN, Entry, overlap


class Remembered:
    def __init__(self, environment: Environment, rules: Rules) -> None:
        self._folder = cache_folder("results")
        self._identity = ([getattr(environment, name) for name in PLAN_IDENTITY], rules, _source_digest())

    def recall(self, entry: Entry) -> list[Entry]:
        """Return what is known of an entry's problem, or of any part of its range."""
        return [x for x in self._read(entry) if (overlap(x, entry) if entry.ranged else x.problem == entry.problem)]

    def keep(self, entries: Sequence[Entry]) -> None:
        """Keep one task's results, if it searched to the end."""
        if all(x.is_finished and x.reason not in (LITTLE_GAIN, LENDS_ALGO) and x.default_us > 0 for x in entries):
            others = [old for old in self._read(entries[0]) if old.ranged and not any(overlap(old, x) for x in entries)]
            rows = [entry_json(replace(each, name="", count=0, calls=())) for each in (*others, *entries)]
            keep_in_cache(self._path(entries[0]), json.dumps(rows).encode())

    def _read(self, entry: Entry) -> list[Entry]:
        with suppress(OSError, *NONSENSE):
            return [
                each for each in map(entry_from, json.loads(self._path(entry).read_bytes())) if each.line == entry.line
            ]
        return []

    def _path(self, entry: Entry) -> Path:
        key = ascii((self._identity, entry.line or entry.problem.as_pairs()))
        return self._folder / hashlib.sha256(key.encode()).hexdigest()[:32]


@cache
def _source_digest() -> str:
    """Return a digest of the kernels and of what searches among them."""
    return hashlib.sha256(
        b"".join([__version__.encode(), *_sources(Path(str(resources.files("explorer.candidates"))))])
    ).hexdigest()


def _sources(folder: Path) -> Iterator[bytes]:
    return (path.read_bytes() for path in sorted(folder.rglob("*")) if path.suffix in (".py", ".cuh"))
