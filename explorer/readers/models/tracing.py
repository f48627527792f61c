"""The GEMMs with a weight that a model makes in one pass on the meta device."""

from functools import partial
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from explorer.model.dtypes import dtype_name
from explorer.model.problem import Problem
from explorer.readers.models.projection import Projection
from explorer.readers.torch.layout import Tensor, call_fields

PROBE = 23  # tokens: a prime, so that the sizes which follow them are told from those which do not
_PRODUCTS = ("mm", "addmm", "bmm", "baddbmm")
_STORAGE = ("lda", "ldb", "stride_a", "stride_b")


class Trace(TorchDispatchMode):  # type: ignore[misc]
    """Traces a forward pass. `made` has a projection for each call, named by its weight's path."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.made: list[Projection] = []
        self.touched: set[str] = set()
        self.fixed: set[Projection] = set()  # of two weights, as DeBERTa's of its relative positions
        self._dtype, self._results = model.dtype, dict[tuple[Any, ...], Any]()
        self._paths = WeakIdKeyDictionary({weight: path for path, weight in model.named_parameters()})
        for path, module in model.named_modules():
            if isinstance(module, torch.nn.Linear):  # a tied head is otherwise named after the embedding
                self._paths[module.weight] = f"{path}.weight"
            if hasattr(module, "is_transposed") and hasattr(module, "has_gate"):
                module.forward = partial(self._experts, path, module)

    def _experts(self, path: str, module: Any, hidden: Any, chosen: Any, *_: Any, **__: Any) -> Any:
        """Replace the loop over the experts, which needs the routing's values."""
        call = (("layout", "NN" if module.is_transposed else "TN"), ("api", "gemm"), ("epilogue", "none"))
        for name in ("gate_up_proj" if module.has_gate else "up_proj", "down_proj"):
            experts, *sizes = getattr(module, name).shape
            outputs, inputs = reversed(sizes) if module.is_transposed else sizes
            each = Projection(f"{path}.{name}", outputs, inputs, 1, module.has_bias, experts, call=call)
            self.made.append(each._replace(rows=chosen.numel()))
        self.touched.update(name for name, _ in module.named_parameters(path))
        return torch.empty_like(hidden)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, leaves = op.overloadpacket.__name__, _flat(*args, *(kwargs or {}).values())
        tensors = [each for each in leaves if isinstance(each, torch.Tensor)]
        paths = [self._paths.get(each) for each in tensors]
        self.touched.update(filter(None, paths))
        if name == "_local_scalar_dense" and args[0].is_meta:  # asked by checks of masks and padding: there is none
            return torch.zeros((), dtype=args[0].dtype, device="cpu").item()
        result = self._result(op, args, kwargs or {}, leaves)
        if name in _PRODUCTS and any(paths[-2:]):
            self.made.append(self._product(tensors, paths))
            self.fixed.update(self.made[-1:] if all(paths[-2:]) else ())
        elif paths and all(paths):  # a weight that is transposed, cut or converted is still that weight
            self._paths.update({each: paths[0] for each in _flat(result) if isinstance(each, torch.Tensor)})
        return result

    def _result(self, op: Any, args: Any, kwargs: Any, leaves: list[Any]) -> Any:
        """Return an operator's result from a cache. Most meta kernels are slow, and each layer repeats the last."""
        if op.is_view or op._schema.is_mutable:
            return op(*args, **kwargs)
        given = [(x.shape, x.stride(), x.dtype, x.is_meta) if isinstance(x, torch.Tensor) else repr(x) for x in leaves]
        key = (op, *kwargs, *given)
        if (known := self._results.get(key)) is not None:
            return torch.empty_strided(known[0], known[1], dtype=known[2], device="meta")
        if torch.is_tensor(result := op(*args, **kwargs)) and result.is_meta:
            self._results[key] = result.shape, result.stride(), result.dtype
        return result

    def _product(self, tensors: list[Any], paths: list[Any]) -> Projection:
        *added, left, right = tensors
        dtype, swapped = dtype_name(str(left.dtype)), not paths[-1]
        first, second = (Tensor(tuple(each.shape), each.stride()) for each in (left, right))
        ran = Problem(**call_fields(first, second, None, (dtype, dtype)))
        bias = bool(added) and added[0].dim() == 1
        call = {name: x for name in _STORAGE if (x := getattr(ran, name)) is not None and (x % PROBE or not x)}
        call |= {"layout": ran.layout} | ({"dtype": dtype} if left.dtype != self._dtype else {})
        call |= {"beta": 1} if added and not bias else {}
        outputs, rows = (ran.n, ran.m) if swapped else (ran.m, ran.n)
        layout = "TN" if swapped else f"{ran.layout[0]}N"
        path = paths[-2] if swapped else paths[-1]
        return Projection(path, outputs, ran.k, 1, bias, 1, 1, layout, ran.batch, rows, tuple(call.items()), swapped)


def _flat(*values: Any) -> list[Any]:
    """Flatten an operator's lists, which are one deep. PyTorch's general flattening takes a third of a pass."""
    return [each for value in values for each in (value if isinstance(value, list | tuple) else (value,))]
