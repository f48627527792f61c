"""The modes in which a narrow operand is scaled, and where its scales lie."""

import math
from typing import NamedTuple

WHOLE = 1 << 31  # more than any size


class Mode(NamedTuple):
    cuda: int  # cublasLtMatmulMatrixScale_t,
    logged: str  # and its name in the log
    lines: int  # so many rows of op(A), or columns of op(B), share a scale
    depth: int  # over so many steps of k
    size: int = 4  # the bytes of a scale

    @property
    def is_by_blocks(self) -> bool:
        return self.depth < WHOLE


# The runtime numbers them in this order, from 1.
SCALE_MODES = {
    "tensor": Mode(0, "SCALAR_32F", WHOLE, WHOLE),
    "vector": Mode(3, "OUTER_VEC_32F", 1, WHOLE),
    "vec128": Mode(4, "VEC128_32F", 1, 128),
    "block128": Mode(5, "BLK128x128_32F", 128, 128),
    "mx": Mode(2, "VEC32_UE8M0", 1, 32, size=1),
    "nvfp4": Mode(1, "VEC16_UE4M3", 1, 16, size=1),
}
SCALINGS = ("none", *SCALE_MODES)
FOR_BLACKWELL = ("mx", "nvfp4")  # their scales lie in tiles, which `Scales` cannot describe


class Scales(NamedTuple):
    """A layout of scales. Line i at step p of k has number `i // lines * line_step + p // depth * depth_step`."""

    lines: int
    depth: int
    line_step: int
    depth_step: int
    length: int


def scales_of(scaling: str, lines: int, k: int) -> Scales:
    mode = SCALE_MODES[scaling]
    across, down = math.ceil(lines / mode.lines), math.ceil(k / mode.depth)
    if scaling == "block128":  # k runs fastest, in columns that are padded to whole words
        pitch = 4 * math.ceil(down / 4)
        return Scales(mode.lines, mode.depth, pitch, 1, pitch * across)
    return Scales(mode.lines, mode.depth, 1, across, across * down)


def block_bytes(scaling: str, lines: int, k: int) -> int:
    """Return the bytes of an operand's block scales. Other scales are too few to count."""
    mode = SCALE_MODES.get(scaling)
    return mode.size * scales_of(scaling, lines, k).length if mode and mode.is_by_blocks else 0
