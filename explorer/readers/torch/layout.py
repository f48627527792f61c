"""How PyTorch hands strided tensors to cuBLAS: which operand comes first, transposes and leading dimensions.

It follows prepare_matrix_for_cublas and its batched twin in ATen's CUDA code. The two differ where a size is 1.
"""

import math
from typing import Any, NamedTuple


class Tensor(NamedTuple):
    sizes: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def contiguous(cls, sizes: tuple[int, ...]) -> "Tensor":
        return cls(sizes, tuple(math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))))

    @property
    def is_contiguous(self) -> bool:
        packed = Tensor.contiguous(self.sizes).strides
        return all(size == 1 or a == b for size, a, b in zip(self.sizes, self.strides, packed, strict=True))

    @property
    def transposed(self) -> "Tensor":
        return Tensor(*((*each[:-2], each[-1], each[-2]) for each in self))

    @property
    def is_column_major(self) -> bool:
        return self.strides[-2] == 1 and self.strides[-1] >= self.sizes[-2]


class _Stored(NamedTuple):
    tensor: Tensor  # a copy, if cuBLAS cannot take the original
    row_major: bool

    @property
    def ld(self) -> int:
        columns = self.tensor.transposed if self.row_major else self.tensor
        rows, cols = columns.sizes[-2:]
        return rows if cols == 1 else columns.strides[-1]  # a lone column's stride means nothing, and is replaced


def call_fields(left: Tensor, right: Tensor, out: Tensor | None, dtypes: tuple[str, str]) -> dict[str, Any]:
    """Return the sizes, types, layout and storage of `left @ right`, as a Problem's fields."""
    if len(left.sizes) != len(right.sizes) or left.sizes[-1] != right.sizes[-2]:
        raise ValueError("the sizes do not match")
    batched = len(left.sizes) == 3
    sizes = (*left.sizes[:-1], right.sizes[-1])
    out = out if out and out.sizes == sizes else Tensor.contiguous(sizes)
    c = _batch_result(out) if batched else _matrix(out)
    swapped = c.row_major  # cuBLAS is column-major, so it is asked for the transpose: right.T @ left.T
    operands = (right, left) if swapped else (left, right)
    a, b = (_batch(each, swapped) if batched else _matrix(each) for each in operands)
    m, n = (right.sizes[-1], left.sizes[-2]) if swapped else (left.sizes[-2], right.sizes[-1])
    layout = "".join("NT"[each.row_major != swapped] for each in (a, b))
    fields = {"m": m, "n": n, "k": left.sizes[-1], "layout": layout, "lda": a.ld, "ldb": b.ld, "ldc": c.ld}
    fields |= {"dtype": dtypes[swapped], "dtype_b": dtypes[not swapped]}
    if not batched or left.sizes[0] == 1:
        return fields | {"api": "gemm"}
    strides = {f"stride_{letter}": each.tensor.strides[0] for letter, each in zip("abc", (a, b, c), strict=True)}
    return fields | strides | {"api": "strided", "batch": left.sizes[0]}


def _matrix(tensor: Tensor) -> _Stored:
    if tensor.is_contiguous:
        return _Stored(tensor, True)
    if tensor.transposed.is_contiguous or tensor.is_column_major:
        return _Stored(tensor, False)
    return _Stored(tensor if tensor.transposed.is_column_major else Tensor.contiguous(tensor.sizes), True)


def _batch(tensor: Tensor, swapped: bool) -> _Stored:
    for row_major in (swapped, not swapped):
        if (tensor.transposed if row_major else tensor).is_column_major:
            return _Stored(tensor, row_major)
    usable = tensor.is_contiguous and all(tensor.strides[1:])
    return _Stored(tensor if usable else Tensor.contiguous(tensor.sizes), True)


def _batch_result(tensor: Tensor) -> _Stored:
    for row_major, columns in ((False, tensor), (True, tensor.transposed)):
        if columns.is_column_major or (columns.strides[1] == 1 and columns.sizes[2] == 1):
            return _Stored(tensor, row_major)
    return _Stored(Tensor.contiguous(tensor.transposed.sizes).transposed, False)
