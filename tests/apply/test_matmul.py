import math
from itertools import product

import numpy as np
import pytest

from explorer import InputError, Problem
from explorer.apply import arrays, dispatch
from explorer.model.algo import Generated
from explorer.model.environment import Environment
from explorer.plans.values import KEEP_DEFAULT
from tests.fakes.arrays import FakeRunner, NumPy, aligned, entry, plan_of
from tests.fakes.worker import QUICK, SLOW

KERNEL = Generated(8, 1, 1, 64, 16)
PLAIN = Problem(4, 2, 3)  # [2, 3] @ [3, 4]


@pytest.fixture(autouse=True)
def runner(monkeypatch):
    made = FakeRunner()
    monkeypatch.setattr(dispatch, "runner_for", lambda device: made)
    monkeypatch.setitem(arrays._FRAMEWORKS, np.ndarray, NumPy())
    return made


def filled(*shape, dtype="float32", offset=0):
    """Small integers, whose products are exact."""
    made = aligned(math.prod(shape), dtype, offset)
    made[:] = np.random.default_rng(shape).integers(-9, 10, made.size)
    return made.reshape(shape)


def uses_pick(plan, a, b, out=None):
    expected, before = a @ b, plan.stats().used
    result = plan.matmul(a, b, out)
    np.testing.assert_array_equal(result, expected, strict=True)
    assert out is None or result is out
    return plan.stats().used > before


def any_view(rng, shape, writable=False):
    """An array of this shape with its axes in any order, and some of them padded, stepped, reversed or broadcast."""
    order = list(range(len(shape)))
    if rng.random() < 0.1:
        rng.shuffle(order)
    elif rng.random() < 0.4:
        order[-2:] = order[:-3:-1]
    kinds = rng.choice(["packed", "padded", "stepped", "reversed", "broadcast"], len(shape), p=[0.8, 0.11, *[0.03] * 3])
    sizes = [{"padded": x + 1, "stepped": 2 * x}.get(kind, x) for x, kind in zip(shape, kinds, strict=True)]
    whole = aligned(math.prod(sizes), offset=int(rng.random() < 0.03))
    whole[:] = rng.integers(-9, 10, whole.size)
    cuts = [
        {
            "stepped": slice(None, None, 2),
            "reversed": slice(None, None, -1),
            "broadcast": slice(size if writable else 1),
        }.get(kind, slice(size))
        for size, kind in zip(shape, kinds, strict=True)
    ]
    view = whole.reshape([sizes[axis] for axis in order]).transpose(np.argsort(order))[tuple(cuts)]
    return (view if writable else np.broadcast_to(view, shape)), whole


def test_whenever_a_pick_is_used_the_result_is_the_product(runner):
    entries = []
    for m, n, k, layout, pad, shared in product(
        (1, 2, 3), (1, 2, 3, 4, 6), (1, 2, 3), ("NN", "NT", "TN", "TT"), "-abc", "-ab"
    ):
        packed = Problem(m, n, k, layout=layout)
        fields = {f"ld{x}": each.rows + 1 for x, each in zip("abc", packed.matrices, strict=True) if x == pad}
        fields |= {f"stride_{shared}": 0} if shared != "-" else {}
        entries.append(entry(Problem(m, n, k, 2, layout=layout, **fields), KERNEL, (1, 4)))
    plan, rng = plan_of(*entries), np.random.default_rng(5)
    leading = [(), (), (), (1,), (2,), (2,), (2, 1), (1, 2), (2, 2), (3, 1, 2)]
    for _ in range(2000):
        rows, cols, k = (int(x) for x in rng.choice(4, 3, p=[0.01, 0.29, 0.35, 0.35]))
        first, second = (leading[x] for x in rng.integers(len(leading), size=2))
        (a, _), (b, _) = any_view(rng, (*first, rows, k)), any_view(rng, (*second, k, cols))
        if rng.random() < 0.5:
            uses_pick(plan, a, b)
            continue
        out, whole = any_view(rng, (a @ b).shape, writable=True)
        out[...] = a @ b
        expected = whole.copy()
        out[...] = np.nan
        uses_pick(plan, a, b, out)
        np.testing.assert_array_equal(whole, expected)
    assert plan.stats().used > 400
    assert plan.stats().used + plan.stats().default == 2000
    assert {problem.layout for problem, _ in runner.ran} == {"NN", "NT", "TN", "TT"}


@pytest.mark.parametrize(
    ("problem", "a", "b", "out"),
    [
        (PLAIN, filled(2, 3), filled(3, 4), None),
        (Problem(4, 2, 3, layout="TN"), filled(2, 3), filled(4, 3).T, None),
        (Problem(4, 2, 3, layout="NT"), filled(3, 2).T, filled(3, 4), None),
        (Problem(4, 2, 3, lda=8, ldb=5, ldc=6), filled(2, 5)[:, :3], filled(3, 8)[:, :4], filled(2, 6)[:, :4]),
        (Problem(2, 4, 3), filled(3, 2).T, filled(4, 3).T, filled(4, 2).T),
        (Problem(4, 1, 3, layout="TT"), filled(1, 3), filled(4, 3).T, None),
        (Problem(4, 2, 3, 6), filled(2, 3, 2, 3), filled(2, 3, 3, 4), None),
        (Problem(4, 2, 3, 5, stride_a=0), filled(5, 2, 3), filled(3, 4), None),
        (Problem(4, 2, 3, 5, stride_b=0), filled(1, 2, 3), filled(5, 3, 4), None),
        (Problem(4, 2, 3, 5, stride_b=12), filled(10, 2, 3)[::2], filled(5, 3, 4), None),
        (Problem(4, 10, 3, layout="TN"), filled(5, 2, 3), filled(4, 3).T, None),
        (Problem(4, 2, 3, dtype="c128"), filled(2, 3, dtype="complex128"), filled(3, 4, dtype="complex128"), None),
        (Problem(4, 2, 3, align=4), filled(2, 3, offset=1), filled(3, 4), None),
    ],
)
def test_arrays_find_their_problem(runner, problem, a, b, out):
    assert uses_pick(plan_of(problem), a, b, out)
    assert runner.ran == [(problem, QUICK)]


@pytest.mark.parametrize(
    "fields",
    [
        *({name: size + step} for name, size in {"m": 4, "n": 2, "k": 3, "batch": 5}.items() for step in (-1, 1)),
        *({name: 40} for name in ("lda", "ldb", "ldc", "stride_a", "stride_b", "stride_c")),
        *({"layout": layout} for layout in ("TN", "NT", "CN")),
        {"stride_a": 0},
        {"alpha": 2},
        {"beta": 1},
        {"epilogue": "relu"},
        {"compute": "tf32"},
        {"dtype": "f64"},
        {"api": "pointer-array"},
        {"align": 4},
    ],
    ids=str,
)
def test_a_neighbouring_problem_never_lends_its_algo(fields):
    plan = plan_of(Problem(**{"m": 4, "n": 2, "k": 3, "batch": 5} | fields))
    assert not uses_pick(plan, filled(5, 2, 3), filled(5, 3, 4))


def test_a_generated_kernel_serves_its_range_and_an_algo_its_own_count(runner):
    plan = plan_of(entry(Problem(4, 2, 3, 4), KERNEL, (2, 8)), Problem(4, 2, 3, 6))
    for batch in (0, 1, 2, 6, 7, 8, 9):
        uses_pick(plan, filled(batch, 2, 3), filled(batch, 3, 4))
    assert [(problem.batch, way) for problem, way in runner.ran] == [(2, KERNEL), (6, QUICK), (7, KERNEL), (8, KERNEL)]


def test_each_alignment_gets_its_own_pick(runner):
    plan = plan_of(entry(Problem(4, 2, 3, align=4), SLOW), PLAIN)
    assert [uses_pick(plan, filled(2, 3, offset=x), filled(3, 4)) for x in (0, 1, 2)] == [True, True, False]
    assert [way for _, way in runner.ran] == [QUICK, SLOW]


def test_mixed_types_are_promoted_by_the_framework():
    plan = plan_of(PLAIN, Problem(4, 2, 3, dtype="f64", dtype_b="f32", out_dtype="f32"))
    assert not uses_pick(plan, filled(2, 3), filled(3, 4, dtype="float64"))


def test_an_output_that_overlaps_an_input_is_left_to_the_framework():
    plan, whole = plan_of(Problem(4, 4, 4)), filled(8, 4)
    assert [uses_pick(plan, whole[:4], filled(4, 4), whole[x : x + 4]) for x in (0, 3, 4)] == [False, False, True]


@pytest.mark.parametrize(
    ("a", "b", "out"),
    [((2, 3), (2, 4), None), ((2, 3), (3, 4), (4, 2)), ((2, 2, 3), (3, 3, 4), None)],
)
def test_the_frameworks_errors_stay(a, b, out):
    with pytest.raises(ValueError, match=r"matmul|broadcast"):
        plan_of(PLAIN).matmul(filled(*a), filled(*b), out and filled(*out))


def test_stats_count_what_was_missed_and_why():
    plan = plan_of(PLAIN, entry(Problem(4, 5, 3), verdict=KEEP_DEFAULT))
    for a in (filled(2, 3), filled(2, 3, offset=1), filled(5, 3), filled(5, 3), filled(3), filled(2, 3)):
        uses_pick(plan, a, filled(3, 4))
    missed = {"[5, 3] @ [3, 4] f32": 2, "[2, 3] @ [3, 4] f32, misaligned": 1, "other arrays": 1}
    assert plan.stats() == (2, 4, missed, "")


def test_ever_new_sizes_take_bounded_memory(monkeypatch):
    monkeypatch.setattr(dispatch, "MOST_ROUTES", 8)
    plan = plan_of(entry(Problem(4, 2, 3, 4), KERNEL, (1, 30)))
    for batch in range(1, 61):
        assert uses_pick(plan, filled(batch, 2, 3), filled(batch, 3, 4)) == (batch <= 30)
        assert len(plan._dispatcher._routes) <= 8
    assert plan.stats().missed["more sizes"] == 22


def warns_once_and_falls_back(plan):
    with pytest.warns(UserWarning, match="explorer") as caught:
        used = [uses_pick(plan, filled(2, 3), filled(3, 4)) for _ in range(2)]
    assert used == [False, False]
    assert [warning.filename for warning in caught] == [__file__]
    return str(caught[0].message)


def test_a_stale_plan_says_so(runner):
    runner.environment, plan = Environment("Fake GPU", sm_count=132, cublaslt_version="2.0"), plan_of(PLAIN)
    assert warns_once_and_falls_back(plan) == (
        "explorer: the plan was tuned elsewhere (this is cublaslt_version 2.0, not 1.2.3), so the default calls run"
    )
    assert plan.stats().stale == "cublaslt_version 2.0, not 1.2.3"


def test_a_pick_that_the_library_refuses_says_so(runner):
    runner.refusal = "not supported"
    text = warns_once_and_falls_back(plan_of(PLAIN))
    assert text == "explorer: the pick for [2, 3] @ [3, 4] f32 is not used: not supported"


def test_a_missing_extra_does_not_stop_the_program(monkeypatch):
    def lacking(device):
        raise ModuleNotFoundError("No module named 'cupy'")

    monkeypatch.setattr(dispatch, "runner_for", lacking)
    assert "needs the cu12 or cu13 extra (No module named 'cupy')" in warns_once_and_falls_back(plan_of(PLAIN))


def test_other_things_than_arrays_are_refused():
    with pytest.raises(InputError, match="CuPy arrays or PyTorch tensors, not list"):
        plan_of(PLAIN).matmul([[1]], [[1]])
