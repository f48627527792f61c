"""Time and memory for a program with very many distinct GEMMs: python -m analysis.many_shapes. Needs no GPU.

The program runs on the tests' fake cuBLAS, and `tune` on their fake GPU until its first search would begin.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests import cxx
from tests.fakes.libraries import built

# Each size is a layer of its own at 20 values of n, so that the tuner also has axes to find.
PROGRAM = """
#include <cstdlib>
#include <cublas_v2.h>
int main(int, char **words) {
    alignas(16) static float x[1 << 16], one = 1;
    cublasHandle_t handle;
    cublasCreate(&handle);
    for (int round = 0; round < 3; ++round)
        for (int i = 0; i < std::atoi(words[1]); ++i)
            cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1 + i % 20 * 3, 1, &one, x, 1 + i / 20, x, 1, &one, x, 1);
}
"""
TUNE = """
import pytest, explorer
from tests.fakes.tuning import FakeTuningDevice
FakeTuningDevice().install(pytest.MonkeyPatch())
explorer.tune_plan("rec", budget=0)
"""


def measured(command, folder):
    paths = {"LD_LIBRARY_PATH": str(built()), "PYTHONPATH": str(Path.cwd()), "FAKE_LOG": os.devnull}
    began = time.perf_counter()
    with subprocess.Popen(
        command, cwd=folder, env=os.environ | paths, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return {"seconds": round(time.perf_counter() - began, 1), "peak_mb": usage.ru_maxrss >> 10}


def main():
    explorer = [sys.executable, "-m", "explorer"]
    for count in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            (source := Path(folder, "program.cpp")).write_text(PROGRAM)
            cxx.gxx(source, built() / "libcublas.so.13", "-o", Path(folder, "program"))
            steps = {
                "record": [*explorer, "record", "--out", "rec", "./program", str(count)],
                "shapes": [*explorer, "shapes", "rec"],
                "tune": [sys.executable, "-c", TUNE],
            }
            for name, command in steps.items():
                print(json.dumps({"shapes": count, "step": name, **measured(command, folder)}), flush=True)


if __name__ == "__main__":
    main()
