"""Whether a comparison rests on enough points for its gate to pass."""

import numpy as np
import pandas as pd

from explorer.cliffs.analysis import Analysis
from explorer.cliffs.maps import Walk
from explorer.model.measurements import REFUSED
from explorer.model.run import Run
from explorer.model.spec import SMALL_GRID

MIN_SHARE = 0.5


def shortfall(a: Analysis, points: pd.DataFrame) -> str:
    """Return why too little was compared, or nothing. `a` is the baseline, and `points` the comparison's table."""
    compared = int(points["ratio"].notna().sum())
    if not compared:
        return f"it has no times to judge: {points['reason'].mode()[0]}"
    run = a.run
    if type(run) is Run and not run.finished:
        return f"the baseline {a.folder} is unfinished or has lost its last records"
    if len(run.timings) < run.timed_at_end:
        return f"the baseline {a.folder} has {len(run.timings):,} of the {run.timed_at_end:,} times that it measured"
    refused = int(((points["status_a"] == REFUSED) & (points["status_b"] == REFUSED)).sum())
    expected = max(len(points), _least_timed(a)) - refused
    return f"it compared only {compared:,} of {expected:,} points" if compared < MIN_SHARE * expected else ""


def _least_timed(a: Analysis) -> int:
    """Return how many points a whole baseline has. A budget may end a grid early, but a grid needs at least one."""
    run = a.run
    if run.spec.points is not None:
        return max(sum(map(len, run.spec.points)), len(run.spec.grids))
    if type(run) is not Run or run.out_of_budget or run.replayed:
        return len(run.spec.grids)
    least = 0
    for grid, signatures in zip(run.spec.grids, a.maps.of_grid, strict=True):
        sides = [side for axis in range(len(grid.axes)) for side in Walk(grid, signatures, axis).switches()]
        least += grid.size if grid.size <= SMALL_GRID else max(len(np.unique(np.concatenate(sides))), 1)
    return least
