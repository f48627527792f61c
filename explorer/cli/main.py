"""The entry point: the list of commands, and how an error becomes one line and an exit status.

The commands import what they need when they run, so that --help answers at once.
"""

import gc
import resource
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any

import typer

from explorer.cli import bench, compare, export, inputs, machine, record, runs, sweep, tuning
from explorer.cli import run as running
from explorer.cli.options import GroupedHelp
from explorer.cli.streams import StreamError, guard_streams
from explorer.model.errors import ExplorerError
from explorer.model.version import __version__
from explorer.report.text import printable

INTERRUPTED = 130
_WITH_VALUES = ("--out", "--plan", "--stats", "--misses", "--runs", "--metric", "--format", "--budget")
_UsageError: Any = typer.BadParameter.__base__  # typer does not export it

# Plain help: typer's rich help imports a Markdown parser and a syntax highlighter, which triples the time it takes.
app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]})
app.add_typer(sweep.app, name="sweep")
_READERS = (runs.cliffs, runs.report, compare.compare, inputs.shapes, inputs.kernels)
for _command in (*_READERS, tuning.explain, tuning.tune, tuning.check, export.export, machine.peaks, machine.doctor):
    app.command(cls=GroupedHelp)(_command)
for _starter in (record.record, running.run, bench.bench, bench.speedup):
    # The flags after the program's name are the program's.
    app.command(cls=GroupedHelp, context_settings={"allow_interspersed_args": False})(_starter)
# A summary that is not given is cut off at the end of its line; one that is given is wrapped.
for _info in (*app.registered_commands, *sweep.app.registered_commands):
    _info.short_help = (_info.callback.__doc__ or "").partition("\n")[0]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"explorer {__version__}")
        raise typer.Exit


@app.callback()
def _explorer(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Show tracebacks. May stand anywhere.")] = False,
) -> None:
    """Make a program's GEMMs faster, and map where cuBLAS switches kernels.

    Start with explorer speedup -- COMMAND, or with explorer sweep batched --dim 5,10,20
    """


def run(arguments: Sequence[str]) -> int:
    """Run a command line, and return its exit status; or minus the signal by which explorer is to end."""
    ours = list(_ours(arguments))
    debug = "--debug" in ours
    arguments = [each for each in ours if each != "--debug"] + list(arguments[len(ours) :])
    try:
        status = typer.main.get_command(app).main(arguments or ["--help"], "explorer", standalone_mode=False) or 0
        if sys.stdout:
            sys.stdout.flush()
    except StreamError as error:
        return -signal.SIGPIPE if error.is_closed_pipe else _fail(str(error), 1)
    except (KeyboardInterrupt, typer.Abort):
        status = INTERRUPTED
    except running.ProgramEnded as ended:
        return ended.status
    except _UsageError as error:
        hint = f" (see {error.ctx.command_path} --help)" if error.ctx else ""
        return _fail(error.format_message() + hint, 2)
    except Exception as error:  # noqa: BLE001 (no traceback without --debug)
        if debug:
            traceback.print_exc()
        if isinstance(error, ExplorerError):
            return _fail(str(error), error.exit_status)
        return _fail(f"{type(error).__name__}: {error} (--debug shows where)", 1)
    if status == INTERRUPTED:
        return _fail(
            "interrupted" + ("; the same command resumes it" if {"sweep", "tune", "speedup"} & {*ours} else ""),
            INTERRUPTED,
        )
    return int(status)


def _ours(arguments: Sequence[str]) -> Sequence[str]:
    """Return the arguments before `--`, or before the program that a command starts."""
    command = ""
    for index, word in enumerate(arguments):
        is_flag = word.startswith("-") or (index > 0 and arguments[index - 1] in _WITH_VALUES)
        if word == "--" or (command in ("record", "run", "bench", "speedup") and not is_flag):
            return arguments[:index]
        if not command and not is_flag:
            command = word
    return arguments


def _fail(message: str, status: int) -> int:
    with suppress(StreamError):  # the status still tells
        print(f"explorer: {printable(message)}", file=sys.stderr)
    return status


def main() -> None:
    guard_streams()
    status = run(sys.argv[1:])
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(StreamError):  # only a command that has failed leaves anything to flush
            stream.flush()
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the program's own core is the one to keep
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    gc.freeze()  # or Python spends seconds at exit on collecting PyTorch's modules
    sys.exit(status if status >= 0 else 128 - status)
