"""Everything that one sweep has measured, in memory."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from explorer.model import measurements
from explorer.model.algo import Algo
from explorer.model.environment import Environment
from explorer.model.measurements import Answer, Bits, Candidates, Check, HostCost, Peak, Selection, Timing, Trace
from explorer.model.problem import Problem
from explorer.model.spec import Spec
from explorer.model.trial import Trial

UNPROBED = -1


class Key(NamedTuple):
    """The point and algo that a measurement belongs to."""

    grid: int
    point: int
    algo: Algo | None = None
    before: int | None = None  # the other point, if it is about a switch


@dataclass
class Run:
    spec: Spec
    environment: Environment
    replayed: bool = False
    selections: list[Selection] = field(default_factory=list)
    maps: list[NDArray[np.int32]] = field(init=False)  # for each grid and point, an index into `selections`
    timings: dict[Key, Timing] = field(default_factory=dict)
    traces: dict[Key, Trace] = field(default_factory=dict)
    checks: dict[Key, Check] = field(default_factory=dict)
    candidates: dict[Key, Candidates] = field(default_factory=dict)
    host_costs: dict[Key, HostCost] = field(default_factory=dict)
    bits: dict[Key, Bits] = field(default_factory=dict)
    peaks: dict[str, Peak] = field(default_factory=dict)
    finished: bool = False
    out_of_budget: bool = False
    timed_at_end: int = 0  # as its last record says; more than it has if records were lost

    def __post_init__(self) -> None:
        self.maps = [np.full(grid.size, UNPROBED, np.int32) for grid in self.spec.grids]
        self._problems: dict[tuple[int, int], Problem] = {}  # making one checks it, which is slow

    def trial(self, key: Key) -> Trial:
        if (place := (key.grid, key.point)) not in self._problems:
            self._problems[place] = self.spec.grids[key.grid].problem(key.point)
        return Trial(self._problems[place], key.algo)

    def pair(self, key: Key) -> tuple[Trial, Trial]:
        """Return the two sides of a switch."""
        assert key.before is not None
        return self.trial(Key(key.grid, key.before)), self.trial(key)

    def selection(self, key: Key) -> Selection | None:
        index = self.maps[key.grid][key.point]
        return None if index == UNPROBED else self.selections[index]

    def is_refused_by_probe(self, key: Key, answer: Answer) -> bool:
        """Return whether a skipped point was refused by the probe, which needs no operands and so got further."""
        selection = self.selection(key) if key.algo is None else None
        return (
            answer.status == measurements.SKIPPED and selection is not None and selection.status == measurements.REFUSED
        )

    @property
    def source(self) -> str:
        """Whose measurements these are, for every output to say."""
        if self.replayed:
            return f"Replay of a recording: {self.environment}, {self.environment.date}. Nothing was measured here."
        return f"{self.environment}, under {self.spec.plan}" if self.spec.plan else str(self.environment)
