"""A sheet that is filled from the top down, in inches. A layout engine would take longer than the drawing."""

import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
import seaborn as sns
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Rectangle
from matplotlib.transforms import Bbox, TransformedBbox

from explorer.report.figures import fonts
from explorer.report.figures.palette import INK, MUTED
from explorer.report.text import printable

DPI = 140
PIXEL = 1 / DPI
WIDTH, MARGIN = 12.0, 0.4
SMALL, NORMAL, LARGE = 9.0, 10.5, 18.0  # points

Segment = tuple[tuple[float, float], tuple[float, float]]


class Box(NamedTuple):
    left: float
    right: float
    top: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    def layers(self, colours: Sequence[str]) -> list[tuple["Box", str]]:
        """Return the box cut into one layer for each colour, the first on top."""
        each = self.height / len(colours)
        return [(self._replace(top=self.top + index * each), colour) for index, colour in enumerate(colours)]


@contextmanager
def theme() -> Iterator[None]:
    """Apply the figures' style, and restore the user's own afterwards."""
    ours = {
        "font.sans-serif": [fonts.OWN, "Verdana"],
        "text.parse_math": False,
        "text.hinting": "no_hinting",
        "svg.fonttype": "none",
        "svg.hashsalt": "explorer",
        "hatch.linewidth": 2.8,
    }
    with matplotlib.style.context(["default", sns.axes_style("white"), ours]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


@lru_cache(maxsize=1 << 12)
def _width(text: str, size: float, bold: bool) -> float:
    """Measure a text under the theme. It is cached, since a run's figures have mostly the same labels."""
    ruler: Any = RendererAgg(1, 1, DPI)  # type: ignore[no-untyped-call]
    font = FontProperties(size=size, **fonts.style(text, bold))
    return float(ruler.get_text_width_height_descent(fonts.spelled(printable(text)), font, False)[0]) / DPI


class Sheet:
    """A figure on which x runs right and y down. `y` is where the next thing goes, and the sheet ends there."""

    def __init__(self, title: str) -> None:
        self.figure = Figure(figsize=(WIDTH, 1), dpi=DPI)
        FigureCanvasAgg(self.figure)
        self.axes = self.figure.add_axes((0, 0, 1, 1))
        self.axes.set_axis_off()
        self.axes.set_autoscale_on(False)
        self.text(MARGIN, 0.42, title, LARGE, bold=True)
        self.y = 0.68

    def finish(self) -> Figure:
        height = round(self.y + 0.2, 1)
        self.figure.set_size_inches(WIDTH, height)
        self.axes.set(xlim=(0, WIDTH), ylim=(height, 0))
        return self.figure

    def width(self, text: str, size: float = SMALL, bold: bool = False) -> float:
        return _width(text, size, bold)

    def fit(self, text: str, room: float, size: float = SMALL, bold: bool = False) -> str:
        """Return the text, cut short if it is wider than the room."""
        while len(text) > 1 and (width := self.width(text, size, bold)) > room:
            text = text[: max(min(len(text) - 2, int(len(text) * room / width)), 0)] + "…"
        return text

    def text(self, x: float, y: float, text: str, size: float = SMALL, bold: bool = False, **style: Any) -> None:
        style = {"color": INK, "va": "center_baseline"} | fonts.style(text, bold) | style
        self.axes.text(x, y, printable(text), size=size, parse_math=False, **style)

    def paragraph(self, text: str, size: float = SMALL, colour: str = MUTED) -> None:
        room = WIDTH - 2 * MARGIN
        for line in textwrap.wrap(text, max(int(0.96 * len(text) * room / self.width(text, size)), 1)):
            self.text(MARGIN, self.y + size / 100, self.fit(line, room, size), size, color=colour)
            self.y += size / 50

    def fill(self, boxes: Sequence[tuple[Box, Any]]) -> None:
        """Draw boxes with their colours as one artist. Later ones cover earlier ones."""
        if boxes:
            corners = np.array([box for box, _ in boxes])[:, [[0, 2], [1, 2], [1, 3], [0, 3]]]
            colours = [colour for _, colour in boxes]
            patches = PolyCollection(list(corners), facecolors=colours, linewidths=0, antialiaseds=False, clip_on=False)
            self.axes.add_collection(patches, autolim=False)

    def hatch(self, box: Box, colours: Sequence[str]) -> None:
        """Draw stripes of the second and third colours on the first."""
        self.fill([(box, colours[0])])
        for colour, pattern in zip(colours[1:], ("///", "\\\\"), strict=False):
            style: dict[str, Any] = {"fill": False, "hatch": pattern, "edgecolor": colour, "linewidth": 0}
            self.axes.add_artist(Rectangle((box.left, box.top), box.width, box.height, **style))

    def rules(self, segments: Sequence[Segment], colour: str = MUTED, width: float = 0.7) -> None:
        if segments:
            lines = LineCollection(segments, colors=colour, linewidths=width, clip_on=False)
            self.axes.add_collection(lines, autolim=False)

    def ticks(self, ticks: Sequence[tuple[float, str]], y: float) -> None:
        """Draw marks that hang from y, and as many of their labels as fit."""
        free = -np.inf
        self.rules([((x, y), (x, y + 0.05)) for x, _ in ticks])
        for x, label in ticks:
            if x - (half := self.width(label) / 2) > free:
                self.text(x, y + 0.15, label, ha="center", color=MUTED)
                free = x + half + 0.08

    def clip(self, box: Box) -> TransformedBbox:
        """Return the box, as an artist's clip box."""
        return TransformedBbox(Bbox.from_extents(box.left, box.bottom, box.right, box.top), self.axes.transData)
