"""What one tuning has found is verified by the next, and not searched again."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from explorer import tune_plan
from tests.fakes.tuning import FakeTuningDevice
from tests.fakes.worker import QUICK

ONE = {"shape": "1024x100x1024", "dtype": "bf16", "only": "cublas"}
AXIS = ONE | {"tokens": "100:300"}


@pytest.fixture(autouse=True)
def gpu(tmp_path, monkeypatch, _forget_results):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("explorer.tune.remembered.cache_folder", lambda name: Path("cache"))
    return FakeTuningDevice().install(monkeypatch)


def again(gpu, given):
    gpu.searched.clear()
    Path("plan.json").unlink()
    return tune_plan(**given)


def picks(plan):
    return [(entry.problem, entry.span, entry.pick) for entry in plan.stored.entries]


@pytest.mark.parametrize("given", [ONE, AXIS])
def test_a_second_plan_has_the_same_picks_without_a_search(gpu, given):
    first = picks(tune_plan(**given))
    assert (picks(again(gpu, given)), gpu.searched) == (first, [])
    assert first[0][2].candidate == QUICK


@pytest.mark.parametrize("given", [ONE, AXIS])
def test_a_pick_that_is_wrong_now_is_not_used(gpu, given):
    tune_plan(**given)
    gpu.is_wrong = lambda problem, way: way == QUICK
    assert [pick for *_, pick in picks(again(gpu, given))] == [None]


def test_only_the_new_part_of_a_longer_axis_is_searched(gpu):
    tune_plan(**AXIS)
    longer = again(gpu, AXIS | {"tokens": "100:900"})
    assert sum(len(span.sizes) for _, span, pick in picks(longer) if pick) == 801
    assert min(problem.n for problem in gpu.searched) > 300


@pytest.mark.parametrize("change", ["flag", "rules", "gpu", "library", "source", "deleted", "damaged"])
def test_it_is_searched_again_after_a_change(gpu, monkeypatch, change):
    tune_plan(**ONE)
    fields = {"gpu": {"gpu": "Other GPU"}, "library": {"cublaslt_version": "99.0.0"}}.get(change, {})
    gpu.environment = replace(gpu.environment, **fields)
    if change == "source":
        monkeypatch.setattr("explorer.tune.remembered._source_digest", lambda: "other")
    if change == "deleted":
        shutil.rmtree("cache")
    if change == "damaged":
        next(Path("cache").iterdir()).write_text('[{"problem": 1}')
    plan = again(gpu, ONE | {"flag": {"no_cache": True}, "rules": {"cache": "hot"}}.get(change, {}))
    assert (len(gpu.searched), picks(plan)[0][2].candidate) == (1, QUICK)


def test_a_search_that_the_budget_cut_short_is_not_remembered(gpu):
    tune_plan(**AXIS, budget=1.2)
    again(gpu, AXIS)
    assert gpu.searched
