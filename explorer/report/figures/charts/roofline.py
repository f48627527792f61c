"""Rate against arithmetic intensity, under the measured ceilings."""

import math

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from explorer.cliffs.analysis import Analysis
from explorer.model.kernels import kernels_of
from explorer.report.figures import frame
from explorer.report.figures.canvas import Box
from explorer.report.figures.charts import panels
from explorer.report.figures.charts.panels import BELOW, CEILING, LEFT, Style
from explorer.report.figures.palette import MUTED, NO_KERNEL, kernel_colour
from explorer.report.text import counted, number

HEIGHT, KEY = 5.2, 9.1
MAX_GROUPS = 18
OTHERS: Style = {"color": NO_KERNEL, "marker": "."}
SLOPE = 10  # the least ratio of the memory roof's ends, which leaves room for its label
NEAR = 1.3  # roofs closer than this share a label


def has_roofline(analysis: Analysis) -> bool:
    return bool(panels.timed(analysis.points)["floor_us"].notna().any())


def draw_roofline(analysis: Analysis) -> Figure:
    sheet, points = panels.begin(analysis, "Roofline"), panels.timed(analysis.points)
    box = Box(LEFT, KEY - 0.25, sheet.y, sheet.y + HEIGHT)
    axes = panels.panel(sheet, box, "FLOP per byte", "TFLOP/s")
    ceilings = analysis.peaks.dropna(subset="measured").set_index("name")
    memory, roofs = float(ceilings["measured"]["memory"]), ceilings.drop(index=["memory", "sfu"], errors="ignore")
    low, high = panels.limits([*points["flop_per_byte"], *roofs["measured"] / memory], 2)
    low = min(low, roofs["measured"].max() / memory / SLOPE)
    labels = _labels(roofs)
    # They stand on the flat roofs, to the right of every point.
    share = min(max(sheet.width(words, 8) for words in labels.values()) / box.width, 0.5)
    high = low * (high / low) ** (1 / (1 - share))
    _roofs(axes, memory, roofs, low, high)
    for rate, words in labels.items():
        axes.text(high / 1.05, rate * 1.03, words, size=8, ha="right", va="bottom")
    panels.logarithmic(axes, (low, high), panels.limits([*points["tflops"], *roofs["measured"], low * memory], 2.2))
    by, groups, known = _groups(analysis, points)
    styles = _dots(axes, points, groups, known)
    panels.key(sheet, KEY, box.top, styles)
    sheet.y = box.bottom + BELOW
    notes = [
        f"{counted(len(points), 'timed point')}, coloured by {by}. The roofs are measured ceilings.",
        "Bytes are the least that the problem must move.",
        "Operands were hot: from the L2 cache a point can pass the memory roof." * (analysis.run.spec.cache == "hot"),
        "Eager times include the host's; the others are of the GPU alone." * ("eager" in {*points["source"]}),
    ]
    return frame.end(sheet, notes)


def _roofs(axes: Axes, memory: float, roofs: pd.DataFrame, low: float, high: float) -> None:
    top = roofs["measured"].max()
    axes.plot([low, top / memory], [low * memory, top], label="memory", **CEILING)
    x = math.sqrt(low * top / memory)
    angle = math.degrees(math.atan(memory))
    along: Style = {"rotation": angle, "transform_rotates_text": True, "rotation_mode": "anchor"}
    axes.text(x, 1.1 * x * memory, f"memory peak {number(memory)} TB/s", size=8, ha="center", va="bottom", **along)
    for name, rate in roofs["measured"].items():
        axes.plot([rate / memory, high], [rate, rate], label=name, color=MUTED, linewidth=1)


def _labels(roofs: pd.DataFrame) -> dict[float, str]:
    """Return the ceilings' labels, by the rate at which each stands."""
    labels: list[tuple[float, list[str]]] = []
    for name, roof in roofs.sort_values("measured", ascending=False).iterrows():
        if not labels or labels[-1][0] > NEAR * roof["measured"]:
            labels.append((roof["measured"], []))
        labels[-1][1].append(f"{name} peak {number(roof['measured'])} {roof['unit']}")
    return {rate: ", ".join(words) for rate, words in labels}


def _groups(analysis: Analysis, points: pd.DataFrame) -> tuple[str, "pd.Series[str]", dict[str, Style]]:
    """Return what colour tells, each point's group, and the groups' styles as the other figures have them."""
    if points["series"].nunique() > 1:
        names = dict.fromkeys(grid.series for grid in analysis.run.spec.grids)
        return "series", points["series"], {name: panels.series_style(index) for index, name in enumerate(names)}
    firsts = {each: kernels_of(each)[0] for each in points["kernel"].value_counts().index if each}
    styles: dict[str, Style] = {}
    for kernel in firsts.values():
        styles.setdefault(kernel.family, panels.series_style(len(styles)) | {"color": kernel_colour(kernel)})
    families = points["kernel"].map(lambda each: firsts[each].family if each else "unknown")
    return "the family of the first kernel", families, styles


def _dots(axes: Axes, points: pd.DataFrame, groups: "pd.Series[str]", known: dict[str, Style]) -> dict[str, Style]:
    names = list(groups.unique())
    if rest := names[MAX_GROUPS:]:
        groups = groups.mask(groups.isin(rest), f"{len(rest)} more")
    styles: dict[str, Style] = {name: known.get(name, OTHERS) | {"linestyle": ""} for name in groups.unique()}
    for name in groups.value_counts().index:
        ours = points[groups == name]
        # One marker path for a group: a scatter plot writes a style for every point into the SVG.
        axes.plot(ours["flop_per_byte"], ours["tflops"], label=name, markersize=4.5, **styles[name])
    return styles
