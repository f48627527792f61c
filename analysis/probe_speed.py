"""How fast the probe names kernels, beside one torch.profiler recording of the same points. Needs a GPU and PyTorch."""

import json
import statistics
import tempfile
import time
from pathlib import Path

import torch
from torch.profiler import ProfilerActivity, profile

import explorer

DIM, POINTS, REPEATS = 10, 5000, 3


def by_probe() -> tuple[float, list[str], str]:
    """A line at another size goes first, so that neither side is charged for loading the library."""
    reached = {}
    with tempfile.TemporaryDirectory() as out:
        run = explorer.sweep_batched(
            [DIM - 1, DIM],
            f"1:{POINTS}",
            out=out,
            budget=0,
            figures=False,
            progress=lambda stage, done, _: reached.setdefault((stage, done), time.perf_counter()),
        )
    regions = run.regions.query(f"m == {DIM}")
    names = [row.kernel for row in regions.itertuples() for _ in range(row.first, row.last + 1)]
    return reached["probe", 2 * POINTS] - reached["probe", POINTS], names, str(run.environment)


def by_profiler(dim: int) -> tuple[float, list[str]]:
    a, b, c = (torch.randn(POINTS, dim, dim, device="cuda") for _ in range(3))
    calls = [(a[:batch], b[:batch], c[:batch]) for batch in range(1, POINTS + 1)]
    began = time.perf_counter()
    with profile(activities=[ProfilerActivity.CUDA]) as recording:
        for x, y, out in calls:
            torch.bmm(x, y, out=out)
        torch.cuda.synchronize()
    names = [event.name for event in recording.events() if event.device_type.name == "CUDA"]
    return time.perf_counter() - began, [explorer.decode_kernel(name).name for name in names]


probes = [by_probe() for _ in range(REPEATS)]
by_profiler(DIM - 1)
profiles = [by_profiler(DIM) for _ in range(REPEATS)]
probe_s, profiler_s = (statistics.median(each[0] for each in side) for side in (probes, profiles))
result = {
    "environment": probes[0][2],
    "torch": torch.__version__,
    "points": POINTS,
    "same_kernel": sum(ours == theirs for ours, theirs in zip(probes[0][1], profiles[0][1], strict=True)),
    "probe_us_a_point": [round(each[0] / POINTS * 1e6, 1) for each in probes],
    "profiler_us_a_point": [round(each[0] / POINTS * 1e6, 1) for each in profiles],
    "speedup": round(profiler_s / probe_s, 1),
}
print(text := json.dumps(result, indent=1))
Path(__file__).with_name("results").joinpath("probe_speed.json").write_text(text + "\n")
