"""Checking a plan on this machine."""

from pathlib import Path

import pandas as pd

from explorer.api.devices import PathArg, open_gpu
from explorer.cliffs.points import LEADING, OPTIONAL_INTEGERS, OPTIONS
from explorer.gpu.worker.live import TIMEOUT_S
from explorer.model.algo import Algo
from explorer.plans.file import read_plan
from explorer.plans.values import PLAN_IDENTITY
from explorer.tune.check import Recheck, picks_in_use, recheck


def check_plan(plan: PathArg, *, cublas: PathArg | None = None, timeout: float = TIMEOUT_S) -> pd.DataFrame:
    """Verify and time each pick again. `attrs["stale"]` tells why the plan would not be applied on this machine."""
    stored = read_plan(Path(plan))
    with open_gpu(cublas, timeout) as device:
        rows = [
            entry.problem.as_dict()
            | {"count": entry.count, "candidate": "algo" if isinstance(pick.way, Algo) else "generated"}
            | recheck(device, entry, pick, stored.rules)._asdict()
            for entry in stored.entries
            for pick in picks_in_use(entry, stored.rules)
        ]
    columns = [*LEADING, "count", *Recheck._fields, *OPTIONS, "candidate"]
    table = pd.DataFrame(rows, columns=columns).astype(OPTIONAL_INTEGERS)
    table.attrs["stale"] = "; ".join(stored.environment.differences(device.environment, PLAN_IDENTITY))
    return table
