"""What can be had from a stored run, without a GPU."""

from pathlib import Path

import pandas as pd

from explorer.api.devices import PathArg
from explorer.api.settings import check_out
from explorer.cliffs.analysis import Analysis
from explorer.cliffs.imported import ImportedAnalysis
from explorer.model.errors import ExplorerError, InputError
from explorer.readers import formats
from explorer.runs.folder import BUNDLED, read_run


def open_run(run: PathArg, *, threshold: float = 10.0) -> Analysis:
    """Return the tables of a run folder, or of an nsys profile whose ranges state sizes. `threshold` is in percent.

    `"bundled"` is the recording that comes with the package. A profile's folder is `NAME-report`, beside it.
    """
    if (file := Path(run)).is_file():
        name = Path(file.name.removesuffix(".gz")).stem
        imported = ImportedAnalysis(formats.read_run(file), file.with_name(f"{name}-report"), threshold)
        imported.opened_from = file
        return imported
    folder = BUNDLED if run == "bundled" and not Path(run).exists() else Path(run)
    stored = read_run(folder)
    stored.replayed |= folder == BUNDLED
    return Analysis(stored, folder, threshold)


def find_cliffs(run: PathArg, *, all: bool = False, threshold: float = 10.0) -> pd.DataFrame:
    """Return the run's cliffs and steps, worst first; with `all`, every switch and step in the order of the sweep."""
    analysis = open_run(run, threshold=threshold)
    return analysis.switches if all else analysis.cliffs


def write_report(
    run: PathArg | Analysis, *, out: PathArg | None = None, threshold: float = 10.0, overwrite: bool = False
) -> list[Path]:
    """Write the run's figures and report.html, into its folder or into `out`, and return their paths.

    They replace files that are not explorer's own only with `overwrite`.
    """
    from explorer.report.page import PAGE, check_page, write_page  # no other command needs plotly or jinja2

    check_out(out)
    analysis = run if isinstance(run, Analysis) else open_run(run, threshold=threshold)
    if out is None and analysis.folder == BUNDLED:
        raise InputError("the bundled recording is part of the package: give --out for its figures")
    folder = analysis.folder if out is None else Path(out)
    with ExplorerError.on_os_error(f"cannot write the page to {folder}"):
        check_page(folder / PAGE, overwrite)
        return [*write_figures(analysis, folder, overwrite), write_page(analysis, folder)]


def write_figures(analysis: Analysis, folder: Path, overwrite: bool = False) -> list[Path]:
    from explorer.report.figures import draw_all  # seaborn takes a second to import

    with InputError.on_os_error(f"cannot write figures to {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
    with ExplorerError.on_os_error(f"cannot write figures to {folder}"):
        return draw_all(analysis, folder, overwrite)
