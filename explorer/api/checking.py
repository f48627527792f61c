"""Checking a plan on this machine."""

from contextlib import nullcontext
from itertools import count
from pathlib import Path

import pandas as pd

from explorer.api.devices import PathArg, open_gpu
from explorer.cliffs.points import LEADING, OPTIONAL_INTEGERS, OPTIONS
from explorer.gpu.worker.live import TIMEOUT_S
from explorer.model.device import TuningDevice
from explorer.plans.file import read_plan, write_plan
from explorer.plans.lock import locked
from explorer.plans.staleness import differences, holds_on, remember_verified
from explorer.plans.values import StoredPlan
from explorer.tune.adopt import adopted
from explorer.tune.check import Recheck, recheck
from explorer.tune.tuner import Tuner


def check_plan(
    plan: PathArg, *, adopt: bool = False, cublas: PathArg | None = None, timeout: float = TIMEOUT_S
) -> pd.DataFrame:
    """Verify and time each pick again. `attrs["stale"]` tells why the plan would not be applied on this machine.

    With `adopt`, the file becomes a plan for this machine, of the picks that hold. `attrs["adopted"]` counts them, and
    `attrs["earlier"]` names a copy of what the file was.
    """
    path, rows = Path(plan), []
    stored = read_plan(path)
    with locked(path) if adopt else nullcontext(), open_gpu(cublas, timeout) as device:
        stored = read_plan(path) if adopt else stored  # another process may have written it before the lock
        for entry in stored.entries:
            for pick in entry.picks_in_use(stored.rules.min_gain):
                found = recheck(device, entry, pick, stored.rules)
                if found.is_right and holds_on(device.environment, stored, entry, pick):
                    remember_verified(stored, entry, pick)
                about = {"count": entry.count, "candidate": pick.kind.category}
                rows.append(entry.problem.as_dict() | about | found._asdict())
        facts: dict[str, object] = (
            _adopt(device, stored, path) if adopt else {"stale": differences(stored, device.environment)}
        )
    columns = [*LEADING, "count", *Recheck._fields, *OPTIONS, "candidate"]
    table = pd.DataFrame(rows, columns=columns).astype(OPTIONAL_INTEGERS)
    table.attrs.update(facts.items())
    return table


def _adopt(device: TuningDevice, stored: StoredPlan, path: Path) -> dict[str, object]:
    tuner = Tuner(device, stored.rules)
    entries = tuple(each for entry in stored.entries for each in adopted(tuner, entry))
    earlier = next(x for number in count(1) if not (x := path.with_name(f"{path.name}.{number}")).exists())
    write_plan(stored, earlier)
    write_plan(StoredPlan(device.environment, stored.rules, entries), path)
    return {"stale": "", "adopted": sum(entry.pick is not None for entry in entries), "earlier": str(earlier)}
