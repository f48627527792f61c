"""Ordinary things that programs count on, under a plan that is recorded and tuned for them as a user would."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import explorer
from explorer.candidates.kinds import KINDS
from tests import cxx
from tests.candidates.random_trials import PIPELINED
from tests.native.programs import EXPLORER, start, under_plan

pytestmark = [pytest.mark.gpu, pytest.mark.exclusive]

PROGRAMS, VARIANTS = Path(__file__).with_name("programs"), (0, 1, 5)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("hazards"))
        yield


@pytest.fixture(scope="module")
def programs(folder):
    cxx.nvcc("-arch=native", PROGRAMS / "hazards.cu", "-o", "hazards", *cxx.link_flags())
    return {"cu": ["./hazards"], "py": [sys.executable, PROGRAMS / "hazards.py"]}


@pytest.fixture(scope="module")
def recordings(programs):
    def record(name, variant):
        command = [*programs[name], "--variant", variant, "--once"]
        assert start(*EXPLORER, "record", "--out", f"{name}{variant}", "--", *command, fake=False).returncode == 0
        return f"{name}{variant}"

    with ThreadPoolExecutor(6) as pool:
        return list(pool.map(lambda x: record(*x), [(name, x) for name in programs for x in VARIANTS]))


@pytest.fixture(scope="module", params=["all kinds", "older kinds"])
def plan(recordings, request):
    """Without the pipelined kernel, the picks are of the kinds that once did harm."""
    Path("plan.json").unlink(missing_ok=True)
    kinds = [kind for kind in KINDS if request.param == "all kinds" or kind.name not in PIPELINED]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("explorer.tune.tuner.KINDS", kinds)
        tuned = explorer.tune_plan(recordings, ranges=False, stop_at=0, no_cache=True)
    picked = {entry.pick.kind.name for entry in tuned.stored.entries if entry.pick}
    assert picked >= ({"unaligned"} if kinds == KINDS else {"pad", "columns"})


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("name", "cases"), [("cu", 10), ("py", 3)])
def test_every_case_passes_under_the_plan(programs, plan, name, cases, variant):
    done, stats = under_plan([*programs[name], "--variant", variant], fake=False)
    print(done.stdout, done.stderr)
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert (len(results), [result for result in results if not result["ok"]]) == (cases, [])
    # It does not pass by leaving the graphs' calls to the library.
    ragged = [row for row in stats if row["k"] % 8]
    assert sum(row["served"] for row in ragged) == sum(row["calls"] for row in ragged) > 50
