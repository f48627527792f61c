"""Sends a GEMM of two arrays to its pick, if the plan has one that holds on this machine."""

import math
import threading
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from explorer.apply.arrays import Framework, Precision
from explorer.apply.engine import Engine, warn
from explorer.apply.views import View, readings
from explorer.model.dtypes import COMPUTES, DTYPES
from explorer.model.problem import MAX_ALIGNMENT
from explorer.native.calls import Operands, Query
from explorer.native.reasons import Reason
from explorer.native.runtime import NoContextError, Route

MAX_ROUTES = 4096  # a program with ever new sizes must not grow without end

_IN_PLACE = "in place"
_ONE_AND_ZERO = {
    name: np.array([1, 0], DTYPES[name].aliases[0]) for name in ("f16", "f32", "f64", "c64", "c128", "i32")
}


class Resolved(NamedTuple):
    label: str  # for the count of calls that found no pick
    route: Route | None = None
    shape: tuple[int, ...] = ()
    swapped: bool = False
    indirect: bool = False
    scalars: tuple[int, ...] = ()  # the addresses of alpha and beta


class Dispatcher:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._lock = engine, threading.Lock()
        self._known: dict[tuple[Any, ...], Resolved] = {}
        self._used, self._missed = 0, Counter[str]()

    def counts(self) -> tuple[int, Counter[str]]:
        with self._lock:
            return self._used, self._missed.copy()

    def matmul(self, arrays: Framework, a: Any, b: Any, out: Any = None) -> Any:
        """Return the result, or None if the caller is to make the default call."""
        device = arrays.device(a, b) if out is None else arrays.device(a, b, out)
        if device is None or a.ndim < 2 or b.ndim < 2:
            return self._miss("other arrays")
        first, second, precision = arrays.pointer(a), arrays.pointer(b), arrays.precision(a, b)
        alignment = math.gcd(MAX_ALIGNMENT, first, second, 0 if out is None else arrays.pointer(out))
        key = (device, arrays.key(a), arrays.key(b), out is not None and arrays.key(out), precision, alignment)
        if (found := self._known.get(key)) is None:
            try:
                found = self._remember(key, self._find(arrays, a, b, out, precision, alignment))
            except NoContextError:  # the default call gives the thread one
                return self._miss("other arrays")
        if found.route is None:
            return self._miss(found.label)
        result = arrays.empty(a, found.shape) if out is None else out
        third = arrays.pointer(result)
        if found.indirect:
            if out is not None and (_overlaps(arrays, out, a) or _overlaps(arrays, out, b)):
                return self._miss(f"{found.label}, {_IN_PLACE}")
            tables = [_pointers(arrays, x, found.shape[:-2]) for x in (a, b, result)]
            first, second, third = map(arrays.pointer, tables)
        if found.swapped:
            first, second = second, first
        alpha, beta = found.scalars
        outcome = found.route.launch(
            Operands(first, second, third, third, alpha=alpha, beta=beta, stream=arrays.stream(device))
        )
        if outcome.declined:  # with a beta of 0, every failure declines the call
            why = outcome.reason
            return self._miss(f"{found.label}, {_IN_PLACE if why is Reason.OVERLAP else why.value}")
        with self._lock:
            self._used += 1
        return result

    def _remember(self, key: tuple[Any, ...], found: Resolved) -> Resolved:
        with self._lock:
            if len(self._known) >= MAX_ROUTES:
                # Picks are dear to set up again, but a generated kernel has a route for each batch count.
                picks = {old: each for old, each in self._known.items() if each.route}
                self._known = picks if len(picks) <= MAX_ROUTES // 2 else {}
            self._known[key] = found
        return found

    def _miss(self, label: str) -> None:
        with self._lock:
            self._missed[label if label in self._missed or len(self._missed) < MAX_ROUTES else "more sizes"] += 1

    def _find(self, arrays: Framework, a: Any, b: Any, out: Any, precision: Precision, alignment: int) -> Resolved:
        left, right = arrays.view(a), arrays.view(b)
        label = label_of(left.shape, right.shape, left.dtype, alignment)
        try:
            shape = (*np.broadcast_shapes(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1])
        except ValueError:
            return Resolved(label)  # the framework's own error is the clearer
        packed = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        result = View(shape, packed, left.dtype) if out is None else arrays.view(out)
        is_uniform = left.dtype == right.dtype == result.dtype != ""
        if not is_uniform or left.shape[-1] != right.shape[-2] or result.shape != shape or 0 in (*shape, *left.shape):
            return Resolved(label)
        dtype = DTYPES[left.dtype]
        scalars = _ONE_AND_ZERO[dtype.name if dtype.is_complex else COMPUTES[precision.compute or dtype.compute].scale]
        for call, swapped in readings(left, right, result, precision.compute):
            steps = [x * dtype.size for view in (left, right, result) for x in view.batch_strides(shape[:-2])]
            least = math.gcd(alignment, *steps) if call.indirect else alignment
            if (route := self._engine.route(Query(call, least, forbidden=precision.forbidden))) is None:
                break
            if route.pick is not None:
                addresses = (scalars.ctypes.data, scalars.ctypes.data + scalars.itemsize)
                return Resolved(label, route, shape, swapped, bool(call.indirect), addresses)
            if route.refusal:
                warn(f"the pick for {label} is not used: {route.miss.text} (status {route.refusal})")
        return Resolved(label)


def label_of(left: tuple[int, ...], right: tuple[int, ...], dtype: str, alignment: int) -> str:
    return f"{list(left)} @ {list(right)} {dtype}" + (", misaligned" if alignment < MAX_ALIGNMENT else "")


def _pointers(arrays: Framework, array: Any, batch_shape: tuple[int, ...]) -> Any:
    """Return the address of each of the array's matrices, computed on the GPU so that it can be captured."""
    table = arrays.count(array, 1) + arrays.pointer(array)
    for size, stride in zip(batch_shape, arrays.view(array).batch_strides(batch_shape), strict=True):
        table = table[..., None] + arrays.count(array, size) * (stride * array.itemsize)
    return table


def _overlaps(arrays: Framework, one: Any, other: Any) -> bool:
    (first, end), (other_first, other_end) = (_extent(arrays, array) for array in (one, other))
    return first < other_end and other_first < end


def _extent(arrays: Framework, array: Any) -> tuple[int, int]:
    view, first = arrays.view(array), arrays.pointer(array)
    reaches = [(size - 1) * stride * array.itemsize for size, stride in zip(view.shape, view.strides, strict=True)]
    return first + sum(x for x in reaches if x < 0), first + sum(x for x in reaches if x > 0) + array.itemsize
