"""Ranges of every kind, as a program under their plan meets them."""

from dataclasses import replace

import pytest

import explorer
from explorer.apply.loading import loadable
from explorer.candidates.spans import guards_over, sizes_to_test
from explorer.gpu.worker.live import LiveDevice
from explorer.model.algo import Algo
from explorer.model.trial import Trial
from explorer.plans.values import Timed
from tests.candidates.test_spans import RANGES
from tests.fakes.arrays import entry, stored_of
from tests.fakes.worker import TARGET

pytestmark = pytest.mark.gpu


def test_each_size_of_a_range_runs_its_picks_kernels_and_is_right(device):
    entries, trials = [], []
    for number, (problem, candidate, span, _) in enumerate(RANGES):
        problem = replace(problem, sm_count=100 + number)  # so that no two ranges meet
        if isinstance(candidate, Algo):
            candidate = device.offer(span.at(problem, 41)).suggested[0]
        assert device.refusals(problem, candidate, span).values == ()
        entries.append(entry(problem, candidate, span=span, ranged=True, times=(Timed(span.first, 2, 1),)))
        sizes = sizes_to_test(guards_over(TARGET, problem, candidate, span), span, seed=0)
        trials += [Trial(span.at(problem, size), candidate) for size in sizes]
    loaded = loadable(stored_of(*entries, environment=device.environment))
    assert loaded.notes == []
    calls = [Trial(problem) for problem, _ in trials]
    with LiveDevice(plan=loaded.serialized) as planned:
        assert [x.signature for x in planned.inspect(calls)] == [x.signature for x in device.inspect(trials)]
        checks = zip(trials, planned.verify(calls), strict=True)
        assert [(trial, check) for trial, check in checks if check.status != "ok"] == []


def test_the_library_refuses_an_aligned_algo_at_the_odd_sizes_of_a_leading_dimension(device):
    problem, _, span, _ = RANGES[1]
    problem, span = span.at(problem, 64), replace(span, first=56, last=72)
    refused = device.refusals(problem, device.offer(problem).suggested[0], span).values
    assert {57, 63, 71} <= set(refused)
    assert not {56, 64, 72} & set(refused)


@pytest.mark.exclusive
def test_a_sweep_is_tuned_and_mapped_again_under_its_plan(tmp_path):
    before = explorer.sweep_batched(10, "2000:2200", out=tmp_path / "before", figures=False)
    plan = explorer.tune_plan(before.folder, out=tmp_path / "plan.json")
    after = explorer.sweep_again(before, plan=plan.path, out=tmp_path / "after", figures=False)
    assert after.regions["kernel"].str.startswith("explorer_small").all()
    assert after.quality.confirmed == after.quality.traced > 0
    assert explorer.compare_runs(before, after).counts["faster"] == 201
