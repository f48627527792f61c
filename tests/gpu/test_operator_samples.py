"""PyTorch's odd layouts, broadcasts and empty sizes, with a pick for nearly every one."""

import sys
from pathlib import Path

import pytest

from explorer.api.inputs import gather
from explorer.candidates.small.settings import first_settings
from explorer.candidates.small.source import declines
from explorer.model.workload import ReadOptions
from explorer.plans.file import write_plan
from tests.fakes.arrays import entry, stored_of
from tests.native.programs import EXPLORER, start, under_plan

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("in_tmp_path", "torch")]

PROGRAM = [sys.executable, Path(__file__).with_name("programs") / "operator_samples.py", "results.pt"]


def test_results_and_gradients_under_a_plan_are_close_to_the_defaults(device):
    done = start(*EXPLORER, "record", "--out", "rec", "--", *PROGRAM, fake=False)
    assert done.returncode == 0, done.stderr
    entries = []
    for number, use in enumerate(gather("rec", None, ReadOptions()).uses):
        if number % 8 == 0 and not declines(use.problem):
            entries.append(entry(use.problem, first_settings(use.problem)[0]))
        else:
            entries += [entry(use.problem, algo) for algo in device.offer(use.problem).suggested[-1:]]
    write_plan(stored_of(*entries, environment=device.environment), Path("plan.json"))
    done, stats = under_plan(PROGRAM, fake=False)
    served, calls = (sum(row[name] for row in stats) for name in ("served", "calls"))
    print(f"{done.stdout.strip()} results; {served} of {calls} calls served")
    assert int(done.stdout) > 500
    assert served > calls / 2
