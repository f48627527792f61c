"""What is known along one axis: the default's kernels at every size, and times at some."""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field

from explorer.model.span import Span
from explorer.model.trial import Candidate

UNSEEN_SHARE = 0.005

Choice = Candidate | None  # None is the default call


@dataclass
class AxisTimes:
    span: Span
    starts: list[int]  # of the default's regions, ascending from the span's first size
    kernels: list[str]  # of each; empty where it was not probed
    us: dict[int, dict[Choice, float]] = field(default_factory=dict)  # always the default's; infinite is a failure
    ideal_us: dict[int, float] = field(default_factory=dict)
    refused: dict[Choice, list[int]] = field(default_factory=dict)  # the sizes that it may not serve, ascending
    searched: set[int] = field(default_factory=set)
    calls: dict[int, int] = field(default_factory=dict)  # by size, where a program was recorded

    def weight(self, size: int) -> float:
        """Return how much the sizes around this one matter. Where nothing was recorded, a program may yet come."""
        if not self.calls:
            return math.sqrt(size)
        near = (count * max(1 - abs(math.log2(each / size)), 0) for each, count in self.calls.items())
        return math.fsum(near) + UNSEEN_SHARE * sum(self.calls.values())

    @property
    def sizes(self) -> list[int]:
        return sorted(self.us)

    def kernel_at(self, size: int) -> str:
        return self.kernels[bisect_right(self.starts, size) - 1]

    def switches_in(self, first: int, last: int) -> list[int]:
        """Return the starts of regions, from the first size to the last."""
        return self.starts[bisect_left(self.starts, first) : bisect_right(self.starts, last)]

    def refuse(self, choice: Choice, sizes: list[int]) -> None:
        self.refused[choice] = sorted({*self.refused.get(choice, ()), *sizes})

    def is_refused(self, choice: Choice, first: int, last: int) -> bool:
        sizes = self.refused.get(choice, [])
        return bisect_left(sizes, first) < bisect_right(sizes, last)

    def usable(self, size: int) -> dict[Choice, float]:
        """Return the candidates that ran at a size and may serve it, the fastest first."""
        ran = [(x, us) for x, us in self.us[size].items() if us < math.inf and not self.is_refused(x, size, size)]
        return dict(sorted(ran, key=lambda each: each[1]))

    def best_us(self, size: int) -> float:
        return min(self.usable(size).values(), default=math.inf)

    def drop(self, choice: Choice) -> None:
        for own in self.us.values():
            own.pop(choice, None)
