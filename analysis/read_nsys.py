"""How the cost of `explorer kernels` grows with an nsys export: python analysis/read_nsys.py

The exports are generated, not recorded: two processes of two threads, two API calls a kernel, and a range around
every five kernels, inside one for each step. Needs no GPU.
"""

import json
import os
import platform
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

RESULT = Path(__file__).parent / "results" / "read_nsys.json"
SIZES = (10**4, 10**5, 10**6)
TARGET = {"kernels": 10**6, "wall_s": 10, "peak_mb": 1000}
OTHER_COLUMNS = ", ".join(f"{value} AS unread{value}" for value in range(100, 119))  # a real row has 28
SCRIPT = """
CREATE TEMP TABLE n AS WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {kernels})
    SELECT i, i * 10000 AS time, (1 << 48) + ((1 + i / 1000 % 2) << 24) AS process, i / 2000 % 2 AS thread FROM n;
CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT);
INSERT INTO StringIds SELECT i, 'nvjet_tst_' || (8 + 8 * i) || 'x128_64x4_1x2_h_bz_TNT' FROM n WHERE i < 200;
CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL AS SELECT time + 50000 AS start, time + 58000 AS end, process AS globalPid,
    2 * i + 1 AS correlationId, i % 200 AS demangledName, i % 200 AS shortName, 132 AS gridX, 1 AS gridY, 1 AS gridZ,
    {others} FROM n;
CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME AS SELECT time + 100 * j AS start, time + 100 * j + 50 AS end, 0 AS eventClass,
    process + thread AS globalTid, 2 * i + j AS correlationId, 0 AS nameId FROM n, (SELECT 1 AS j UNION SELECT 2);
CREATE TABLE NVTX_EVENTS AS SELECT time AS start, time + 49000 AS end, 59 AS eventType, process + thread AS globalTid,
    'layer ' || (i / 5 % 1000) AS text, NULL AS textId, 0 AS domainId FROM n WHERE i % 5 = 0;
INSERT INTO NVTX_EVENTS SELECT time - 1, time + 9999000, 59, process + thread, 'step', NULL, 0
    FROM n WHERE i % 1000 = 0;
"""


def generate(path: Path, kernels: int) -> None:
    with closing(sqlite3.connect(path)) as database:
        database.executescript(SCRIPT.format(kernels=kernels, others=OTHER_COLUMNS))


def measure(path: Path, kernels: int) -> dict[str, float]:
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        command = [sys.executable, "-m", "explorer", "kernels", str(path), "--format", "json"]
        process = subprocess.Popen(command, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        output.seek(0)
        if process.returncode or sum(row["launches"] for row in json.load(output) if row["range"]) != kernels:
            raise SystemExit("explorer kernels failed, or did not put every launch under a range")
    cpu = usage.ru_utime + usage.ru_stime
    return {"wall_s": round(wall, 2), "cpu_s": round(cpu, 2), "peak_mb": round(usage.ru_maxrss * 1024 / 1e6)}


def main() -> None:
    runs = []
    for kernels in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            generate(path := Path(scratch) / "generated.sqlite", kernels)
            runs.append({"kernels": kernels, "file_mb": round(path.stat().st_size / 1e6, 1)} | measure(path, kernels))
        print(json.dumps(runs[-1]), flush=True)
    machine = {
        "python": platform.python_version(),
        "architecture": platform.machine(),
        "bytecode_cached": not sys.dont_write_bytecode,
        "cores": len(os.sched_getaffinity(0)),
        "load_average": round(os.getloadavg()[0], 1),
    }
    result = {"data": "generated, not recorded on a GPU", "machine": machine, "target": TARGET, "runs": runs}
    RESULT.write_text(json.dumps(result, indent=1) + "\n")


if __name__ == "__main__":
    main()
