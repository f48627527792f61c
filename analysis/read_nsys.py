"""How the cost of `explorer kernels` grows with an nsys export: python -m analysis.read_nsys

The exports are generated, not recorded: two processes of two threads, two API calls a kernel, and a range around
every five kernels, inside one for each step. Needs no GPU.
"""

import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from analysis.costs import cost_of, record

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
    cost, output = cost_of("kernels", str(path), "--format", "json")
    if sum(row["launches"] for row in json.loads(output) if row["range"]) != kernels:
        raise SystemExit("explorer kernels did not put every launch under a range")
    return cost


def main() -> None:
    runs = []
    for kernels in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            generate(path := Path(scratch) / "generated.sqlite", kernels)
            runs.append({"kernels": kernels, "file_mb": round(path.stat().st_size / 1e6, 1)} | measure(path, kernels))
        print(json.dumps(runs[-1]), flush=True)
    record("read_nsys", TARGET, runs)


if __name__ == "__main__":
    main()
