"""The main job twice, as a user runs it: wall time, host memory, and how well the two runs agree. Needs a GPU.

python analysis/main_job.py FOLDER leaves the runs in FOLDER/first and FOLDER/second. A third tells where the time goes.
The second and third find the map in the cache; so does the first, unless XDG_CACHE_HOME names an empty folder.
"""

import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import explorer


def resident_bytes(pid: int) -> int:
    """Of a process and its children, of which the worker is one."""
    with suppress(OSError):
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") + sum(resident_bytes(int(child)) for child in children)
    return 0


def measure(out: Path) -> dict[str, float]:
    began, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "explorer", "sweep", "batched", "--dim", "5,10,20", "--out", str(out)]
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            peak = max(peak, resident_bytes(process.pid))
            time.sleep(0.05)
    if process.returncode:
        sys.exit(process.returncode)
    return {"seconds": round(time.perf_counter() - began, 1), "host_gb": round(peak / 1e9, 2)}


def stages(out: Path) -> dict[str, float]:
    """The seconds of each. The worker starts in `ceilings` and ends `before draw`. Most drawing is in `trace`."""
    seconds, last = defaultdict[str, float](float), time.perf_counter()

    def note(stage: str, done: float, _: float) -> None:
        """A stage reports after each piece of its work, or with nothing done before the first."""
        nonlocal last
        now = time.perf_counter()
        seconds[stage if done else f"before {stage}"] += now - last
        last = now

    explorer.sweep_batched("5,10,20", out=out, progress=note)
    note("draw", 1, 1)
    return {stage: round(spent, 2) for stage, spent in seconds.items()}


folders = [Path(sys.argv[1]) / name for name in ("first", "second")]
costs = [measure(folder) for folder in folders]
first, second = map(explorer.open_run, folders)
both = first.points.merge(second.points, on=["m", "batch"])
differences = (both["us_x"] / both["us_y"] - 1).abs()
result = {
    "environment": str(first.environment),
    "runs": costs,
    "stages": stages(Path(sys.argv[1]) / "third"),
    "same_regions": first.regions.equals(second.regions),
    "common_points": len(both),
    "within_3_percent": int((differences <= 0.03).sum()),
    "median_difference": round(differences.median(), 4),
    "largest_difference": round(differences.max(), 4),
}
print(text := json.dumps(result, indent=1))
Path(__file__).with_name("results").joinpath("main_job.json").write_text(text + "\n")
