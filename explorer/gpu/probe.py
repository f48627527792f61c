"""Which kernels the library selects, read from a graph that is captured and never run."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import groupby

from explorer.gpu.calls import LIBRARY_ERRORS, Library, is_refusal
from explorer.gpu.graphs import DriverError, capturing
from explorer.gpu.operands import UNALLOCATED_EXTRAS, unallocated
from explorer.model.algo import Trial
from explorer.model.device import Stretch
from explorer.model.grid import Grid
from explorer.model.measurements import FAILED, REFUSED, Launch, Selection, signature

# Beginning, ending and destroying a graph cost more than a call, so many calls share one.
CALLS_A_GRAPH = 128

Beat = Callable[[int], None]


def launches(library: Library, trial: Trial) -> tuple[Launch, ...]:
    """One call's launches in full."""
    library.reserve(trial.problem.workspace)
    with capturing(library.stream) as capture:
        _capture_call(library, trial)
        capture.finish()
        return capture.launches()


def probe(library: Library, grid: Grid, start: int, stop: int, beat: Beat) -> list[Stretch]:
    library.reserve(grid.problem(grid.size - 1).workspace)
    found: list[Selection] = []
    for call, arguments in _groups(library, grid, start, stop):
        found += _selections(library, call, arguments, len(found), beat)
    return [(len(list(points)), selection) for selection, points in groupby(found)]


def _groups(
    library: Library, grid: Grid, start: int, stop: int
) -> Iterator[tuple[Callable[[int], None], range | tuple[int, ...]]]:
    """A call, and the arguments that take it through the next few points."""
    last = grid.axes[-1] if grid.axes else None
    if last is None or last.name != "batch" or grid.first.api not in ("strided", "pointer-array"):
        for first in range(start, stop, CALLS_A_GRAPH):
            yield partial(_capture_point, library, grid), range(first, min(first + CALLS_A_GRAPH, stop))
        return
    # Along the batch only one argument changes, and making a Problem would cost as much as the call.
    while start < stop:
        index = start % len(last.values)
        batches = last.values[index : index + min(CALLS_A_GRAPH, stop - start)]
        problem = grid.problem(start + len(batches) - 1)
        yield library.by_batch(problem, *unallocated(problem)), batches
        start += len(batches)


def _selections(
    library: Library, call: Callable[[int], None], arguments: range | tuple[int, ...], done: int, beat: Beat
) -> list[Selection]:
    ends, errors = [0], {}
    try:
        with capturing(library.stream) as capture:
            for number, argument in enumerate(arguments):
                beat(done + number)
                try:
                    call(argument)
                except LIBRARY_ERRORS as error:
                    errors[number] = Selection(status=REFUSED if is_refusal(error) else FAILED, reason=str(error))
                ends.append(capture.node_count())
            capture.finish()
            names = capture.kernel_names()
    except DriverError as error:
        if len(arguments) == 1:
            return [errors.get(0) or Selection(status=FAILED, reason=f"the call cannot be captured: {error}")]
        # One call spoiled the capture for all; find out which.
        return [_selections(library, call, (argument,), done + i, beat)[0] for i, argument in enumerate(arguments)]
    return [errors.get(i) or _selection(*names[ends[i] : ends[i + 1]]) for i in range(len(arguments))]


@cache
def _selection(*nodes: str | None) -> Selection:
    kernels = [name for name in nodes if name is not None]
    return Selection(signature(kernels), len(kernels)) if kernels else Selection(status=FAILED, reason="no kernel")


def _capture_point(library: Library, grid: Grid, point: int) -> None:
    _capture_call(library, Trial(grid.problem(point)))


def _capture_call(library: Library, trial: Trial) -> None:
    with library.prepared(trial, UNALLOCATED_EXTRAS) as call:
        call(*unallocated(trial.problem))
