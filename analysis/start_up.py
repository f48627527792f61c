"""How long a plan of 100 generated kernels, compiled before, delays a program: python -m analysis.start_up."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import islice, product
from pathlib import Path

from explorer import Problem
from explorer.candidates.kinds import program_of
from explorer.candidates.small.settings import first_settings
from explorer.gpu.worker.live import LiveDevice
from explorer.model.rules import Rules
from explorer.plans.file import write_plan
from explorer.plans.values import FASTER, Entry, Pick, StoredPlan

KERNELS, RUNS = 100, 5
# The plan is loaded with the first handle. The program prints how long it took to make that.
PROGRAM = """
import ctypes, sys, time
_, cublas = [ctypes.CDLL(path) for path in sys.argv[1:]]
began = time.perf_counter()
assert cublas.cublasCreate_v2(ctypes.byref(ctypes.c_void_p())) == 0
print(time.perf_counter() - began)
"""


def entry_of(target, problem):
    """Its times are placeholders: the plan is loaded, and serves no call."""
    setting = first_settings(problem)[0]
    pick = Pick(setting, "", 0, (1.0,), (2.0,), template=program_of(target, problem, setting).template)
    return Entry(problem, verdict=FASTER, default_us=2.0, best=pick)


def seconds(command):
    began = time.perf_counter()
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return time.perf_counter() - began, float(printed)


def main():
    with LiveDevice() as device, tempfile.TemporaryDirectory() as folder:
        environment, plan = device.environment, Path(folder, "plan.json")
        entries = (entry_of(environment.target, Problem(*sizes, 10_000)) for sizes in product(range(3, 8), repeat=3))
        write_plan(StoredPlan(environment, Rules(), tuple(islice(entries, KERNELS))), plan)
        lt = environment.cublaslt_file.split(", ")[0]
        alone = [sys.executable, "-c", PROGRAM, lt, lt.replace("libcublasLt", "libcublas")]
        sides = {"alone": alone, "run": [sys.executable, "-m", "explorer", "run", "--plan", plan, "--", *alone]}
        seconds(sides["run"])  # compiles the kernels
        samples = [{side: seconds(command) for side, command in sides.items()} for _ in range(RUNS)]
    for place, what in enumerate(("whole_s", "first_handle_s")):
        print(json.dumps({what: {side: statistics.median(x[side][place] for x in samples) for side in sides}}))


if __name__ == "__main__":
    main()
