"""What is read from a user's files."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

from explorer.model.algo import Algo
from explorer.model.problem import Problem
from explorer.model.span import Line, Span


@dataclass(frozen=True)
class Use:
    """A problem that a program runs."""

    problem: Problem
    count: int = 1
    name: str = ""  # what the file calls it, as in q_proj
    kernel: str = ""  # the signature that ran, if the file says
    algo: Algo | None = None  # the algo that ran, if the file says
    lends_algo: bool = False  # the program runs other sizes with this one's algo, so that their bits agree
    captured: int = 0  # of its calls, those that went into a CUDA graph, whose replays are not counted


@dataclass(frozen=True)
class Varying:
    """A problem that a program may run at any size of a span."""

    problem: Problem
    span: Span
    counts: Mapping[int, int] = field(default_factory=dict)  # its calls by size
    name: str = ""
    is_recorded: bool = False  # a program made those calls; otherwise each size is as much wanted as any other

    @property
    def line(self) -> Line:
        return self.span.line_of(self.problem)


W = TypeVar("W", bound=Use | Varying)


@dataclass(frozen=True)
class ReadOptions:
    convention: str = "blas"  # of a table's sizes; logs, traces and models have their own
    tokens: tuple[int, ...] = ()  # the rest are for a model's config
    tp: int = 1
    fused: bool = False
    as_run: bool = False
    columns: Mapping[str, str] = field(default_factory=dict)  # the title of a table's column, by its field


@dataclass
class Shapes:
    """Problems read from a file. `notes` tell the user what was assumed, and what was left out."""

    uses: list[Use] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    follow_tokens: bool = False  # they were made for the token counts asked for


class KernelTotal(NamedTuple):
    range: str  # the innermost NVTX range, or nothing
    kernel: str  # as model.names.kernel_name spells it
    launches: int
    total_us: float
    chunks: int = 0  # the launches whose grid shows a full chunk of a batch that was cut up


@dataclass
class Kernels:
    totals: list[KernelTotal] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def rough_us(problem: Problem) -> float:
    """Estimate one call's time from its bytes and operations alone. It is good only for ranking."""
    launch_us, bytes_a_us, flops_a_us = 2, 3e6, 5e7 if problem.ceiling in ("f32", "f64") else 6e8
    return launch_us + max(problem.bytes / bytes_a_us, problem.flops / flops_a_us)


def costliest(items: Sequence[W], limit: int) -> tuple[list[W], str]:
    """Return the items with the most calls × estimated time, in that order, and a note on the rest."""
    costs = [(x.count if isinstance(x, Use) else sum(x.counts.values())) * rough_us(x.problem) for x in items]
    order = sorted(range(len(items)), key=lambda index: -costs[index])
    share = sum(costs[index] for index in order[limit:]) / (sum(costs) or 1)
    note = f"The {limit:,} costliest of {len(items):,} problems are taken; the rest have about {share:.1%} of the time."
    return [items[index] for index in order[:limit]], note


def merged(uses: Iterable[Use]) -> list[Use]:
    """Return one use for each distinct problem, in the order of first appearance, with the counts added up."""
    found: dict[Problem, Use] = {}
    for use in uses:
        if (first := found.setdefault(use.problem, use)) is not use:
            names = dict.fromkeys(name for each in (first, use) for name in each.name.split(", ") if name)
            found[use.problem] = replace(
                first,
                count=first.count + use.count,
                captured=first.captured + use.captured,
                name=", ".join(list(names)[:8]),
                kernel=first.kernel or use.kernel,
                algo=first.algo or use.algo,
                lends_algo=first.lends_algo or use.lends_algo,
            )
    return list(found.values())
