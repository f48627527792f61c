"""The tables of an imported run, with blanks for what its ranges do not state and for all that follows from it."""

from collections.abc import Set
from functools import cached_property

import pandas as pd

from explorer.cliffs.analysis import Analysis
from explorer.cliffs.causes import ALIGNMENT, WAVE
from explorer.model.imported import ImportedRun
from explorer.model.problem import FIELDS

_NEEDS: dict[str, Set[str]] = {
    "tflops": {"m", "n", "k"},
    "gbps": {"m", "n", "k", "dtype"},
    "flop_per_byte": {"m", "n", "k", "dtype"},
}
_CAUSE_NEEDS = {ALIGNMENT: {"m", "n", "k", "dtype", "layout"}, WAVE: {"m", "n"}}


class ImportedAnalysis(Analysis):
    run: ImportedRun

    @cached_property
    def points(self) -> pd.DataFrame:
        return self._blanked(super().points)

    @cached_property
    def regions(self) -> pd.DataFrame:
        return self._blanked(super().regions)

    @cached_property
    def switches(self) -> pd.DataFrame:
        table = self._blanked(super().switches)
        for cause, needs in _CAUSE_NEEDS.items():
            guessed = (table["cause"] == cause) & self._lacks(table, needs)
            table["cause"] = table["cause"].astype("str").mask(guessed, "").astype("category")
        return table

    def _blanked(self, table: pd.DataFrame) -> pd.DataFrame:
        for name, needs in ({name: {name} for name in FIELDS} | _NEEDS).items():
            if name in table and (lacks := self._lacks(table, needs)).any():
                table[name] = (table[name] if name in _NEEDS else table[name].convert_dtypes()).mask(lacks)
        return table

    def _lacks(self, table: pd.DataFrame, needs: Set[str]) -> "pd.Series[bool]":
        return table["grid"].isin([grid for grid, unstated in enumerate(self.run.unstated) if unstated & needs])
