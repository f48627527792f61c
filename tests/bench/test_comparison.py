"""The kernel with which `bench` compares a pick with the default call, compiled for the host and run as one thread."""

import ctypes
import re
from types import SimpleNamespace

import numpy as np
import pytest

from explorer import Problem
from explorer.gpu.observe import helper_kernels, observe_kernel
from explorer.native.calls import shape_of
from tests import cxx

SAVE_C, TAKE_D, COMPARE = 1, 2, 3
STORED = {"f16": "f2", "bf16": "u2", "f32": "f4", "f64": "f8", "c64": "c8", "c128": "c16", "i8": "i1", "i32": "i4"}
CUDA = """
#include <algorithm>
#include <math.h>
#include <string.h>
#define __device__
#define __global__ inline
#define asm(...)
#define __uint_as_float(x) __builtin_bit_cast(float, x)
#define __double_as_longlong(x) __builtin_bit_cast(long long, x)
#define atomicAdd(at, x) (*(at) += (x))
#define atomicMax(at, x) (*(at) = max(*(at), x))
using std::max;
struct double2 { double x, y; };
const struct { int x; } blockIdx{0}, threadIdx{0}, blockDim{1}, gridDim{1};
unsigned long long next_tick() { return 0; }
float halves[1 << 16];
"""
ENTRY = """
extern "C" void look(i64 mode, char *memory, const Shape *shape, char **x, i64 scale_type, i64 adds) {
    OBSERVE(mode, memory, *shape, x[0], x[1], x[2], x[2], x[3], Scalars{{}, {}, x[4], x[5]}, scale_type, adds);
}
"""
SIZES = (7, 5, 24, 3)
PROBLEMS = [
    Problem(*SIZES, "f32", "NN", beta=-0.5, alpha=3, lda=9, ldc=8, stride_c=50),
    Problem(*SIZES, "f32", "TT", compute="tf32", stride_a=0),
    Problem(*SIZES, "f32", "NT", api="pointer-array", beta=1),
    Problem(*SIZES, "f64", "TN", beta=1, epilogue="gelu-bias"),
    Problem(*SIZES, "c64", "CN", alpha=-2, beta=0.5),
    Problem(*SIZES, "c128", "TC", api="pointer-array", beta=1),
    Problem(*SIZES, "f16", "NN", compute="f16", beta=1),
    Problem(*SIZES, "f16", "TN", epilogue="relu-bias"),
    Problem(*SIZES, "bf16", "NT", beta=1, epilogue="bias"),
    Problem(*SIZES, "bf16", "TN", out_dtype="f32"),
    Problem(8, 4, 24, 3, "i8", "TN", beta=1),
]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder, helpers = tmp_path_factory.mktemp("observe"), helper_kernels()
    loads = re.sub(r'asm\("cvt.f32.f16.*', "value = halves[bits];", helpers.partition("__device__ void store")[0])
    source = "".join([CUDA, *observe_kernel().templates, observe_kernel().definition, ENTRY])
    (folder / "host.cpp").write_text(source.replace(helpers, loads))
    cxx.run("g++", "-std=c++17", "-w", "-shared", "-fPIC", folder / "host.cpp", "-o", folder / "host.so")
    library = ctypes.CDLL(str(folder / "host.so"))
    halves = np.arange(1 << 16, dtype="u2").view("f2")
    (ctypes.c_float * len(halves)).in_dll(library, "halves")[:] = halves.tolist()
    return library


def stored(values, dtype):
    values = np.asarray(values if dtype.is_complex else np.real(values))
    if dtype.name == "bf16":
        return ((values.astype("f4").view("u4") + 0x8000) >> 16).astype("u2")
    return values.astype(STORED[dtype.name])


def exact(values):
    return ((values.astype("u4") << 16).view("f4") if values.dtype == "u2" else values).astype("c16")


def operand(rng, matrix, batch):
    """Return random memory, and its matrices as a view."""
    count = matrix.stride * batch + matrix.ld * matrix.cols
    memory = stored(rng.uniform(1, 3, (count, 2)).view("c16")[:, 0] * rng.choice([-1, 1], count), matrix.dtype)
    strides = np.array([matrix.stride, 1, matrix.ld]) * memory.itemsize
    return memory, np.lib.stride_tricks.as_strided(memory, (batch, matrix.rows, matrix.cols), strides)


def call_of(library, problem):
    """Return a call's result as a function of the terms that are summed, and a function that compares two results."""
    rng, out = np.random.default_rng(0), problem.matrices[2].dtype
    memories, (a, b, c) = zip(*(operand(rng, each, problem.batch) for each in problem.matrices), strict=True)
    bias = stored(rng.uniform(-2, 2, problem.m), out)
    scalars = [stored([each], problem.scale_type) for each in (problem.alpha, problem.beta)]
    tables = [np.array([each.ctypes.data for each in x]) for x in (a, b, c)]
    pointers = np.array([x.ctypes.data for x in (*(tables if problem.is_indirect else memories), bias, *scalars)])
    shape = np.array(shape_of(problem)._replace(bias_type=out.cuda), "i8")
    before, old = memories[2].copy(), exact(c)

    def result(sums):
        value = problem.alpha * sums + problem.beta * old + problem.has_bias * exact(bias)[:, None]
        if "gelu" in problem.epilogue:
            value = value * (0.5 + 0.5 * np.tanh(0.7978845608028654 * (value + 0.044715 * value**3).real))
        return stored(np.maximum(value.real, 0) if "relu" in problem.epilogue else value, out)

    def compare(picks, default):
        memory = np.zeros(256 + 2 * c.size * c.itemsize, "u1")

        def look(mode):
            addresses = (ctypes.c_void_p(x.ctypes.data) for x in (memory, shape, pointers))
            library.look(ctypes.c_int64(mode), *addresses, *map(ctypes.c_int64, (problem.scale_type.cuda, adds)))

        memories[2][:], adds = before, bool(problem.beta)
        look(SAVE_C)
        c[:] = picks
        look(TAKE_D)
        assert not adds or np.array_equal(memories[2], before)  # the default call needs the program's own C
        c[:] = default
        look(COMPARE)
        assert np.array_equal(c, default, equal_nan=True)
        return int(memory[:8].view("i8")[0]), memory[8:16].view("f8")[0]

    ops = {"N": lambda x: x, "T": lambda x: x.swapaxes(1, 2), "C": lambda x: x.swapaxes(1, 2).conj()}
    terms = np.einsum("bmk,bkn->kbmn", *(ops[op](exact(x)) for op, x in zip(problem.layout, (a, b), strict=True)))
    return SimpleNamespace(terms=terms, result=result, compare=compare, kept=(tables, scalars))


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda x: f"{x.dtype}-{x.layout}-{x.compute}")
def test_another_order_of_the_terms_is_right_and_a_missing_term_is_wrong(library, problem):
    call, sums = call_of(library, problem), 0
    default = call.result(call.terms.sum(0))
    for term in call.terms[::-1]:
        sums = exact(stored(sums + term, problem.scale_type))
    rounded = call.result(sums)
    assert call.compare(rounded, default) == (0, pytest.approx(abs(exact(rounded) - exact(default)).max()))
    largest = np.unravel_index(exact(default).real.argmax(), default.shape)
    sums[largest] -= max(call.terms[:, *largest], key=lambda x: abs(x.real))
    assert call.compare(call.result(sums), default)[0] == 1
    assert call.compare(default, call.result(sums))[0] == 0  # the pick is not blamed for the default's fault


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_result_that_is_not_finite_is_wrong_only_in_the_pick(library, value):
    call = call_of(library, PROBLEMS[0])
    right, spoilt = (call.result(call.terms.sum(0)) for _ in range(2))
    spoilt[2, 6, 4] = value
    assert [call.compare(*pair)[0] for pair in ((spoilt, right), (right, spoilt), (spoilt, spoilt))] == [1, 0, 0]
