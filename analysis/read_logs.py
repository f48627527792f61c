"""The time and memory of `explorer shapes` on generated logs: python -m analysis.read_logs. Needs no GPU."""

import csv
import json
import random
import tempfile
from collections.abc import Callable
from itertools import product

from analysis.costs import cost_of, record

MEGABYTES, PROBLEMS = (50, 500), 2000
TARGET = {"file_mb": 500, "wall_s": 30, "peak_mb": 300}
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
    with tempfile.NamedTemporaryFile("w") as log:
        while size < megabytes * 10**6:
            size += log.write(call(rng.randint(1, PROBLEMS), rng.getrandbits(38) << 9))
            calls += 1
        log.flush()
        cost, output = cost_of("shapes", log.name, "--format", "csv")
    if sum(int(row["count"]) for row in csv.DictReader(output.splitlines())) != calls:
        raise SystemExit("explorer shapes did not count every call")
    return {"file_mb": megabytes, "calls": calls, "distinct_problems": PROBLEMS} | cost


def main() -> None:
    runs = []
    for (name, call), megabytes in product({"cuBLASLt": lt_call, "cuBLAS": api_call}.items(), MEGABYTES):
        runs.append({"log": name} | measure(call, megabytes))
        print(json.dumps(runs[-1]), flush=True)
    record("read_logs", TARGET, runs)


if __name__ == "__main__":
    main()
