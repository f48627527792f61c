"""A Triton kernel for small square batched products, as a rival, with a few settings to choose from."""

from collections.abc import Iterator
from contextlib import suppress

import torch
import triton
import triton.language as tl

from analysis.rivals import TYPES, Call

_FAILURES = (triton.CompilationError, triton.OutOfResources, RuntimeError)


@triton.jit
def _bmm(a, b, c, batch, D: tl.constexpr, P: tl.constexpr, G: tl.constexpr, DOT: tl.constexpr, PARTS: tl.constexpr):
    entry = (tl.program_id(0).to(tl.int64) * G + tl.arange(0, G))[:, None, None]
    row, col = tl.arange(0, P)[None, :, None], tl.arange(0, P)[None, None, :]
    rows, cols = (entry < batch) & (row < D), (entry < batch) & (col < D)
    at = (entry * D * D + row * D + col) * PARTS
    wide: tl.constexpr = tl.float64 if c.dtype.element_ty == tl.float64 else tl.float32
    re, im = tl.zeros((G, P, P), wide), tl.zeros((G, P, P), wide)
    if DOT:
        x, y = tl.load(a + at, rows & cols, 0), tl.load(b + at, rows & cols, 0)
        re = tl.dot(x, y, input_precision="ieee", out_dtype=wide)
        if PARTS == 2:
            x_im, y_im = tl.load(a + at + 1, rows & cols, 0), tl.load(b + at + 1, rows & cols, 0)
            re -= tl.dot(x_im, y_im, input_precision="ieee", out_dtype=wide)
            im = tl.dot(x, y_im, input_precision="ieee", out_dtype=wide)
            im += tl.dot(x_im, y, input_precision="ieee", out_dtype=wide)
    else:
        for k in range(D):
            of_a, of_b = a + (entry * D * D + row * D + k) * PARTS, b + (entry * D * D + k * D + col) * PARTS
            x, y = tl.load(of_a, rows, 0).to(wide), tl.load(of_b, cols, 0).to(wide)
            re += x * y
            if PARTS == 2:
                x_im, y_im = tl.load(of_a + 1, rows, 0), tl.load(of_b + 1, cols, 0)
                re -= x_im * y_im
                im += x * y_im + x_im * y
    tl.store(c + at, re, rows & cols)
    if PARTS == 2:
        tl.store(c + at + 1, im, rows & cols)


def _settings(dim: int) -> Iterator[tuple[int, int, bool]]:
    """A loop over k, and tl.dot where the matrices are near its least size; each with small and large blocks."""
    for dot in (False, True)[: 1 + (dim > 8)]:
        padded = triton.next_power_of_2(dim)
        for outputs in (1024, 4096):
            yield padded, outputs // padded**2, dot


def _launcher(dim: int, padded: int, group: int, dot: bool) -> Call:
    def call(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
        real = [torch.view_as_real(x) if x.is_complex() else x for x in (a, b, out)]
        _bmm[(triton.cdiv(len(a), group),)](*real, len(a), dim, padded, group, dot, 1 + a.is_complex())

    return call


def working(dim: int, dtype: str) -> list[Call]:
    """The variants that compile and give the right result. Triton keeps what it compiled on disk."""
    a, b, out = torch.randn(3, 16, dim, dim, dtype=TYPES[dtype], device="cuda")
    found = []
    for call in (_launcher(dim, *settings) for settings in _settings(dim)):
        try:
            call(a, b, out.zero_())
        except _FAILURES:
            continue
        if (out - a @ b).norm() < 0.02 * out.norm():
            found.append(call)
    return found


def compile_ahead(dim: int, dtype: str) -> None:
    """Launches nothing, so it can run in another process while the GPU is being timed."""
    whole = TYPES[dtype]
    for padded, group, dot in _settings(dim):
        with suppress(*_FAILURES):
            _bmm.warmup(*[whole.to_real()] * 3, 16, dim, padded, group, dot, 1 + whole.is_complex, grid=(1,))
