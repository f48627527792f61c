"""Map where cuBLAS switches kernels, and what each switch costs. What is public is the commands and `__all__`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from explorer.model.version import __version__

if TYPE_CHECKING:
    from explorer.api.again import sweep_again
    from explorer.api.checking import check_plan
    from explorer.api.comparing import compare_runs
    from explorer.api.doctor import doctor
    from explorer.api.explaining import Explanation, explain
    from explorer.api.export import export_plan
    from explorer.api.inputs import read_kernels, read_shapes, sweep_workload
    from explorer.api.record import Recording, record
    from explorer.api.reports import find_cliffs, open_run, write_report
    from explorer.api.sweeps import (
        list_specs,
        measure_peaks,
        sweep_algos,
        sweep_batched,
        sweep_dot,
        sweep_shape,
        sweep_spec,
    )
    from explorer.api.tuning import tune_plan
    from explorer.apply.plan import Plan, load_plan
    from explorer.cliffs.analysis import Analysis
    from explorer.cliffs.compare.comparison import Comparison
    from explorer.model.axis import parse_axis
    from explorer.model.errors import ExplorerError, InputError
    from explorer.model.kernels import Kernel, decode_kernel
    from explorer.model.problem import Problem

__all__ = [
    "Analysis",
    "Comparison",
    "Explanation",
    "ExplorerError",
    "InputError",
    "Kernel",
    "Plan",
    "Problem",
    "Recording",
    "__version__",
    "check_plan",
    "compare_runs",
    "decode_kernel",
    "doctor",
    "explain",
    "export_plan",
    "find_cliffs",
    "list_specs",
    "load_plan",
    "measure_peaks",
    "open_run",
    "parse_axis",
    "read_kernels",
    "read_shapes",
    "record",
    "sweep_again",
    "sweep_algos",
    "sweep_batched",
    "sweep_dot",
    "sweep_shape",
    "sweep_spec",
    "sweep_workload",
    "tune_plan",
    "write_report",
]

# Imported on first use, so that `explorer --help` and the worker process start without pandas.
_HOMES = {
    "api.again": ("sweep_again",),
    "api.checking": ("check_plan",),
    "api.comparing": ("compare_runs",),
    "api.doctor": ("doctor",),
    "api.explaining": ("Explanation", "explain"),
    "api.export": ("export_plan",),
    "api.inputs": ("read_kernels", "read_shapes", "sweep_workload"),
    "api.record": ("Recording", "record"),
    "api.reports": ("find_cliffs", "open_run", "write_report"),
    "api.sweeps": (
        "list_specs",
        "measure_peaks",
        "sweep_algos",
        "sweep_batched",
        "sweep_dot",
        "sweep_shape",
        "sweep_spec",
    ),
    "api.tuning": ("tune_plan",),
    "apply.plan": ("Plan", "load_plan"),
    "cliffs.analysis": ("Analysis",),
    "cliffs.compare.comparison": ("Comparison",),
    "model.axis": ("parse_axis",),
    "model.errors": ("ExplorerError", "InputError"),
    "model.kernels": ("Kernel", "decode_kernel"),
    "model.problem": ("Problem",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"explorer.{module}"), name)
    raise AttributeError(f"module 'explorer' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
