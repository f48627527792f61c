"""A program that calls cuBLAS through ctypes, on the fakes or on a GPU: python client.py MAJOR SCENARIO.

It knows nothing of explorer, and fails if a result is wrong. Its products are M×N×K, or have one column.
"""

import ctypes
import sys
from ctypes import byref, c_int, c_int64, c_void_p
from itertools import product

import numpy as np

M, N, K, BATCH = 8, 4, 16, 3
TYPES = {"f32": ("f4", 0), "f64": ("f8", 1), "c64": ("c8", 4), "c128": ("c16", 5), "f16": ("f2", 2), "bf16": ("u2", 14)}
LETTERS = {"S": "f32", "D": "f64", "C": "c64", "Z": "c128", "H": "f16", "T": "bf16"}
COMPUTES = {"f16": 64, "f32": 68, "f64": 70}
BATCHES = ("", "Batched", "StridedBatched")


def forms():
    """Each function's name, its kind, the types of its inputs and its output, and its compute type."""
    for wide, batch in product(("", "_64"), BATCHES):
        for letter, kind in product("SDCZH", ("gemm", "gemv")):
            compute, suffix = (
                {"H": "f16", "D": "f64", "Z": "f64"}.get(letter, "f32"),
                batch or ("" if letter == "H" else "_v2"),
            )
            if (letter, kind) != ("H", "gemv"):
                yield f"cublas{letter}{kind}{suffix}{wide}", kind, LETTERS[letter], LETTERS[letter], compute
        for letters in ("HSH", "HSS", "TST", "TSS") if batch else ():
            yield f"cublas{letters}gemv{batch}{wide}", "gemv", LETTERS[letters[0]], LETTERS[letters[2]], "f32"
        yield f"cublasGemm{batch}Ex{wide}", "ex", "bf16", "f32", "f32"
        if not batch:
            yield f"cublasSgemmEx{wide}", "typed ex", "f16", "f16", "f32"
            yield f"cublasCgemmEx{wide}", "typed ex", "c64", "c64", "f32"


class Client:
    def __init__(self, major):
        self.driver, self.lt, self.blas = map(
            ctypes.CDLL, ("libcuda.so.1", f"libcublasLt.so.{major}", f"libcublas.so.{major}")
        )
        self.handle, self.lt_handle, self.kept, self.rng = c_void_p(), c_void_p(), [], np.random.default_rng(0)
        assert self.blas.cublasCreate_v2(byref(self.handle)) == 0
        assert self.lt.cublasLtCreate(byref(self.lt_handle)) == 0
        self.is_real = not hasattr(self.driver, "fake_get")

    def place(self, values, offset=0):
        """A copy that both the host and the device can reach."""
        pointer = c_void_p()
        if self.is_real:
            assert self.driver.cuMemAllocHost_v2(byref(pointer), c_int64(values.nbytes + 256)) == 0
        else:
            self.kept.append(raw := np.zeros(values.nbytes + 512, "u1"))
            pointer.value = raw.ctypes.data + -raw.ctypes.data % 256
        placed = np.frombuffer((ctypes.c_char * values.nbytes).from_address(pointer.value + offset), values.dtype)
        placed[:] = values.ravel()
        return placed.reshape(values.shape)

    def operand(self, dtype, *shape, offset=0):
        """Its values, and its memory. Each matrix is the transpose of what cuBLAS sees."""
        values = self.rng.integers(-2, 3, shape) + (1j * self.rng.integers(-2, 3, shape) if dtype[0] == "c" else 0)
        stored = values.astype("f4").view("u4") >> 16 if dtype == "bf16" else values
        return values, self.place(stored.astype(TYPES[dtype][0]), offset)

    def check(self, name, status, memory, wanted):
        assert status == 0, (name, status)
        assert not self.is_real or self.driver.cuCtxSynchronize() == 0
        got = (memory.astype("u4") << 16).view("f4") if memory.dtype == "u2" else memory
        assert np.array_equal(got, wanted), name

    def classic(self, name, kind="gemm", dtype="f32", out="f32", compute="f32", **options):
        """The options are n, k, pad (of lda), offset (of A), alpha, beta, on_device and algo."""
        number, count = (
            c_int64 if name.endswith("_64") else c_int,
            options.get("batch", BATCH) if "Batched" in name else 1,
        )
        n, k, lda = 1 if kind == "gemv" else options.get("n", N), options.get("k", K), M + options.get("pad", 0)
        (a, at_a), (b, at_b) = (
            self.operand(dtype, count, k, lda, offset=options.get("offset", 0)),
            self.operand(dtype, count, n, k),
        )
        (c, at_c), alpha, beta = self.operand(out, count, n, M), options.get("alpha", 2), options.get("beta", -1)
        scalars = self.place(np.array([alpha, beta], TYPES[dtype if dtype[0] == "c" else compute][0]))
        self.blas.cublasSetPointerMode_v2(self.handle, int(options.get("on_device", False)))

        def described(memory, dtype, ld):
            is_array = "Batched" in name and "Strided" not in name
            pointer = self.place(np.array([each.ctypes.data for each in memory])) if is_array else memory
            stride = [c_int64(memory[0].size)] if "Strided" in name else []
            return [c_void_p(pointer.ctypes.data), *([TYPES[dtype][1]] if "ex" in kind else []), number(ld), *stride]

        sizes = [0, number(M), number(k)] if kind == "gemv" else [0, 0, number(M), number(n), number(k)]
        arguments = [*sizes, c_void_p(scalars.ctypes.data), *described(at_a, dtype, lda)]
        arguments += [*described(at_b, dtype, 1 if kind == "gemv" else k), c_void_p(scalars[1:].ctypes.data)]
        arguments += [
            *described(at_c, out, 1 if kind == "gemv" else M),
            *([number(count)] if "Batched" in name else []),
        ]
        arguments += [COMPUTES[compute], options.get("algo", -1)] if kind == "ex" else []
        self.check(name, getattr(self.blas, name)(self.handle, *arguments), at_c, alpha * (b @ a[..., :M]) + beta * c)

    def grouped(self, ns, name="cublasGemmGroupedBatchedEx", dtype="f16", sizes=None, ks=None, alphas=None, beta=-1):
        """Groups with these n, of one member each unless `sizes` says otherwise. No matrix lies beside another."""
        count, number = len(ns), c_int64 if name.endswith("_64") else c_int
        sizes, ks, alphas = sizes or [1] * count, ks or [K] * count, alphas or [2] * count
        members = [
            (alpha, [self.operand(dtype, *shape) for shape in ((k, M), (n, k), (n, M))])
            for n, k, alpha, size in zip(ns, ks, alphas, sizes, strict=True)
            for _ in range(size)
        ]

        def array(values, kind=number):
            return (kind * count)(*(values if isinstance(values, list) else [values] * count))

        def described(side, ld):
            pointers = self.place(np.array([operands[side][1].ctypes.data for _, operands in members]))
            return c_void_p(pointers.ctypes.data), *([TYPES[dtype][1]] if "Ex" in name else []), array(ld)

        scalar = ctypes.c_double if dtype == "f64" else ctypes.c_float
        arguments = [array(0, c_int), array(0, c_int), array(M), array(ns), array(ks), array(alphas, scalar)]
        arguments += [*described(0, M), *described(1, ks), array(beta, scalar), *described(2, M)]
        arguments += [number(count), array(sizes), *([COMPUTES["f32"]] if "Ex" in name else [])]
        status = getattr(self.blas, name)(self.handle, *arguments)
        for alpha, ((a, _), (b, _), (c, at_c)) in members:
            self.check(name, status, at_c, alpha * (b @ a) + beta * c)

    def direct(self, row_major=False, attributes=None, ldc=M, reductions=None, workspace=4096, n=N, algo=None):
        """cublasLtMatmul in f32, with C apart from D. With `reductions` it asks for an algo, and returns that."""
        (a, at_a), (b, at_b), (c, at_c), (_, at_d) = (
            self.operand("f32", *x) for x in ((K, M), (n, K), (n, ldc), (n, M))
        )
        scalars, how, room = np.array([2, -1], "f4"), c_void_p(), self.place(np.zeros(workspace, "u1"))
        self.lt.cublasLtMatmulDescCreate(byref(how), 68, 0)
        for attribute, value in (attributes or {}).items():
            assert (
                self.lt.cublasLtMatmulDescSetAttribute(how, attribute, byref(value), c_int64(ctypes.sizeof(value))) == 0
            )

        def described(memory, rows):
            layout, sizes = c_void_p(), (len(memory), rows) if row_major else (rows, len(memory))
            self.lt.cublasLtMatrixLayoutCreate(byref(layout), 0, *map(c_int64, (*sizes, memory.shape[1])))
            self.lt.cublasLtMatrixLayoutSetAttribute(layout, 1, byref(c_int(row_major)), c_int64(4))
            return c_void_p(memory.ctypes.data), layout

        inputs = [described(at_a, M), described(at_b, K)][:: -1 if row_major else 1]
        outputs = [described(at_c, M), described(at_d, M)]
        if reductions is not None:
            preference, algo = c_void_p(), (c_int64 * 12)()
            self.lt.cublasLtMatmulPreferenceCreate(byref(preference))
            self.lt.cublasLtMatmulPreferenceSetAttribute(preference, 3, byref(c_int(reductions)), c_int64(4))
            self.lt.cublasLtMatmulPreferenceSetAttribute(preference, 1, byref(c_int64(4096)), c_int64(8))
            layouts = [layout for _, layout in inputs + outputs]
            self.lt.cublasLtMatmulAlgoGetHeuristic(self.lt_handle, how, *layouts, preference, 1, algo, byref(c_int()))
        alpha, beta = (c_void_p(scalars[at:].ctypes.data) for at in (0, 1))
        arguments = (alpha, *inputs[0], *inputs[1], beta, *outputs[0], *outputs[1], algo)
        arguments += (c_void_p(room.ctypes.data), c_int64(workspace), None)
        self.check("lt", self.lt.cublasLtMatmul(self.lt_handle, how, *arguments), at_d, 2 * (b @ a) - c[:, :M])
        return algo

    def ask(self, sizes=(M, N, K), bias=1 << 40, workspace=1 << 20, alignment=256, wanted=1, attributes=None):
        """The heuristic, with new descriptors: its status, and each algo's fields, workspace and count of waves."""
        (m, n, k), how, preference, layouts = sizes, c_void_p(), c_void_p(), [c_void_p() for _ in "abd"]
        self.lt.cublasLtMatmulDescCreate(byref(how), 68, 0)
        for number, value in ({7: c_int(4), 8: c_int64(bias)} | (attributes or {})).items():
            self.lt.cublasLtMatmulDescSetAttribute(how, number, byref(value), c_int64(ctypes.sizeof(value)))
        for layout, (rows, cols) in zip(layouts, ((m, k), (k, n), (m, n)), strict=True):
            self.lt.cublasLtMatrixLayoutCreate(byref(layout), TYPES["bf16"][1], *map(c_int64, (rows, cols, rows)))
        self.lt.cublasLtMatmulPreferenceCreate(byref(preference))
        for number, value in {1: c_int64(workspace), 5: c_int(alignment)}.items():
            self.lt.cublasLtMatmulPreferenceSetAttribute(
                preference, number, byref(value), c_int64(ctypes.sizeof(value))
            )
        found, count = np.zeros(wanted, "64u1,u8,i4,f4,4i4"), c_int()
        status = self.lt.cublasLtMatmulAlgoGetHeuristic(
            self.lt_handle, how, *layouts, layouts[-1], preference, wanted, c_void_p(found.ctypes.data), byref(count)
        )
        # An algo's fields fill 34 bytes, and padding follows.
        return status, [(algo[:34].tolist(), room, waves) for algo, room, _, waves, _ in found[: count.value].tolist()]


def every_form(client):
    for form, on_device in product(forms(), (False, True)):
        client.classic(*form, on_device=on_device)
    client.direct()
    client.direct(row_major=True)


if __name__ == "__main__":
    client = Client(sys.argv[1])
    exec(sys.argv[2])
