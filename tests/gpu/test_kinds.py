"""The kinds beside the small matrices, on random problems."""

import pytest

from explorer import Problem
from explorer.candidates import kinds
from explorer.candidates.kinds import kind_named, kind_of
from explorer.candidates.tiled.kinds import Medium
from explorer.model.trial import Trial
from tests.candidates.random_trials import GENERATED, PIPELINED, RECIPES, SM_COUNT, can_run, random_trials
from tests.candidates.warpgroup.kind import PROBLEM, Warpgroup, WarpgroupKind

pytestmark = pytest.mark.gpu


def assert_right(operations, trials, least):
    """A recipe whose call has no algo is refused, as is an emulation that is less exact than the default."""
    if not (trials := [each for each in trials if kind_of(each.candidate).runs_on(operations.environment().target)]):
        pytest.skip("the kind has no code for this GPU")
    checks = operations.verify(trials)
    failed = [(trial, x) for trial, x in zip(trials, checks, strict=True) if x.status not in ("ok", "refused")]
    assert not failed, f"{len(failed)} failed:\n" + "\n".join(map(str, failed[:6]))
    refusals = [check.reason for check in checks if check.status == "refused"]
    assert len(checks) - len(refusals) >= least, refusals[:6]


@pytest.mark.parametrize("kind", [*GENERATED, *RECIPES])
def test_250_random_problems_match_the_reference_and_write_nothing_else(operations, kind):
    assert_right(operations, random_trials(kind, 270, seed=1), least=250)


@pytest.mark.parametrize("seed", [3, 4])
@pytest.mark.parametrize("kind", PIPELINED)
def test_more_random_problems_on_the_pipelined_kernel(operations, kind, seed):
    assert_right(operations, random_trials(kind, 270, seed), least=250)


def test_a_kind_with_a_wgmma_instruction_is_right(operations, monkeypatch):
    if operations.environment().target.architecture != 90:
        pytest.skip("needs Hopper")
    monkeypatch.setattr(kinds, "KINDS", [*kinds.KINDS, WarpgroupKind()])
    assert_right(operations, [Trial(PROBLEM, Warpgroup())], least=1)


def test_blocks_that_read_ahead_are_right(operations):
    setting = Medium((35, 40, 33), (1, 2, 1), True)
    assert_right(operations, [Trial(Problem(35, 40, 33, batch, "bf16"), setting) for batch in (264, 265, 700)], least=3)


@pytest.mark.parametrize("kind", [*GENERATED, *RECIPES])
def test_the_same_input_gives_the_same_bits_twice(operations, kind):
    answers = operations.bits([(trial, trial) for trial in random_trials(kind, 6, seed=2)])
    assert [answer.changed for answer in answers if answer.status != "refused"][:4] == [False] * 4
    assert not any(answer.changed for answer in answers)


@pytest.mark.parametrize(("dtype", "array_type"), [("f32", "float32"), ("f64", "float64"), ("c64", "complex64")])
def test_a_gram_product_is_right_and_gives_the_same_bits_twice(operations, dtype, array_type):
    import cupy

    from explorer.gpu.cublas.lt import Extras

    problem, deep = Problem(13, 13, 300_001, 1, dtype, "NC" if dtype == "c64" else "NT"), kind_named("deep")
    x = cupy.random.default_rng(0).standard_normal((problem.k, 13, 2)) @ cupy.array([1, 1j if dtype == "c64" else 0])
    x = x.astype(array_type)
    wanted = x.astype("complex128").conj().T @ x.astype("complex128")
    for setting in [each for each in deep.choices(problem, SM_COUNT) if can_run(problem, each)][::9]:
        call = operations.context.pick_call(problem, setting, Extras())
        results = [cupy.zeros((13, 13), array_type) for _ in range(2)]
        for result in results:
            call(x.data.ptr, x.data.ptr, result.data.ptr)
        assert (results[0] == results[1]).all()
        assert cupy.linalg.norm(results[0] - wanted) < 2e-6 * cupy.linalg.norm(wanted)
