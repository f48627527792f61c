"""Sends a product to its pick, if the plan has one that holds on this machine."""

import math
import warnings
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from explorer.apply.arrays import Framework
from explorer.apply.matching import Index, Terms, View, common_stride
from explorer.model.errors import ExplorerError
from explorer.model.problem import MOST_ALIGNMENT
from explorer.plans.values import PLAN_IDENTITY, StoredPlan

PLAIN = Terms()
MOST_ROUTES = 4096  # a program with ever new sizes must not grow without end


class Route(NamedTuple):
    launch: Callable[[int, int, int, int, int], None] | None
    label: str  # for the count of calls that found no pick
    shape: tuple[int, ...] = ()
    swapped: bool = False


@cache
def runner_for(device: int) -> Any:
    from explorer.gpu.inprocess import Runner  # needs the CUDA packages, which reading a plan does not

    return Runner(device)


class Dispatcher:
    def __init__(self, plan: StoredPlan) -> None:
        self._plan, self._index = plan, Index(plan.entries)
        self._routes: dict[tuple[Any, ...], Route] = {}
        self.stale: dict[int, str] = {}  # for each GPU met, why the plan does not hold there
        self.used = 0
        self.missed = Counter[str]()

    def product(
        self, arrays: Framework, a: Any, b: Any, out: Any = None, terms: Terms = PLAIN, addend: Any = None
    ) -> Any:
        """The result, or None if the caller is to make the default call. `addend` is the bias, or C before the call."""
        device = arrays.device(*(x for x in (a, b, out, addend) if x is not None))
        if device is None or a.ndim < 2 or b.ndim < 2:
            return self._miss("other arrays")
        first, second = arrays.pointer(a), arrays.pointer(b)
        bias = arrays.pointer(addend) if terms.epilogue == "bias" else 0
        # A new array is aligned.
        alignment = math.gcd(MOST_ALIGNMENT, first, second, bias, 0 if out is None else arrays.pointer(out))
        compute = arrays.compute(a)
        key = (device, arrays.key(a), arrays.key(b), out is not None and arrays.key(out), terms, compute, alignment)
        if (route := self._routes.get(key)) is None:
            self._make_room()
            terms = terms._replace(compute=compute, alignment=alignment)
            route = self._routes[key] = self._route(arrays, device, a, b, out, terms)
        if route.launch is None:
            return self._miss(route.label)
        if out is None:
            out = arrays.empty(a, route.shape)
        elif _overlaps(arrays, out, a) or _overlaps(arrays, out, b):
            return self._miss(f"{route.label}, in place")
        if route.swapped:
            first, second = second, first
        if terms.beta:
            out[...] = addend
        route.launch(first, second, arrays.pointer(out), bias, arrays.stream(device))
        self.used += 1
        return out

    def _make_room(self) -> None:
        """Picks are dear to set up again, but a generated kernel has a route for each batch count."""
        if len(self._routes) >= MOST_ROUTES:
            picks = {key: route for key, route in self._routes.items() if route.launch}
            self._routes = picks if len(picks) <= MOST_ROUTES // 2 else {}

    def _miss(self, label: str) -> None:
        self.missed[label if label in self.missed or len(self.missed) < MOST_ROUTES else "more sizes"] += 1

    def _route(self, arrays: Framework, device: int, a: Any, b: Any, out: Any, terms: Terms) -> Route:
        left, right = arrays.view(a), arrays.view(b)
        label = f"{list(left.shape)} @ {list(right.shape)} {left.dtype}"
        label += ", misaligned" if terms.alignment < MOST_ALIGNMENT else ""
        try:
            shape = (*np.broadcast_shapes(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1])
        except ValueError:
            return Route(None, label)  # the framework's own error is the clearer
        packed = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        result = View(shape, packed, left.dtype) if out is None else arrays.view(out)
        fits = left.shape[-1] == right.shape[-2] and result.shape == shape and left.dtype == right.dtype
        match = self._index.find(left, right, result, terms) if fits else None
        if match is None and fits and (folded := _folded(left, right, result)):
            match = self._index.find(*folded, terms)
        if match is None or self._is_stale(device):
            return Route(None, label)
        try:
            launch = runner_for(device).launcher(match.problem, match.pick)
        except ExplorerError as error:
            warnings.warn(f"explorer: the pick for {label} is not used: {error}", stacklevel=4)
            return Route(None, label)
        return Route(launch, label, shape, match.swapped)

    def _is_stale(self, device: int) -> bool:
        if device not in self.stale:
            try:
                differences = self._plan.environment.differences(runner_for(device).environment, PLAN_IDENTITY)
                self.stale[device] = "; ".join(differences)
                why = f"the plan was tuned elsewhere (this is {self.stale[device]})"
            except ImportError as error:
                why = self.stale[device] = f"a plan needs the cu12 or cu13 extra ({error})"
            if self.stale[device]:
                warnings.warn(f"explorer: {why}, so the default calls run", stacklevel=5)
        return bool(self.stale[device])


def _folded(a: View, b: View, out: View) -> tuple[View, View, View] | None:
    """[..., T, I] @ [I, O] as one product over all its rows, as a linear layer makes it."""
    if len(b.shape) > 2 or len(a.shape) == 2:
        return None
    flat = []
    for view in (a, out):
        if (stride := common_stride(view.shape[:-1], view.strides[:-1])) is None:
            return None
        flat.append(View((math.prod(view.shape[:-1]), view.shape[-1]), (stride, view.strides[-1]), view.dtype))
    return flat[0], b, flat[1]


def _overlaps(arrays: Framework, one: Any, other: Any) -> bool:
    (first, end), (other_first, other_end) = (_extent(arrays, array) for array in (one, other))
    return first < other_end and other_first < end


def _extent(arrays: Framework, array: Any) -> tuple[int, int]:
    view, first = arrays.view(array), arrays.pointer(array)
    return first, first + array.itemsize * (
        1 + sum((size - 1) * x for size, x in zip(view.shape, view.strides, strict=True))
    )
