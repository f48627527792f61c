"""The grids of each kind of sweep."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from explorer.model.axis import MAX_POINTS, AxisLike, parse_axis, parse_shape
from explorer.model.convention import blas_name, to_blas
from explorer.model.errors import InputError
from explorer.model.grid import OPTION_AXES, SIZE_AXES, Axis, Grid
from explorer.model.groups import groups_label, parse_groups
from explorer.model.problem import DOT_APIS, GEMM_APIS, Problem
from explorer.model.workload import Use, merged
from explorer.sweep.options import Choices, parse_options

MAX_GRIDS = 1000
MAX_PROBLEMS = 20_000
# Past 65,535 a call is cut into chunks that repeat what came before, so a log grid will do there.
DEFAULT_BATCHES = (*range(1, 65_537), *(round(10 ** (exponent / 20)) for exponent in range(97, 121)))

_SELF_EVIDENT = ("dtype", "layout", "api")


def grids_of(kind: str, given: Mapping[str, Any], convention: str) -> list[Grid]:
    """Return a sweep's grids. `given` holds its sizes and problem options; one that is None was not given."""
    options = {name: value for name, value in given.items() if value is not None}
    sizes = {name: options.pop(name) for name in (*SIZE_AXES, "shape") if name in options}
    needed = {"batched": "dim", "algos": "shape", "dot": "n"}.get(kind)
    if needed and needed not in sizes:
        raise InputError(f"a sweep of kind {kind} needs {needed}")
    if kind == "batched":
        return batched_grids(sizes["dim"], sizes.get("batch"), options, convention)
    if kind == "dot":
        return dot_grids(sizes["n"], options)
    choices = _size_choices(sizes, blas_name("n", convention) if "groups" in options else "") | parse_options(options)
    if kind == "algos":
        return gemm_grids(choices, {"batch": choices.pop("batch", (1,))}, convention)
    axes = {name: choices.pop(name) for name in (*OPTION_AXES, *SIZE_AXES) if len(choices.get(name, ())) > 1}
    return gemm_grids(choices, axes, convention)


def _size_choices(sizes: Mapping[str, Any], grouped: str) -> Choices:
    """Return the choices of sizes. `grouped` is the size in whose place groups are given, if they are."""
    given = [name for name in ("shape", "dim", "m", "n", "k") if name in sizes]
    if given not in (["shape"], ["dim"], ["m", "n", "k"], [name for name in "mnk" if name != grouped]):
        raise InputError(
            "give either --dim, or all of --m, --n and --k" + (f"; not {' and '.join(given)}" if given else "")
        )
    choices: Choices = {name: parse_axis(axis, f"--{name}") for name, axis in sizes.items() if name != "shape"}
    if "shape" in sizes:
        choices |= {name: (size,) for name, size in zip("mnk", parse_shape(sizes["shape"]), strict=True)}
    return choices


def dot_grids(length: AxisLike, options: Mapping[str, Any]) -> list[Grid]:
    """Return grids of 1×1×length GEMMs, which are dot products, with the result on the device or on the host."""
    if others := sorted(options.keys() - {"dtype"}):
        raise InputError(f"a dot product has no option {others[0]}")
    dtypes, axis = parse_options(options).get("dtype", ("f32",)), Axis("k", parse_axis(length, "--n"))
    check_size(2 * len(dtypes) * len(axis.values))
    grids = []
    for dtype, (api, where) in product(dtypes, zip(DOT_APIS, ("device", "host"), strict=True)):
        label = (f"{dtype} " if len(dtypes) > 1 else "") + f"{where} result"
        grids.append(Grid({"m": 1, "n": 1, "layout": "TN", "dtype": dtype, "api": api}, (axis,), label, label))
        grids[-1].check()
    return grids


def workload_grids(uses: Sequence[Use], options: Mapping[str, Any], convention: str = "blas") -> list[Grid]:
    """Return a one-point grid for each problem, the most work first, since the budget may not reach them all."""
    uses = sorted(overridden(uses, options, convention), key=lambda use: -use.count * use.problem.flops)
    if not 0 < len(uses) <= MAX_PROBLEMS:
        raise InputError(f"the files hold {len(uses):,} distinct problems, and a workload has 1 to {MAX_PROBLEMS:,}")
    return [Grid(use.problem.as_dict(), (), use.name, "", use.count, use.kernel, use.algo) for use in uses]


def overridden(uses: Sequence[Use], options: Mapping[str, Any], convention: str = "blas") -> list[Use]:
    """Put problem options in place of what the files say. The kernel and algo that ran are then dropped."""
    choices = parse_options(options)
    if several := [name for name, values in choices.items() if len(values) > 1]:
        raise InputError(f"--{several[0].replace('_', '-')} takes one value here, not a list")
    given = {name: values[0] for name, values in choices.items()}

    def changed(problem: Problem) -> Problem:
        # Torch's first operand is blas's B. Where only the second's type is given, the first keeps the file's.
        kept = {"dtype": problem.dtype_b} if convention == "torch" and "dtype_b" in given else {}
        kept |= {"scaling": problem.scalings[1]} if convention == "torch" and "scaling_b" in given else {}
        return problem.with_options(**to_blas(kept | given, convention))

    return merged(replace(use, problem=changed(use.problem), kernel="", algo=None) if given else use for use in uses)


def size_label(grid: Grid) -> str:
    """Return its sizes, with an axis by its name, as in `4096×n×4096`."""
    varied = {field: axis.name for axis in grid.axes for field in axis.fields}
    if varied.get("m") == "dim":
        return "squares"
    batch = f" batch {grid.first.batch}" if "batch" not in varied and grid.first.batch > 1 else ""
    return "×".join(varied.get(name, str(getattr(grid.first, name))) for name in "mnk") + batch


def batched_grids(dim: AxisLike, batch: AxisLike | None, options: Mapping[str, Any], convention: str) -> list[Grid]:
    """Return one line along the batch for each dim and each combination of options."""
    batches = DEFAULT_BATCHES if batch is None else parse_axis(batch, "--batch")
    choices = {"dim": parse_axis(dim, "--dim")} | parse_options(options)
    return gemm_grids(choices, {"batch": batches}, convention, always_named=("dim",))


def gemm_grids(choices: Choices, axes: Choices, convention: str, always_named: tuple[str, ...] = ()) -> list[Grid]:
    """Return a grid over `axes` for each combination of `choices`, checked."""
    count = math.prod(len(values) for values in choices.values())
    check_size(count * math.prod(len(values) for values in axes.values()), count)
    if set(choices.get("api", ())) & set(DOT_APIS):
        raise InputError(f"a dot product is no GEMM: choose --api from {', '.join(GEMM_APIS)}")
    blas_axes = tuple(Axis(blas_name(name, convention), values) for name, values in axes.items())
    named = [name for name, values in choices.items() if len(values) > 1 or name in always_named]
    grids = []
    for combination in product(*choices.values()):
        chosen = dict(zip(choices, combination, strict=True))
        fields = to_blas(chosen, convention)
        label = " ".join(_label(name, chosen, fields, convention) for name in named)
        series = " ".join(_label(name, chosen, fields, convention) for name in named if name != "dim")
        if "dim" in fields:
            fields |= dict.fromkeys("mnk", fields.pop("dim"))
        if "groups" in fields and not any("n" in axis.fields for axis in blas_axes):
            fields.setdefault("n", sum(parse_groups(fields["groups"])))
        grids.append(Grid(fields, blas_axes, label, series))
        try:
            grids[-1].check()
        except InputError as error:
            raise InputError(
                f"{error}{' (in blas terms, where A and B change places)' if convention == 'torch' else ''}"
            ) from None
    return grids


def check_size(points: int, grids: int = 1) -> None:
    if points > MAX_POINTS:
        raise InputError(
            f"the sweep has {points:,} points, and the limit is {MAX_POINTS:,}: use a step, as in 8:4096:8"
        )
    if grids > MAX_GRIDS:
        raise InputError(f"the sweep has {grids:,} combinations of sizes and options, and the limit is {MAX_GRIDS:,}")


def _label(name: str, chosen: Mapping[str, Any], fields: Mapping[str, Any], convention: str) -> str:
    """Label a grid in blas terms, like all that is stored."""
    if name == "shared":
        return next((f"{letter.upper()} shared" for letter in "ab" if fields.get(f"stride_{letter}") == 0), "unshared")
    if name in ("dtype", "dtype_b") and "dtype_b" in chosen and convention == "torch":
        name = "dtype" if name == "dtype_b" else "dtype_b"
    if name in ("scaling", "scaling_b") and "scaling_b" in chosen and convention == "torch":
        name = "scaling" if name == "scaling_b" else "scaling_b"
    name = blas_name(name, convention)
    value = fields[name]
    if name == "workspace" and value and value % (1 << 20) == 0:
        value = f"{value >> 20}MiB"
    if name == "groups":
        value = groups_label(value)
    if isinstance(value, bool):
        value = "yes" if value else "no"
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return text if name in _SELF_EVIDENT else f"{name.replace('_', '-')} {text}"
