"""Small runs, made by rule or measured on the fake GPU."""

from pathlib import Path

from explorer import Analysis, parse_axis
from explorer.model.grid import Axis, Grid
from explorer.model.measurements import REFUSED, Selection, Timing
from explorer.model.run import Key, Run
from explorer.model.spec import Spec
from explorer.runs.writer import writing
from explorer.sweep.loop import Sweep
from tests.fakes.worker import FAKE, FakeOperations


def line(values, axis="batch", **fields):
    sizes = {name: 8 for name in "mnk" if name != axis}
    return Spec("batched", (Grid(sizes | fields, (Axis(axis, parse_axis(values)),)),))


def analysis(spec, kernel, us, noise=0.001, threshold=10):
    """`kernel` and `us` are functions of a point's coordinates. None is a refused or an untimed point."""
    run, grid = Run(spec, FAKE, finished=True), spec.grids[0]
    for point in range(grid.size):
        at = grid.coordinates(point).values()
        selection = Selection(kernel(*at), 1) if kernel(*at) else Selection(status=REFUSED)
        if selection not in run.selections:
            run.selections.append(selection)
        run.maps[0][point] = run.selections.index(selection)
        if kernel(*at) and us(*at):
            run.timings[Key(0, point)] = Timing(tuple(us(*at) * x for x in (1 - noise, 1, 1 + noise)))
    return Analysis(run, Path("made"), threshold)


class FakeDevice(FakeOperations):
    """The fake GPU without a worker process."""

    environment, replayed = FAKE, False

    def probe(self, grid, start, stop):
        return [super().probe(grid, start, stop)] if start < stop else []


def sweep(folder, spec, device=None, budget_s=1000, progress=None):
    device = device or FakeDevice()
    with writing(folder, spec, device.environment, device.replayed) as writer:
        Sweep(device, writer, budget_s, progress).run()
    return Analysis(writer.run, folder)


def rows(table, *columns):
    return list(table[list(columns)].itertuples(index=False, name=None))
