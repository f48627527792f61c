"""Plotly figures of small tables."""

import html

import pandas as pd

from explorer.report.page.parts import Json, finite
from explorer.report.text import number, printable

# Okabe and Ito's colours, less the yellow, which is too pale for a line.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#1d2430")
DASHES = ("solid", "dash", "dot")

Measure = tuple[str, str]  # a column, and its title


def curves(table: pd.DataFrame, by: str, x: Measure, y: Measure, log_y: bool = True) -> Json:
    traces = [
        trace
        | {"type": "scatter", "mode": "lines+markers", "line": {"dash": DASHES[index // len(COLOURS) % len(DASHES)]}}
        for index, trace in enumerate(_traces(table, by, x, y))
    ]
    return {"data": traces, "layout": {"xaxis": _axis(x, "log"), "yaxis": _axis(y, "log" if log_y else "linear")}}


def dots(table: pd.DataFrame, by: str, x: Measure, y: Measure) -> Json:
    """Return a chart of dots, for times that jump and would mislead as a line. Every other series is a ring."""
    figure = curves(table, by, x, y)
    for index, trace in enumerate(figure["data"]):
        trace |= {"mode": "markers", "line": {}}
        trace["marker"] |= {"size": 7} if index % 2 else {"symbol": "circle-open", "size": 12, "line": {"width": 2}}
    return figure


def bars(table: pd.DataFrame, by: str, x: Measure, y: Measure) -> Json:
    traces = [trace | {"type": "bar"} for trace in _traces(table, by, x, y)]
    return {"data": traces, "layout": {"xaxis": _axis(x, "category"), "yaxis": _axis(y, "linear")}}


def _traces(table: pd.DataFrame, by: str, x: Measure, y: Measure) -> list[Json]:
    return [
        {
            "meta": printable(name),  # for the legend, which is the page's own
            "x": [_literal(at) if isinstance(at, str) else at for at in rows[x[0]]],
            "y": [finite(value) for value in rows[y[0]]],
            "hovertext": [
                f"{_literal(name)}<br>{_literal(f'{x[1]} {at}'.strip())}: {number(value)} {_literal(y[1])}"
                for at, value in zip(rows[x[0]], rows[y[0]], strict=True)
            ],
            "hoverinfo": "text",
            "marker": {"color": COLOURS[index % len(COLOURS)]},
        }
        for index, (name, rows) in enumerate(table.groupby(by, sort=False))
    ]


def _axis(measure: Measure, kind: str) -> Json:
    return {"title": {"text": _literal(measure[1])}, "type": kind}


def _literal(text: object) -> str:
    """Escape a label, in which Plotly would read tags and links."""
    return html.escape(printable(text), quote=False)
