import csv
import io
from dataclasses import replace

import numpy as np
import pytest

from explorer import ExplorerError, InputError, Problem, explain
from explorer.candidates.recipes.unfuse import Unfuse
from explorer.cli.main import run
from explorer.model.trial import Trial
from explorer.tune.remedies import grown, remedies, room_along
from tests.fakes.arrays import aligned
from tests.fakes.tuning import FakeTuningDevice
from tests.fakes.worker import QUICK, SMALL, TILED
from tests.made import rows

VOCABULARY = Problem(50257, 2048, 768, dtype="bf16", layout="TN")
SHARED = Problem(4096, 1, 4096, 384, dtype="bf16", layout="TN", stride_a=0)
PADDED = Problem(8, 8, 8, 3, lda=12, ldb=16, ldc=20, stride_c=400)


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr("explorer.tune.explain.REACH", {"m": 16, "n": 16, "k": 16, "batch": 16})
    return FakeTuningDevice().install(monkeypatch)


def offered(problem):
    return {remedy.option: remedy for remedy in remedies(problem)}


@pytest.mark.parametrize(
    ("problem", "option", "changes"),
    [
        (VOCABULARY, "pad m to 50264", {"m": 50264}),
        (VOCABULARY, "pad ldc to 50264", {"ldc": 50264}),
        (Problem(8, 7, 5), "pad k to 8", {"k": 8}),
        (Problem(8, 7, 5), "pad n to 8, k to 8", {"n": 8, "k": 8}),
        (Problem(8, 8, 8, align=4), "align the pointers", {"align": 16}),
        (SHARED, "fold the batch into n", {"n": 384, "batch": 1, "stride_a": None, "api": "gemm"}),
        (
            Problem(8, 8, 8, 3, ldb=16, stride_b=0),
            "fold the batch into m",
            {"m": 24, "batch": 1, "stride_b": None, "api": "gemm"},
        ),
        (Problem(8, 8, 8), "the unbatched call", {"api": "gemm"}),
        (PADDED, "layout TN", {"layout": "TN", "lda": None}),
        (SHARED, "layout NN", {"layout": "NN"}),
        (Problem(8, 8, 8, workspace=1 << 20), "workspace 32MiB", {"workspace": 32 << 20}),
    ],
)
def test_a_remedy_changes_what_it_names_and_no_more(problem, option, changes):
    assert offered(problem)[option].calls == ((1, Trial(replace(problem, **changes))),)


def test_a_longer_batch_keeps_its_padding():
    assert grown(PADDED, "batch", 9) == replace(PADDED, batch=9)


def test_a_split_covers_the_batch():
    calls = offered(Problem(5, 5, 5, 11))["split the batch in 3"].calls
    assert [(count, trial.problem.batch) for count, trial in calls] == [(2, 4), (1, 3)]


def test_an_epilogue_is_unfused():
    problem = Problem(8, 8, 8, epilogue="bias")
    assert offered(problem)["epilogue unfused"].calls == ((1, Trial(problem, Unfuse())),)


def test_a_plain_problem_gets_no_idle_remedy():
    assert list(offered(Problem(8, 8, 8, api="gemm"))) == ["layout NT", "layout TN", "layout TT", "workspace 256MiB"]


@pytest.mark.parametrize(
    ("fields", "in_place"),
    [
        ({}, True),
        ({"layout": "TN", "lda": 9, "ldb": 7, "ldc": 6, "beta": 2}, True),
        ({"layout": "NT"}, False),
        ({"stride_b": 30}, False),
        ({"stride_c": 30}, False),
    ],
)
def test_a_fold_that_moves_no_data_computes_the_same_on_the_same_memory(fake, fields, in_place):
    problem = Problem(4, 2, 5, 3, stride_a=0, **fields)
    remedy = offered(problem)["fold the batch into n"]
    results = []
    for each in (problem, remedy.calls[0][1].problem):
        operands = [aligned(128) for _ in range(3)]
        for seed, operand in enumerate(operands):
            operand[:] = np.random.default_rng(seed).integers(-9, 10, 128)
        assert not fake.run(each, *operands).declined
        results.append(operands[2].tolist())
    assert (results[0] == results[1], "No data moves" in remedy.asks) == (in_place, in_place)


def test_the_padded_vocabulary_comes_first(gpu, capsys):
    gpu.us = lambda problem: 1e4 if problem.m % 8 == 0 else 7e4
    assert run(["explain", "50257x2048x768", "--dtype", "bf16", "--layout", "TN", "--format", "csv"]) == 0
    table = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert [[row[name] for name in ("option", "kernel", "us", "speedup", "by")] for row in table[:3]] == [
        ["default", TILED, "70000", "1", ""],
        ["pad m to 50264", TILED, "10000", "7", "user"],
        [f"algo {QUICK.text}", SMALL, "35000", "2", "plan"],
    ]


def test_the_nearest_switches_and_the_nearest_larger_problem(gpu):
    gpu.kernel = lambda problem: TILED if 4 <= problem.n <= 8 else SMALL
    gpu.us = lambda problem: 32.0 if problem.n <= 8 else 4.0
    found = explain("128x8x128")
    assert rows(found.switches, "axis", "at", "kernel") == [("n", 3, SMALL), ("n", 9, SMALL)]
    assert rows(found.table, "option", "speedup")[1] == ("grow n to 9", 8)
    assert (found.tiles, found.waves, found.tile_efficiency) == (4, 1, 0.25)


def test_only_the_best_split_is_told_and_its_calls_are_added(gpu):
    gpu.us = lambda problem: problem.batch * (1.0 if problem.batch <= 40 else 10.0)
    table = explain("128x8x128", 100).table
    assert rows(table[table["option"].str.startswith("split")], "option", "us") == [("split the batch in 3", 100)]


def test_a_remedy_that_is_wrong_or_does_not_run_is_left_out(gpu):
    gpu.is_wrong = lambda problem, way: problem.layout != "NN"
    gpu.status = lambda problem: "refused" if problem.api == "gemm" else "ok"
    assert explain("128x8x128").table["option"].tolist() == ["default", f"algo {QUICK.text}", "workspace 256MiB"]


def test_the_terminal_shows_what_pays_and_names_the_rest(gpu, capsys):
    assert run(["explain", "5x5x5", "--batch", "1000"]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert text.startswith("5×5×5 f32 NN, batch 1000 (blas convention) on Fake GPU, cuBLAS 1.2.3")
    assert "generated kernel 1250 4.0×" in text
    assert "No gain from" in text


def test_what_cannot_be_explained(gpu):
    with pytest.raises(InputError, match="one problem"):
        explain("5x5x5", dtype="f32,f64")
    gpu.status = lambda problem: "refused"
    with pytest.raises(ExplorerError, match=r"does not run \(refused\): by rule"):
        explain("5x5x5")


def test_a_fused_gradient_is_held_against_the_unfused_pair():
    for epilogue in ("bgrada", "bgradb", "dgelu"):
        problem = Problem(64, 64, 512, dtype="bf16", layout="NT", epilogue=epilogue)
        assert offered(problem)["epilogue unfused"].calls == ((1, Trial(problem, Unfuse())),)


@pytest.mark.parametrize(
    ("batch", "options", "most"),
    [
        (1, {"api": "gemm"}, 1),
        (1, {"epilogue": "bgrada"}, 1),
        (1, {"epilogue": "bgradb"}, 1),
        (12, {"ldc": 768, "stride_c": 64}, 12),
        (8, {"ldc": 768, "stride_c": 64}, 12),
    ],
)
def test_no_batch_is_probed_that_the_call_cannot_have(gpu, batch, options, most):
    probed = set()
    gpu.kernel = lambda problem: probed.add(problem.batch) or TILED
    assert explain("64x32x512", batch, **options).table["us"].iloc[0] == 32 * batch
    assert probed == set(range(1, most + 1))


def test_a_packed_batch_has_room_for_the_largest_count():
    assert room_along(Problem(8, 8, 8, 3), "batch") == 2**31 - 1
