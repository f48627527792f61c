"""Runs program.py with and without a plan."""

import json
import sys
from pathlib import Path
from typing import NamedTuple

from explorer.plans.file import write_plan
from tests.native.programs import start, under_plan

STREAM_BUFFERS_MIB = 16 * 2  # all the scratch that the runtime may keep when nothing is running


class Comparison(NamedTuple):
    alone: dict
    planned: dict
    stats: list[dict]

    def total(self, field):
        return sum(row[field] for row in self.stats)

    def differing(self, problems):
        """The round and the problem of each output that differs."""
        rounds = zip(self.alone["checksums"], self.planned["checksums"], strict=True)
        return [
            (number, problems[site % len(problems)])
            for number, pairs in enumerate(rounds)
            for site, (one, other) in enumerate(zip(*pairs, strict=True))
            if one != other
        ]


def described(problem):
    fields = {name: getattr(problem, name) for name in ("m", "n", "k", "batch", "dtype", "layout", "beta", "has_bias")}
    for letter, matrix in zip("abc", problem.matrices, strict=True):
        fields |= {f"ld{letter}": matrix.ld, f"stride_{letter}": matrix.stride}
    return fields


def write_inputs(plan):
    write_plan(plan, Path("plan.json"))
    Path("problems.json").write_text(json.dumps([described(entry.problem) for entry in plan.entries]))


def compare(plan, major, seed, rounds, **options):
    write_inputs(plan)
    command = [sys.executable, Path(__file__).with_name("program.py"), major, seed, rounds, "problems.json"]
    alone = start(*command, **options)
    assert alone.returncode == 0, alone.stderr
    planned, stats = under_plan(command, **options)
    return Comparison(json.loads(alone.stdout), json.loads(planned.stdout), stats)
