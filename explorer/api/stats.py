"""The file of `run --stats`."""

import json
from typing import Any

from explorer.api.shared_output import SharedOutput
from explorer.apply.outcome import CallStats
from explorer.model.errors import NONSENSE
from explorer.model.problem import FIELDS

StatsRow = dict[str, Any]

_COUNTS = ("calls", "served", "saved_us", "reason", "sites")


def stats_row(stats: CallStats) -> StatsRow:
    saved_us = round(stats.saved_us, 3) if stats.timed or not stats.served else None
    counts = (stats.calls, stats.served, saved_us, stats.reason, list(stats.sites))
    return (stats.problem.as_dict() if stats.problem else dict.fromkeys(FIELDS)) | dict(
        zip(_COUNTS, counts, strict=True)
    )


class StatsFile(SharedOutput[StatsRow]):
    what = "the statistics"

    def encode(self, rows: list[StatsRow]) -> bytes:
        return (json.dumps(rows, indent=1) + "\n").encode()

    def is_own(self, data: bytes) -> bool:
        try:
            rows = json.loads(data)
            return isinstance(rows, list) and all({*"mnk", *_COUNTS} <= row.keys() for row in rows)
        except NONSENSE:
            return False

    def merged_with_stored(self, rows: list[StatsRow]) -> list[StatsRow]:
        """Add up the rows that have the same problem and reason."""
        found: dict[object, StatsRow] = {}
        for row in (*json.loads(self.path.read_bytes()), *rows):
            first = found.setdefault((*map(row.get, FIELDS), row["reason"]), row)
            if first is not row:
                saved = (first["saved_us"], row["saved_us"])
                first["calls"] += row["calls"]
                first["served"] += row["served"]
                first["saved_us"] = None if None in saved else round(sum(saved), 3)
                first["sites"] = list(dict.fromkeys(first["sites"] + row["sites"]))
        return list(found.values())
