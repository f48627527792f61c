import random

import numpy as np
import pytest

import explorer
from explorer import Problem
from explorer.candidates.small.settings import first_settings, other_banks, other_blocks, other_loads
from explorer.candidates.small.source import declines, instance, template
from explorer.model.algo import Generated, Trial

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
    return Trial(problem, way._replace(prefetch=min(way.prefetch, rng.choice([1, 16]))))  # near, for these batches


def small_trials(count, seed):
    rng = random.Random(seed)
    return [small_trial(rng) for _ in range(count)]


def test_500_random_problems_match_the_reference_and_leave_guards_and_padding_alone(operations):
    from explorer.gpu.generated import compile_ahead

    trials = small_trials(500, seed=3)
    compile_ahead(trials)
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
    (timing,) = device.time([Trial(Problem(128, 128, 128), Generated(1, 4, 4, 64, 16))], "hot")
    assert timing.status == "refused"


def test_one_tuned_kernel_serves_a_range_of_batch_counts(tmp_path):
    import cupy

    plan = explorer.tune_plan(shape="5x5x5", batch=100_000, out=tmp_path / "plan.json")
    row = plan.table.iloc[0]
    assert (row["candidate"], row["batch_from"] < 30_001, row["batch_to"] > 100_000) == ("generated", True, True)
    a, b = cupy.random.default_rng(0).random((2, 30_004, 5, 5), cupy.float32)
    assert cupy.allclose(plan.matmul(a, b), (a[..., None] * b[:, None]).sum(2), rtol=1e-5)
    assert plan.stats()[:2] == (1, 0)
    assert explorer.check_plan(plan.path).set_index("candidate")["verdict"]["generated"] == "holds"


@pytest.mark.parametrize("way", [Generated(4, 3, 3, 64, 128), Generated(2, 0, 0, 64, 128)])
@pytest.mark.parametrize(("dtype", "array_type", "unit"), [("f32", "float32", 1), ("c64", "complex64", 1j)])
def test_subnormal_numbers_are_not_flushed(way, dtype, array_type, unit):
    import cupy

    from explorer.gpu.generated import launcher

    problem, tiny = Problem(9, 9, 9, 10, dtype, alpha=2, beta=1), 2.0**-140
    a, b, c = (cupy.asarray(np.full((10, 9, 9), x, array_type)) for x in (unit * tiny, unit, tiny))
    launcher(problem, way)(a.data.ptr, b.data.ptr, c.data.ptr, cupy.cuda.get_current_stream().ptr)
    assert (c.get() == (18 * unit * unit + 1) * tiny).all()


def test_every_spread_and_split_on_the_tensor_cores_is_right(operations):
    from explorer.gpu.generated import compile_ahead

    problems = [
        Problem(32, 32, 32, 301, "bf16", beta=1),
        Problem(26, 20, 10, 301, "f16", "TT", align=2, alpha=-2, beta=-0.5),
        Problem(60, 9, 6, 301, "f16", align=4),
        Problem(31, 23, 29, 301, "c64", "CN", align=8, beta=1),
    ]
    blocks = [(3, 64), (1, 96), (2, 256)]
    trials = [
        Trial(problem, Generated(blocks[spread % 3][0], 0, spread, blocks[spread % 3][1], 128, pad=32 * (spread % 2)))
        for problem in problems
        for spread in range(8)
    ]
    compile_ahead(trials)
    assert {(check.status, check.reason) for check in operations.verify(trials)} == {("ok", "")}


@pytest.mark.parametrize("architecture", [75, 80])
def test_the_code_for_older_gpus_is_right_on_this_one(operations, monkeypatch, tmp_path, architecture):
    import cupy
    from cuda.bindings import nvrtc

    if int(operations.context.device.compute_capability) < architecture:
        pytest.skip("this GPU is older")
    trials = small_trials(30, seed=architecture)
    source = template() + "".join({instance(*trial).definition for trial in trials})
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"small_gemm.cu", 0, [], [])
    nvrtc.nvrtcCompileProgram(program, 2, [b"--std=c++17", f"-arch=compute_{architecture}".encode()])
    ptx = bytearray(nvrtc.nvrtcGetPTXSize(program)[1])
    nvrtc.nvrtcGetPTX(program, ptx)
    assert (b"m8n8k4" in ptx, b"m16n8k4" in ptx) == (architecture == 80, False)
    (tmp_path / "small_gemm.ptx").write_bytes(ptx.rstrip(b"\0"))
    module = cupy.RawModule(path=str(tmp_path / "small_gemm.ptx"))

    def compiled(made, device):
        kernel = module.get_function(made.name)
        kernel.max_dynamic_shared_size_bytes = made.shared_bytes
        return kernel

    monkeypatch.setattr("explorer.gpu.generated._compiled", compiled)
    assert {(check.status, check.reason) for check in operations.verify(trials)} == {("ok", "")}
