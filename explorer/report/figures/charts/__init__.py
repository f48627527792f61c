"""The figures that are plots on axes: roofline, algos, rates, bandwidth and peaks."""

from matplotlib.figure import Figure

from explorer.cliffs.analysis import Analysis
from explorer.report.figures.canvas import theme
from explorer.report.figures.charts.algos import draw_algos
from explorer.report.figures.charts.bandwidth import draw_bandwidth
from explorer.report.figures.charts.peaks import draw_peaks
from explorer.report.figures.charts.rates import draw_rates
from explorer.report.figures.charts.roofline import draw_roofline, has_roofline

__all__ = ["charts"]


def charts(analysis: Analysis, only: str = "") -> dict[str, Figure]:
    """Return the charts that apply to a run, by name. Save them under the theme."""
    spec = analysis.run.spec
    drawers = {
        "algos": (spec.cap, draw_algos),
        "rates": (spec.pivot, draw_rates),
        "bandwidth": (spec.kind == "dot", draw_bandwidth),
        "peaks": (not spec.grids, draw_peaks),
        "roofline": (has_roofline(analysis), draw_roofline),
    }
    with theme():
        return {name: draw(analysis) for name, (applies, draw) in drawers.items() if applies and only in name}
