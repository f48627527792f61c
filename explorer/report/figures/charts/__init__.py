"""The figures that are plots on axes: roofline, algos, rates, bandwidth and peaks."""

from matplotlib.figure import Figure

from explorer.cliffs.analysis import Analysis

__all__ = ["charts"]


def charts(analysis: Analysis) -> dict[str, Figure]:
    """The charts that apply to a run, by name."""
    return {}
