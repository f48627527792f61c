"""Explaining and tuning a grouped call, on a GPU with simple rules."""

import pytest

from explorer import check_plan, explain, load_plan, tune_plan
from explorer.candidates.groups.batch import Batch
from explorer.candidates.groups.loop import Loop
from explorer.candidates.groups.members import MAY_LIE_ANYWHERE
from explorer.candidates.kinds import program_of
from explorer.cli.main import run
from explorer.model.algo import Algo
from explorer.model.measurements import Offer
from tests.fakes.tuning import FakeTuningDevice
from tests.fakes.worker import QUICK, SLOW, TARGET
from tests.made import rows

GROUP = {"groups": "40+0+333+40", "dtype": "bf16", "layout": "TN"}


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """The grouped call takes 600 µs. The heuristic's first algo is the slow one."""
    monkeypatch.chdir(tmp_path)
    gpu = FakeTuningDevice().install(monkeypatch)
    gpu.shares = {SLOW: 1.25, QUICK: 0.5}
    gpu.us = lambda problem: 600.0 if problem.groups else float(problem.n * problem.batch)
    gpu.others = lambda problem, way: (
        sum(gpu.shares[x.algo] * gpu.us(x.problem) for x in program_of(TARGET, problem, way).matmuls) / 600
    )
    return gpu


def tuned(shape="64x413x32", **options):
    (entry,) = tune_plan(shape=shape, out="plan.json", **GROUP | options).stored.entries
    assert load_plan("plan.json").stored.entries == (entry,)
    return entry


def test_explain_ranks_the_grouped_call_loops_and_a_padded_batch(gpu, capsys):
    assert rows(explain("64x413x32", **GROUP).table, "option", "us", "by") == [
        ("default", 600, ""),
        ("cut into a loop of 3 tuned calls, then xmma 32×32", 206.5, "plan"),
        ("a loop of 3 calls", 413, "user"),
        ("a batch, padded to n 333", 999, "user"),
    ]
    assert run(["explain", "64x413x32", *(f"--{name}={value}" for name, value in GROUP.items())]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    assert "no change to the program, gives 2.9×: cut into a loop of 3 tuned calls" in shown
    assert "only you can make gives 1.45×: a loop of 3 calls" in shown


def test_only_calls_with_much_of_the_work_are_searched(gpu):
    assert tuned("64x1903x32", groups="900+3+1000").best.candidate == Loop((QUICK, SLOW, QUICK))


def test_the_padded_batch_is_the_pick_where_it_is_fastest(gpu):
    gpu.us = lambda problem: 600.0 if problem.groups else 300.0
    assert tuned().pick.candidate == Batch(algo=QUICK)
    assert list(check_plan("plan.json")["verdict"]) == ["holds"]


def test_a_loop_never_begins_with_an_algo_that_rounds_partial_sums(gpu):
    rounding = Algo(66, splitk=2, reduction=4)
    gpu.shares[rounding] = 0.01
    gpu.offer = lambda _: Offer(suggested=(rounding, QUICK))
    assert tuned().pick.candidate == Loop((QUICK,) * 3)


def test_a_library_with_no_algo_for_a_member_keeps_the_default(gpu):
    gpu.offer = lambda _: Offer(status="refused", reason="it needs cuBLAS 12.9")
    assert tuned().verdict == "keep default"


def test_a_group_that_could_not_be_served_is_not_searched(gpu):
    assert (tuned(dtype="f32").reason, gpu.searched) == (MAY_LIE_ANYWHERE, [])


def test_a_header_leaves_groups_out_and_says_so(gpu, capsys):
    assert tuned().pick
    assert run(["export", "plan.json", "--to", "cpp", "--out", "plan.hpp"]) == 0
    assert "Grouped calls, which the header does not make: 1 of 1" in " ".join("".join(capsys.readouterr()).split())
