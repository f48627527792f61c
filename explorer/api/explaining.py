"""Explaining one problem. It needs a GPU: a search cannot be replayed."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from explorer.api.arguments import Shape, problems_of, rules_of
from explorer.api.devices import PathArg, open_gpu
from explorer.gpu.worker.live import TIMEOUT_S
from explorer.model.environment import Environment
from explorer.model.errors import InputError
from explorer.model.problem import Problem
from explorer.model.rules import Rules
from explorer.tune import explain as explaining
from explorer.tune.tuner import Tuner


@dataclass(frozen=True)
class Explanation:
    problem: Problem
    environment: Environment
    floor_us: float
    table: pd.DataFrame  # the default call, then each candidate and remedy, the best first
    switches: pd.DataFrame  # on either side along each axis, the nearest size that gets another kernel
    tile_efficiency: float = math.nan  # NaN where the kernel's name states no tile
    wave_efficiency: float = math.nan
    tiles: int = 0
    waves: int = 0


def explain(
    shape: Shape,
    batch: int = 1,
    *,
    only: str | None = None,
    cache: str = "cold",
    convention: str = "blas",
    cublas: PathArg | None = None,
    timeout: float = TIMEOUT_S,
    **options: Any,
) -> Explanation:
    """Return one problem's kernel, floor and nearest switches, and measured remedies."""
    rules = rules_of(Rules(), cache, only=only)
    problems = problems_of(shape, batch, convention, options)
    if len(problems) != 1:
        raise InputError("explain takes one problem, so each option takes one value")
    with open_gpu(cublas, timeout) as device:
        found = explaining.explain(Tuner(device, rules), problems[0])
    table = pd.DataFrame(found.options, columns=list(explaining.Option._fields))
    switches = pd.DataFrame(found.switches, columns=list(explaining.Switch._fields))
    tiling = found.tiling._asdict() if found.tiling else {}
    return Explanation(problems[0], device.environment, found.entry.floor_us, table, switches, **tiling)
