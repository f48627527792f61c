"""A problem together with the candidate that runs it."""

from typing import NamedTuple, Protocol, runtime_checkable

from explorer.model.problem import Problem


@runtime_checkable
class Candidate(Protocol):
    """The settings of one candidate: a frozen value, whose type tells its kind (candidates/kinds.py)."""

    @property
    def text(self) -> str: ...


class Trial(NamedTuple):
    problem: Problem
    candidate: Candidate | None = None  # None is the default call
