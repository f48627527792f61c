"""The time and memory of `explorer shapes` on generated logs of 50 and 500 MB. Needs no GPU."""

import csv
import json
import os
import platform
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).parents[1]
MEGABYTES, PROBLEMS = (50, 500), 2000
FOOTER = (
    "i! Time: 2025-01-02T03:04:05 elapsed from start 0.016667 minutes or 1.000000 seconds\n"
    "i!Process=720; Thread=140399649608448; GPU=0; Handle=POINTER (IN HEX:0x0x2f18f0b0); "
    "StreamId=POINTER (IN HEX:0x0x2ee5cd50); MathMode=CUBLAS_DEFAULT_MATH\n"
    "i! COMPILED WITH: GNU GCC/G++ / 8.5.0 20210514 (Red Hat 8.5.0-26)\n"
)


def lt_call(n: int, address: int) -> str:
    operands = " ".join(
        f"{name}=0X{address:X} {name}desc=[type=R_16BF rows=4096 cols={cols} ld=4096]"
        for name, cols in zip("ABCD", (4096, n, n, n), strict=True)
    )
    return (
        f"[2025-01-02 03:04:05][cublasLt][720][Trace][cublasLtTSTMatmul] {operands} computeDesc=[computeType="
        "COMPUTE_32F scaleType=R_32F transa=OP_T smCountTarget=132] algo=[algoId=66 tile=MATMUL_TILE_64x8 stages="
        "MATMUL_STAGES_64xAUTO] workSpace=0X0 workSpaceSizeInBytes=0 beta=0 outOfPlace=0 stream=0X0\n"
    )


def api_call(n: int, address: int) -> str:
    """With no housekeeping calls between the GEMMs, which is the most work for its size."""
    pointer = f"POINTER (IN HEX:0x{address:#x})"
    arguments = {"handle": pointer, "transa": "CUBLAS_OP_T(1)", "transb": "CUBLAS_OP_N(0)", "m": 4096, "n": n}
    arguments |= {"k": 4096, "alpha": pointer, "beta": pointer, "computeType": "CUBLAS_COMPUTE_32F(68)"}
    for name in "ABC":
        arguments |= {name: pointer, f"{name}type": "CUDA_R_16BF(14)", f"ld{name.lower()}": 4096}
    lines = "".join(f"i!  {name}: type=SOME TYPE; val={value}\n" for name, value in arguments.items())
    return f"I! cuBLAS (v13.1.0) function cublasStatus_t cublasGemmEx(cublasHandle_t) called:\n{lines}{FOOTER}"


def measure(call: Callable[[int, int], str], megabytes: int) -> dict[str, float]:
    rng, calls, size = random.Random(0), 0, 0
    with tempfile.NamedTemporaryFile("w") as log, tempfile.TemporaryFile("w+") as out:
        while size < megabytes * 10**6:
            size += log.write(call(rng.randint(1, PROBLEMS), rng.getrandbits(38) << 9))
            calls += 1
        log.flush()
        began = time.perf_counter()
        command = [sys.executable, "-m", "explorer", "shapes", log.name, "--format", "csv"]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=out, cwd=ROOT).pid, 0)
        seconds = time.perf_counter() - began
        out.seek(0)
        assert status == 0
        assert sum(int(row["count"]) for row in csv.DictReader(out)) == calls
    return {
        "calls": calls,
        "wall_s": round(seconds, 1),
        "cpu_s": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_mb": round(usage.ru_maxrss * 1024 / 1e6),
    }


result = {
    "machine": f"{platform.machine()}, {len(os.sched_getaffinity(0))} cores, Python {platform.python_version()}",
    "load_average": round(os.getloadavg()[0], 1),
    "distinct_problems": PROBLEMS,
    **{f"{name}_{mb}_mb": measure(call, mb) for name, call in (("lt", lt_call), ("api", api_call)) for mb in MEGABYTES},
}
print(text := json.dumps(result, indent=1))
Path(__file__).with_name("results").joinpath("read_logs.json").write_text(text + "\n")
