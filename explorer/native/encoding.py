"""Serializes a plan's guards and steps as the 64-bit words that runtime/plan.hpp reads."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from explorer.model.algo import Algo
from explorer.model.environment import Environment
from explorer.model.problem import Problem
from explorer.model.span import AXES, AxisName
from explorer.model.steps import A, Count, Given, KernelSource, LaunchStep, MatmulStep, Place, Program
from explorer.native.calls import Query, Shape, Trait, query_of, shape_of
from explorer.native.layout import flat

VERSION = 5
ANYWHERE = Environment("")  # for a candidate that is being tuned
DEFAULT = Program(())  # tuning kept the default call, which no neighbour's pick is then to replace
ARGUMENT_KINDS = (Place, Count, Given)  # in the order of the runtime's codes


class Sizes(NamedTuple):
    axis: int
    first: int
    last: int
    step: int


class Guard(NamedTuple):
    tuned: Query
    sizes: Sizes
    traits: int


class EncodedMatmul(NamedTuple):
    shape: Shape
    by_heuristic: int
    algo: Algo
    alignment: int
    workspace_limit: int
    scaled: int
    a: Place
    b: Place
    c: Place
    d: Place
    bias: Place


class EncodedLaunch(NamedTuple):
    kernel: int
    grid: tuple[Count, Count, Count]
    threads: int
    shared_bytes: int
    allows_pdl: int


class Argument(NamedTuple):
    kind: int
    place: Place
    number: Count


class Along(NamedTuple):
    """The sizes that one guard admits, and how its serialized steps change from each size to the next."""

    axis: AxisName
    sizes: range
    increments: tuple[int, ...] = ()  # of each of `serialize_pick`, from the guard's own size to the next
    bends: tuple[int, ...] = ()  # how much each increment grows in its turn


class Guarded(NamedTuple):
    problem: Problem
    program: Program
    along: Along | None = None
    traits: Trait = Trait.NONE  # beside those that its steps show

    @property
    def alignment(self) -> int:
        """The least alignment that it needs. Kernels ask nothing of the pointers in an array, which are unknown."""
        if self.problem.api == "pointer-array" and not self.program.matmuls:
            return self.problem.widest_element
        return query_of(self.problem).alignment


def moved(words: Sequence[int], increments: Sequence[int], bends: Sequence[int], moves: int) -> list[int]:
    """Return the words so many sizes further on, as the runtime works them out."""
    return [
        x + moves * by + moves * (moves - 1) // 2 * bend for x, by, bend in zip(words, increments, bends, strict=True)
    ]


def kernels_of(picks: Iterable[Guarded]) -> list[KernelSource]:
    """Return each kernel once, in the order in which the serialized plan numbers them."""
    return list({step.kernel.name: step.kernel for pick in picks for step in pick.program.launches}.values())


def encode(
    picks: Sequence[Guarded],
    tuned_on: Environment,
    images: Mapping[str, bytes],
    *,
    is_measured: bool = False,
    also: Sequence[str] = (),
) -> "array[int]":
    """Serialize a plan. `images` has the cubins by name; a kernel that it lacks must be part of the program.

    A plan that `is_measured` by the worker has no limit on its graphs' scratch, or a default call might be timed.
    It `also` holds these kernels, which no pick launches.
    """
    numbers = {name: number for number, name in enumerate(dict.fromkeys([*(x.name for x in kernels_of(picks)), *also]))}
    words = array("q", [VERSION, *_text(tuned_on.gpu), tuned_on.sm_count, *_text(tuned_on.cublaslt_version)])
    words.extend([tuned_on.mps, *_text(tuned_on.variables), is_measured, len(numbers)])
    for name in numbers:
        words += _text(name) + _blob(images.get(name, b""))
    words.append(len(picks))
    for pick in picks:
        own = serialize_pick(pick, numbers)
        changes = zip(pick.along.increments, pick.along.bends, strict=True) if pick.along else ()
        increments = [(at, *change) for at, change in enumerate(changes) if any(change)]
        words.extend([len(own), *own, len(increments), *flat(increments)])
    return words


def serialize_pick(pick: Guarded, numbers: Mapping[str, int]) -> list[int]:
    """Return one pick's guard and steps as words. `numbers` has each kernel's place in the plan."""
    program, query = pick.program, query_of(pick.problem)._replace(alignment=pick.alignment)
    axis, sizes, *_ = pick.along or Along("batch", range(pick.problem.batch, pick.problem.batch + 1))
    guard = Guard(tuned=query, sizes=Sizes(AXES.index(axis), sizes[0], sizes[-1], sizes.step), traits=_traits(pick))
    steps = [_launch(x, numbers) if isinstance(x, LaunchStep) else _matmul(x) for x in program.steps]
    return flat((guard, program.scratch, len(steps), *steps))


def _traits(pick: Guarded) -> Trait:
    rounds = any(step.rounds_partial_sums for step in pick.program.matmuls)
    return pick.traits | (Trait.ROUNDS_PARTIAL_SUMS if rounds else Trait.NONE)


def _matmul(step: MatmulStep) -> tuple[object, ...]:
    return False, EncodedMatmul(
        shape=shape_of(step.problem),
        by_heuristic=step.algo is None,
        algo=step.algo or Algo(0),
        alignment=step.problem.align,
        workspace_limit=step.problem.workspace,
        **{name: getattr(step, name) for name in ("scaled", "a", "b", "c", "d", "bias")},
    )


def _launch(step: LaunchStep, numbers: Mapping[str, int]) -> tuple[object, ...]:
    x, y, z, *_ = *step.grid, Count(1), Count(1)
    same = {name: getattr(step, name) for name in ("threads", "shared_bytes", "allows_pdl")}
    arguments = [
        Argument(ARGUMENT_KINDS.index(type(x)), x if type(x) is Place else A, x if type(x) is Count else Count(0))
        for x in step.arguments
    ]
    return True, EncodedLaunch(kernel=numbers[step.kernel.name], grid=(x, y, z), **same), len(arguments), *arguments


def _text(text: str) -> "array[int]":
    return _blob(text.encode(errors="replace"))


def _blob(data: bytes) -> "array[int]":
    return array("q", [len(data)]) + array("q", data + bytes(-len(data) % 8))
