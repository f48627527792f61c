"""Serves PyTorch's GEMMs where it hands them to cuBLAS.

Nothing above that point is touched. So autograd, autocast, torch.compile and the tracers see what they always do, other
operators cost nothing more, and PyTorch has already put its precision settings into each call.
"""

from collections import Counter
from contextlib import AbstractContextManager, ExitStack
from functools import cache

from explorer.apply.dispatch import label_of
from explorer.apply.engine import Engine, warn
from explorer.model.errors import ExplorerError
from explorer.native.calls import TYPE_NAMES
from explorer.native.counters import Row
from explorer.native.runtime import rebind

LIBRARY = "libtorch_cuda"


class TorchBlock(AbstractContextManager["TorchBlock"]):
    """The context of `plan.torch()`. It may be entered again, and within itself."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._open: list[ExitStack] = []

    def __enter__(self) -> "TorchBlock":
        stack = ExitStack()
        if _is_intercepted() and (session := self._engine.open_session()):
            stack.callback(self._engine.checked)  # the GPU may be met only inside
            stack.enter_context(session.entered())
        self._open.append(stack)
        return self

    def __exit__(self, *_: object) -> None:
        self._open.pop().close()


def counts(engine: Engine) -> tuple[int, Counter[str]]:
    """Return the calls that used a pick, and the others by their sizes."""
    rows = engine.session.rows() if engine.session else []
    missed = Counter[str]()
    for row in rows:
        missed[_label(row)] += row.calls - row.served
    return sum(row.served for row in rows), +missed


def _label(row: Row) -> str:
    """Describe a row's call in the row-major terms in which PyTorch was given it."""
    shape = row.query.shape
    if row.is_unsupported or shape.type_a not in TYPE_NAMES:
        return "other arrays"
    batch = (shape.batch,) if shape.batch > 1 else ()
    return label_of(
        (*batch, shape.n, shape.k), (*batch, shape.k, shape.m), TYPE_NAMES[shape.type_a], row.query.alignment
    )


@cache
def _is_intercepted() -> bool:
    import torch

    try:
        if rebind(LIBRARY):
            return True
        why = "this PyTorch does not call cuBLAS 12 or 13 as a shared library"
    except ExplorerError as error:
        why = str(error)
    if torch.version.cuda:
        warn(f"{why}, so the default calls run")
    return False
