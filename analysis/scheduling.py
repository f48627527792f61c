"""What Dask adds to a workload of 10,000 problems: python -m analysis.scheduling

The workers replay a generated run, so an answer costs next to nothing and what is left is scheduling. Needs no GPU.
"""

import json
import os
import platform
import statistics
import tempfile
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from explorer.api.pools import open_pool
from explorer.cluster.pool import Pool
from explorer.cluster.sweep import PooledSweep
from explorer.model.device import Device
from explorer.model.environment import Environment
from explorer.model.grid import Axis, Grid
from explorer.model.measurements import Selection, Timing
from explorer.model.run import Key
from explorer.model.spec import Spec
from explorer.model.trial import Trial
from explorer.runs.folder import read_run
from explorer.runs.replay import ReplayDevice
from explorer.runs.writer import Writer, writing
from explorer.sweep.loop import Sweep

RESULT = Path(__file__).parent / "results" / "scheduling.json"
PROBLEMS = 10_000
REPEATS = 3
ENVIRONMENT = Environment("Generated")
# Lines of 1,000 points are timed at every point.
LINE = (Axis("n", tuple(range(1, 1001))),)
SPEC = Spec("shape", tuple(Grid({"m": 64 + m, "k": 64}, LINE) for m in range(PROBLEMS // 1000)), trace="none")


def generate(folder: Path) -> None:
    with writing(folder, SPEC, ENVIRONMENT, False) as writer:
        for number, grid in enumerate(SPEC.grids):
            writer.add_probe(number, 0, [(grid.size, Selection("kernel", 1))])
            for point in range(grid.size):
                writer.add(Key(number, point), Timing((9.99, 10.0, 10.01)))


def cost(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds on the clock, and of the processor in the coordinator, whose process also runs the scheduler."""
    wall, processor = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - processor


def summary(costs: list[tuple[float, float]]) -> dict[str, float]:
    walls, processors = zip(*costs, strict=True)
    return {"wall_s": round(statistics.median(walls), 2), "coordinator_cpu_s": round(statistics.median(processors), 2)}


def sweep(loop: Callable[[Writer], Sweep]) -> None:
    with tempfile.TemporaryDirectory() as folder, writing(Path(folder), SPEC, ENVIRONMENT, True) as writer:
        loop(writer).run()
        assert len(writer.run.timings) == PROBLEMS


def task_each(pool: Pool) -> None:
    """As in tuning."""

    def answer(device: Device, trial: Trial) -> Timing:
        return next(device.time([trial], SPEC.cache))

    trials = (Trial(grid.problem(point)) for grid in SPEC.grids for point in range(grid.size))
    assert sum(1 for _ in pool.map(answer, trials)) == PROBLEMS


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder))
        device = ReplayDevice(read_run(Path(folder)))
        alone = [cost(lambda: sweep(lambda writer: Sweep(device, writer, 0))) for _ in range(REPEATS)]
        began = time.perf_counter()
        with open_pool("0,1", None, None, 30, SPEC.grids, folder) as pool:
            start_s = time.perf_counter() - began
            pooled = [cost(lambda: sweep(lambda writer: PooledSweep(pool, writer, 0))) for _ in range(REPEATS)]
            single = cost(lambda: task_each(pool))
    result = {
        "problems": PROBLEMS,
        "workers": 2,
        "cores": len(os.sched_getaffinity(0)),
        "load_average": round(os.getloadavg()[0], 1),
        "python": platform.python_version(),
        "distributed": version("distributed"),
        "start_s": round(start_s, 2),
        "sweep_alone": summary(alone),
        "sweep_on_dask": summary(pooled),
        "one_task_a_problem": summary([single]),
    }
    RESULT.write_text(json.dumps(result, indent=1) + "\n")
    print(RESULT.read_text())


if __name__ == "__main__":
    main()
