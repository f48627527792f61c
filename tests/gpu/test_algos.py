import time

import pytest

import explorer
from explorer import Problem
from explorer.model.algo import Algo
from explorer.model.grid import Grid
from explorer.model.trial import Trial

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("problem", [Problem(10, 10, 10, 500), Problem(256, 64, 2048, dtype="bf16", layout="TN")])
def test_listed_algos_are_distinct_capped_and_right(device, problem):
    (listed,) = device.candidates([Trial(problem)], 3)
    algos = [candidate.algo for candidate in listed.found]
    own = [candidate.algo.id for candidate in listed.found if not candidate.rank]
    assert len(set(algos)) == len(algos) > 8
    assert max(map(own.count, own)) <= 3
    assert listed.capped
    assert {check.status for check in device.verify([Trial(problem, algo) for algo in algos])} == {"ok"}


def test_the_heuristics_first_algo_is_the_lt_calls_kernel(device):
    problem = Problem(512, 512, 512, dtype="f16", api="lt")
    (listed,) = device.candidates([Trial(problem)], 1)
    ((_, selection),) = next(device.probe(Grid(problem.as_dict()), 0, 1))
    assert (listed.found[0].rank, listed.found[0].signature) == (1, selection.signature)


def test_an_algo_that_does_not_exist_is_a_row_with_a_reason(device):
    (timing,) = device.time([Trial(Problem(8, 8, 8), Algo(9999))], "hot")
    assert (timing.status, bool(timing.reason)) == ("refused", True)


def test_bits_stay_for_one_kernel_and_change_with_the_precision(device):
    problem = Problem(512, 512, 512)
    pairs = [(Trial(problem), Trial(problem)), (Trial(problem), Trial(Problem(512, 512, 512, compute="tf32")))]
    assert [bits.changed for bits in device.bits(pairs)] == [False, True]


def test_a_dot_product_is_timed_with_either_result(tmp_path):
    run = explorer.sweep_dot("1000,1e6", out=tmp_path, figures=False)
    assert run.points["source"].tolist() == ["graph", "graph", "eager", "eager"]
    assert (run.points["eager_us"] > 0).all()
    assert (run.quality.faults, run.quality.right > 0) == ((), True)


@pytest.mark.exclusive
def test_a_slow_host_does_not_get_a_candidate_dropped_from_the_screen(operations, monkeypatch):
    from explorer.gpu.picks import PickCall

    problem, launch = Problem(768, 128, 768, dtype="bf16", layout="TN"), PickCall.__call__
    monkeypatch.setattr(PickCall, "__call__", lambda *given: (time.sleep(0.001), launch(*given)))
    (offer,) = operations.offer([problem])
    (timing,) = operations.time_roughly([Trial(problem, offer.suggested[0])], "cold", 50, 50)
    assert timing.calls > 1
