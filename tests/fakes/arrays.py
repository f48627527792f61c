"""A plan on the CPU: NumPy for the framework, and for the library a product by cuBLAS's rules on raw pointers."""

import ctypes
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import as_strided

from explorer.apply.matching import View
from explorer.apply.plan import Plan
from explorer.model.dtypes import DTYPES, dtype_name
from explorer.model.errors import ExplorerError
from explorer.model.rules import Rules
from explorer.plans.values import FASTER, Entry, Pick, StoredPlan
from tests.fakes.worker import FAKE, QUICK


def entry(problem, way=QUICK, batches=None, verdict=FASTER):
    return Entry(problem, verdict=verdict, best=Pick(way, "kernel", 0, (1.0,), (2.0,)), batches=batches)


def plan_of(*entries):
    entries = tuple(each if isinstance(each, Entry) else entry(each) for each in entries)
    return Plan(StoredPlan(FAKE, Rules(), entries), Path("plan.json"))


def _at(pointer, dtype, span):
    return np.frombuffer((ctypes.c_char * span).from_address(pointer), DTYPES[dtype].aliases[0])


def _operand(pointer, matrix, batch):
    flat = _at(pointer, matrix.dtype.name, matrix.span)
    steps = [step * flat.itemsize for step in (matrix.stride, 1, matrix.ld)]
    return as_strided(flat, (batch, matrix.rows, matrix.cols), steps)


class FakeRunner:
    def __init__(self):
        self.environment, self.refusal, self.ran = FAKE, "", []

    def launcher(self, problem, pick):
        if self.refusal:
            raise ExplorerError(self.refusal)

        def launch(first, second, result, bias, stream):
            assert not (first | second | result | bias) % min(problem.align, 16)
            pointers = zip((first, second, result), problem.matrices, strict=True)
            a, b, c = (_operand(pointer, matrix, problem.batch) for pointer, matrix in pointers)
            a, b = (
                {"N": x, "T": x.swapaxes(1, 2), "C": x.swapaxes(1, 2).conj()}[operation]
                for x, operation in zip((a, b), problem.layout, strict=True)
            )
            total = problem.alpha * (a @ b) + (problem.beta * c if problem.beta else 0)
            if "bias" in problem.epilogue:
                total += _at(bias, problem.out_dtype, problem.m * c.itemsize)[:, None]
            c[...] = np.maximum(total, 0) if "relu" in problem.epilogue else total
            self.ran.append((problem, pick.way))

        return launch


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

    def compute(self, array):
        return ""

    def empty(self, like, shape):
        made = aligned(int(np.prod(shape)), like.dtype).reshape(shape)
        made[...] = np.nan
        return made

    def matmul(self, a, b, out):
        return np.matmul(a, b, out=out)
