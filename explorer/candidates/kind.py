"""What a kind of candidate tells the tuner, the plan file, the reports and the exports."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, Generic, TypeVar

from explorer.candidates.pruner import Pruner
from explorer.model.algo import Algo
from explorer.model.environment import Target
from explorer.model.problem import Problem
from explorer.model.rules import Rules
from explorer.model.steps import Program
from explorer.model.trial import Candidate

S = TypeVar("S", bound=Candidate)

ALGO, GENERATED, RECIPE = "algo", "generated", "recipe"


class Kind(ABC, Generic[S]):
    name: ClassVar[str]  # in plan files
    category: ClassVar[str]  # one of the three above, for the column `candidate`
    settings: type[S]  # the type of its candidates
    serves_batch_ranges: ClassVar[bool] = False  # its pick for one problem is also tried at batch counts around it
    takes_groups: ClassVar[bool] = False  # and then no other problem

    @abstractmethod
    def search(self, pruner: Pruner) -> None:
        """Have the pruner time the settings that are worth trying: none, for a problem that the kind does not take."""

    @abstractmethod
    def fits(self, problem: Problem, candidate: S) -> bool:
        """Return whether the candidate's steps would be valid. A plan's settings are checked too."""

    @abstractmethod
    def program(self, target: Target, problem: Problem, candidate: S) -> Program:
        """Return the steps. They use the call's alpha and beta, and may depend only on whether beta is 0."""

    @abstractmethod
    def label(self, problem: Problem, candidate: S) -> str:
        """Say in a few words what the candidate does."""

    def runs_on(self, target: Target) -> bool:
        """Return whether the kind has code for this GPU."""
        return True

    def hoped_us(self, problem: Problem, rules: Rules, floor_us: float) -> float:
        """Return the time that it may reach, if it is not bound by the roofline of the problem's own type."""
        return math.inf

    def carried(self, ranked: list[S]) -> list[S]:
        """Choose, of its best settings at one size of an axis, those that are timed at the other sizes."""
        return ranked[:1]

    def plain_algo(self, candidate: S) -> Algo | None:
        """Return the algo, if the candidate is nothing but that."""
        return None
