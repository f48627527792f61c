"""Runs of a program whose output goes to log files, for `bench` and `speedup`."""

import math
import re
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from explorer.api.child import own_environment, run_child
from explorer.api.running import stored_for_children, temporary_folder
from explorer.apply.loading import Loadable
from explorer.bench.window import Window, window_of
from explorer.model.errors import ExplorerError, InputError
from explorer.native.collector import Collector
from explorer.native.counters import Row
from explorer.native.library import library_file
from explorer.native.preload import OBSERVE, PLAN, SERVE_WITHOUT_WORKSPACE, SITES, Observation, plan_file, preloading

LAST_LINES = 10


class ProgramFailed(ExplorerError):
    """The user's program ended with another status than 0."""

    def __init__(self, status: int, log: Path, circumstance: str = "") -> None:
        how = f"by a signal ({signal.strsignal(-status)})" if status < 0 else f"with status {status}"
        super().__init__(f"the program ended {how}{circumstance}. Its output is in {log}")
        self.status, self.log, self.last_lines = status, log, _text_of(log).splitlines()[-LAST_LINES:]


class Metric:
    """The program's own figure of time: the first group of a pattern's last match in its output."""

    def __init__(self, pattern: str) -> None:
        try:
            self._pattern = re.compile(pattern, re.MULTILINE)
        except re.error as error:
            raise InputError(f"--metric is no regular expression: {error}") from error
        if not self._pattern.groups:
            raise InputError(r"--metric needs a group around the number, as in 'took ([\d.]+) s'")

    def read(self, log: Path) -> float:
        if not (matches := list(self._pattern.finditer(_text_of(log)))):
            raise InputError(f"--metric matches nothing in the program's output, which is in {log}")
        try:
            value = float(text := matches[-1][1] or "")
        except ValueError:
            value = math.nan
        if not 0 < value < math.inf:
            raise InputError(f"--metric found {text!r} in {log}, which is no time above 0")
        return value


class Trial(NamedTuple):
    seconds: float
    window: Window
    metric: float
    rows: list[Row]
    notes: list[str]


class Program:
    def __init__(self, words: Sequence[str], logs: Path, metric: Metric | None, serve_without_workspace: bool) -> None:
        self.words, self.logs, self.metric = words, logs, metric
        self._variables: dict[str, str | None] = {**preloading(library_file(), own_environment()), SITES: None}
        self._variables[SERVE_WITHOUT_WORKSPACE] = "1" if serve_without_workspace else None

    def run(self, name: str, plan: Loadable | None, observation: Observation) -> Trial:
        """Run it once, under the plan or with its calls only counted. Its output goes to the log of this name."""
        log = self.logs / f"{name}.log"
        with ExitStack() as late, ExitStack() as stack:
            collector = stack.enter_context(Collector(temporary_folder(stack)))
            variables = self._variables | {OBSERVE: f"{observation:d}"}
            variables[PLAN] = stored_for_children(plan_file(plan.serialized), stack) if plan else None
            began = time.monotonic_ns()
            status, notes, ended = run_child(self.words, variables, collector, late, log)
            rows = list(collector.rows(nested=False))
            notes += collector.notes()
        require_success(status, log, " under the plan" if plan else "")
        if collector.plan_was_unusable:
            raise InputError(f"the plan does not hold on the GPU or the cuBLAS that the program used; {log} says why")
        if not rows:
            raise InputError("the program made no GEMM call to cuBLAS as a shared library, so a plan changes nothing")
        metric = self.metric.read(log) if self.metric else math.nan
        return Trial((ended - began) / 1e9, window_of(rows, ended), metric, rows, notes)


def start_of_run_s(plan: Path) -> float | None:
    """Return how long `explorer run` takes to start a program under this plan, or None if it fails to."""
    words = [sys.executable, "-P", "-m", "explorer", "run", f"--plan={plan}", "--", "/bin/echo"]
    began = time.monotonic()
    with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        assert child.stdout
        return time.monotonic() - began if child.stdout.readline() else None


def require_success(status: int, log: Path, circumstance: str = "") -> None:
    if status:
        raise ProgramFailed(status, log, circumstance)


def _text_of(log: Path) -> str:
    with InputError.on_os_error(f"cannot read {log}"):
        return log.read_text(encoding="utf-8", errors="replace")
