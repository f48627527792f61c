"""Scales by blocks, gradient epilogues and grouped calls, on the GPU."""

import pytest

import explorer
from explorer import Problem
from explorer.candidates.groups.loop import Loop
from explorer.candidates.kinds import program_of
from explorer.candidates.recipes.unfuse import Unfuse
from explorer.model.trial import Trial
from tests.candidates.random_trials import GRADIENTS, random_groups
from tests.fakes.worker import TARGET

pytestmark = pytest.mark.gpu

FP8 = {"dtype": "e4m3", "layout": "TN"}


@pytest.mark.parametrize(
    "options",
    [
        {"n": 256, "scaling": "vec128", "scaling_b": "block128", **FP8},
        {"n": 132, "scaling": "block128", "scaling_b": "vec128", **FP8},
        {"n": 256, "scaling": "vec128", **FP8},
        {"n": 256, "dtype": "bf16", "layout": "NT", "epilogue": "bgradb"},
        {"n": 256, "dtype": "bf16", "layout": "NT", "epilogue": "bgrada", "beta": 1},
        {"n": 256, "dtype": "bf16", "epilogue": "dgelu"},
        {"groups": "40+0+333+1000", "dtype": "bf16", "layout": "TN"},
    ],
)
@pytest.mark.exclusive
def test_a_sweep_gives_a_verified_and_timed_row(request, tmp_path, options):
    if "scaling" in options:
        request.getfixturevalue("cublas_12_9")
    found = explorer.sweep_shape(m=512, k=1152, out=tmp_path, figures=False, **options)
    (row,) = found.points.to_dict("records")
    assert (row["status"], row["reason"]) == ("ok", "")
    assert row["kernel"]
    assert row["us"] > 0.8 * row["floor_us"]
    assert [check.status for check in found.run.checks.values()] == ["ok"]


@pytest.mark.usefixtures("cublas_12_9")
def test_the_librarys_call_with_two_scales_swapped_is_rejected(operations):
    import cupy

    problem = Problem(256, 256, 1024, scaling="vec128", scaling_b="block128", **FP8)
    operands = operations.arena.blank(problem)
    memory = cupy.cuda.UnownedMemory(operands.extras.scales[1], 8, None)
    scales = cupy.ndarray(2, "f4", cupy.cuda.MemoryPointer(memory, 0))

    def swap_and_call(*pointers):
        scales[:] = scales[::-1].copy()
        call(*pointers)

    with operations.context.prepared(Trial(problem), operands.extras) as call:
        assert operations.verifier.verify_call(problem, operands, call).status == "ok"
        assert "scaled integer" in operations.verifier.verify_call(problem, operands, swap_and_call).reason


def test_the_unfused_gradients_are_right(operations):
    checks = operations.verify([Trial(problem, Unfuse(wide)) for problem, wide in GRADIENTS])
    assert [(check.status, check.reason) for check in checks] == [("ok", "")] * len(GRADIENTS)


def test_blackwells_scales_are_probed_or_refused_with_the_librarys_reason(tmp_path):
    found = explorer.sweep_shape(m=3072, n=4096, k=3072, dtype="e4m3", scaling="mx", layout="TN,NN,NT,TT", out=tmp_path)
    assert len(found.points) == 4
    refusals = ("(CUBLAS_STATUS_NOT_SUPPORTED)", "(CUBLAS_STATUS_INVALID_VALUE)")
    assert all(row["kernel"] or row["reason"].endswith(refusals) for row in found.points.to_dict("records"))


@pytest.mark.usefixtures("cublas_12_9")
def test_explain_ranks_three_ways_to_run_a_group():
    table = explorer.explain("1536x1373x2048", groups="40+0+333+1000", dtype="bf16", layout="TN").table
    assert {"a batch, padded to n 1000", "a loop of 3 calls", "default"} < set(table["option"])
    assert (table["us"] > 0).all()


@pytest.mark.usefixtures("cublas_12_9")
def test_loops_and_padded_batches_are_right(operations):
    trials = []
    for problem, way in random_groups(100, seed=1):
        offers = operations.offer([step.problem for step in program_of(TARGET, problem, way).matmuls])
        trials.append(Trial(problem, Loop(tuple(x.suggested[0] for x in offers)) if isinstance(way, Loop) else way))
    assert [(check.status, check.reason) for check in operations.verify(trials)] == [("ok", "")] * len(trials)
