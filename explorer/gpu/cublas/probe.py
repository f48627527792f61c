"""Which kernels the library selects, read from a graph that is captured and never run."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache, cached_property, partial
from itertools import chain, groupby, pairwise

import cupy

from explorer.gpu.context import Context
from explorer.gpu.cublas.calls import LIBRARY_ERRORS, Library, is_refusal, reason
from explorer.gpu.graphs import Capture, DriverError, capturing
from explorer.gpu.operands import UNALLOCATED_EXTRAS, unallocated
from explorer.model.device import Stretch
from explorer.model.grid import Grid
from explorer.model.measurements import FAILED, REFUSED, Launch, Selection, signature
from explorer.model.problem import Problem
from explorer.model.trial import Trial

# Beginning, ending and destroying a graph cost more than a call, so many calls share one.
CALLS_A_GRAPH = 128
# Most of a probe is the library's heuristic, which runs without the GIL.
THREADS = 4

Beat = Callable[[int], None]


class Prober:
    def __init__(self, context: Context, beat: Beat, stack: ExitStack) -> None:
        self._context, self._library, self._beat, self._stack = context, context.library, beat, stack

    def launches(self, trial: Trial) -> tuple[Launch, ...]:
        """Return one call's launches in full."""
        with self._context.prepared(trial, UNALLOCATED_EXTRAS) as call, capturing(self._library.stream) as capture:
            call(*unallocated(trial.problem))
            capture.finish()
            return capture.launches()

    def probe(self, grid: Grid, start: int, stop: int, careful: bool) -> list[Stretch]:
        """Probe points. If `careful`, make one call at a time, so that the last beat tells which point crashed."""
        self._library.reserve(grid.problem(grid.size - 1).workspace)
        groups = list(_groups(start, stop, grid.shape[-1] if _by_batch(grid) else grid.size))
        quick = self._in_threads(grid, groups) if len(groups) > THREADS and not careful else {}
        found: list[Selection] = []
        for points in groups:
            found += quick.get(points) or self._one_by_one(grid, points, len(found))
        return [(len(list(points)), selection) for selection, points in groupby(found)]

    def _one_by_one(self, grid: Grid, points: range, done: int) -> list[Selection]:
        ends, errors = [0], {}
        call, arguments = _calls(self._library, grid, points)
        try:
            with capturing(self._library.stream) as capture:
                for number, argument in enumerate(arguments):
                    self._beat(done + number)
                    try:
                        call(argument)
                    except LIBRARY_ERRORS as error:
                        errors[number] = Selection(
                            status=REFUSED if is_refusal(error) else FAILED, reason=reason(error)
                        )
                    ends.append(capture.node_count())
                capture.finish()
                names = capture.kernel_names()
        except DriverError as error:
            if len(points) == 1:
                return [errors.get(0) or Selection(status=FAILED, reason=f"the call cannot be captured: {error}")]
            # One call spoiled the capture for all; find out which.
            return [self._one_by_one(grid, points[i : i + 1], done + i)[0] for i in range(len(points))]
        return [errors.get(i) or _selection(*names[ends[i] : ends[i + 1]]) for i in range(len(points))]

    @cached_property
    def _threads(self) -> tuple[ThreadPoolExecutor, list[Library]]:
        streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(THREADS)]
        self._stack.callback(streams.clear)
        libraries = [Library(stream.ptr, self._stack) for stream in streams]
        pool = ThreadPoolExecutor(THREADS, initializer=partial(cupy.cuda.runtime.setDevice, self._context.device.id))
        return self._stack.enter_context(pool), libraries

    def _in_threads(self, grid: Grid, groups: list[range]) -> dict[range, list[Selection]]:
        """Probe groups of points in threads, and return those in which nothing went wrong."""
        pool, libraries = self._threads
        for library in libraries:
            library.reserve(grid.problem(grid.size - 1).workspace)
        found = {}
        with ExitStack() as stack:
            share = partial(self._capture_groups, grid, stack)
            captured = list(pool.map(share, libraries, (groups[i::THREADS] for i in range(THREADS))))
            # Read only now: these short calls would fight the threads for the GIL.
            for points, capture, ends in chain(*captured):
                names = capture.kernel_names()
                if len(names) == ends[-1]:
                    found[points] = [_selection(*names[first:stop]) for first, stop in pairwise(ends)]
        return found

    def _capture_groups(
        self, grid: Grid, stack: ExitStack, library: Library, groups: list[range]
    ) -> list[tuple[range, Capture, Sequence[int]]]:
        """Return each group's graph, and the count of its nodes after each call.

        Along the batch, counting would take a sixth of the time, so each call is taken to be one node. No call is less
        than one, so the graph's size tells whether that held.
        """
        captured, count = [], not _by_batch(grid)
        for points in groups:
            self._beat(0)
            call, arguments = _calls(library, grid, points)
            with ExitStack() as own:
                capture, ends = own.enter_context(capturing(library.stream)), [0]
                try:
                    for argument in arguments:
                        call(argument)
                        ends.append(capture.node_count() if count else len(ends))
                    capture.finish()
                except (DriverError, *LIBRARY_ERRORS):
                    continue  # the slower way tells which point it was
                captured.append((points, capture, ends))
                stack.push(own.pop_all())
        return list(captured)


def _groups(start: int, stop: int, line: int) -> Iterator[range]:
    """Yield as many points at a time as go into one graph, never across the end of a line."""
    while start < stop:
        end = min(start + CALLS_A_GRAPH, stop, (start // line + 1) * line)
        yield range(start, end)
        start = end


def _by_batch(grid: Grid) -> bool:
    """Return whether only the batch count changes between points. A Problem then costs more than its call."""
    is_long = bool(grid.axes) and grid.axes[-1].name == "batch" and (len(grid.axes) == 1 or grid.shape[-1] >= 16)
    return is_long and grid.first.api in ("strided", "pointer-array")


def _calls(library: Library, grid: Grid, points: range) -> tuple[Callable[[int], None], Sequence[int]]:
    """Return a call, and the arguments that take it through the points."""
    if not _by_batch(grid):
        return lambda point: _capture(library, grid.problem(point)), points
    problem, first = grid.problem(points[-1]), points[0] % grid.shape[-1]
    return library.by_batch(problem, *unallocated(problem)), grid.axes[-1].values[first : first + len(points)]


def _capture(library: Library, problem: Problem) -> None:
    with library.prepared(problem, UNALLOCATED_EXTRAS) as call:
        call(*unallocated(problem))


@cache
def _selection(*nodes: str | None) -> Selection:
    kernels = [name for name in nodes if name is not None]
    return Selection(signature(kernels), len(kernels)) if kernels else Selection(status=FAILED, reason="no kernel")
