"""The terminal: its width, and a bar for the progress. It imports no tables, so a sweep can begin before them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

if TYPE_CHECKING:
    from explorer.sweep import loop

WIDEST = 120  # longer lines are hard to read; a pipe gets this width


def console(stderr: bool = False, table: bool = False) -> Console:
    made = Console(stderr=stderr, highlight=False, markup=False, emoji=False)
    if not made.is_terminal:
        made.width = 400 if table else WIDEST
    elif not table:
        made.width = min(made.width, WIDEST)
    return made


@contextmanager
def progress_bar() -> Iterator["loop.Progress"]:
    """Show a progress bar on a terminal, and nothing elsewhere."""
    screen = console(stderr=True)
    columns = (TextColumn("{task.description:9}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(
        *columns, console=screen, transient=True, disable=not screen.is_terminal, redirect_stdout=False
    ) as bar:
        task = bar.add_task("start", total=None)
        # A little more than all, or the bar's clock would stop at the end of the first stage.
        yield lambda stage, done, total: bar.update(task, description=stage, completed=done, total=total * 1.001)
