"""A plan on the CPU: NumPy stands in for the framework."""

from pathlib import Path

import numpy as np

from explorer.apply.arrays import USUAL
from explorer.apply.plan import Plan
from explorer.apply.views import View
from explorer.candidates.kinds import program_of
from explorer.model.dtypes import dtype_name
from explorer.model.rules import Rules
from explorer.model.span import Span
from explorer.plans.values import FASTER, Entry, Pick, StoredPlan
from tests.fakes.worker import FAKE, QUICK, TARGET


def pick_of(problem, candidate=QUICK):
    return Pick(candidate, "kernel", 0, (1.0,), (2.0,), template=program_of(TARGET, problem, candidate).template)


def entry(problem, candidate=QUICK, batches=None, verdict=FASTER, **more):
    more |= {"span": Span("batch", *batches)} if batches else {}
    return Entry(problem, verdict=verdict, default_us=2.0, best=pick_of(problem, candidate), **more)


def stored_of(*entries, environment=FAKE):
    return StoredPlan(environment, Rules(), tuple(each if isinstance(each, Entry) else entry(each) for each in entries))


def plan_of(*entries):
    return Plan(stored_of(*entries), Path("plan.json"))


def aligned(count, dtype="float32", offset=0):
    """Zeros, `offset` elements past a 16-byte boundary."""
    size = np.dtype(dtype).itemsize
    raw = np.zeros((count + offset + 1) * size + 16, np.uint8)
    return raw[-raw.ctypes.data % 16 + offset * size :][: count * size].view(dtype)


class NumPy:
    def key(self, array):
        return array.shape, array.strides, array.dtype

    def view(self, array):
        return View(array.shape, tuple(x // array.itemsize for x in array.strides), dtype_name(array.dtype.name))

    def pointer(self, array):
        return array.ctypes.data

    def device(self, *arrays):
        return 0

    def stream(self, device):
        return 0

    def precision(self, a, b):
        return USUAL

    def count(self, like, length):
        return np.arange(length)

    def empty(self, like, shape):
        made = aligned(int(np.prod(shape)), like.dtype).reshape(shape)
        made[...] = np.nan
        return made

    def matmul(self, a, b, out):
        return np.matmul(a, b, out=out)
