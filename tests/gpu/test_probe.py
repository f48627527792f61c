from importlib.util import find_spec

import pytest

from explorer import Problem
from explorer.model.grid import Axis, Grid
from explorer.model.measurements import signature
from explorer.model.trial import Trial
from tests.problems import random_problems

pytestmark = pytest.mark.gpu


def selections(device, grid):
    return [each for stretches in device.probe(grid, 0, grid.size) for count, each in stretches for _ in range(count)]


def probe_one(device, problem):
    return selections(device, Grid(problem.as_dict()))[0]


def test_probe_and_cupti_agree_on_1000_random_problems(device):
    probed = [(problem, probe_one(device, problem)) for problem in random_problems(1200, seed=1)]
    supported = [(problem, selection) for problem, selection in probed if selection.status != "refused"][:1000]
    traces = list(device.trace([Trial(problem) for problem, _ in supported]))
    assert len(traces) == 1000
    if not find_spec("cupti"):  # the cu12 extra
        assert {(trace.status, "cupti-python" in trace.reason) for trace in traces} == {("skipped", True)}
        pytest.skip("there is no CUPTI to hold the probe against")
    disagreeing = [
        (problem, trace)
        for (problem, selection), trace in zip(supported, traces, strict=True)
        if not trace.traced
        or trace.traced != trace.probed
        or (selection.signature, selection.launches) != (signature(x.kernel for x in trace.traced), len(trace.traced))
    ]
    print(f"{1000 - len(disagreeing)} of 1000 agree; {len({each.signature for _, each in supported})} signatures")
    assert not disagreeing, "\n".join(map(str, disagreeing[:3]))


@pytest.mark.parametrize("api", ["strided", "pointer-array", "lt"])
def test_calls_that_share_a_graph_get_what_each_gets_alone(device, api):
    batches = (*range(1, 4000, 11), 65535, 70000)
    grid = Grid({"n": 10, "k": 10, "api": api}, (Axis("m", (3, 10)), Axis("batch", batches)))
    assert selections(device, grid) == [probe_one(device, grid.problem(point)) for point in range(grid.size)]


def test_threads_name_what_single_calls_name_along_a_shape_axis(device):
    grid = Grid({"m": 64, "k": 8192, "layout": "TN"}, (Axis("n", tuple(range(1, 700))),))
    assert selections(device, grid) == [probe_one(device, grid.problem(point)) for point in range(grid.size)]


def test_a_refused_point_has_the_reason_and_spares_its_neighbours(device):
    grid = Grid({"n": 64, "k": 64, "dtype": "bf16", "compute": "f64"}, (Axis("m", (16, 32)),))
    assert [(each.status, bool(each.reason)) for each in selections(device, grid)] == [("refused", True)] * 2
    assert probe_one(device, Problem(16, 64, 64, dtype="bf16")).status == "ok"
