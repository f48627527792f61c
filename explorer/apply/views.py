"""A GEMM of strided arrays as the cuBLAS calls that would compute it. The runtime says which of them has a pick."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from explorer.model.dtypes import COMPUTES, DTYPES
from explorer.model.problem import OPERATIONS
from explorer.native.calls import Shape


class View(NamedTuple):
    """An array without its data. Strides are in elements, and all but the last two dimensions are the batch."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str
    is_conjugate: bool = False

    @property
    def transposed(self) -> "View":
        shape, strides = ((*each[:-2], each[-1], each[-2]) for each in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)

    def batch_strides(self, batch_shape: Sequence[int]) -> list[int]:
        """Return the batch strides that the array has when it is broadcast to this shape."""
        own = [stride if size > 1 else 0 for size, stride in zip(self.shape[:-2], self.strides, strict=False)]
        return [0] * (len(batch_shape) - len(own)) + own


class Reading(NamedTuple):
    shape: Shape
    swapped: bool  # the second array is cuBLAS's A, as with any row-major result


def readings(a: View, b: View, out: View, compute: str) -> Iterator[Reading]:
    """Yield the calls that compute a @ b: a strided batch, one folded GEMM, and one on arrays of pointers."""
    folded = _folded(a, b, out)
    for views, indirect in (((a, b, out), False), (folded, False), ((a, b, out), True)):
        if views and (len(out.shape) > 2 or not indirect):
            left, right, result = views
            for swapped, each in ((True, (right.transposed, left.transposed, result.transposed)), (False, views)):
                if shape := _shape(*each, compute, indirect):
                    yield Reading(shape, swapped)


def _shape(a: View, b: View, out: View, compute: str, indirect: bool) -> Shape | None:
    batch_shape, (m, n), k = out.shape[:-2], out.shape[-2:], a.shape[-1]
    of_a, of_b, ldd = _stored(a), _stored(b), _leading(out)
    strides = [0 if indirect else common_stride(batch_shape, x.batch_strides(batch_shape)) for x in (a, b, out)]
    if not (of_a and of_b and ldd) or None in strides or out.is_conjugate:
        return None
    if 0 in (stride for size, stride in zip(batch_shape, out.strides, strict=False) if size > 1):
        return None
    types = (*(DTYPES[x.dtype].cuda for x in (a, b, out)), COMPUTES[compute or DTYPES[a.dtype].compute].cuda)
    storage = (of_a[1], of_b[1], ldd, *(stride or 0 for stride in strides))
    words = [m, n, k, math.prod(batch_shape), of_a[0], of_b[0], *types, *storage, indirect]
    return Shape(*words)


def _stored(view: View) -> tuple[int, int] | None:
    """Return the operation and the leading dimension under which a column-major matrix is this one."""
    if not view.is_conjugate and (ld := _leading(view)):
        return OPERATIONS.index("N"), ld
    ld = _leading(view.transposed)
    return (OPERATIONS.index("C" if view.is_conjugate else "T"), ld) if ld else None


def _leading(view: View) -> int | None:
    """Return a column-major view's leading dimension, or None. A dimension of size 1 may have any stride."""
    (rows, cols), (down, across) = view.shape[-2:], view.strides[-2:]
    ld = across if cols > 1 else rows
    return ld if (rows == 1 or down == 1) and ld >= rows else None


def _folded(a: View, b: View, out: View) -> tuple[View, View, View] | None:
    """Return [..., T, I] @ [I, O] as one GEMM over all its rows, as a linear layer makes it."""
    if len(b.shape) > 2 or len(a.shape) == 2:
        return None
    flat = []
    for view in (a, out):
        if (stride := common_stride(view.shape[:-1], view.strides[:-1])) is None:
            return None
        flat.append(
            view._replace(shape=(math.prod(view.shape[:-1]), view.shape[-1]), strides=(stride, view.strides[-1]))
        )
    return flat[0], b, flat[1]


def common_stride(shape: Sequence[int], strides: Sequence[int]) -> int | None:
    """Return the one stride with which these dimensions can be walked as one, if there is such."""
    run = [(size, stride) for size, stride in zip(shape, strides, strict=True) if size > 1]
    if any(outer != size * inner for (_, outer), (size, inner) in pairwise(run)):
        return None
    return run[-1][1] if run else 0
