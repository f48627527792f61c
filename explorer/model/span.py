"""A range of sizes along n or the batch count."""

from dataclasses import dataclass, replace
from typing import Literal

from explorer.model.problem import Problem

AxisName = Literal["n", "batch"]
AXES: tuple[AxisName, ...] = ("n", "batch")


@dataclass(frozen=True)
class Span:
    axis: AxisName
    first: int
    last: int

    @property
    def sizes(self) -> range:
        return range(self.first, self.last + 1)

    def size_of(self, problem: Problem) -> int:
        return problem.n if self.axis == "n" else problem.batch

    def at(self, problem: Problem, size: int) -> Problem:
        """Return the problem at a size. Packed leading dimensions and strides stay packed, and others are kept."""
        return replace(problem, n=size) if self.axis == "n" else replace(problem, batch=size)

    def title(self, problem: Problem) -> str:
        """Return a title such as `4096×n×4096 bf16 TN, n 1 to 512`."""
        shape = f"{problem.m}×n×{problem.k}" if self.axis == "n" else problem.shape
        batch = f" batch {problem.batch}" if self.axis == "n" and problem.batch > 1 else ""
        return f"{shape} {problem.dtype} {problem.layout}{batch}, {self.axis} {self.first} to {self.last}"


Line = tuple[AxisName, object]  # an axis, and all else about the problems along it


def line_of(problem: Problem, axis: AxisName) -> Line:
    return axis, problem.apart_from(axis)
