"""A stand-in for the GPU with rules simple enough to state a test's expected values by hand."""

import os
import signal
import time
from itertools import groupby

from explorer.model.algo import Algo
from explorer.model.environment import Environment
from explorer.model.grid import Grid
from explorer.model.measurements import (
    Bits,
    Candidates,
    Check,
    HostCost,
    Launch,
    ListedAlgo,
    Peak,
    Selection,
    Timing,
    Trace,
)

SMALL = "gemmSN_NN_kernel<float, 128, 2, 4, 8, 5, 4, false>"
TILED = "sm80_xmma_gemm_f32f32_f32f32_f32_nn_n_tilesize32x32x8_stage3_warpsize1x2x1_ffma_aligna4_alignc4_execute_kernel"
FAKE = Environment(
    "Fake GPU", "9.0", 132, 50 << 20, cublas_version="1.2.3", cublaslt_version="1.2.3", date="2000-01-01"
)

# Each algo's time as a share of the default call's. The fastest gives a wrong result.
CHEAT, QUICK, SLOW = Algo(1), Algo(55, tile=11, stages=31), Algo(55, tile=20, stages=31)
ALGOS = {CHEAT: 0.1, SLOW: 3, QUICK: 0.5}
TARGET = FAKE.target


class FakeOperations:
    """TILED below batch 500 and SMALL, twice as slow, from there on; from 3000 on, time is 30% higher again.

    The environment variable FAKE_FAULT, as in `time:kill:100`, names an operation, a fault and the batch it strikes at.
    """

    def __init__(self, beat=lambda position: None, stack=None, pair=None):
        self.beat = beat

    def kernel(self, problem):
        return TILED if problem.batch < 500 else SMALL

    def us(self, problem):
        return (3 + problem.batch / 100) * (1 + (problem.batch >= 500)) * (1.3 if problem.batch >= 3000 else 1)

    def environment(self):
        return FAKE

    # Naming Grid loads NumPy while the worker starts, as the real ones do, and not under a probe's short timeout.
    def probe(self, grid: Grid, start, stop, careful=False):
        problems = self.each("probe", [grid.problem(point) for point in range(start, stop)])
        return [(len(list(same)), Selection(name, 1)) for name, same in groupby(map(self.kernel, problems))]

    def time(self, trials, cache):
        problems = self.each("time", [trial.problem for trial in trials])
        times = [self.us(each) * ALGOS.get(trial.candidate, 1) for each, trial in zip(problems, trials, strict=True)]
        return [Timing(tuple(us * x for x in (0.999, 1, 1.001)), 8, seconds=0.01) for us in times]

    def verify(self, trials):
        return [Check(status="wrong", reason="a fake fault") if x.candidate == CHEAT else Check() for x in trials]

    def candidates(self, trials, cap):
        found = tuple(ListedAlgo(algo, TILED, 1, 0, rank) for rank, algo in enumerate(ALGOS))
        return [Candidates(found, capped=(55,)) for _ in trials]

    def host_costs(self, trials, cache):
        return [HostCost(20, 5000, 7, self.us(trial.problem) + 9) for trial in trials]

    def bits(self, pairs):
        return [Bits(self.kernel(one.problem) != self.kernel(other.problem)) for one, other in pairs]

    def mark(self, marks):
        self.marks = marks

    def trace(self, trials, marks=()):
        problems = self.each("trace", [trial.problem for trial in trials])
        launches = [(Launch(self.kernel(each), (1, 1, each.batch), (128, 1, 1), 0, 32),) for each in problems]
        return [Trace(each, each) for each in launches]

    def peaks(self, names, curves=False):
        return [Peak(name, 3e12 if name == "memory" else 6e13, "fake") for name in names]

    def each(self, operation, problems):
        for position, problem in enumerate(problems):
            self.beat(position)
            where, fault, batch = os.environ.get("FAKE_FAULT", "::").split(":")
            if where == operation and batch in (str(problem.batch), "all"):
                FAULTS[fault]()
            yield problem


class TimesThreeAtOnce(FakeOperations):
    def time(self, trials, cache):
        return super().time(trials[:3], cache)


def lacks_cupy(*_):
    raise ModuleNotFoundError("No module named 'cupy'")


def _sticky():
    raise SystemExit("cudaErrorIllegalAddress")


FAULTS = {"kill": lambda: os.kill(os.getpid(), signal.SIGKILL), "hang": lambda: time.sleep(600), "sticky": _sticky}
