"""Recipes and generated kernels through the tuner, the plan file and the reports."""

import pytest

from explorer import load_plan, tune_plan
from explorer.candidates.kinds import kind_of
from explorer.candidates.recipes.fold import Fold
from explorer.cli.main import run
from explorer.plans.values import AT_IDEAL, WORDING
from tests.candidates.random_trials import PIPELINED
from tests.fakes.tuning import FakeTuningDevice
from tests.made import rows

VOCABULARY = {"shape": "50257x2048x768", "dtype": "bf16", "layout": "NN"}


@pytest.fixture(autouse=True)
def gpu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    device = FakeTuningDevice().install(monkeypatch)
    device.us, device.others = lambda problem: 1e5, 0.2
    return device


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        ("pad", VOCABULARY),
        ("stagger", VOCABULARY | {"layout": "TN"}),
        ("fold", {"shape": "512x1x256", "batch": 20, "stride_a": 0, "dtype": "bf16"}),
        ("tall", {"shape": "70x1000000x3"}),
        ("deep", {"shape": "12x30x1000000", "layout": "NT"}),
        ("medium", {"shape": "100x70x80", "batch": 2000}),
        ("columns", {"shape": "512x2x6144", "layout": "TN", "dtype": "bf16"}),
        ("outer", {"shape": "3872x3136x9"}),
        ("shallow", {"shape": "637x40153x45", "dtype": "f64"}),
        ("emulated", {"shape": "768x4096x3072"}),
        ("unaligned", VOCABULARY),
    ],
)
def test_a_pick_of_each_kind_is_stored_whole(gpu, kind, given):
    gpu.pipelined = 0.1 if kind in PIPELINED else 4
    gpu.others = lambda problem, candidate: 0.2 if kind_of(candidate).name == kind else 0.3
    (tuned,) = tune_plan(**given).stored.entries
    assert kind_of(tuned.pick.candidate).name == kind
    assert load_plan("plan.json").stored.entries[0].pick == tuned.pick


def test_a_kernel_inside_a_fold_is_stored_whole(gpu, monkeypatch):
    pruner = gpu.time_roughly

    def favouring_kernels(trials, *rest):
        trials = list(trials)
        for trial, timing in zip(trials, pruner(trials, *rest), strict=True):
            yield type(timing)((timing.us / 2,)) if getattr(trial.candidate, "kernel", None) else timing

    monkeypatch.setattr(gpu, "time_roughly", favouring_kernels)
    (tuned,) = tune_plan(shape="256x1x3648", batch=242, stride_a=0, layout="TN").stored.entries
    stored = load_plan("plan.json").stored.entries[0].pick.candidate
    assert stored == tuned.pick.candidate == Fold(stored.kernel)
    assert stored.kernel.splits > 1


def test_a_pick_keeps_within_the_scratch_allowed():
    assert tune_plan(**VOCABULARY, out="roomy.json").table["candidate"][0] == "recipe"
    assert tune_plan(**VOCABULARY, scratch="64MiB").table["candidate"][0] == "algo"


@pytest.mark.parametrize(("shape", "layout"), [("12x30x1000000", "NT"), ("128x2x6144", "TN")])
def test_without_split_k_no_kernel_shares_k_among_blocks_or_threads(shape, layout):
    (entry,) = tune_plan(shape=shape, layout=layout, split_k=False).stored.entries
    assert kind_of(entry.pick.candidate).name == "algo"


def test_a_problem_at_the_ideal_is_not_searched(gpu):
    gpu.us = lambda problem: problem.bytes / 3e6 - 0.01
    table = tune_plan(shape="3x1000000x3").table
    assert rows(table, "verdict", "reason", "candidates") == [("keep default", WORDING[AT_IDEAL], 0)]


def test_explain_tells_the_plans_gain_from_the_users(gpu, capsys, monkeypatch):
    monkeypatch.setattr("explorer.tune.explain.REACH", {"m": 16, "n": 16, "k": 16, "batch": 16})
    gpu.us = lambda problem: 1e4 if problem.m % 8 == 0 else 7e4
    assert run(["explain", "50257x2048x768", "--dtype", "bf16"]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert "A plan, with no change to the program, gives 5.0×: " in said
    assert "A change that only you can make gives 7.0×: pad m to 50264." in said
