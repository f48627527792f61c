"""What one run knows of a point."""

from dataclasses import dataclass, field

from explorer.cliffs.launches import change, launches_at
from explorer.cliffs.points import wrong_kernels
from explorer.model.measurements import NOT_RECORDED, OK, WRONG, Launch, Selection, Timing
from explorer.model.problem import Problem
from explorer.model.run import Key, Run

ABSENT = "absent"  # the run has no such problem
UNTIMED = "not timed"  # a finished sweep probed it, and spent its time on other points
OWED = "not reached"  # the run was to time it, or has not come to its end


@dataclass(frozen=True)
class Side:
    status: str = ABSENT
    reason: str = ""
    problem: Problem | None = None
    kernel: str = ""
    timing: Timing = field(default_factory=Timing)
    cache: str = ""
    gpu: str = ""
    clock: float = 0.0  # as a share of the GPU's highest; 0 if it is not known
    launches: tuple[Launch, ...] = ()  # if it was traced
    library: tuple[str, ...] = ()  # all that decides the launches of a given problem on its GPU
    counts_clock: bool = False


def launch_change(a: Side, b: Side) -> str:
    """Return how the same kernels are launched differently in B, where both runs show it."""
    if not (a.problem and a.kernel and a.kernel == b.kernel and a.launches and b.launches):
        return ""
    return change(a.launches, b.launches, a.problem.batch)


class Sides:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._listed = {Key(grid, point) for grid, points in enumerate(run.spec.points or ()) for point in points}
        self._faults = wrong_kernels(run)

    def at(self, key: Key | None) -> Side:
        if key is None:
            return Side()
        run = self._run
        selection, timing = run.selection(key) or Selection(status=NOT_RECORDED), run.timings.get(key, Timing())
        highest = run.environment.max_sm_mhz
        return Side(
            *self._outcome(key, selection),
            problem=run.trial(key).problem,
            kernel=selection.signature,
            timing=timing,
            cache=run.spec.cache,
            gpu=run.environment.gpu,
            clock=timing.sm_mhz / highest if highest else 0.0,
            launches=launches_at(run, key),
            library=(run.environment.cublaslt_version, run.environment.variables, run.spec.plan),
            counts_clock=run.environment.counts_clock,
        )

    def _outcome(self, key: Key, selection: Selection) -> tuple[str, str]:
        if (key.grid, selection.signature) in self._faults:
            return WRONG, self._faults[key.grid, selection.signature]
        if timing := self._run.timings.get(key):
            return timing.status, timing.reason
        if selection.status != OK:
            return selection.status, selection.reason
        return OWED if key in self._listed or not self._run.finished else UNTIMED, ""
