"""Sends an unchanged model's products to a plan. It works below autograd, which records what it always does."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from explorer.apply.arrays import Torch
from explorer.apply.dispatch import Dispatcher
from explorer.apply.matching import Terms

_aten = torch.ops.aten
_PLAIN = (_aten.mm.default, _aten.bmm.default)
_ADDING = (_aten.addmm.default, _aten.baddbmm.default)
# Under inference_mode these arrive whole, and not as the products that they are made of.
_COMPOSITE = (_aten.linear.default, _aten.matmul.default, _aten.einsum.default)


class PlanMode(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self._dispatcher, self._arrays = dispatcher, Torch()

    def __torch_dispatch__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, kwargs = None, kwargs or {}
        if func in _PLAIN and _is_well_formed(func, *args):
            result = self._dispatcher.product(self._arrays, *args)
        elif func in _ADDING and _is_well_formed(func, *args[1:]):
            result = self._adding(*args, **kwargs)
        elif func in _COMPOSITE:
            with self:
                result = func.decompose(*args, **kwargs)  # type: ignore[attr-defined]
        return func(*args, **kwargs) if result is None or result is NotImplemented else result

    def _adding(self, addend: Any, a: Any, b: Any, *, beta: Any = 1, alpha: Any = 1) -> Any:
        if addend.dtype != a.dtype or isinstance(alpha, complex) or isinstance(beta, complex):
            return None
        shape = (*a.shape[:-1], b.shape[-1])
        sizes = zip(reversed(addend.shape), reversed(shape), strict=False)
        if addend.ndim > len(shape) or any(size not in (1, whole) for size, whole in sizes):
            return None
        is_bias = (alpha, beta, a.ndim) == (1, 1, 2) and addend.shape == b.shape[-1:] and addend.is_contiguous()
        terms = Terms(epilogue="bias") if is_bias else Terms(alpha=float(alpha), beta=float(beta))
        return self._dispatcher.product(self._arrays, a, b, None, terms, addend)


def _is_well_formed(func: Any, a: Any, b: Any) -> bool:
    """These operators do not broadcast, and what they would refuse must still be refused."""
    return bool(a.ndim == b.ndim == (2 if func in (_PLAIN[0], _ADDING[0]) else 3) and a.shape[:-2] == b.shape[:-2])
