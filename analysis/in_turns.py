"""An unchanged Python program alone and under explorer, in turns. Needs a GPU.

python -m analysis.in_turns PLAN.json SIDES STARTS SCRIPT ARGUMENTS...

SIDES is some of alone,run,record,block; block is plan.torch(), and alone shows the noise. Each of the ARGUMENTS is one
command line of the script, which must time between pairs of time.perf_counter() and print its figures as a last line of
JSON. A host's speed changes from second to second and from process to process, so a side is several processes, and all
take turns on the same cores at every timed stretch. After each start of new processes it prints the ratios so far,
as geometric means, with the standard error between the processes.
"""

import gc
import io
import json
import os
import random
import runpy
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import numpy as np

PROCESSES, ROUNDS = int(os.environ.get("PROCESSES", "4")), 2  # of a side at one start, and the runs of each
CORES = sorted(os.sched_getaffinity(0))
TIMED_CORES = (CORES[-1:], CORES[:1])
READY, TIMED = "ready", "timed"

Process = subprocess.Popen[str]


def pin(main: list[int], others: list[int]) -> None:
    for thread in (int(path.name) for path in Path("/proc/self/task").iterdir()):
        with suppress(OSError):
            os.sched_setaffinity(thread, main if thread == os.getpid() else others)


def tell(message: Any) -> None:
    print(json.dumps(message), file=sys.__stdout__, flush=True)


class TurnTakingClock:
    """Waits for its turn before the script's first reading, and for the others' turns after its second."""

    def __init__(self, script: str) -> None:
        self._script, self._clock, self._is_timing = script, time.perf_counter, False

    def __call__(self) -> float:
        now = self._clock()
        if sys._getframe(1).f_code.co_filename != self._script:
            return now
        self._is_timing = not self._is_timing
        tell(READY if self._is_timing else TIMED)
        sys.stdin.readline()
        pin(*(TIMED_CORES if self._is_timing else (CORES, CORES)))
        return self._clock() if self._is_timing else now


def serve(script: str, plan_file: str = "") -> None:
    import explorer

    plan = explorer.load_plan(plan_file) if plan_file else None
    time.perf_counter = TurnTakingClock(script)
    while line := sys.stdin.readline():
        sys.argv = [script, *line.split()]
        with plan.torch() if plan else nullcontext(), redirect_stdout(io.StringIO()) as printed:
            runpy.run_path(script, run_name="__main__")
        if dynamo := sys.modules.get("torch._dynamo"):
            dynamo.reset()
        if torch := sys.modules.get("torch"):
            gc.collect()
            torch.cuda.empty_cache()
        tell(json.loads(printed.getvalue().splitlines()[-1]))
    if plan:
        print(plan.stats(), file=sys.stderr)  # as `run` does


def ask(processes: list[Process], line: str = "") -> list[Any]:
    """All at once."""
    for process in processes:
        print(line, file=process.stdin, flush=True)
    return [json.loads(process.stdout.readline()) for process in processes]


def one_round(processes: list[Process], line: str) -> list[dict[str, float]]:
    answers = ask(processes, line)
    if READY not in answers:
        sys.exit("the script does not time with time.perf_counter, so its processes cannot take turns")
    while READY in answers:
        for process in random.sample(processes, len(processes)):
            ask([process])
        answers = ask(processes)
    return answers


def compared(samples: np.ndarray[Any, Any], sides: list[str]) -> dict[str, Any]:
    """`samples` is by start, round, process and side. The first side is the program alone."""
    logs = np.log(samples)
    logs -= logs.mean(axis=(2, 3), keepdims=True)  # each against its round
    logs = logs.mean(axis=1).reshape(-1, samples.shape[-1])
    errors = logs.std(axis=0, ddof=1) / np.sqrt(len(logs) * (1 - 1 / samples[0, 0].size))  # each round's mean is spent
    return {"processes_a_side": len(logs), "alone": float(np.median(samples[..., 0]))} | {
        f"{side} over alone": {
            "ratio": round(float(np.exp(logs[:, number].mean() - logs[:, 0].mean())), 4),
            "standard_error": round(float(np.hypot(errors[number], errors[0])), 4),
        }
        for number, side in enumerate(sides, 1)
    }


def one_start(commands: list[list[str]], lines: Sequence[str]) -> Iterator[tuple[tuple[str, str], Any]]:
    """Each line and figure with its samples, from new processes."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        processes = [stack.enter_context(subprocess.Popen(command, **pipes)) for command in commands * PROCESSES]
        for line in lines:
            results = [each for _ in range(ROUNDS) for each in one_round(processes, line)]
            for figure in results[0]:
                yield (line, figure), np.array([each[figure] for each in results]).reshape(ROUNDS, PROCESSES, -1)
        for process in processes:  # all end at once
            process.stdin.close()


def main(plan: str, sides: str, starts: str, script: str, *lines: str) -> None:
    explorer, server = [sys.executable, "-m", "explorer"], [sys.executable, "-m", "analysis.in_turns", "serve", script]
    names, samples = sides.split(","), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        commands = {
            "alone": server,
            "block": [*server, plan],
            "run": [*explorer, "run", "--plan", plan, "--", *server],
            "record": [*explorer, "record", "--out", folder, "--overwrite", "--", *server],
        }
        for _ in range(int(starts)):
            for (line, figure), new in one_start([server, *(commands[name] for name in names)], lines):
                samples[line, figure].append(new)
                found = {"arguments": line, "figure": figure, **compared(np.array(samples[line, figure]), names)}
                print(json.dumps(found | {"latest_samples": new.tolist()}), flush=True)


if __name__ == "__main__":
    serve(*sys.argv[2:]) if sys.argv[1] == "serve" else main(*sys.argv[1:])
