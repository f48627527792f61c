"""All that is derived from a run."""

from functools import cached_property
from pathlib import Path

import pandas as pd

from explorer.cliffs.algos import algos_table, picks_table
from explorer.cliffs.ceilings import curves_table, peaks_table
from explorer.cliffs.findings import Finding, find
from explorer.cliffs.jumps import THRESHOLD, check_threshold
from explorer.cliffs.maps import Maps
from explorer.cliffs.points import gaps_table, pivot_table, points_table
from explorer.cliffs.quality import Quality, assess
from explorer.cliffs.switches import CLIFF, STEP, regions_table, switches_table
from explorer.cliffs.workload import workload_table
from explorer.model.environment import Environment
from explorer.model.kernels import signature_labels
from explorer.model.run import Run


class Analysis:
    """A run's tables, each made when it is first asked for.

    The DataFrames, `labels`, `environment`, `replayed` and `folder` are public; the rest serves the reports.
    """

    def __init__(self, run: Run, folder: Path, threshold: float = 100 * THRESHOLD) -> None:
        check_threshold(threshold)
        self.run, self.folder, self.threshold = run, folder, threshold
        self.opened_from = folder  # what a command takes as RUN; for a profile it is the file
        self.notes: list[str] = []  # on the files that it was made from

    @property
    def environment(self) -> Environment:
        return self.run.environment

    @property
    def replayed(self) -> bool:
        return self.run.replayed

    @cached_property
    def points(self) -> pd.DataFrame:
        """One row a timed point."""
        return points_table(self.run)

    @cached_property
    def regions(self) -> pd.DataFrame:
        """One row a region along the last axis."""
        return regions_table(self.run, self.maps)

    @cached_property
    def switches(self) -> pd.DataFrame:
        """One row a switch or step, in the order of the sweep."""
        return switches_table(self.run, self.maps, self.points, self.threshold / 100)

    @cached_property
    def cliffs(self) -> pd.DataFrame:
        """The cliffs and steps among `switches`, worst first."""
        jumps = self.switches[self.switches["verdict"].isin([CLIFF, STEP])]
        return jumps.sort_values("factor", ascending=False, kind="stable", ignore_index=True)

    @property
    def bands(self) -> pd.DataFrame:
        """One row a band."""
        return self._found[1]

    @property
    def gaps(self) -> pd.DataFrame:
        """One row a grid that stays far from its floor."""
        return gaps_table(self.points)

    @cached_property
    def pivot(self) -> pd.DataFrame:
        """TFLOP/s of each series at each size."""
        return pivot_table(self.points)

    @cached_property
    def algos(self) -> pd.DataFrame:
        """An algo sweep's rows, one for each point and algo."""
        return algos_table(self.run, self.points)

    @cached_property
    def picks(self) -> pd.DataFrame:
        """An algo sweep's points, each with cuBLAS's choice and the best algo."""
        return picks_table(self.algos)

    @cached_property
    def workload(self) -> pd.DataFrame:
        """The timed points with their counts, the most count × time first."""
        return workload_table(self.run, self.points)

    @cached_property
    def peaks(self) -> pd.DataFrame:
        """One row a ceiling."""
        return peaks_table(self.run)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """The rate against the length of a run, as `explorer peaks` measures it."""
        return curves_table(self.run)

    @property
    def table(self) -> pd.DataFrame:
        """What the run's command prints as csv."""
        if self.run.spec.kind == "workload":
            return self.workload
        return self.algos if self.run.spec.cap else self.points if self.run.spec.grids else self.peaks

    @cached_property
    def labels(self) -> dict[str, str]:
        """A short label for each signature."""
        listed = (candidate.signature for each in self.run.candidates.values() for candidate in each.found)
        return signature_labels([*self.maps.signatures, *listed])

    @cached_property
    def maps(self) -> Maps:
        return Maps.of(self.run)

    @property
    def findings(self) -> list[Finding]:
        return self._found[0]

    @cached_property
    def quality(self) -> Quality:
        return assess(self.run)

    @cached_property
    def _found(self) -> tuple[list[Finding], pd.DataFrame]:
        return find(self.run, self.maps, self.switches)

    def __repr__(self) -> str:
        return f"<Analysis of {self.folder}: {self.run.source}>"
