"""All that is derived from a pair of runs."""

from dataclasses import asdict
from functools import cached_property
from pathlib import Path

import pandas as pd

from explorer.cliffs.analysis import Analysis
from explorer.cliffs.compare.coverage import shortfall
from explorer.cliffs.compare.fates import fates_table, folded
from explorer.cliffs.compare.matching import LIMITS, match_points
from explorer.cliffs.compare.moves import comparable_grids, moves_table
from explorer.cliffs.compare.sides import ABSENT, OWED, UNTIMED
from explorer.cliffs.compare.table import compared_table
from explorer.cliffs.compare.verdicts import REGRESSIONS, THRESHOLD, VERDICTS
from explorer.cliffs.jumps import check_threshold
from explorer.model.errors import InputError
from explorer.model.kernels import signature_labels
from explorer.model.measurements import NOT_RECORDED


class Comparison:
    """Run `b` against the baseline `a`. `files` are the figures and the page, if they were written."""

    def __init__(self, a: Analysis, b: Analysis, threshold: float = 100 * THRESHOLD) -> None:
        check_threshold(threshold)
        self.a, self.b, self.threshold = a, b, threshold
        self.files: list[Path] = []
        self.points = compared_table(a.run, b.run, match_points(a.run, b.run), threshold / 100)
        if self.points[["status_a", "status_b"]].isin([ABSENT, UNTIMED, OWED, NOT_RECORDED]).any(axis=1).all():
            raise InputError(
                f"{a.folder} and {b.folder} have no timed point in common: "
                "explorer sweep again RUN measures the points of another run"
            )

    @cached_property
    def counts(self) -> dict[str, int]:
        """The points of each verdict, the gravest first."""
        return {verdict: int((self.points["verdict"] == verdict).sum()) for verdict in VERDICTS}

    @property
    def regressions(self) -> pd.DataFrame:
        """The wrong, failed, missing and slower points."""
        return self.points[self.points["verdict"].isin(REGRESSIONS)]

    @cached_property
    def compared(self) -> pd.DataFrame:
        """The points whose two times can be compared."""
        return self.points[self.points["ratio"].notna()]

    @property
    def total_us(self) -> tuple[float, float]:
        """Count × time over the compared points, in A and in B."""
        a, b = (float((self.compared["count"] * self.compared[name]).sum()) for name in ("us_a", "us_b"))
        return a, b

    @cached_property
    def shortfall(self) -> str:
        """Why too little was compared for the gate to pass, or nothing."""
        return shortfall(self.a, self.points)

    def passes(self) -> bool:
        """Return whether the gate passes. Raise InputError if it would pass only because too little was compared."""
        if self.regressions.empty and self.shortfall:
            raise InputError(f"the gate fails, since {self.shortfall}")
        return self.regressions.empty

    @cached_property
    def differences(self) -> pd.DataFrame:
        """One row for each thing that differs in the environments, the cache states or the matched points' limits."""
        ours, theirs = (
            asdict(each.environment) | {"cache": each.run.spec.cache, "plan": each.run.spec.plan or "none"}
            for each in (self.a, self.b)
        )
        rows = [(name, str(ours[name]), str(theirs[name])) for name in ours if name != "date"]
        for name in LIMITS:
            pairs = self.points[[f"{name}_a", f"{name}_b"]].dropna().drop_duplicates()
            shown = "sm_count_target" if name == "sm_count" else name  # the environment has an sm_count too
            rows += [(shown, str(a), str(b)) for a, b in pairs.itertuples(index=False)]
        return pd.DataFrame([row for row in rows if row[1] != row[2]], columns=["name", "a", "b"])

    @cached_property
    def switches(self) -> pd.DataFrame:
        """One row a switch that moved, came, went or changed its kernels."""
        return moves_table(self.a, self.b, self.grids)

    @cached_property
    def cliffs(self) -> pd.DataFrame:
        """One row for each cliff or step of either run, and whether it went, remains, came or is unknown."""
        return fates_table(self.a, self.b, self.grids)

    @cached_property
    def folded_cliffs(self) -> pd.DataFrame:
        """`cliffs` with one row for a band, and one for a place that jumps on several lines of a map."""
        return folded(self.cliffs, self.a.run.spec.grids)

    @cached_property
    def grids(self) -> list[tuple[int, int]]:
        """The numbers, in A and in B, of the grids whose switches are compared."""
        return comparable_grids(self.a, self.b)

    @cached_property
    def labels(self) -> dict[str, str]:
        """A short label for each signature of either run."""
        return signature_labels([*self.a.maps.signatures, *self.b.maps.signatures])

    def __repr__(self) -> str:
        return f"<Comparison of {self.a.folder} and {self.b.folder}>"
