"""The terminal: its width, and a bar for the progress. It imports no tables, so a sweep can begin before them."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, Task, TaskProgressColumn, TextColumn, TimeElapsedColumn

from explorer.cli.streams import StreamError

if TYPE_CHECKING:
    from explorer.sweep import loop

LOG_EVERY_S = 10.0
WIDEST = 120  # longer lines are hard to read; a pipe gets this width


def console(stderr: bool = False, table: bool = False) -> Console:
    made = Console(stderr=stderr, highlight=False, markup=False, emoji=False)
    if not made.is_terminal:
        made.width = 400 if table else WIDEST
    elif not table:
        made.width = min(made.width, WIDEST)
    return made


@contextmanager
def progress_bar(logs: bool = False) -> Iterator["loop.Progress"]:
    """Show a progress bar on a terminal. Elsewhere show nothing, or with `logs` a line every few seconds."""
    screen = console(stderr=True)
    columns = (TextColumn("{task.description:9}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(
        *columns, console=screen, transient=True, disable=not screen.is_terminal, redirect_stdout=False
    ) as bar:
        task = bar.add_task("start", total=None)
        ended = threading.Event()
        if logs and not screen.is_terminal:
            threading.Thread(target=_log, args=(bar.tasks[0], ended), daemon=True).start()
        try:
            # A little more than all, or the bar's clock would stop at the end of the first stage.
            yield lambda stage, done, total: bar.update(task, description=stage, completed=done, total=total + 0.001)
        finally:
            ended.set()


def _log(task: Task, ended: threading.Event) -> None:
    while not ended.wait(LOG_EVERY_S):
        count = f", {task.completed:,.0f} of {task.total:,.0f} done" if task.total else ""
        with suppress(OSError, StreamError):
            print(f"explorer: after {task.elapsed:.0f} s: {task.description}{count}", file=sys.stderr, flush=True)
