from dataclasses import replace

import pytest

import explorer
from explorer import Problem
from explorer.model.algo import Trial
from explorer.model.rules import Rules
from explorer.plans.file import write_plan
from explorer.plans.values import FASTER, Entry, Pick, StoredPlan

pytestmark = pytest.mark.gpu

# x[24, 512] @ W[256, 512].T in several forms, its two gradients, and a deep product that needs a workspace.
LINEAR = Problem(256, 24, 512, dtype="f16", layout="TN")
PROBLEMS = [
    *(LINEAR, replace(LINEAR, api="lt", epilogue="bias"), replace(LINEAR, beta=0.5)),
    *(Problem(512, 24, 256, dtype="f16"), Problem(512, 256, 24, dtype="f16", layout="NT")),
    *(Problem(64, 8, 16384, dtype="f16", layout="TN"), Problem(7, 6, 5, 300)),
]


@pytest.fixture(scope="module")
def stored(device):
    """Each problem on the heuristic's first algo, whether or not that gains."""
    entries = []
    for problem in PROBLEMS:
        algo = device.offer(problem).suggested[0]
        (found,) = device.inspect([Trial(problem, algo)])
        entries.append(Entry(problem, verdict=FASTER, best=Pick(algo, found.signature, found.workspace, (1,), (2,))))
    return StoredPlan(device.environment, Rules(), tuple(entries))


@pytest.fixture
def plan(stored, tmp_path):
    write_plan(stored, tmp_path / "plan.json")
    return explorer.load_plan(tmp_path / "plan.json")


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    module.manual_seed(0)
    return module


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


def test_gradients_are_right_and_use_picks_too(plan, torch):
    x, w = half(torch, 24, 512).requires_grad_(), half(torch, 256, 512).requires_grad_()
    upstream = half(torch, 24, 256)
    wanted = torch.autograd.grad(x @ w.T, (x, w), upstream)
    with plan.torch():
        got = torch.autograd.grad(x @ w.T, (x, w), upstream)
    assert all(map(close, got, wanted))
    assert plan.stats()[:2] == (3, 0)
    assert plan.matmul(x, w.T).grad_fn is not None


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
