"""The list of kinds."""

from typing import Any

from explorer.candidates.algos.faults import known_fault
from explorer.candidates.algos.kind import AlgoKind
from explorer.candidates.columns.kind import ColumnsKind
from explorer.candidates.groups.batch import BatchKind
from explorer.candidates.groups.loop import LoopKind
from explorer.candidates.kind import Kind
from explorer.candidates.outer.kind import OuterKind
from explorer.candidates.outer.shallow import ShallowKind
from explorer.candidates.pipelined.kinds import EmulatedKind, UnalignedKind
from explorer.candidates.recipes.fold import FoldKind
from explorer.candidates.recipes.halves import HalvesKind
from explorer.candidates.recipes.pad import PadKind
from explorer.candidates.recipes.split import PartsKind, RimKind
from explorer.candidates.recipes.stagger import StaggerKind
from explorer.candidates.recipes.unfuse import UnfuseKind
from explorer.candidates.small.kind import SmallKind
from explorer.candidates.tiled.kinds import DeepKind, MediumKind, TallKind
from explorer.model.algo import Algo
from explorer.model.environment import Environment, Target
from explorer.model.errors import ExplorerError, unknown
from explorer.model.problem import Problem
from explorer.model.steps import Program
from explorer.model.trial import Candidate

# In the order in which they are searched. The likeliest to be far ahead come first, since whatever is far behind the
# leader is abandoned after one call.
KINDS: list[Kind[Any]] = [
    *(SmallKind(), ColumnsKind(), OuterKind(), ShallowKind(), EmulatedKind(), UnalignedKind()),
    *(TallKind(), DeepKind(), MediumKind()),
    *(FoldKind(), StaggerKind(), HalvesKind(), PadKind(), RimKind(), PartsKind()),
    AlgoKind(),
    UnfuseKind(),
    *(LoopKind(), BatchKind()),
]


class MisfitError(ExplorerError):
    """A candidate's settings are not valid for the problem."""


def kind_of(candidate: Candidate) -> Kind[Any]:
    for kind in KINDS:
        if type(candidate) is kind.settings:
            return kind
    raise ExplorerError(f"{type(candidate).__name__} is no known kind of candidate")


def kind_named(name: str) -> Kind[Any]:
    kinds = {kind.name: kind for kind in KINDS}
    if name not in kinds:
        raise unknown("kind of candidate", name, kinds)
    return kinds[name]


def fits(problem: Problem, candidate: Candidate) -> bool:
    kind = kind_of(candidate)
    return kind.takes_groups == bool(problem.groups) and kind.fits(problem, candidate)


def program_of(target: Target, problem: Problem, candidate: Candidate) -> Program:
    if not (kind := kind_of(candidate)).runs_on(target):
        raise MisfitError(f"the {kind.name} kind has no code for sm_{target.architecture}")
    if not fits(problem, candidate):
        raise MisfitError(f"{candidate.text} does not fit the problem")
    program = kind.program(target, problem, candidate)
    if (needed := max((step.shared_bytes for step in program.launches), default=0)) > target.shared_bytes:
        raise MisfitError(f"it needs {needed:,} bytes of shared memory, and a block has {target.shared_bytes:,}")
    return program


def plain_algo(candidate: Candidate) -> Algo | None:
    return kind_of(candidate).plain_algo(candidate)


def fault_in(problem: Problem, candidate: Candidate, environment: Environment) -> str:
    """Return the known fault that one of the candidate's cuBLASLt calls meets, or an empty string."""
    steps = program_of(environment.target, problem, candidate).matmuls
    return next(filter(None, (known_fault(x.problem, x.algo, environment) for x in steps)), "")
