"""What a kind of candidate tells the tuner, the plan file, the reports and the exports."""

from abc import ABC, abstractmethod
from typing import ClassVar, Generic, TypeVar

from explorer.candidates.screen import Screen
from explorer.model.algo import Algo
from explorer.model.environment import Target
from explorer.model.problem import Problem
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
    def search(self, screen: Screen) -> None:
        """Have the screen measure the settings that are worth trying: none, for a problem that it does not take."""

    @abstractmethod
    def fits(self, problem: Problem, candidate: S) -> bool:
        """Whether its steps would be valid. Asked of a plan's settings too, since a file can be edited."""

    @abstractmethod
    def program(self, target: Target, problem: Problem, candidate: S) -> Program:
        """Its steps. Their alpha and beta are the call's: of the problem's they may use only whether beta is 0."""

    @abstractmethod
    def label(self, problem: Problem, candidate: S) -> str:
        """What it does, in a few words."""

    def runs_on(self, target: Target) -> bool:
        """Return whether the kind has code for this GPU."""
        return True

    def plain_algo(self, candidate: S) -> Algo | None:
        """The algo, if the candidate is nothing but that."""
        return None
