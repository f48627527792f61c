"""A plan as a user holds it."""

import sys
from contextlib import AbstractContextManager
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from explorer.apply import torch_block
from explorer.apply.arrays import Torch, framework_of
from explorer.apply.dispatch import Dispatcher
from explorer.apply.engine import Engine
from explorer.model.environment import Environment
from explorer.plans.file import read_plan
from explorer.plans.values import StoredPlan

if TYPE_CHECKING:
    import pandas as pd


class Stats(NamedTuple):
    """Counts of calls made from Python. A CUDA graph's replays are not among them."""

    used: int  # ran a pick
    default: int  # ran the framework's own call
    missed: dict[str, int]  # those by their sizes, the commonest first
    stale: str  # why the plan does not hold on this machine, if it does not


class Plan:
    def __init__(self, stored: StoredPlan, path: Path) -> None:
        self.stored, self.path = stored, path
        self.notes = list(stored.notes.values())
        self._engine = Engine(stored)
        self._dispatcher = Dispatcher(self._engine)

    @property
    def environment(self) -> Environment:
        """The machine and libraries on which the plan was tuned."""
        return self.stored.environment

    @cached_property
    def table(self) -> "pd.DataFrame":
        """One row a problem, the most count × time first."""
        from explorer.plans.table import plan_table  # a program that only applies a plan need not load pandas

        return plan_table(self.stored)

    def matmul(self, a: Any, b: Any, out: Any = None) -> Any:
        """Return `a @ b` for CuPy arrays or PyTorch tensors, on the current stream; it can be captured in a CUDA graph.

        A GEMM that the plan has no pick for is left to the framework.
        """
        arrays = framework_of(a)
        if isinstance(arrays, Torch) and _is_watched(a, b, out):
            with self.torch():
                return arrays.matmul(a, b, out)
        result = self._dispatcher.matmul(arrays, a, b, out)
        if result is None:
            return arrays.matmul(a, b, out)
        if out is not None and isinstance(arrays, Torch):
            # Autograd may have saved `out`, and cannot see a write through its pointer.
            sys.modules["torch"].autograd.graph.increment_version(out)
        return result

    def torch(self) -> AbstractContextManager[Any]:
        """Return a context in which the GEMMs that PyTorch gives to cuBLAS use the plan, backward ones too."""
        return torch_block.TorchBlock(self._engine)

    def stats(self) -> Stats:
        (direct, missed), (intercepted, more) = self._dispatcher.counts(), torch_block.counts(self._engine)
        missed += more
        return Stats(direct + intercepted, missed.total(), dict(missed.most_common()), self._engine.stale)

    def __repr__(self) -> str:
        picks = sum(entry.pick is not None for entry in self.stored.entries)
        return f"<Plan {self.path}: {picks} picks for {len(self.stored.entries)} problems, {self.environment}>"


def load_plan(path: str | PathLike[str]) -> Plan:
    """Read a plan. Nothing touches the GPU until the first GEMM."""
    return Plan(read_plan(Path(path)), Path(path))


def _is_watched(*tensors: Any) -> bool:
    """Return whether autograd, autocast, a tracer or a transform such as vmap has a say in this GEMM."""
    torch = sys.modules["torch"]
    return bool(
        (torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in tensors))
        or torch.is_autocast_enabled()
        or torch.autograd.forward_ad._current_level >= 0
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
    )
