"""What the benchmarks without a GPU share: the cost of one command, and the machine that it ran on."""

import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RESULTS = Path(__file__).with_name("results")


def cost_of(*arguments: str) -> tuple[dict[str, float], str]:
    """Of `explorer` with these arguments, and its output."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "explorer", *arguments], stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise SystemExit(f"explorer {arguments[0]} failed: {errors.read()}")
        cpu = usage.ru_utime + usage.ru_stime
        cost = {"wall_s": round(wall, 2), "cpu_s": round(cpu, 2), "peak_mb": round(usage.ru_maxrss * 1024 / 1e6)}
        return cost, output.read()


def record(name: str, target: dict[str, int], runs: list[dict[str, object]]) -> None:
    machine = {
        "python": platform.python_version(),
        "architecture": platform.machine(),
        "bytecode_cached": not sys.dont_write_bytecode,
        "cores": len(os.sched_getaffinity(0)),
        "load_average": round(os.getloadavg()[0], 1),
    }
    result = {"data": "generated, not measured on a GPU", "machine": machine, "target": target, "runs": runs}
    (RESULTS / f"{name}.json").write_text(json.dumps(result, indent=1) + "\n")
