"""Two stored runs side by side, without a GPU."""

from pathlib import Path

from explorer.api.devices import PathArg
from explorer.api.reports import open_run
from explorer.api.settings import check_out
from explorer.cliffs.analysis import Analysis
from explorer.cliffs.compare.comparison import Comparison
from explorer.model.errors import ExplorerError


def compare_runs(
    a: PathArg | Analysis,
    b: PathArg | Analysis,
    *,
    threshold: float = 5.0,
    out: PathArg | None = None,
    overwrite: bool = False,
) -> Comparison:
    """Run `b` against the baseline `a`. `threshold` is the least change of time that counts, in percent.

    With `out`, a heatmap of the ratio and compare.html are written into that folder. They replace files
    that are not explorer's own only with `overwrite`.
    """
    check_out(out)
    first, second = (run if isinstance(run, Analysis) else open_run(run) for run in (a, b))
    comparison = Comparison(first, second, threshold)
    if out is not None:
        comparison.files = _write(comparison, Path(out), overwrite)
    return comparison


def _write(comparison: Comparison, folder: Path, overwrite: bool) -> list[Path]:
    from explorer.report.changes.files import write_comparison  # seaborn takes a second to import

    with ExplorerError.on_os_error(f"cannot write the comparison to {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        return write_comparison(comparison, folder, overwrite)
