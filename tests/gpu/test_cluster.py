import pytest

import explorer
from explorer.cliffs.maps import Maps
from explorer.gpu.visible import visible_gpus
from explorer.runs.folder import read_run
from explorer.sweep.schedule import step_points, trace_points

pytestmark = pytest.mark.gpu

SWEEP = {"dim": 10, "batch": "1:10000", "budget": 1, "figures": False}


def kernels(run):
    return [run.selections[index] for index in run.maps[0]]


def test_the_driver_names_each_gpu_once():
    found = visible_gpus()
    assert 0 < len(found) == len(set(found))


def test_a_sweep_through_a_dask_worker_has_the_same_regions(tmp_path):
    explorer.sweep_batched(**SWEEP, out=tmp_path / "plain")
    explorer.sweep_batched(**SWEEP, out=tmp_path / "dask", gpus="0")
    plain, dask = read_run(tmp_path / "plain"), read_run(tmp_path / "dask")
    assert kernels(dask) == kernels(plain)
    assert len(set(kernels(dask))) > 1
    assert dask.timings
    assert not dask.replayed
    ends = trace_points(plain.spec, Maps.of(plain), plain.environment)
    assert ends
    for run in (plain, dask):  # the sides of steps are traced too, and those depend on a run's own times
        assert run.traces.keys() == {*ends, *step_points(run.spec, Maps.of(run), run.timings)}


def test_a_problem_is_tuned_through_a_dask_worker(tmp_path):
    plan = explorer.tune_plan(shape="512x64x512", only="cublas", out=tmp_path / "plan.json", gpus="0")
    assert plan.table["verdict"].isin(["faster", "keep default"]).all()
