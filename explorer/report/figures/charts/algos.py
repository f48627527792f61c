"""Algo against batch: time over the best, cuBLAS's choice, and what that choice loses."""

import math

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from explorer.cliffs.algos import ALGO_COLUMNS, DEFAULT
from explorer.cliffs.analysis import Analysis
from explorer.model.measurements import OK
from explorer.report.figures import frame, palette
from explorer.report.figures.canvas import MARGIN, NORMAL, Box, Sheet
from explorer.report.figures.charts import panels
from explorer.report.figures.charts.panels import RIGHT, ROW
from explorer.report.text import counted, multiple, number

MAX_ROWS, MAX_COLUMNS, MAX_GRIDS = 20, 13, 4
MAX_FAULTY = 4
NAMES_END, WIDEST, LOSS_HEIGHT = (4.3, 6.0), 1.6, 0.9
DARKEST = 8  # times the best
FIELDS = ("id", "tile", "split", "red", "swz", "custom", "stages", "inner", "cluster", "sched")
PICK = "cuBLAS's choice (default call)"
NOTE = (
    "A cell is time over the fastest right result at that batch count; darker is slower. ★ marks that fastest. "
    "A frame marks cuBLAS's choice, and the fastest algo that launches the same kernels. "
    "A blank cell was not timed. Rows name the configuration fields that differ between them, unless 0."
)


def draw_algos(analysis: Analysis) -> Figure:
    sheet = panels.begin(analysis, "Which algo would have been right")
    if analysis.algos.empty:
        return frame.end(sheet, [panels.NOTHING])
    grids = [rows for _, rows in analysis.algos.groupby("grid")]
    for rows in grids[:MAX_GRIDS]:
        _grid(sheet, analysis, rows)
    left_out = f"Showing the first {MAX_GRIDS} of {len(grids)} grids." if len(grids) > MAX_GRIDS else ""
    cap = f"At most {counted(analysis.run.spec.cap, 'configuration')} of each ID were tried beside the heuristic's."
    return frame.end(sheet, [NOTE, cap, left_out])


def _grid(sheet: Sheet, analysis: Analysis, algos: pd.DataFrame) -> None:
    picks = analysis.picks[analysis.picks["grid"] == algos["grid"].iloc[0]]
    shown = picks.sort_values("loss", ascending=False, kind="stable").head(MAX_COLUMNS).sort_values("point")
    if shown.empty:
        sheet.paragraph("cuBLAS's choice was not timed.")
        return
    cells = _cells(algos[algos["point"].isin(shown["point"])])
    left = NAMES_END[len(shown) <= MAX_COLUMNS // 2]
    rows, width = _chosen(cells), min((RIGHT - left) / len(shown), WIDEST)
    lefts = {point: left + index * width for index, point in enumerate(shown["point"])}
    sheet.text(MARGIN, sheet.y + 0.1, sheet.fit(shown["label"].iloc[0], left - 1.2, NORMAL, True), NORMAL, bold=True)
    sheet.text(left - 0.1, sheet.y + 0.1, "batch", ha="right", bold=True)
    for point, batch in zip(shown["point"], shown["batch"], strict=True):
        sheet.text(lefts[point] + width / 2, sheet.y + 0.1, sheet.fit(str(batch), width, 8), 8, ha="center")
    sheet.y += ROW
    for row, name in zip(rows, _names(analysis, cells, rows), strict=True):
        sheet.text(left - 0.1, sheet.y + ROW / 2, sheet.fit(name, left - MARGIN - 0.1, 8), 8, ha="right")
        _row(sheet, cells[cells["row"] == row], lefts, width)
        sheet.y += ROW + 0.08 * (row == DEFAULT)
    _losses(sheet, shown, lefts, width)
    _omissions(sheet, len(rows) - 1, cells["row"].nunique() - 1, len(shown), len(picks))


def _cells(algos: pd.DataFrame) -> pd.DataFrame:
    default = algos["candidate"] == DEFAULT
    rows = pd.Series([str(each) for each in algos[list(ALGO_COLUMNS)].to_numpy().tolist()], algos.index)
    best = algos["point"].map(algos[algos["best"]].set_index("point")["us"])
    picked = algos["point"].map(algos[default].set_index("point")["kernel"])
    twins = algos[~default & (algos["kernel"] == picked)].sort_values("us").drop_duplicates("point")
    return algos.assign(
        row=rows.mask(default, DEFAULT),
        ratio=(algos["us"] / best).where(algos["status"] == OK),
        picked=default | algos.index.isin(twins.index),
    )


def _chosen(cells: pd.DataFrame) -> list[str]:
    """Choose the default call, the marked algos, a few faulty ones and those that come closest, fastest first."""
    algos = cells[cells["row"] != DEFAULT]
    closest = list(algos.groupby("row")["ratio"].min().sort_values(kind="stable").index)
    faulty = algos.loc[algos["status"] != OK, "row"].unique()[:MAX_FAULTY]
    wanted = [*algos.loc[algos["best"], "row"], *faulty, *algos.loc[algos["picked"], "row"], *closest]
    return [DEFAULT, *sorted(list(dict.fromkeys(wanted))[:MAX_ROWS], key=closest.index)]


def _names(analysis: Analysis, cells: pd.DataFrame, rows: list[str]) -> list[str]:
    algos = cells.drop_duplicates("row").set_index("row").loc[rows[1:]]
    names = [PICK]
    for _, algo in algos.iterrows():
        kin = algos[algos["algo_id"] == algo["algo_id"]]
        fields = [
            f"{short} {algo[column]}"
            for short, column in zip(FIELDS, ALGO_COLUMNS, strict=True)
            if short == "id" or (algo[column] and kin[column].nunique() > 1)
        ]
        names.append(f"{' '.join(fields)}: {analysis.labels.get(algo['kernel'], 'no kernel')}")
    return names


def _row(sheet: Sheet, cells: pd.DataFrame, lefts: dict[int, float], width: float) -> None:
    fills = []
    for cell in cells.to_dict("records"):
        box = Box(lefts[cell["point"]] + 0.015, lefts[cell["point"]] + width - 0.015, sheet.y + 0.015, sheet.y + 0.225)
        text, colour = _look(cell["status"], cell["ratio"])
        fills.append((box, colour))
        text = sheet.fit(("★" if cell["best"] else "") + text, box.width, 7.5)
        sheet.text(box.left + box.width / 2, box.middle, text, 7.5, ha="center", color=palette.ink_on(colour))
        if cell["picked"]:
            xs, ys = [box.left, box.right, box.right, box.left], [box.top, box.top, box.bottom, box.bottom]
            sheet.axes.fill(xs, ys, fill=False, edgecolor=palette.INK, linewidth=1.3, zorder=2)
    sheet.fill(fills)


def _look(status: str, ratio: float) -> tuple[str, str]:
    if status != OK:
        return status, palette.NO_KERNEL
    if math.isnan(ratio):
        return "no best", palette.UNKNOWN
    return multiple(ratio), to_hex(palette.slowness()(float(np.clip(math.log(ratio, DARKEST), 0, 1))))


def _losses(sheet: Sheet, picks: pd.DataFrame, lefts: dict[int, float], width: float) -> None:
    left, bottom, most = min(lefts.values()), sheet.y + 0.35 + LOSS_HEIGHT, picks["lost_us"].max()
    sheet.text(left - 0.1, bottom - LOSS_HEIGHT / 2, "time that the choice loses, µs", ha="right", bold=True)
    for point, lost in zip(picks["point"], picks["lost_us"], strict=True):
        top = bottom - (LOSS_HEIGHT * lost / most if lost > 0 else 0)
        bar = Box(lefts[point] + 0.15 * width, lefts[point] + 0.85 * width, top, bottom)
        sheet.fill([(bar, panels.series_style(0)["color"])])
        text = number(lost) if not abs(lost) < 1 else f"{lost:.2f}"
        sheet.text(lefts[point] + width / 2, top - 0.1, text, 8, ha="center")
    sheet.rules([((left, bottom), (left + width * len(picks), bottom))])
    sheet.y = bottom + 0.15


def _omissions(sheet: Sheet, rows: int, algos: int, columns: int, points: int) -> None:
    if rows < algos:
        sheet.paragraph(f"Showing {rows} of {algos:,} algos: those marked, some faulty ones if any, and the closest.")
    if columns < points:
        sheet.paragraph(f"Showing {columns} of {points:,} batch counts: those at which the choice loses most.")
    sheet.y += 0.05
