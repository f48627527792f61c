"""On CPU tensors that are passed off as the GPU's."""

import re
from contextlib import nullcontext

import pytest

from explorer import Problem
from explorer.apply import dispatch
from explorer.apply.arrays import Torch
from tests.fakes.arrays import FakeRunner, plan_of

torch = pytest.importorskip("torch")
linear = torch.nn.functional.linear

PLAIN, LINEAR = Problem(4, 2, 3), Problem(4, 6, 3, layout="TN")
BIASED = Problem(4, 6, 3, layout="TN", epilogue="bias")


@pytest.fixture(autouse=True)
def runner(monkeypatch):
    made = FakeRunner()
    monkeypatch.setattr(dispatch, "runner_for", lambda device: made)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: -1)
    monkeypatch.setattr(Torch, "stream", lambda self, device: 0)
    return made


def filled(*shape):
    return torch.randint(-9, 10, shape, generator=torch.Generator().manual_seed(sum(shape))).float()


@pytest.mark.parametrize("mode", [nullcontext, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize(
    ("problem", "function", "shapes"),
    [
        (PLAIN, torch.mm, [(2, 3), (3, 4)]),
        (LINEAR, linear, [(6, 3), (4, 3)]),
        (LINEAR, linear, [(2, 3, 3), (4, 3)]),
        (BIASED, linear, [(6, 3), (4, 3), (4,)]),
        (BIASED, linear, [(2, 3, 3), (4, 3), (4,)]),
        (Problem(4, 2, 3, beta=1), torch.addmm, [(2, 4), (2, 3), (3, 4)]),
        (Problem(4, 2, 3, beta=1), torch.addmm, [(2, 1), (2, 3), (3, 4)]),
        (Problem(4, 2, 3, alpha=2, beta=3), lambda *x: torch.addmm(*x, alpha=2, beta=3), [(4,), (2, 3), (3, 4)]),
        (PLAIN, lambda c, a, b: torch.addmm(c * torch.nan, a, b, beta=0), [(2, 4), (2, 3), (3, 4)]),
        (Problem(4, 2, 3, 5, beta=1), torch.baddbmm, [(4,), (5, 2, 3), (5, 3, 4)]),
        (Problem(4, 2, 3, 6), torch.matmul, [(2, 3, 2, 3), (2, 3, 3, 4)]),
        (Problem(4, 2, 3, 5), lambda *x: torch.einsum("bik,bkj->bij", *x), [(5, 2, 3), (5, 3, 4)]),
    ],
)
def test_an_unchanged_call_uses_its_pick(runner, mode, problem, function, shapes):
    tensors, plan = [filled(*shape) for shape in shapes], plan_of(problem)
    with mode(), plan.torch():
        result = function(*tensors)
    assert torch.equal(result, function(*tensors))
    assert [ran for ran, _ in runner.ran] == [problem]
    assert plan.stats()[:2] == (1, 0)


def test_gradients_are_the_frameworks_and_backward_uses_picks():
    plan = plan_of(BIASED, Problem(3, 6, 4), Problem(3, 4, 6, layout="NT"))
    tensors = [filled(*shape).requires_grad_() for shape in [(6, 3), (4, 3), (4,)]]
    expected = torch.autograd.grad(linear(*tensors), tensors, filled(6, 4))
    with plan.torch():
        found = torch.autograd.grad(linear(*tensors), tensors, filled(6, 4))
    assert all(map(torch.equal, found, expected))
    assert plan.stats()[:2] == (3, 0)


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


def test_autocast_decides_the_type_before_the_plan_is_asked(runner):
    half = Problem(4, 2, 3, dtype="f16")
    with torch.autocast("cpu", torch.float16), plan_of(PLAIN, half).torch():
        result = filled(2, 3) @ filled(3, 4)
    assert torch.equal(result, (filled(2, 3) @ filled(3, 4)).half())
    assert [ran for ran, _ in runner.ran] == [half]


def test_a_lazy_conjugate_is_left_to_the_framework():
    plan, a, b = plan_of(Problem(4, 2, 3, dtype="c64")), (filled(2, 3) * 1j).conj(), filled(3, 4) * (1 + 1j)
    with plan.torch():
        inside = a @ b
    assert torch.equal(inside, a @ b)
    assert torch.equal(plan.matmul(a, b), a @ b)


@pytest.mark.parametrize(
    "call",
    [
        lambda: torch.mm(filled(1, 2, 3), filled(3, 4)),
        lambda: torch.mm(filled(2, 3), filled(3, 4).double()),
        lambda: torch.bmm(filled(1, 2, 3), filled(5, 3, 4)),
        lambda: torch.addmm(filled(1, 2, 4), filled(2, 3), filled(3, 4)),
        lambda: torch.addmm(filled(3), filled(2, 3), filled(3, 4)),
        lambda: torch.addmm(filled(3), filled(2, 3), filled(3, 4), beta=0),
        lambda: torch.addmm(filled(2, 4).double(), filled(2, 3), filled(3, 4)),
    ],
)
def test_the_frameworks_errors_stay_its_errors(call):
    with pytest.raises(RuntimeError) as plain:
        call()
    plan = plan_of(PLAIN, Problem(4, 2, 3, beta=1), Problem(4, 2, 3, 5, stride_b=0))
    with pytest.raises(RuntimeError, match=re.escape(str(plain.value))), plan.torch():
        call()


def test_an_output_that_wants_a_gradient_is_refused():
    with pytest.raises(RuntimeError, match="automatic differentiation"):
        plan_of(PLAIN).matmul(filled(2, 3), filled(3, 4), filled(2, 4).requires_grad_())
