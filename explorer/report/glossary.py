"""The terms that a newcomer cannot know, each explained in a few words."""

import re

from explorer.model.measurements import LAUNCH_US
from explorer.report.text import listed

IDEAL = f"The ideal is the floor (the time at the GPU's peak rates) plus a {LAUNCH_US} µs launch."
FAMILIES = {
    "nvjet": "tensor cores, from Hopper on",
    "xmma": "all-round, tiled",
    "cutlass simt": "without tensor cores",
    "cutlass wmma": "older tensor-core code",
    "cutlass": "from CUTLASS's templates",
    "gemmSN": "for small n",
    "gemmk1": "for k = 1",
    "gemv": "matrix times vector",
    "magma": "from the MAGMA library",
    "fermi": "written for early GPUs",
    "sass": "tuned for one GPU generation",
    "reduce": "adds partial sums",
    "epilogue": "bias or activation",
    "scal": "scales C",
}
_SECOND = ("reduce", "epilogue")  # also plain words, but as kernels they follow another
_FAMILY = re.compile(r"\b(" + "|".join(rf"(?<=\+ ){name}" if name in _SECOND else name for name in FAMILIES) + r")\b")
_TILE = re.compile(_FAMILY.pattern + r" (\d+×\d+)")


def families(text: str) -> str:
    """Return a sentence on the kernel families that the text names, in its order; nothing if it names none."""
    named = [f"{name} ({FAMILIES[name]})" for name in dict.fromkeys(_FAMILY.findall(text))]
    tile = f"; {found[2]} is a tile of C" if (found := _TILE.search(text)) else ""
    return f"Kernels: {listed(named, len(named))}{tile}." if named else ""


def terms(text: str) -> str:
    """Explain the terms that the text uses, to be read before it."""
    words = " ".join(text.split())
    return " ".join(filter(None, [IDEAL if re.search(r"\b(ideal|floor)s?\b", words) else "", families(words)]))
