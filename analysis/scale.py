"""How the cost of reading a run grows with its size: python -m analysis.scale

The runs are generated, not measured: two axes, 500 signatures, and half of the points on an edge. Needs no GPU.
"""

import json
import math
import tempfile
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from analysis.costs import cost_of, record
from explorer.model.environment import Environment
from explorer.model.grid import Axis, Grid
from explorer.model.measurements import Peak, Selection, Timing
from explorer.model.run import Key
from explorer.model.spec import Spec
from explorer.runs.writer import writing

TIMED = {10**4: 3000, 10**5: 6000, 10**6: 10_000}
COMMANDS = ("cliffs RUN", "cliffs RUN --all --format csv", "report RUN")
TARGET = {"wall_s": 15, "peak_mb": 1500}
SIGNATURES = 500
CHANGE = 0.16  # between neighbours; a point has four, and 1 - 0.84^4 is a half


def kernel_map(side: int, random: np.random.Generator) -> NDArray[np.int64]:
    rows, columns = (np.cumsum(random.permutation(side) < CHANGE * side) for _ in range(2))
    return random.integers(SIGNATURES, size=(side + 1, side + 1))[np.ix_(rows, columns)]


def on_an_edge(kernels: NDArray[np.int64]) -> float:
    padded = np.pad(kernels, 1, mode="edge")
    neighbours = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
    return float(np.any([kernels != each for each in neighbours], axis=0).mean())


def timed_points(kernels: NDArray[np.int64], count: int, random: np.random.Generator) -> list[int]:
    """A coarse grid, and both sides of some switches, as a sweep would choose."""
    side = len(kernels)
    coarse = np.unique(np.geomspace(1, side, 32).astype(int) - 1)
    rows, columns = np.nonzero(np.diff(kernels))
    before = random.permutation(rows * side + columns)
    points = [*np.add.outer(coarse * side, coarse).ravel(), *np.column_stack([before, before + 1]).ravel()]
    return list(dict.fromkeys(map(int, points)))[:count]


def generate(folder: Path, points: int) -> dict[str, float]:
    random, side = np.random.default_rng(0), math.isqrt(points)
    values = tuple(range(8, 8 * side + 1, 8))
    grid = Grid({"k": 1024, "dtype": "bf16", "layout": "TN"}, (Axis("m", values), Axis("n", values)))
    kernels, slowness = kernel_map(side, random), random.lognormal(0.3, 0.1, SIGNATURES)
    names = (f"nvjet_tst_{8 * (1 + n % 25)}x{16 * (1 + n // 25)}_64x4_1x2_h_bz_TNT" for n in range(SIGNATURES))
    selections = [Selection(name, 1) for name in names]
    environment = Environment("Generated run (no GPU measured this)", sm_count=132, l2_bytes=60 << 20)
    timed = timed_points(kernels, TIMED[points], random)
    with writing(folder, Spec("shape", (grid,), name="generated"), environment, replayed=False) as writer:
        writer.add_peak(Peak("memory", 4e12))
        writer.add_peak(Peak("bf16", 8e14))
        for row, line in enumerate(kernels.tolist()):
            writer.add_probe(0, row * side, [(len(list(same)), selections[kernel]) for kernel, same in groupby(line)])
        for point in timed:
            us = (4 + grid.problem(point).flops / 8e8) * slowness[kernels.flat[point]]
            writer.add(Key(0, point), Timing(tuple((us * random.normal(1, 0.003, 7)).round(3).tolist()), 10))
        writer.finish(out_of_budget=True)
    signatures, edge = len(np.unique(kernels)), round(on_an_edge(kernels), 2)
    return {"points": grid.size, "signatures": signatures, "share_on_an_edge": edge, "timed": len(timed)}


def measure(command: str, folder: Path) -> dict[str, float]:
    return cost_of(*(str(folder) if word == "RUN" else word for word in command.split()))[0]


def main() -> None:
    runs = []
    for points in TIMED:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            run = generate(folder, points) | {"commands": {command: measure(command, folder) for command in COMMANDS}}
            runs.append(run | {"page_mb": round((folder / "report.html").stat().st_size / 1e6, 1)})
        print(json.dumps(runs[-1]), flush=True)
    record("scale", TARGET, runs)


if __name__ == "__main__":
    main()
