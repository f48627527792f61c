"""Colours. A kernel's depends on its name alone, so it is the same in every run."""

import math
import zlib
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import seaborn as sns
from matplotlib.colors import Colormap, ListedColormap, to_hex, to_rgb

from explorer.model.kernels import GENERATED, Kernel, kernels_of

INK, MUTED, RULE, PAPER = "#1d2430", "#5b6472", "#d5d9df", "#ffffff"
UNKNOWN = "#eceef1"  # not probed, or not timed
NO_KERNEL = "#a4a9b1"
CLIFF = "#0b6bcb"  # blue, which the scale of slowness lacks
NOTICE, PANEL = "#ffe9a8", "#f7f8fa"


class Hue(NamedTuple):
    degrees: float  # in HUSL
    lightness: float  # of a kernel whose name has no tile
    spread: float = 5  # degrees between tints


# Families that meet on one line lie on opposite sides of the blue-yellow axis, which red-green blindness spares,
# or differ in lightness. nvjet has over a hundred tiles, so it gets a wide arc.
HUES = {
    "nvjet": Hue(245, 0.55, spread=30),
    "xmma": Hue(245, 0.55),
    "sass": Hue(285, 0.55),
    "cutlass": Hue(62, 0.70),
    "cutlass wmma": Hue(18, 0.55),
    "cutlass simt": Hue(155, 0.60),
    "gemmSN": Hue(42, 0.73),
    "gemmk1": Hue(80, 0.88),
    "gemv": Hue(5, 0.44),
    "magma": Hue(330, 0.68),
    "fermi": Hue(100, 0.45),
    "dot": Hue(200, 0.76),
    "reduce": Hue(305, 0.25),
    "epilogue": Hue(45, 0.33),
    "scal": Hue(350, 0.84),
    GENERATED: Hue(135, 0.66),
}
SHADES = (0.32, 0.41, 0.50, 0.58, 0.66, 0.74, 0.82)
TINTS = 5


def kernel_colour(kernel: Kernel) -> str:
    """Return a hue by family, and a shade by tile. Kernels that share a short label share a colour."""
    digest = zlib.crc32(kernel.label.encode(errors="replace"))
    if kernel.family not in HUES:
        return _husl(digest % 360, 0.45, SHADES[digest // 360 % len(SHADES)])
    hue = HUES[kernel.family]
    if kernel.tile is None:
        return _husl(hue.degrees, 0.95, hue.lightness * (0.75 if kernel.split_k else 1))
    if kernel.family == "nvjet":
        return _graded(hue, *kernel.tile, kernel.split_k)
    # Tiles grow by 8 or by doubling; modulo two odd primes, either moves the colour.
    rows, columns = (side // 8 for side in kernel.tile)
    variant = 3 * kernel.split_k + 2 * ((kernel.alignment or 0) if "align" in kernel.label else 0)
    shade, tint = (rows + 3 * columns + variant) % len(SHADES), (rows + columns) % TINTS
    return _husl(hue.degrees + hue.spread * (tint - TINTS // 2), 0.85, SHADES[shade])


def _graded(hue: Hue, rows: int, columns: int, split_k: bool) -> str:
    """Grade a colour by tile, since there are too many to learn: darker is larger, and hue is the shape."""
    size = min(max((math.cbrt(rows * columns) - 8) / 26, 0), 1)
    shape = math.tanh(math.log2(max(rows, 1) / max(columns, 1)))
    # Tiles that meet mostly differ by 8 on one side, too little for the scale alone to show.
    ripple = 0.045 * (1 - (rows + columns) // 8 % 3)
    return _husl(hue.degrees + 2 * hue.spread * shape, 0.45 if split_k else 0.8, 0.84 - 0.58 * size + ripple)


@lru_cache(maxsize=1 << 12)
def signature_colours(signature: str) -> tuple[str, ...]:
    """Return one colour for each kernel, in launch order."""
    return tuple(kernel_colour(kernel) for kernel in kernels_of(signature))


@lru_cache(maxsize=1)
def slowness() -> Colormap:
    """Return the colour map, in which light is fast. Its palest end would pass for an untimed point, and is cut."""
    return ListedColormap(sns.color_palette("rocket_r", as_cmap=True)(np.linspace(0.07, 0.88, 256)))


def ink_on(colour: str) -> str:
    return INK if np.dot(to_rgb(colour), (0.299, 0.587, 0.114)) > 0.56 else PAPER


def _husl(degrees: float, saturation: float, lightness: float) -> str:
    return to_hex(sns.husl_palette(1, h=degrees % 360 / 360, s=saturation, l=lightness)[0])
