"""Where the tuning time goes, and what `tune` says about what it left undone."""

import signal
import time
from pathlib import Path

import pandas as pd
import pytest

from explorer import load_plan, tune_plan
from explorer.candidates.recipes.pad import Pad
from explorer.candidates.small.settings import first_settings
from explorer.cli.main import run
from explorer.cli.screen import progress_bar
from explorer.plans.values import LITTLE_GAIN
from tests.fakes.tuning import FakeTuningDevice
from tests.fakes.worker import QUICK


@pytest.fixture(autouse=True)
def gpu(in_tmp_path, monkeypatch):
    device = FakeTuningDevice().install(monkeypatch)
    device.us = lambda problem: 1000.0
    return device


def program(**counts):
    """Layers that differ in m, each with its count."""
    rows = "".join(f"{name[1:]},256,256,bf16,{count}\n" for name, count in counts.items())
    Path("shapes.csv").write_text(f"m,n,k,dtype,count\n{rows}")
    return "shapes.csv"


def said(capsys):
    return " ".join(capsys.readouterr().out.split())


def test_a_costly_problem_near_its_floor_waits_for_a_cheaper_one_that_is_far_from_it(gpu):
    gpu.us = lambda x: 100.0 if x.m == 128 else 1.2 * x.flops / 6e7  # 172 µs
    tune_plan(program(m65536=100, m128=100), only="cublas")
    assert [problem.m for problem in gpu.searched] == [128, 65536]


def test_the_search_stops_where_under_half_a_percent_is_left_and_says_so(gpu, capsys):
    assert run(["tune", program(m128=10_000, m256=30, m512=30), "--only", "cublas"]) == 0
    assert "The search stopped before 1 problem that could gain too little; --stop-at 0 goes on." in said(capsys)
    assert sorted(entry.reason for entry in load_plan("plan.json").stored.entries) == ["", "", LITTLE_GAIN]
    assert tune_plan("shapes.csv", stop_at=0).table["verdict"].tolist() == ["faster"] * 3
    assert len(gpu.searched) == 3


@pytest.mark.parametrize(("stop_at", "is_refined"), [(0.5, False), (0, True)])
def test_a_problem_that_can_gain_very_little_is_searched_briefly(gpu, stop_at, is_refined):
    rows = "".join(f"{m},{m},{m},1000,{count}\n" for m, count in ((5, 1000), (6, 2), (7, 2), (9, 2), (11, 2)))
    Path("shapes.csv").write_text(f"m,n,k,batch,count\n{rows}")
    plan = tune_plan("shapes.csv", stop_at=stop_at, ranges=False, log="log.csv").stored
    timed = pd.read_csv("log.csv").query("stage == 'rough' and candidate.str.startswith('small')")
    refined = [
        timed["problem"].str.startswith(f"m={entry.problem.m} ").sum() > len(first_settings(entry.problem))
        for entry in sorted(plan.entries, key=lambda each: -each.count)
        if entry.pick
    ]
    assert (refined[0], set(refined[1:])) == (True, {is_refined})


def test_the_start_up_counts_against_the_budget(gpu):
    counts = {f"m{128 * 2**power}": 5 for power in range(7)}
    tune_plan(program(**counts), only="cublas", budget=5, began=1000 - 2)
    assert len(gpu.searched) == 3


def test_a_candidate_that_the_scratch_limit_keeps_out_is_named_with_the_flag_that_admits_it(gpu, capsys):
    gpu.shares, gpu.others = {QUICK: 1}, lambda problem, way: 0.2 if isinstance(way, Pad) else 2
    words = ["tune", "--shape", "897x4001x151665", "--dtype", "bf16"]
    gpu.us = lambda problem: 1e6
    assert run(words) == 0
    flag = said(capsys).rpartition("--scratch ")[2].split()
    assert flag[1:10] == ["would", "admit", "a", "candidate", "5.0", "times", "as", "fast", "(align"]
    assert run([*words, "--scratch", flag[0], "--out", "more.json"]) == 0
    assert isinstance(load_plan("more.json").stored.entries[0].pick.candidate, Pad)


def test_a_costly_problem_that_stays_far_from_its_floor_gets_advice(gpu, capsys):
    gpu.shares, gpu.us = {QUICK: 1}, lambda problem: 1000.0 if problem.m % 8 else 250.0
    assert run(["tune", program(m5001=100), "--only", "cublas"]) == 0
    assert "5001×256×256 bf16 NN: it would be 4.0 times as fast if you could pad m" in said(capsys)


def test_sigterm_gives_a_summary_and_keeps_the_picks(gpu, capsys):
    gpu.status = lambda problem: signal.raise_signal(signal.SIGTERM) if len(gpu.searched) > 1 else "ok"
    status = run(["tune", program(m128=100, m256=10), "--only", "cublas"])
    text = said(capsys)
    assert status == -signal.SIGTERM
    assert "Tuning was stopped before the end of 1 problem; the same command resumes. Picks for 1 of 2" in text


def test_progress_is_logged_where_there_is_no_terminal(capsys, monkeypatch):
    monkeypatch.setattr("explorer.cli.screen.LOG_EVERY_S", 0.01)
    with progress_bar(logs=True) as progress:
        progress("tune", 3, 40)
        text, until = "", time.monotonic() + 30
        while " s: tune, 3 of 40 done\n" not in text and time.monotonic() < until:
            text += capsys.readouterr().err
    assert " s: tune, 3 of 40 done\n" in text
