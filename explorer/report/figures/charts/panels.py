"""Axes and their keys, placed on a sheet in inches."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import NullLocator

from explorer.cliffs.analysis import Analysis
from explorer.model.measurements import OK
from explorer.report.figures import frame
from explorer.report.figures.canvas import MARGIN, SMALL, WIDTH, Box, Sheet
from explorer.report.figures.palette import INK, MUTED, PANEL, RULE
from explorer.report.figures.scale import log_ticks
from explorer.report.text import printable

Style = dict[str, Any]

LEFT, RIGHT = MARGIN + 0.8, WIDTH - MARGIN
BELOW = 0.5  # room for tick labels and the axis's name
ROW = 0.24
NOTHING = "Nothing was timed."
CEILING: Style = {"color": INK, "linewidth": 1, "linestyle": (0, (4, 2))}
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def begin(analysis: Analysis, title: str) -> Sheet:
    return frame.begin(analysis, title, len(analysis.run.spec.grids))


def timed(points: pd.DataFrame) -> pd.DataFrame:
    """Return the points to draw. A wrong result has a time too, but no rate worth drawing."""
    return points[(points["status"] == OK) & (points["us"] > 0)]


def series_style(index: int) -> Style:
    """Return a series' colour and marker. Their periods have no common factor, so 63 series all differ."""
    colours = [colour for place, colour in enumerate(sns.color_palette("colorblind").as_hex()) if place != 8]
    return {"color": colours[index % len(colours)], "marker": "os^DvPX"[index % 7], "markeredgewidth": 0}


def panel(sheet: Sheet, box: Box, x: str, y: str) -> Axes:
    axes = sheet.figure.add_axes((0, 0, 1, 1), facecolor=PANEL, label=f"{y} against {x}", axisbelow=True)
    # The sheet's height is not known until it is finished, and its y runs down.
    place = sheet.clip(box._replace(top=box.bottom, bottom=box.top))
    axes.set_axes_locator(lambda *_: place.transformed(sheet.figure.transFigure.inverted()))
    axes.spines[:].set_visible(False)
    axes.tick_params(labelsize=SMALL, labelcolor=MUTED, length=0)
    axes.grid(color=RULE, linewidth=0.5)
    # Axis labels that place themselves measure every tick label at each drawing.
    axes.xaxis.set_label_coords(0.5, 0)
    axes.yaxis.set_label_coords(0, 0.5)
    axes.set_title("", y=1)
    sheet.text((box.left + box.right) / 2, box.bottom + 0.36, x, ha="center")
    sheet.text(box.left - 0.66, box.middle, y, rotation=90, ha="center", va="center")
    return axes


def logarithmic(axes: Axes, x: tuple[float, float] | None = None, y: tuple[float, float] | None = None) -> None:
    """Call it after seaborn has drawn, which names the axes after its columns."""
    if x:
        axes.set(xscale="log", xlim=x)
        _log_ticks(axes.xaxis, *x)
    if y:
        axes.set(yscale="log", ylim=y)
        _log_ticks(axes.yaxis, *y)
    axes.set(xlabel="", ylabel="")


def limits(values: Any, room: float = 1.6) -> tuple[float, float]:
    return float(min(values)) / room, float(max(values)) * room


def curve(axes: Axes, x: Any, y: Any, name: str, style: Style) -> None:
    style = {"markersize": 5, "linewidth": 1.2} | style
    sns.lineplot(x=list(x), y=list(y), ax=axes, estimator=None, legend=False, label=printable(name), **style)


def key(sheet: Sheet, left: float, top: float, styles: Mapping[str, Style], right: float = RIGHT) -> None:
    for row, (name, style) in enumerate(styles.items()):
        y = top + (row + 0.5) * ROW
        sheet.axes.plot([left, left + 0.15, left + 0.3], [y] * 3, markevery=[1], **style)
        sheet.text(left + 0.38, y, sheet.fit(name, right - left - 0.38))


def _log_ticks(axis: Axis, low: float, high: float) -> None:
    ticks, plain = log_ticks(low, high, 11), high / low <= 200 or (low > 1e-4 and high < 1e6)
    axis.set_ticks(ticks, [f"{tick:g}" if plain else _power(tick) for tick in ticks])
    axis.set_minor_locator(NullLocator())


def _power(tick: float) -> str:
    return "10" + str(round(math.log10(tick))).translate(_RAISED)
