"""Flags that several commands share."""

import inspect
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand

F = TypeVar("F", bound=Callable[..., None])
Flags = Mapping[str, Any]


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


class GroupedHelp(TyperCommand):
    """Lists flags under their headings, which typer itself does only in its slow rich help."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                groups.setdefault(getattr(parameter, "rich_help_panel", None) or "Options", []).append(record)
        for heading, records in groups.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def _flag(panel: str, metavar: str, text: str, kind: Any = str) -> Any:
    return Annotated[kind | None, typer.Option(help=text, metavar=metavar, rich_help_panel=panel, show_default=False)]


def _switch(panel: str, text: str) -> Any:
    return Annotated[bool | None, typer.Option(help=text, rich_help_panel=panel, show_default=False)]


def axis(text: str) -> Any:
    return typer.Option(help=text, metavar="AXIS", show_default=False)


FormatFlag = Annotated[
    Format, typer.Option("--format", case_sensitive=False, help="csv and json print the data alone.")
]
RunArgument = Annotated[
    str, typer.Argument(metavar="RUN", help="A run folder, an nsys profile, or 'bundled'.", show_default=False)
]
FilesArgument = Annotated[list[str], typer.Argument(metavar="FILE...", show_default=False)]
OverwriteFlag = Annotated[bool, typer.Option("--overwrite", help="Replace files there that are not explorer's own.")]
ThresholdFlag = Annotated[float, typer.Option(metavar="PERCENT", help="The least jump in time that is a cliff.")]

_PROBLEM = "Problem (in a sweep, each takes a list)"
PROBLEM: Flags = {
    "dtype": _flag(_PROBLEM, "TYPE", "f32 (default), f64, f16, bf16, c64, c128, e4m3, e5m2, e2m1 or i8."),
    "dtype_b": _flag(_PROBLEM, "TYPE", "B's type, if not A's."),
    "out_dtype": _flag(_PROBLEM, "TYPE", "C's type. Default: A's; bf16 for FP8, i32 for i8."),
    "bias_dtype": _flag(_PROBLEM, "TYPE", "The bias's type. Default: C's; 16 bits for FP8."),
    "compute": _flag(_PROBLEM, "TYPE", "f32, tf32, fast-f16, fast-bf16, f16, f64, i32, or one such as f32-pedantic."),
    "layout": _flag(_PROBLEM, "XY", "N, T or C for A and for B. Default: NN."),
    "api": _flag(_PROBLEM, "CALL", "strided (default), pointer-array, lt, or gemm for the unbatched call."),
    "alpha": _flag(_PROBLEM, "X", "Default: 1."),
    "beta": _flag(_PROBLEM, "X", "Default: 0."),
    "epilogue": _flag(_PROBLEM, "NAME", "none, bias, relu, relu-bias, gelu, gelu-bias, dgelu, bgrada or bgradb."),
    "align": _flag(_PROBLEM, "BYTES", "The pointers' alignment. Default: 256."),
    **{f"ld{x}": _flag(_PROBLEM, "AXIS", f"{x.upper()}'s leading dimension. Default: packed.") for x in "abc"},
    **{
        f"stride_{x}": _flag(_PROBLEM, "AXIS", f"Elements from one {x.upper()} to the next. Default: packed.")
        for x in "abc"
    },
    "shared": _flag(_PROBLEM, "a|b|none", "An operand that the whole batch shares (stride 0)."),
    "scaling": _flag(_PROBLEM, "KIND", "FP8 scales: tensor (default), vector, vec128, block128, mx, nvfp4 or none."),
    "scaling_b": _flag(_PROBLEM, "KIND", "B's scales, if not as A's."),
    "groups": _flag(_PROBLEM, "N+N+...", "One grouped call whose members have these n, in place of the problem's."),
    "fast_accum": _flag(_PROBLEM, "yes|no", "FP8 fast accumulation. Default: no."),
    "workspace": _flag(_PROBLEM, "BYTES", "As in 0,1MiB. Default: 32MiB."),
    "sm_count": _flag(_PROBLEM, "AXIS", "The SM count that the library plans for. Default: 0, all."),
}
CONVENTION: Flags = {
    "convention": _flag("Sizes", "blas|torch", "blas (default): column-major. torch: row-major M×K @ K×N.")
}
CUBLAS: Flags = {"cublas": _flag("Device", "DIR", "Load cuBLAS and cuBLASLt from this folder.")}
GPU: Flags = {**CUBLAS, "timeout": _flag("Device", "SECONDS", "A call that takes longer has hung. Default: 30.", float)}
CLUSTER: Flags = {
    "gpus": _flag("Device", "all|0,1", "Share the work among these GPUs of this machine."),
    "cluster": _flag("Device", "ADDRESS", "Share it among the workers of this Dask scheduler, one for each GPU."),
}
DEVICE: Flags = {
    **GPU,
    **CLUSTER,
    "replay": _flag("Device", "RUN", "Answer from this recording, or from 'bundled', and use no GPU."),
}
SEARCH: Flags = {
    "budget": _flag("Search", "SECONDS", "Spent first where most can be gained. Default: 300.", float),
    "stop_at": _flag(
        "Search", "PERCENT", "Stop when the rest could gain so little of a program's GEMM time. Default: 0.5.", float
    ),
    "min_gain": _flag("Search", "PERCENT", "The least gain for which a pick is kept. Default: 2.", float),
    "only": _flag("Search", "cublas", "Try algos alone: no generated kernel, and no recipe."),
    "scratch": _flag("Search", "SIZE", "The most device memory that a pick may need. Default: 512MiB."),
    "split_k": _switch("Search", "Try candidates that split k (default)."),
    "emulation": _switch("Search", "Try f32 and c64 as sums of bf16 parts, on the tensor cores (default)."),
    "one_algo": _switch("Search", "One algo for a whole axis of tokens or batch counts."),
    "ranges": _switch("Search", "Cover a long axis, and a size that varies in a file, with ranges (default)."),
    "exhaustive": _switch("Search", "Try every configuration: minutes a problem."),
    "cache": _flag("Search", "cold|hot", "Whether operands come from memory (default) or stay in the L2."),
}
FILES: Flags = {
    "column": _flag(
        "Table", "FIELD=TITLE", "The column that gives a field, or with no title, that none does.", list[str]
    ),
    "tokens": _flag("Model config", "AXIS", "Tokens in one call, which are n."),
    "tp": _flag("Model config", "N", "The tensor-parallel size. Default: 1.", int),
    "fused": _switch("Model config", "Join q, k and v, and gate with up."),
    "as_run": _switch("Model config", "Exactly the calls of its code in transformers. Needs the models extra."),
}
EXTRAS: Flags = {
    "bits": _switch("Also measure", "At which switches the output's bits change."),
    "host": _switch("Also measure", "What graph replay hides: set-up, the first call, an eager call."),
    "trace": _flag(
        "Also measure", "auto|regions|none", "regions runs both ends of every region under NVTX, in a map too."
    ),
}
RUN: Flags = {
    "out": _flag("Run", "RUN", "The run folder. The same command resumes it. Default: under runs/."),
    "cache": _flag("Run", "cold|hot", "Whether operands come from memory (default) or stay in the L2."),
    "budget": _flag(
        "Run", "SECONDS", "For timing, spent coarse to fine. Default: 30; 120 for algos and workloads.", float
    ),
    "threshold": _flag("Run", "PERCENT", "The least jump in time that is a cliff. Default: 10.", float),
    "plan": _flag("Run", "PLAN.json", "Map what a program under this plan would meet."),
    "figures": _switch("Run", "Draw the figures (default)."),
    **DEVICE,
}


def given(flags: Flags) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def with_flags(*groups: Flags) -> Callable[[F], F]:
    """Add the flags to a command, which takes them as `**flags`. One that was not given is None."""

    def decorate(command: F) -> F:
        signature = inspect.signature(command)
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        shared = {name: annotation for group in groups for name, annotation in group.items()}
        kind = inspect.Parameter.KEYWORD_ONLY
        added = [inspect.Parameter(name, kind, default=None, annotation=each) for name, each in shared.items()]
        command.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        command.__annotations__ |= shared
        return command

    return decorate
