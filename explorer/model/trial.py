"""A problem together with the way to run it."""

from typing import NamedTuple, Protocol, runtime_checkable

from explorer.model.problem import Problem


@runtime_checkable
class Candidate(Protocol):
    """The settings of one way to run a problem: a frozen value, whose type tells its kind (candidates/kinds.py)."""

    @property
    def text(self) -> str: ...


class Trial(NamedTuple):
    problem: Problem
    candidate: Candidate | None = None  # None is the default call
