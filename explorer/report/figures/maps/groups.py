"""Signatures gathered by family and tile, which is what a colour stands for."""

from typing import NamedTuple

import numpy as np

from explorer.cliffs.analysis import Analysis
from explorer.cliffs.maps import NO_KERNEL
from explorer.model.grid import Indices
from explorer.report.figures.legend import group_label
from explorer.report.figures.lines import NOT_PROBED


class Groups(NamedTuple):
    signatures: list[str]  # one of each group
    of_code: Indices  # the two negative codes count from the end, and stay as they are

    @classmethod
    def of(cls, analysis: Analysis) -> "Groups":
        labels = [group_label(signature) for signature in analysis.maps.signatures]
        _, firsts, numbers = np.unique(labels, return_index=True, return_inverse=True)
        return cls([analysis.maps.signatures[first] for first in firsts], np.append(numbers, [NOT_PROBED, NO_KERNEL]))
