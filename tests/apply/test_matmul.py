import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from explorer import InputError, Plan, Problem
from explorer.apply import arrays, dispatch, engine, loading
from explorer.candidates.small.source import Small
from explorer.model.algo import Algo
from explorer.model.problem import LAYOUTS, SIZES
from explorer.plans.values import KEEP_DEFAULT
from tests.fakes.arrays import NumPy, aligned, entry, pick_of, plan_of, stored_of
from tests.fakes.tuning import FakeTuningDevice
from tests.fakes.worker import QUICK

KERNEL = Small(8, 64, (1, 1))
OTHER = Algo(7)
PLAIN = Problem(4, 2, 3)  # [2, 3] @ [3, 4]


@pytest.fixture(autouse=True)
def _numpy_is_a_framework(fake, monkeypatch):
    monkeypatch.setitem(arrays._FRAMEWORKS, np.ndarray, NumPy())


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


def test_whenever_a_pick_is_used_the_result_is_the_product(fake):
    entries = []
    for m, n, k, layout, pad, shared in product(
        (1, 2, 3), (1, 2, 3, 4, 6), (1, 2, 3), ("NN", "NT", "TN", "TT"), "-abc", "-ab"
    ):
        packed = Problem(m, n, k, layout=layout)
        fields = {f"ld{x}": each.rows + 1 for x, each in zip("abc", packed.matrices, strict=True) if x == pad}
        fields |= {f"stride_{shared}": 0} if shared != "-" else {}
        algo = Algo(1 + LAYOUTS.index(layout))
        entries += [entry(Problem(m, n, k, batch, layout=layout, **fields), algo) for batch in (1, 2, 4)]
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
    assert {LAYOUTS[number - 1] for number in fake.algos_run()} == {"NN", "NT", "TN", "TT"}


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
def test_arrays_find_their_problem(fake, problem, a, b, out):
    assert uses_pick(plan_of(problem), a, b, out)
    (ran,) = fake.take_log()
    assert [ran[name] for name in SIZES] == [getattr(problem, name) for name in SIZES]


@pytest.mark.parametrize(
    "fields",
    [
        *({name: size + step} for name, size in {"m": 4, "n": 2, "k": 3, "batch": 5}.items() for step in (-1, 1)),
        *({name: 40} for name in ("lda", "ldb", "ldc", "stride_a", "stride_b", "stride_c")),
        *({"layout": layout} for layout in ("TN", "NT", "CN")),
        {"stride_a": 0},
        {"beta": 1},
        {"epilogue": "relu"},
        {"compute": "tf32"},
        {"dtype": "f64"},
        {"compute": "f32-pedantic"},
        {"align": 4},
    ],
    ids=str,
)
def test_a_neighbouring_problem_never_lends_its_algo(fields):
    plan = plan_of(Problem(**{"m": 4, "n": 2, "k": 3, "batch": 5} | fields))
    assert not uses_pick(plan, filled(5, 2, 3), filled(5, 3, 4))


def run_all(plan, batches):
    """The fake runs no kernel, so results are not looked at."""
    for batch in batches:
        plan.matmul(filled(batch, 2, 3), filled(batch, 3, 4))


def test_a_generated_kernel_serves_its_range_and_an_algo_its_own_count(fake):
    run_all(plan_of(entry(Problem(4, 2, 3, 4), KERNEL, (2, 20)), Problem(4, 2, 3, 6)), (0, 1, 2, 6, 9, 20, 21))
    assert [line.get("blocks", "algo") for line in fake.take_log()] == [1, "algo", 2, 3]


def test_a_count_that_was_tuned_and_keeps_the_default_is_not_served_by_a_range(fake):
    kept = entry(Problem(4, 2, 3, 6), verdict=KEEP_DEFAULT)
    run_all(plan_of(entry(Problem(4, 2, 3, 4), KERNEL, (2, 20)), kept), (5, 6, 7))
    assert fake.algos_run() == ["kernel", "kernel"]


def test_each_alignment_gets_the_widest_pick_that_it_meets(fake):
    plan = plan_of(entry(Problem(4, 2, 3, align=4), OTHER), PLAIN)
    assert all(uses_pick(plan, filled(2, 3, offset=x), filled(3, 4)) for x in (0, 1, 2))
    assert fake.algos_run() == [QUICK.id, OTHER.id, OTHER.id]


def test_a_broadcast_batch_uses_a_pick_for_arrays_of_pointers(fake):
    plan = plan_of(Problem(4, 2, 4, 6, api="pointer-array"))
    assert uses_pick(plan, filled(2, 1, 2, 4), filled(3, 4, 4))
    assert not uses_pick(
        plan, filled(2, 1, 9)[..., :8].reshape(2, 1, 2, 4), filled(3, 4, 4)
    )  # the second is misaligned
    whole = filled(2, 3, 2, 4)
    assert not uses_pick(plan, whole[:, :1], filled(3, 4, 4), whole)


def test_threads_share_a_plan(monkeypatch):
    monkeypatch.setattr(dispatch, "MAX_ROUTES", 4)
    plan = plan_of(*(Problem(4, n, 3) for n in range(2, 12, 2)))

    def work(n):
        a, b = filled(n % 10 + 2, 3), filled(3, 4)
        return (plan.matmul(a, b) == a @ b).all()

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(2000)))
    assert plan.stats()[:2] == (1000, 1000)


def test_300_plans_leave_nothing_behind(fake):
    # They need a workspace from the stream's buffer, and one from the pool.
    deep = [entry(Problem(4, n, 3), Algo(55, splitk=splits, reduction=2)) for n, splits in ((3, 4), (5, 4098))]
    stored, objects = stored_of(PLAIN, *deep, entry(Problem(4, 2, 3, 4), KERNEL)), []
    operands = [*((filled(n, 3), filled(3, 4)) for n in (2, 3, 5)), (filled(4, 2, 3), filled(4, 3, 4))]
    for _ in range(300):
        plan = Plan(stored, Path("plan.json"))
        for a, b in operands:
            plan.matmul(a, b)
        used, held = plan.stats().used, fake.get("descriptors", "pooled")
        del plan
        objects.append((used, *fake.get("descriptors", "pooled", "pools", "buffers", "modules", "handles")))
        fake.take_log()
    assert set(objects) == {(4, held[0] - 12, held[1] - 1, *objects[0][3:])}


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
    monkeypatch.setattr(dispatch, "MAX_ROUTES", 8)
    plan = plan_of(*(Problem(4, 2, 3, batch) for batch in range(1, 31)))
    for batch in range(1, 61):
        assert uses_pick(plan, filled(batch, 2, 3), filled(batch, 3, 4)) == (batch <= 30)
        assert len(plan._dispatcher._known) <= 8
    assert plan.stats().missed["more sizes"] == 22


def warns_once_and_falls_back(plan):
    with pytest.warns(UserWarning, match="explorer") as caught:
        used = [uses_pick(plan, filled(2, 3), filled(3, 4)) for _ in range(2)]
    assert used == [False, False]
    assert [warning.filename for warning in caught] == [__file__]
    return str(caught[0].message)


def test_a_stale_plan_says_so(fake):
    fake.set(other_gpu=1)
    plan = plan_of(PLAIN)
    assert warns_once_and_falls_back(plan) == (
        "explorer: the plan was tuned elsewhere (this is gpu Other GPU, not Fake GPU), so the default calls run"
    )
    assert plan.stats().stale == "gpu Other GPU, not Fake GPU"


@pytest.mark.parametrize(
    ("knobs", "ran"), [({"patches": 1}, ["kernel"]), ({"patches": 1, "mps": 1}, []), ({"other_gpu": 1}, [])]
)
def test_a_generated_kernel_outlives_a_change_of_cublas_alone(fake, knobs, ran):
    fake.set(**knobs)
    plan = plan_of(entry(Problem(4, 2, 3, 4), KERNEL), Problem(4, 2, 3, 6))
    with pytest.warns(UserWarning, match="but for generated kernels$" if ran else "default calls run$"):
        run_all(plan, (4, 6))
    assert fake.algos_run() == ran


def test_a_pick_that_the_library_refuses_says_so(fake):
    fake.set(check_status=15)
    text = warns_once_and_falls_back(plan_of(PLAIN))
    assert text == "explorer: the pick for [2, 3] @ [3, 4] f32 is not used: cuBLASLt refused the pick (status 15)"


def test_the_best_algo_stands_in_for_a_kernel_that_does_not_load(fake):
    fake.set(bad_image=1)
    problem = Problem(4, 2, 3, 4)
    assert uses_pick(plan_of(entry(problem, KERNEL, best_cublas=pick_of(problem))), filled(4, 2, 3), filled(4, 3, 4))


def test_a_pick_that_fails_is_a_miss_since_the_default_call_writes_the_whole_output_again(fake):
    plan = plan_of(entry(PLAIN, Algo(55, splitk=4, reduction=2)))
    for knobs in ({"out_of_memory": 1}, {"out_of_memory": 0, "matmul_status": 15}, {"matmul_status": 13}):
        fake.set(**knobs)
        assert not uses_pick(plan, filled(2, 3), filled(3, 4))


def test_a_thread_without_a_context_makes_the_default_call_first(fake):
    plan = plan_of(PLAIN)
    (context,) = fake.get("context")
    fake.set(context=-1)
    assert not uses_pick(plan, filled(2, 3), filled(3, 4))
    fake.set(context=context)
    assert uses_pick(plan, filled(2, 3), filled(3, 4))


def test_a_pick_whose_template_has_changed_is_verified_once_before_it_is_used(fake, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    gpu, old = FakeTuningDevice(), entry(Problem(4, 2, 3, 4), KERNEL, (2, 8))
    old = replace(old, best=replace(old.best, template=""))
    monkeypatch.setattr(loading, "LiveDevice", lambda: nullcontext(gpu))
    for has_gpu, wrong_at, why in [(False, 0, "no GPU to verify it on"), (True, 8, "did not pass the verifier")]:
        monkeypatch.setattr(loading, "has_driver", lambda has_gpu=has_gpu: has_gpu)
        gpu.is_wrong = lambda problem, _, wrong_at=wrong_at: problem.batch == wrong_at
        with pytest.warns(UserWarning, match=f"1 pick is not used: this release generates other code, and .*{why}"):
            run_all(plan_of(old), [4])
    assert fake.algos_run() == []
    for is_wrong in (False, True):  # the second time it is not asked
        gpu.is_wrong = lambda *_, is_wrong=is_wrong: is_wrong
        run_all(plan_of(old), [4])
    assert fake.algos_run() == ["kernel", "kernel"]


def test_a_missing_extra_does_not_stop_the_program(monkeypatch):
    def lacking(version):
        raise ModuleNotFoundError("No module named 'cupy'")

    monkeypatch.setattr(engine, "process_api", lacking)
    assert "needs the cu12 or cu13 extra (No module named 'cupy')" in warns_once_and_falls_back(plan_of(PLAIN))


def test_other_things_than_arrays_are_refused():
    with pytest.raises(InputError, match="CuPy arrays or PyTorch tensors, not list"):
        plan_of(PLAIN).matmul([[1]], [[1]])
