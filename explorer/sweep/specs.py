"""The grids of each kind of sweep."""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any

from explorer.model.axis import MAX_POINTS, AxisLike, parse_axis
from explorer.model.errors import InputError
from explorer.model.grid import Axis, Grid
from explorer.model.problem import DOT_APIS, GEMM_APIS
from explorer.sweep.options import Choices, blas_name, parse_options, to_blas

MAX_GRIDS = 1000
# Past 65,535 a call is cut into chunks that repeat what came before, so a log grid will do there.
DEFAULT_BATCHES = (*range(1, 65_537), *(round(10 ** (exponent / 20)) for exponent in range(97, 121)))

_SELF_EVIDENT = ("dtype", "layout", "api")


def batched_grids(dim: AxisLike, batch: AxisLike | None, options: Mapping[str, Any], convention: str) -> list[Grid]:
    """One line along the batch for each dim and each combination of options."""
    batches = DEFAULT_BATCHES if batch is None else parse_axis(batch, "--batch")
    choices = {"dim": parse_axis(dim, "--dim")} | parse_options(options)
    return gemm_grids(choices, {"batch": batches}, convention, always_named=("dim",))


def gemm_grids(choices: Choices, axes: Choices, convention: str, always_named: tuple[str, ...] = ()) -> list[Grid]:
    """A grid over `axes` for each combination of `choices`, checked."""
    count = math.prod(len(values) for values in choices.values())
    check_size(count * math.prod(len(values) for values in axes.values()))
    if count > MAX_GRIDS:
        raise InputError(f"the sweep has {count:,} combinations of sizes and options, and the limit is {MAX_GRIDS:,}")
    if set(choices.get("api", ())) & set(DOT_APIS):
        raise InputError(f"a dot product is no GEMM: choose --api from {', '.join(GEMM_APIS)}")
    blas_axes = tuple(Axis(blas_name(name, convention), values) for name, values in axes.items())
    named = [name for name, values in choices.items() if len(values) > 1 or name in always_named]
    grids = []
    for combination in product(*choices.values()):
        chosen = dict(zip(choices, combination, strict=True))
        fields = to_blas(chosen, convention)
        label = " ".join(_label(name, chosen, fields, convention) for name in named)
        if "dim" in fields:
            fields |= dict.fromkeys("mnk", fields.pop("dim"))
        grids.append(Grid(fields, blas_axes, label))
        grids[-1].check()
    return grids


def check_size(points: int) -> None:
    if points > MAX_POINTS:
        raise InputError(
            f"the sweep has {points:,} points, and the limit is {MAX_POINTS:,}: use a step, as in 8:4096:8"
        )


def _label(name: str, chosen: Mapping[str, Any], fields: Mapping[str, Any], convention: str) -> str:
    """In blas terms, like all that is stored."""
    if name == "shared":
        return next((f"{letter.upper()} shared" for letter in "ab" if fields.get(f"stride_{letter}") == 0), "unshared")
    if name in ("dtype", "dtype_b") and "dtype_b" in chosen and convention == "torch":
        name = "dtype" if name == "dtype_b" else "dtype_b"
    name = blas_name(name, convention)
    value = fields[name]
    if name == "workspace" and value and value % (1 << 20) == 0:
        value = f"{value >> 20}MiB"
    if isinstance(value, bool):
        value = "yes" if value else "no"
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return text if name in _SELF_EVIDENT else f"{name.replace('_', '-')} {text}"
