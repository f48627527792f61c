"""Seeded programs with and without a plan that has every kind of pick for one GEMM. Free memory is compared, so
nothing else may use the GPU meanwhile."""

import json
import sys
from pathlib import Path

import pytest

from explorer import Problem
from explorer.candidates.columns.kind import Columns
from explorer.candidates.kinds import kind_named
from explorer.candidates.pipelined.kinds import Emulated, Unaligned
from explorer.candidates.recipes.fold import Fold
from explorer.candidates.recipes.halves import Halves
from explorer.candidates.recipes.pad import Pad
from explorer.candidates.recipes.split import Parts, Rim
from explorer.candidates.recipes.stagger import Stagger
from explorer.candidates.recipes.unfuse import Unfuse
from explorer.candidates.small.settings import first_settings
from tests.candidates.random_trials import SM_COUNT, can_run
from tests.differential import compare as differential
from tests.fakes.arrays import entry, stored_of
from tests.native.programs import start, under_plan

pytestmark = [pytest.mark.gpu, pytest.mark.exclusive, pytest.mark.usefixtures("in_tmp_path")]

CODE_MIB = 4  # for the plan's kernels, which stay loaded


def half(*sizes, **fields):
    return Problem(*sizes, dtype="f16", **fields)


def first_of(name, problem, *more):
    return entry(problem, next(each for each in kind_named(name).choices(problem, *more) if can_run(problem, each)))


def tiled(name, problem):
    return first_of(name, problem, SM_COUNT)


def a_pick_of_each_kind(device):
    small, deep, biased = (
        Problem(6, 6, 6, 5000, beta=1),
        Problem(64, 8, 16384, layout="TN", beta=1),
        half(768, 256, 512, epilogue="bias"),
    )
    return [
        entry(small, first_settings(small)[0]),
        entry(half(1024, 4, 2048, layout="TN"), Columns(8, 256, True)),
        tiled("tall", Problem(12, 50_000, 9)),
        tiled("deep", Problem(13, 13, 30_001, layout="NT", beta=1)),
        tiled("medium", half(40, 48, 33, 200)),
        first_of("outer", Problem(1024, 700, 9)),
        first_of("shallow", Problem(300, 900, 45, beta=1)),
        entry(Problem(256, 384, 1024, layout="TN", beta=1), Emulated("A", 2, 128, 3, splits=2, packs=True)),
        entry(half(517, 300, 203, layout="TN"), Unaligned("B", 2, 176, 3, packs=True)),
        entry(half(519, 256, 512, layout="TN"), Halves()),
        entry(half(512, 1, 512, 64, layout="TN", stride_a=0), Fold()),
        entry(half(1025, 1024, 256, layout="TN"), Stagger()),
        entry(half(512, 2048, 1027, layout="TN"), Pad("k")),
        entry(half(515, 512, 259, beta=1), Pad("mk")),
        entry(half(1027, 256, 256, lda=1032, ldc=1032), Rim("m")),
        entry(Problem(32, 32, 20_000, beta=1), Parts(1024)),
        entry(deep, next(x for x in device.offer(deep).suggested if x.splitk > 1 and x.reduction == 2)),
        entry(biased, device.offer(biased).suggested[-1]),
        entry(half(768, 264, 512, epilogue="bias"), Unfuse(True)),
    ]


@pytest.fixture(scope="module")
def plan(device):
    picks = [each for each in a_pick_of_each_kind(device) if each.best.kind.runs_on(device.environment.target)]
    return stored_of(*picks, environment=device.environment)


@pytest.mark.parametrize("seed", [1, 2])
def test_a_plan_changes_no_result_and_gives_its_memory_back(plan, on_gpu, release, seed):
    found = differential.compare(plan, release[0], seed, 30, **on_gpu)
    memory = {key: (found.alone[key], found.planned[key]) for key in ("held_mib", "kept_mib")}
    print(f"{found.total('served')} of {found.total('calls')} calls served; alone and planned: {memory}")
    assert found.differing([each.problem.title for each in plan.entries]) == []
    assert found.total("served") > 0.9 * found.total("calls") > 5000
    assert found.planned["kept_mib"] - found.alone["kept_mib"] <= differential.STREAM_BUFFERS_MIB + CODE_MIB
    assert found.planned["held_mib"] - found.alone["held_mib"] <= 512


def test_no_picks_first_call_waits_for_the_gpu(plan, on_gpu, release):
    differential.write_inputs(plan)
    command = [sys.executable, Path(differential.__file__).with_name("first_calls.py"), release[0], "problems.json"]
    done, stats = under_plan(command, **on_gpu)
    assert [plan.entries[number].problem.title for number in json.loads(done.stdout)] == []
    assert all(row["served"] == row["calls"] for row in stats)
    assert json.loads(start(*command, **on_gpu).stdout)  # the library's own first calls do wait, so the test can tell
