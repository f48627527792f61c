"""A range of problems with one variable, which may enter any of the sizes, leading dimensions and strides."""

from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from explorer.model.problem import Problem

AxisName = Literal["batch", "n", "m", "k", "lda", "ldb", "ldc", "stride_a", "stride_b", "stride_c"]
AXES: tuple[AxisName, ...] = get_args(AxisName)  # in the order of the runtime's codes
Ties = tuple[tuple[AxisName, int], ...]
Line = tuple[object, ...]  # what all the ranges along one axis share


@dataclass(frozen=True)
class Span:
    axis: AxisName  # the field that is the variable
    first: int
    last: int
    step: int = 1
    ties: Ties = ()  # further fields, each so many times the variable

    @property
    def sizes(self) -> range:
        return range(self.first, self.last + 1, self.step)

    @property
    def factors(self) -> dict[str, int]:
        """Each field that varies, and how many times the variable it is."""
        return dict(((self.axis, 1), *self.ties))

    def size_of(self, problem: Problem) -> int:
        return value_of(problem, self.axis)

    def at(self, problem: Problem, size: int) -> Problem:
        """Return the problem at a size. Of the other leading dimensions and strides, the packed ones stay packed."""
        values: dict[str, Any] = {name: factor * size for name, factor in self.factors.items()}
        return replace(problem, **values)

    def line_of(self, problem: Problem) -> Line:
        return self.axis, self.ties, self.step, self.first % self.step, problem.apart_from(*self.factors)

    def has(self, own: Problem, other: Problem) -> bool:
        """Return whether the other problem is `own` at some size, within the span or beyond it."""
        size = self.size_of(other)
        follows = all(value_of(other, name) == factor * size for name, factor in self.ties)
        return follows and (size - self.first) % self.step == 0 and self.line_of(other) == self.line_of(own)

    def sets_alignment(self, problem: Problem) -> bool:
        """Return whether the operands' alignment changes from size to size."""
        return self.step == 1 and len({self.at(problem, size).alignment for size in self.sizes[:8]}) > 1

    def within(self, first: int, last: int) -> "Span":
        """Return its line's sizes between these two. There may be none."""
        return replace(
            self, first=first + (self.first - first) % self.step, last=last - (last - self.first) % self.step
        )

    @property
    def text(self) -> str:
        """A text such as `m 5 to 99 in steps of 2, with n = m`."""
        steps = f" in steps of {self.step}" * (self.step > 1)
        ties = " and ".join(f"{name} = {self._term(factor)}" for name, factor in self.ties)
        return f"{self.axis} {self.first} to {self.last}{steps}" + f", with {ties}" * bool(ties)

    def title(self, problem: Problem) -> str:
        """Return a title such as `4096×n×4096 bf16 TN, n 1 to 512`."""
        shape = "×".join(name if name in self.factors else str(getattr(problem, name)) for name in "mnk")
        batch = f" batch {problem.batch}" * (problem.batch > 1 and "batch" not in self.factors)
        return f"{shape} {problem.type_text}{batch}, {self.text}"

    def _term(self, factor: int) -> str:
        return self.axis if factor == 1 else f"{factor} {self.axis}"


def value_of(problem: Problem, name: AxisName) -> int:
    """Return a field's value, be it a packed leading dimension or stride."""
    if (value := getattr(problem, name)) is not None:
        return int(value)
    matrix = problem.matrices["abc".index(name[-1])]
    return matrix.ld if name.startswith("ld") else matrix.stride
