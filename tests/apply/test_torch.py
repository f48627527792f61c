"""On CPU tensors that are passed off as the GPU's. tests/native has the interception that plan.torch() rests on."""

import re
from functools import partial

import pytest

from explorer import Problem
from explorer.apply import torch_block
from explorer.model.algo import Algo
from tests.fakes.arrays import entry, plan_of

torch = pytest.importorskip("torch")
settings = torch.backends.cuda.matmul

PLAIN = Problem(4, 2, 3)


@pytest.fixture(autouse=True)
def _as_if_on_a_gpu(fake, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch._C, "_cuda_getDevice", lambda: -1, raising=False)
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda device: 77, raising=False)
    monkeypatch.setattr(torch_block, "_is_intercepted", lambda: True)


def filled(*shape):
    return torch.randint(-5, 6, shape, generator=torch.Generator().manual_seed(sum(shape))).float()


def test_tensors_use_their_pick_on_the_current_stream(fake):
    a, b = filled(2, 3), filled(3, 4)
    assert torch.equal(plan_of(PLAIN).matmul(a, b), a @ b)
    assert [line["stream"] for line in fake.take_log()] == [77]


def test_matmul_keeps_gradients_in_both_modes_and_maps():
    plan, a, b = plan_of(PLAIN), filled(2, 3), filled(3, 4)
    leaf = a.clone().requires_grad_()
    assert torch.equal(torch.autograd.grad(plan.matmul(leaf, b), leaf, filled(2, 4))[0], filled(2, 4) @ b.T)
    forward = torch.autograd.forward_ad
    with forward.dual_level():
        assert torch.equal(forward.unpack_dual(plan.matmul(forward.make_dual(a, 2 * a), b)).tangent, 2 * a @ b)
    assert torch.equal(torch.vmap(lambda x: plan.matmul(x, b))(filled(5, 2, 3)), filled(5, 2, 3) @ b)


def test_autograd_notices_that_a_saved_output_was_overwritten():
    plan, out = plan_of(PLAIN), filled(2, 4)
    loss = (filled(2, 4).requires_grad_() * out).sum()
    plan.matmul(filled(2, 3), filled(3, 4), out)
    assert plan.stats().used == 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_matmul_into_an_inference_tensor():
    plan = plan_of(PLAIN)
    with torch.inference_mode():
        assert torch.equal(plan.matmul(filled(2, 3), filled(3, 4), filled(2, 4)), filled(2, 3) @ filled(3, 4))
    assert plan.stats().used == 1


def test_autocast_decides_the_type(monkeypatch):
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda device="cpu", real=torch.is_autocast_enabled: real("cpu"))
    with torch.autocast("cpu", torch.float16):
        assert plan_of(PLAIN).matmul(filled(2, 3), filled(3, 4)).dtype == torch.float16


@pytest.mark.parametrize(("layout", "used"), [("NC", 1), ("NT", 0), ("NN", 0)])
def test_a_lazy_conjugate_is_served_only_by_a_pick_that_conjugates(layout, used):
    plan, b = plan_of(Problem(4, 2, 3, dtype="c64", layout=layout)), filled(3, 4) * (1 + 1j)
    for a in ((filled(3, 2) * 1j).mH, (filled(2, 3) * 1j).conj()):
        assert torch.equal(plan.matmul(a, b), a @ b)
    assert plan.stats().used == used


SPLIT, ROUNDED = Algo(5, splitk=2, reduction=2), Algo(6, splitk=2, reduction=4)


@pytest.mark.parametrize(
    ("dtype", "setting", "value", "served"),
    [
        ("float32", "allow_tf32", False, [1, 5, 6]),
        ("float32", "allow_tf32", True, [2]),
        ("float16", "allow_fp16_accumulation", False, [1, 5, 6]),
        ("float16", "allow_fp16_accumulation", True, [2]),
        ("float16", "allow_fp16_reduced_precision_reduction", False, [1, 5]),
        ("float16", "allow_fp16_reduced_precision_reduction", (False, False), []),
        ("float16", "allow_bf16_reduced_precision_reduction", (False, False), [1, 5, 6]),
        ("bfloat16", "allow_bf16_reduced_precision_reduction", False, [1, 5]),
        ("bfloat16", "allow_bf16_reduced_precision_reduction", (False, False), []),
    ],
)
def test_pytorchs_own_settings_are_honoured(fake, request, dtype, setting, value, served):
    request.addfinalizer(partial(setattr, settings, setting, getattr(settings, setting)))
    setattr(settings, setting, value)
    looser = entry(Problem(4, 2, 3, dtype=dtype, compute="tf32" if dtype == "float32" else "f16"), Algo(2))
    own = [entry(Problem(4, n, 3, dtype=dtype), algo) for n, algo in enumerate((Algo(1), SPLIT, ROUNDED), 2)]
    plan = plan_of(looser, *own)
    for n in (2, 3, 4):
        a, b = (x.to(getattr(torch, dtype)) for x in (filled(n, 3), filled(3, 4)))
        assert torch.equal(plan.matmul(a, b), a @ b)
    assert fake.algos_run() == served


@pytest.mark.parametrize("through_matmul", [False, True])
def test_tracers_see_the_product(through_matmul):
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.utils.flop_counter import FlopCounterMode

    plan, a, b = plan_of(PLAIN), filled(2, 3), filled(3, 4)

    def multiply(a, b):
        with plan.torch():
            return plan.matmul(a, b) if through_matmul else a @ b

    with FlopCounterMode(display=False) as counter:
        multiply(a, b)
    assert counter.get_total_flops() == PLAIN.flops
    assert [str(node.target) for node in make_fx(multiply)(a, b).graph.nodes if node.op == "call_function"] == [
        "aten.mm.default"
    ]


def test_compiled_code_runs_before_inside_and_after_the_block():
    compiled, runs = [], []

    def backend(graph, _):
        compiled.append(graph)
        return lambda *inputs: runs.append(1) or graph(*inputs)

    model, a, b = torch.compile(lambda a, b: (a @ b).relu(), backend=backend), filled(2, 3), filled(3, 4)
    model(a, b)
    with plan_of(PLAIN).torch():
        model(a, b)
    model(a, b)
    assert (len(compiled), len(runs)) == (1, 3)


@pytest.mark.parametrize(
    "operands",
    [(filled(2, 3), filled(3, 4).double()), (filled(2, 2, 3), filled(5, 3, 4)), (filled(2, 2), filled(3, 4))],
)
def test_the_frameworks_errors_stay_its_errors(operands):
    with pytest.raises(RuntimeError) as plain:
        torch.matmul(*operands)
    with pytest.raises(RuntimeError, match=re.escape(str(plain.value))):
        plan_of(PLAIN, Problem(4, 2, 3, 5, stride_b=0)).matmul(*operands)


def test_an_output_that_wants_a_gradient_is_refused():
    with pytest.raises(RuntimeError, match="automatic differentiation"):
        plan_of(PLAIN).matmul(filled(2, 3), filled(3, 4), filled(2, 4).requires_grad_())
