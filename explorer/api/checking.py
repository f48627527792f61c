"""Checking a plan on this machine."""

from pathlib import Path

import pandas as pd

from explorer.api.devices import PathArg, open_gpu
from explorer.cliffs.points import LEADING, OPTIONAL_INTEGERS, OPTIONS
from explorer.gpu.worker.live import TIMEOUT_S
from explorer.model.problem import LATER_FIELDS
from explorer.plans.file import read_plan
from explorer.plans.staleness import differences, holds_on, remember_verified
from explorer.tune.check import Recheck, recheck


def check_plan(plan: PathArg, *, cublas: PathArg | None = None, timeout: float = TIMEOUT_S) -> pd.DataFrame:
    """Verify and time each pick again. `attrs["stale"]` tells why the plan would not be applied on this machine."""
    stored = read_plan(Path(plan))
    rows = []
    with open_gpu(cublas, timeout) as device:
        for entry in stored.entries:
            for pick in entry.picks_in_use(stored.rules.min_gain):
                found = recheck(device, entry, pick, stored.rules)
                if found.is_right and holds_on(device.environment, stored, entry, pick):
                    remember_verified(stored, entry, pick)
                about = {"count": entry.count, "candidate": pick.kind.category}
                rows.append(entry.problem.as_dict() | about | found._asdict())
    columns = [*LEADING, "count", *Recheck._fields, *OPTIONS, "candidate", *LATER_FIELDS]
    table = pd.DataFrame(rows, columns=columns).astype(OPTIONAL_INTEGERS)
    table.attrs["stale"] = differences(stored, device.environment)
    return table
