import ctypes
import json
import os
import sys
import time
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import explorer
from explorer import Problem
from explorer.candidates.kinds import program_of
from explorer.candidates.recipes.unfuse import Unfuse
from explorer.gpu.loaded import process_api
from explorer.model.rules import Rules
from explorer.model.trial import Trial
from explorer.native.calls import Operands, query_of
from explorer.native.encoding import ANYWHERE, Guarded, encode, kernels_of
from explorer.native.runtime import Route, Runtime
from explorer.plans.file import write_plan
from explorer.plans.values import FASTER, Entry, Pick, StoredPlan
from tests import cxx
from tests.fakes import arrays
from tests.fakes.worker import TARGET
from tests.paths import DATA

pytestmark = pytest.mark.gpu

# x[24, 512] @ W[256, 512].T in several forms, its two gradients, and a deep product that needs a workspace.
LINEAR = Problem(256, 24, 512, dtype="f16", layout="TN")
SINGLE = Problem(256, 24, 512, layout="TN")
PROBLEMS = [
    *(LINEAR, replace(LINEAR, api="lt", epilogue="bias"), replace(LINEAR, beta=0.5)),
    *(Problem(512, 24, 256, dtype="f16"), Problem(512, 256, 24, dtype="f16", layout="NT")),
    *(Problem(64, 8, 16384, dtype="f16", layout="TN"), Problem(7, 6, 5, 300)),
    *(
        replace(SINGLE, compute="tf32"),
        replace(LINEAR, n=32, compute="f16"),
        Problem(16, 8, 12, dtype="c64", layout="CN"),
    ),
    Problem(256, 32, 512, dtype="e4m3", out_dtype="f16", layout="TN", epilogue="bias", bias_dtype="f16"),
    Problem(8, 4, 12, 6, api="pointer-array"),
]


@pytest.fixture(scope="module")
def stored(device, release):
    """Each problem on the heuristic's first algo, whether or not that gains."""
    entries = []
    for problem in (each for each in PROBLEMS if release >= (12, 9) or each.api != "pointer-array"):
        algo = device.offer(problem).suggested[0]
        (found,) = device.inspect([Trial(problem, algo)])
        entries.append(Entry(problem, verdict=FASTER, best=Pick(algo, found.signature, found.workspace, (1,), (2,))))
    return StoredPlan(device.environment, Rules(), tuple(entries))


@pytest.fixture
def plan(stored, tmp_path):
    write_plan(stored, tmp_path / "plan.json")
    return explorer.load_plan(tmp_path / "plan.json")


def half(torch, *shape):
    return torch.randn(*shape, device="cuda", dtype=torch.float16)


def close(ours, theirs):
    return (ours.double() - theirs.double()).norm() < 2e-3 * theirs.double().norm()


def test_cupy_arrays_use_the_pick_on_the_callers_stream_and_under_a_graph(plan):
    import cupy

    with cupy.cuda.Stream(non_blocking=True) as stream:
        a, b = (cupy.random.default_rng(0).random(shape, cupy.float32) for shape in ((300, 6, 5), (300, 5, 7)))
        out = cupy.zeros((300, 6, 7), cupy.float32)
        stream.begin_capture()
        plan.matmul(a, b, out)
        graph = stream.end_capture()
        assert not out.any()
        graph.launch(stream)
        assert cupy.allclose(out, (a[..., None] * b[:, None]).sum(2), rtol=1e-5)
        assert plan.matmul(a[:299], b[:299]).shape == (299, 6, 7)
    assert plan.stats()[:3] == (1, 1, {"[299, 6, 5] @ [299, 5, 7] f32": 1})


def test_a_first_call_that_needs_a_workspace_can_be_captured(plan, torch):
    x, w, graph = half(torch, 8, 16384), half(torch, 64, 16384), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = plan.matmul(x, w.T)
    graph.replay()
    assert close(out, x.double() @ w.double().T)
    assert plan.stats().used == 1


@pytest.mark.parametrize("mode", ["no_grad", "inference_mode"])
def test_an_unchanged_model_uses_its_picks(plan, torch, mode):
    x, w, bias, old = half(torch, 2, 12, 512), half(torch, 256, 512), half(torch, 256), half(torch, 24, 256)
    linear = torch.nn.functional.linear

    def model():
        return linear(x, w), linear(x, w, bias), torch.addmm(old, x.view(24, 512), w.T, beta=0.5), linear(x[:1], w)

    with getattr(torch, mode)(), plan.torch():
        ours = model()
    assert all(map(close, ours, model()))
    assert plan.stats()[:2] == (3, 1)


def test_each_layer_gets_its_own_bias(plan, torch):
    x, w, biases = half(torch, 24, 512), half(torch, 256, 512), [100 * half(torch, 256) for _ in range(3)] * 2
    with plan.torch():
        ours = [torch.nn.functional.linear(x, w, bias) for bias in biases]
    assert all(close(y, x.double() @ w.double().T + bias) for y, bias in zip(ours, biases, strict=True))
    assert plan.stats()[:2] == (6, 0)


def test_gradients_are_right_and_use_picks_too(plan, torch):
    x, w = half(torch, 24, 512).requires_grad_(), half(torch, 256, 512).requires_grad_()
    upstream = half(torch, 24, 256)
    wanted = torch.autograd.grad(x @ w.T, (x, w), upstream)
    with plan.torch():
        got = torch.autograd.grad(x @ w.T, (x, w), upstream)
    assert all(map(close, got, wanted))
    assert plan.stats()[:2] == (3, 0)
    assert plan.matmul(x, w.T).grad_fn is not None


def test_conjugates_fp8_scales_and_broadcast_batches_are_applied(plan, torch):
    x, w = (torch.randn(rows, 12, dtype=torch.complex64, device="cuda") for rows in (8, 16))
    a, b, bias = (
        half(torch, 32, 512).to(torch.float8_e4m3fn),
        half(torch, 256, 512).to(torch.float8_e4m3fn),
        half(torch, 256),
    )
    scales = [torch.tensor(scale, device="cuda") for scale in (0.5, 0.25)]
    left, right = torch.randn(2, 1, 4, 12, device="cuda"), torch.randn(3, 12, 8, device="cuda")
    with plan.torch():
        found = [x @ w.mH, torch._scaled_mm(a, b.T, *scales, bias=bias, out_dtype=torch.float16)]
    torch.testing.assert_close([found[0], plan.matmul(x, w.mH)], [x @ w.mH] * 2)
    assert close(found[1], a.double() @ b.double().T / 8 + bias)
    assert close(plan.matmul(left, right), left @ right)
    assert plan.stats()[:2] == (4, 0)


def test_a_bias_of_its_own_type_is_right_wherever_the_library_or_a_recipe_takes_it(device):
    problems = [
        Problem(256, 32, 512, dtype=dtype, out_dtype=out, layout="TN", epilogue="bias", bias_dtype=bias)
        for dtype, out, bias in product(("f16", "bf16", "e4m3"), *[("f16", "bf16", "f32")] * 2)
    ]
    trials = [Trial(each, algo) for each in problems for algo in device.offer(each).suggested[:1] if each.bias_dtype]
    print("the library takes", [(x.dtype, x.out_dtype, x.bias_dtype) for x, _ in trials])
    trials.append(Trial(replace(LINEAR, api="lt", epilogue="bias", bias_dtype="f32"), Unfuse(wide=True)))
    assert {check.status for check in device.verify(trials)} == {"ok"}


@pytest.mark.parametrize("inside", [False, True])
def test_pytorchs_own_settings_decide_which_pick_may_serve(device, stored, torch, request, inside):
    deep = Problem(64, 8, 16384, dtype="f16", layout="TN")
    split = next(algo for algo in device.offer(deep).suggested if algo.splitk > 1)._replace(reduction=2)
    entries = (*(x for x in stored.entries if x.problem != deep), arrays.entry(deep, split))
    plan, settings = explorer.Plan(replace(stored, entries=entries), Path("plan.json")), torch.backends.cuda.matmul

    def is_served(x, w):
        before = plan.stats().used
        with plan.torch() if inside else nullcontext():
            assert (
                close(x @ w.T if inside else plan.matmul(x, w.T), x.double() @ w.double().T)
                or settings.allow_fp16_accumulation
            )
        return plan.stats().used > before

    for name, value, operands, was_served in [
        ("allow_tf32", True, (half(torch, 24, 512).float(), half(torch, 256, 512).float()), False),
        ("allow_fp16_accumulation", True, (half(torch, 32, 512), half(torch, 256, 512)), False),
        (
            "allow_fp16_reduced_precision_reduction",
            (False, False),
            (half(torch, 8, 16384), half(torch, 64, 16384)),
            True,
        ),
    ]:
        # PyTorch forbids splits through cuBLASLt alone.
        request.addfinalizer(partial(torch.backends.cuda.preferred_blas_library, "cublas"))
        torch.backends.cuda.preferred_blas_library("cublaslt" if was_served else "cublas")
        usual, before = getattr(settings, name), is_served(*operands)
        setattr(settings, name, value)
        try:
            assert (before, is_served(*operands)) == (was_served, not was_served), name
        finally:
            setattr(settings, name, usual)
        assert is_served(*operands) == was_served, name


def test_cupy_tf32_decides_too(plan):
    script = f"""
import cupy, explorer
plan = explorer.load_plan({str(plan.path)!r})
plan.matmul(cupy.ones((24, 512), "f"), cupy.ones((256, 512), "f").T)
print(plan.stats().used)"""
    assert [cxx.run(sys.executable, "-c", script, env=os.environ | {"CUPY_TF32": x}) for x in "01"] == ["0\n", "1\n"]


def test_compiled_code_uses_the_plan_and_tracers_see_the_product(plan, torch):
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.utils.flop_counter import FlopCounterMode

    x, w, runs = half(torch, 24, 512), half(torch, 256, 512), []
    model = torch.compile(lambda x: x @ w.T, backend=lambda graph, _: lambda *given: runs.append(1) or graph(*given))
    model(x)
    with plan.torch():
        assert close(model(x), x.double() @ w.double().T)
        assert plan.stats().used == 1
        with FlopCounterMode(display=False) as counter:
            x @ w.T
        assert "aten.mm" in make_fx(lambda x: x @ w.T)(x).code
    model(x)
    assert (len(runs), counter.get_total_flops()) == (3, LINEAR.flops)


def test_a_graph_keeps_its_scratch_through_an_update_and_after_its_plan_is_gone(stored):
    import cupy
    from cuda.bindings import driver

    from explorer.gpu.compiler import compile_all

    problem = Problem(4096, 4096, 16, dtype="f16", layout="TN", epilogue="relu")
    picks = [Guarded(problem, program_of(TARGET, problem, Unfuse(wide=True)))]
    images = compile_all(kernels_of(picks), stored.environment.target)
    a, d, scalars = cupy.ones((4096, 16), "e"), cupy.zeros((4096, 4096), "e"), np.array([1, 0], "f")
    stream, api = cupy.cuda.Stream(non_blocking=True), process_api(stored.environment.cublaslt_version)
    pointers = (a.data.ptr, a.data.ptr, d.data.ptr, d.data.ptr, 0, 0, 0, scalars.ctypes.data, scalars.ctypes.data + 4)

    def launched(captured):
        route = Route(Runtime(encode(picks, ANYWHERE, images).tobytes()), api, query_of(problem))
        if captured:
            driver.cuStreamBeginCapture(stream.ptr, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
        outcome = route.launch(Operands(*pointers, 0, 0, stream.ptr))
        assert (outcome.declined, outcome.status) == (0, 0)
        return driver.cuStreamEndCapture(stream.ptr)[1] if captured else None

    def scratch_of(graph):
        """The first argument of its last kernel."""
        node = driver.cuGraphGetNodes(graph, driver.cuGraphGetNodes(graph)[2])[1][-1]
        arguments = int(driver.cuGraphKernelNodeGetParams(node)[1].kernelParams)
        return ctypes.c_uint64.from_address(ctypes.c_uint64.from_address(arguments).value).value

    def is_allocated(pointer):
        for _ in range(2):  # what has been abandoned is freed with the next plan
            time.sleep(0.1)
            launched(False)
            cupy.cuda.runtime.deviceSynchronize()
        return driver.cuMemGetAddressRange(pointer)[0] == 0

    first, second = launched(True), launched(True)
    scratch, executable = scratch_of(second), driver.cuGraphInstantiate(first, 0)[1]
    assert driver.cuGraphExecUpdate(executable, second)[0] == 0
    driver.cuGraphDestroy(first), driver.cuGraphDestroy(second)
    assert is_allocated(scratch)
    d.fill(0)
    cupy.cuda.runtime.deviceSynchronize()
    driver.cuGraphLaunch(executable, stream.ptr)
    stream.synchronize()
    assert (d == 16).all()
    driver.cuGraphExecDestroy(executable)
    assert not is_allocated(scratch)


def test_a_plan_of_format_1_is_verified_again_and_then_serves(device, tmp_path, monkeypatch):
    import cupy

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    data = json.loads((DATA / "plan-format-1.json").read_text())
    (tmp_path / "plan.json").write_text(json.dumps(data | {"environment": asdict(device.environment)}))
    plan, (a, b) = explorer.load_plan(tmp_path / "plan.json"), cupy.random.default_rng(0).random((2, 400, 5, 5), "f")
    assert cupy.allclose(plan.matmul(a, b), a @ b, rtol=1e-5)
    assert (plan.stats().used, len(list(tmp_path.glob("explorer/verified/*")))) == (1, 1)


def test_misaligned_arrays_get_the_default_call(plan, torch):
    x, w = half(torch, 24 * 512 + 1)[1:].view(24, 512), half(torch, 256, 512)
    assert close(plan.matmul(x, w.T), x.double() @ w.double().T)
    assert list(plan.stats().missed) == ["[24, 512] @ [512, 256] f16, misaligned"]


def test_a_plan_from_elsewhere_says_so_and_falls_back(stored, tmp_path, torch):
    write_plan(
        replace(stored, environment=replace(stored.environment, cublaslt_version="1.2.3")), tmp_path / "old.json"
    )
    plan, x, w = explorer.load_plan(tmp_path / "old.json"), half(torch, 24, 512), half(torch, 256, 512)
    with pytest.warns(UserWarning, match="not 1.2.3"):
        assert close(plan.matmul(x, w.T), x @ w.T)
    assert plan.stats()[:2] == (0, 1)


def test_one_algo_serves_a_whole_token_axis(tmp_path):
    options = {"dtype": "bf16", "layout": "TN", "one_algo": True, "split_k": False}
    plan = explorer.tune_plan(shape="512x1x512", tokens="8,40", out=tmp_path / "plan.json", **options)
    assert plan.table["verdict"].tolist() == ["one algo"] * 2
    assert plan.table["kernel"].nunique() == 1
    assert "the bits" in plan.notes[0]


def test_explain_measures_the_unfused_epilogue():
    table = explorer.explain("250x64x64", dtype="f16", layout="TN", epilogue="gelu-bias").table
    assert table["option"][0] == "default"
    assert {"epilogue unfused", "pad m to 256"} <= set(table["option"])
