"""All that a program may rely on: commands, flags, public names with their parameters and attributes, and columns."""

import inspect

import pandas as pd
import typer

import explorer
from explorer.cli.main import app


def surface(data, runs):
    """It tunes, so a GPU or a fake one must be installed."""
    return dict(_commands(typer.main.get_command(app), "explorer")) | dict(_names()) | dict(_columns(data, runs))


def _commands(command, name):
    yield name, [flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)]
    for word, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, f"{name} {word}")


def _names():
    for name in explorer.__all__:
        value = getattr(explorer, name)
        if isinstance(value, type):
            yield (
                f"attributes of {name}",
                sorted(x for x in {*vars(value), *inspect.get_annotations(value)} if x[0] != "_"),
            )
        if inspect.isfunction(value) or value in (explorer.Problem, explorer.Kernel, explorer.Plan):
            parameters = inspect.signature(value).parameters.values()
            yield f"places of {name}", [_described(x) for x in parameters if x.kind == x.POSITIONAL_OR_KEYWORD]
            yield f"keywords of {name}", [_described(x) for x in parameters]
    yield "names", list(explorer.__all__)


def _described(parameter):
    return str(parameter.replace(annotation=parameter.empty))


def _columns(data, runs):
    plan, found = explorer.tune_plan(shape="5x5x5", batch=1000), explorer.explain("128x128x128")
    tables = {
        "plan": plan.table,
        "check": explorer.check_plan(plan.path),
        "explain": found.table,
        "explain's switches": found.switches,
        "shapes": explorer.read_shapes(data / "logs" / "calls_api.log.gz"),
        "kernels": explorer.read_kernels(data / "profiles" / "cuda_gpu_trace.csv.gz"),
        "specs": explorer.list_specs(),
        "cliffs": explorer.find_cliffs(runs / "alignment"),
        "all cliffs": explorer.find_cliffs(runs / "alignment", all=True),
    }
    holders = {name: explorer.open_run(runs / name) for name in ("alignment", "small-algos", "peaks", "dtypes")}
    holders["gate"] = explorer.open_run(data / "gate" / "base")
    holders["comparison"] = explorer.compare_runs(data / "gate" / "base", data / "gate" / "h100")
    for owner, holder in holders.items():
        tables |= {f"{owner} {name}": getattr(holder, name) for name in dir(holder) if name[0] != "_"}
    for name, table in tables.items():
        if isinstance(table, pd.DataFrame):
            yield f"columns of {name}", list(map(str, table.columns))
    yield "columns of stats", list(plan.stats()._fields)
