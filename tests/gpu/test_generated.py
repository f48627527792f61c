import random
from dataclasses import replace

import numpy as np
import pytest

import explorer
from explorer import Problem
from explorer.candidates.recipes.unfuse import Unfuse
from explorer.candidates.small.settings import first_settings, other_banks, other_blocks, other_loads
from explorer.candidates.small.source import Small, declines
from explorer.model.trial import Trial
from tests.candidates.compiling import as_one_source

pytestmark = pytest.mark.gpu


def small_trial(rng):
    m, n, k = (rng.choice([1, rng.randint(2, 8), rng.randint(1, 33), rng.choice([8, 16, 32])]) for _ in range(3))
    dtype = rng.choice(["f32", "f64", "c64", "c128", "f16", "bf16"])
    fields = {
        "dtype": dtype,
        "layout": rng.choice("NTC") + rng.choice("NTC"),
        "api": rng.choice(["strided"] * 3 + ["pointer-array"]),
    }
    fields |= {"alpha": rng.choice([1, 1, -2, 0.3]), "beta": rng.choice([0, 0, 1, -0.5])}
    if dtype in ("f16", "bf16") and rng.random() < 0.2:
        fields["out_dtype"] = "f32"
    problem = Problem(m, n, k, round(2 ** rng.uniform(0, 13)), **fields)
    for letter, matrix in zip("abc", problem.matrices, strict=True):
        ld = matrix.ld + rng.choice([0, 0, 0, 1, 4, 8])
        stride = ld * matrix.cols + rng.choice([0, 0, 0, 1, 8])
        fields |= {f"ld{letter}": ld, f"stride_{letter}": 0 if letter != "c" and rng.random() < 0.12 else stride}
    if fields["api"] == "strided":
        fields["align"] = max(rng.choice([2, 4, 8, 256, 256]), problem.matrices[2].dtype.size)
    problem = Problem(m, n, k, problem.batch, **fields)
    way = rng.choice(first_settings(problem))
    for vary in (other_blocks, other_banks, other_loads):
        way = rng.choice([way, *vary(problem, way)])
    return Trial(problem, replace(way, prefetch=min(way.prefetch, rng.choice([1, 16]))))  # near, for these batches


def small_trials(count, seed):
    rng = random.Random(seed)
    return [small_trial(rng) for _ in range(count)]


def test_500_random_problems_match_the_reference_and_leave_guards_and_padding_alone(operations):
    trials = small_trials(500, seed=3)
    checks = operations.verify(trials)
    assert not [(trial, check) for trial, check in zip(trials, checks, strict=True) if check.status != "ok"][:3]
    assert len(checks) == 500


def test_a_batch_past_2_to_the_31_elements_is_right(device):
    problem = Problem(4, 4, 4, 140_000_000, "f16")
    assert problem.matrices[0].elements > 2**31
    (check,) = device.verify([Trial(problem, first_settings(problem)[0])])
    assert (check.status, check.reason) == ("ok", "") or "GiB are free" in check.reason


def test_settings_that_do_not_fit_are_refused(device):
    assert declines(Problem(128, 128, 128))
    (timing,) = device.time([Trial(Problem(128, 128, 128), Small(1, 64, (4, 4), width=16))], "hot")
    assert timing.status == "refused"


@pytest.mark.exclusive
def test_one_tuned_kernel_serves_a_range_of_batch_counts(tmp_path):
    import cupy

    plan = explorer.tune_plan(shape="5x5x5", batch=100_000, out=tmp_path / "plan.json")
    row = plan.table.iloc[0]
    assert (row["candidate"], row["batch_from"] < 30_001, row["batch_to"] > 100_000) == ("generated", True, True)
    a, b = cupy.random.default_rng(0).random((2, 30_004, 5, 5), cupy.float32)
    assert cupy.allclose(plan.matmul(a, b), (a[..., None] * b[:, None]).sum(2), rtol=1e-5)
    assert plan.stats()[:2] == (1, 0)
    assert explorer.check_plan(plan.path).set_index("candidate")["verdict"]["generated"] == "holds"


@pytest.mark.parametrize("way", [Small(4, 64, (3, 3)), Small(2, 64, None)])
@pytest.mark.parametrize(("dtype", "array_type", "unit"), [("f32", "float32", 1), ("c64", "complex64", 1j)])
def test_subnormal_numbers_are_not_flushed(operations, way, dtype, array_type, unit):
    import cupy

    from explorer.gpu.cublas.lt import Extras

    problem, tiny = Problem(9, 9, 9, 10, dtype, alpha=2, beta=1), 2.0**-140
    a, b, c = (cupy.asarray(np.full((10, 9, 9), x, array_type)) for x in (unit * tiny, unit, tiny))
    operations.context.pick_call(problem, way, Extras())(a.data.ptr, b.data.ptr, c.data.ptr)
    assert (c.get() == (18 * unit * unit + 1) * tiny).all()


@pytest.mark.parametrize(("alpha", "beta", "wanted"), [(0, 2, 2), (1j, 0, 9j), (1 + 1j, -1j, 9 + 8j)])
def test_scalars_on_the_device_follow_blas_where_they_are_0(operations, alpha, beta, wanted):
    import cupy

    from explorer.gpu.cublas.lt import Extras

    problem, scalars = Problem(9, 9, 9, 10, "c64", beta=1), cupy.array([alpha, beta], "complex64")
    a, b, c = (cupy.full((10, 9, 9), 1 if x else np.nan, "complex64") for x in (alpha, 1, beta))
    call = operations.context.pick_call(problem, Small(4, 64, (3, 3)), Extras(scalars=scalars.data.ptr))
    call(a.data.ptr, b.data.ptr, c.data.ptr)
    assert (c.get() == wanted).all()


def test_an_unfused_epilogue_is_right_in_place_and_through_scratch(operations):
    trials = [
        Trial(Problem(m, 33, 64, batch, dtype, "TN", epilogue=epilogue, alpha=-2, beta=beta), Unfuse(wide=wide))
        for dtype, wide in (("f32", False), ("f64", False), ("bf16", True), ("f16", True))
        for m, batch, epilogue, beta in ((256, 1, "bias", 0), (250, 3, "gelu-bias", 1), (63, 1, "relu", 0.5))
    ]
    assert {(check.status, check.reason) for check in operations.verify(trials)} == {("ok", "")}


def test_a_candidate_of_no_known_kind_is_an_error_and_is_not_timed(device):
    with pytest.raises(explorer.ExplorerError, match="no known kind of candidate"):
        list(device.time([Trial(Problem(8, 8, 8), Problem(1, 1, 1))], "hot"))


def test_every_spread_and_split_on_the_tensor_cores_is_right(operations):
    problems = [
        Problem(32, 32, 32, 301, "bf16", beta=1),
        Problem(26, 20, 10, 301, "f16", "TT", align=2, alpha=-2, beta=-0.5),
        Problem(60, 9, 6, 301, "f16", align=4),
        Problem(31, 23, 29, 301, "c64", "CN", align=8, beta=1),
    ]
    blocks = [(3, 64), (1, 96), (2, 256)]
    trials = [
        Trial(problem, Small(blocks[spread % 3][0], blocks[spread % 3][1], None, spread, pad=32 * (spread % 2)))
        for problem in problems
        for spread in range(8)
    ]
    assert {(check.status, check.reason) for check in operations.verify(trials)} == {("ok", "")}


@pytest.mark.parametrize("architecture", [75, 80])
def test_the_code_for_older_gpus_is_right_on_this_one(operations, monkeypatch, architecture):
    from cuda.bindings import nvrtc

    from explorer.gpu.compiler import PREAMBLE

    if int(operations.context.device.compute_capability) < architecture:
        pytest.skip("this GPU is older")
    trials = small_trials(16, seed=architecture)
    source, _ = as_one_source(trials)
    _, program = nvrtc.nvrtcCreateProgram(
        "".join([PREAMBLE, *source.templates, source.definition]).encode(), b"all.cu", 0, [], []
    )
    nvrtc.nvrtcCompileProgram(program, 2, [b"--std=c++17", f"-arch=compute_{architecture}".encode()])
    ptx = bytearray(nvrtc.nvrtcGetPTXSize(program)[1])
    nvrtc.nvrtcGetPTX(program, ptx)
    assert (b"m8n8k4" in ptx, b"m16n8k4" in ptx) == (architecture == 80, False)
    monkeypatch.setattr("explorer.gpu.picks.compiled", lambda *_: bytes(ptx))
    monkeypatch.setattr("explorer.gpu.picks.compile_all", lambda *_: {})
    assert {(check.status, check.reason) for check in operations.verify(trials)} == {("ok", "")}
