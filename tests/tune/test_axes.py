"""Whole axes through the tuner, on a GPU whose default call has cliffs by rule."""

import math
from pathlib import Path

import pytest

from explorer import InputError, check_plan, load_plan, tune_plan
from explorer.candidates.pipelined.kinds import Unaligned
from explorer.candidates.recipes.pad import Pad
from explorer.cli.main import run
from explorer.model.algo import Algo
from explorer.plans.values import CUT_SHORT, WORDING
from tests.fakes.tuning import FakeTuningDevice
from tests.fakes.worker import QUICK, SMALL, TILED
from tests.made import rows

WEIGHTS = {"shape": "1024x1x1024", "dtype": "bf16", "layout": "TN", "only": "cublas"}
WIDE = Algo(55, tile=9)


def default_us(problem):
    return (30 + problem.n / 8) * (2 if 100 <= problem.n <= 300 else 1)


@pytest.fixture(autouse=True)
def gpu(tmp_path, monkeypatch):
    """The default has a slow kernel from 100 to 300, which QUICK avoids."""
    monkeypatch.chdir(tmp_path)
    device = FakeTuningDevice().install(monkeypatch)
    device.us, device.kernel = default_us, lambda problem: SMALL if 100 <= problem.n <= 300 else TILED
    device.shares = {QUICK: lambda problem: 1.1 * (30 + problem.n / 8) / default_us(problem)}
    return device


def ranges(plan):
    entries = sorted((entry for entry in plan.stored.entries if entry.span), key=lambda entry: entry.span.first)
    return [(entry.span.first, entry.span.last, entry.pick and entry.pick.candidate) for entry in entries]


def test_a_pick_serves_exactly_the_sizes_at_which_it_gains(gpu):
    plan = tune_plan(**WEIGHTS, tokens="1:512")
    assert ranges(plan) == [(1, 99, None), (100, 300, QUICK), (301, 512, None)]
    assert rows(plan.table, "n_from", "n_to", "count", "verdict")[0] == (100, 300, 201, "faster")
    assert plan.table["speedup"][0] == pytest.approx(2 / 1.1, abs=0.001)
    assert {99, 100, 300, 301} <= {each.size for entry in plan.stored.entries for each in entry.times}
    assert load_plan("plan.json").stored == plan.stored


def test_each_winner_serves_its_own_side_of_where_they_cross(gpu):
    gpu.us, gpu.kernel = lambda problem: 400.0, lambda problem: TILED
    gpu.shares = {QUICK: lambda x: 0.1 * math.ceil(x.n / 72), WIDE: lambda x: 0.25 * math.ceil(x.n / 600)}
    assert ranges(tune_plan(**WEIGHTS, tokens="1:512")) == [(1, 144, QUICK), (145, 512, WIDE)]


def test_a_pick_never_serves_a_size_where_the_default_has_a_fast_kernel(gpu):
    gpu.kernel = lambda problem: TILED if problem.n % 64 == 37 else SMALL
    gpu.us = lambda problem: 50.0 if problem.n % 64 == 37 else 100.0
    gpu.shares = {QUICK: lambda problem: 70 / gpu.us(problem)}
    kept = [(first, last) for first, last, pick in ranges(tune_plan(**WEIGHTS, tokens="1:512")) if not pick]
    assert kept == [(size, size) for size in range(37, 512, 64)]


def test_a_size_that_the_library_refuses_is_cut_out(gpu):
    gpu.is_valid = lambda problem, algo: problem.n != 203
    served = [size for a, b, pick in ranges(tune_plan(**WEIGHTS, tokens="1:512")) if pick for size in range(a, b + 1)]
    assert served == [size for size in range(100, 301) if size != 203]


def test_a_known_fault_is_avoided_at_every_size(gpu, monkeypatch):
    monkeypatch.setattr("explorer.tune.tuner.fault_in", lambda problem, *_: "a fault" * (problem.n == 171))
    assert [x[:2] for x in ranges(tune_plan(**WEIGHTS, tokens="1:512")) if x[2]] == [(100, 170), (172, 300)]


def test_what_is_wrong_at_odd_sizes_serves_none(gpu):
    gpu.is_wrong = lambda problem, way: problem.n % 2 == 1
    assert ranges(tune_plan(**WEIGHTS, tokens="1:512")) == [(1, 512, None)]


def test_a_plan_for_10000_sizes_is_small_and_takes_few_searches(gpu):
    plan = tune_plan(**WEIGHTS, tokens="1:10000")
    assert ranges(plan)[1:] == [(100, 300, QUICK), (301, 10_000, None)]
    assert Path("plan.json").stat().st_size < 10_000
    assert len(gpu.searched) <= 24


def test_a_finished_axis_is_not_tuned_again_and_a_longer_one_adds_only_the_rest(gpu):
    first = ranges(tune_plan(**WEIGHTS, tokens="1:200"))
    gpu.searched.clear()
    assert ranges(tune_plan(**WEIGHTS, tokens="1:200")) == first
    assert not gpu.searched
    assert ranges(tune_plan(**WEIGHTS, tokens="1:400")) == [*first, (201, 300, QUICK), (301, 400, None)]
    assert min(problem.n for problem in gpu.searched) > 200


def test_a_short_budget_gives_proven_ranges_and_a_larger_one_goes_on(gpu, capsys):
    short = tune_plan(**WEIGHTS, tokens="1:512", budget=1.2)
    assert (set(short.table["reason"]), len(gpu.searched)) == ({WORDING[CUT_SHORT]}, 1)
    assert [100 <= first < 200 < last <= 300 for first, last, pick in ranges(short) if pick] == [True]
    whole = tune_plan(**WEIGHTS, tokens="1:512")
    assert (set(whole.table["reason"]), ranges(whole)[1]) == ({""}, (100, 300, QUICK))


def test_the_budget_goes_first_to_the_axis_that_loses_most(gpu):
    gpu.us = lambda problem: default_us(problem) * (9 if problem.m == 2048 else 1)
    table = tune_plan(**WEIGHTS | {"shape": ["1024x1x1024", "2048x1x1024"]}, tokens="1:512", budget=0.5).table
    assert {problem.m for problem in gpu.searched} == {2048}
    assert rows(table[table["m"] == 1024], "verdict", "n_from", "n_to") == [("not tuned", 1, 512)]


def recording(name, *sizes):
    lines = "".join(f"1024,{n},1024,bf16,TN,5\n" for n in sizes)
    Path(name).write_text(f"m,n,k,dtype,layout,count\n{lines}")
    return name


def test_a_recordings_sizes_get_what_lies_between_and_beyond_and_misses_extend_it(gpu, capsys):
    assert run(["tune", recording("shapes.csv", 37, 38, 120), "--only", "cublas"]) == 0
    assert "1024×n×1024 bf16 TN, n 18 to 240: 1 pick for 141 of 223 sizes" in " ".join(capsys.readouterr().out.split())
    assert ranges(load_plan("plan.json")) == [(18, 99, None), (100, 240, QUICK)]
    extended = tune_plan(recording("misses.csv", 260), only="cublas")
    assert ranges(extended)[2:] == [(241, 300, QUICK), (301, 520, None)]


def test_many_sizes_are_only_an_axis_and_keep_their_counts():
    plan = tune_plan(recording("shapes.csv", *range(90, 130, 2)), only="cublas")
    assert sorted(rows(plan.table, "n_from", "n_to", "count")) == [(45, 99, 25), (100, 256, 75)]


def test_a_long_table_shows_an_axis_as_one_row(gpu, capsys):
    gpu.is_valid = lambda problem, algo: problem.n % 10 != 5
    assert run(["tune", recording("shapes.csv", *range(90, 170, 10)), "--only", "cublas"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(load_plan("plan.json").table) > 20
    before, after = (sum(30 + n / 8 for n in range(100, 170, 10)) * share + 41.25 for share in (2, 1.1))
    assert lines[3].split()[:6] == [
        "1024×(45–320)×1024",
        "bf16",
        "TN",
        "40",
        f"{before / 8:.1f}",
        f"{before / after:.3f}×",
    ]
    assert "Picks for 1 of 1 problem." in lines[-3]


def test_a_few_unrelated_layers_are_no_axis():
    assert not tune_plan(recording("shapes.csv", 128, 896, 4864, 151665), only="cublas").table["ranged"].any()


def test_the_first_search_is_where_the_recorded_calls_are(gpu):
    rare = "".join(f"1024,{n},1024,bf16,TN,1\n" for n in range(141, 2000, 97))
    Path("shapes.csv").write_text(f"m,n,k,dtype,layout,count\n1024,8,1024,bf16,TN,9000\n{rare}")
    tune_plan("shapes.csv", only="cublas")
    assert gpu.searched[0].n == 8


def test_k_is_an_axis_and_each_alignment_of_it_has_its_own_ranges(gpu):
    gpu.us = lambda problem: 10.0 if problem.k % 8 == 0 else 30.0
    gpu.shares = {QUICK: lambda problem: 12 / gpu.us(problem)}
    Path("shapes.csv").write_text("m,n,k,dtype\n" + "".join(f"256,256,{k},f16\n" for k in range(100, 201)))
    entries = tune_plan("shapes.csv", only="cublas").stored.entries
    served = sorted(size for entry in entries if entry.pick for size in entry.span.sizes)
    assert (served, len(entries)) == ([k for k in range(50, 401) if k % 8], 4)


def test_a_pick_that_loses_at_odd_sizes_does_not_serve_them(gpu):
    gpu.us, gpu.kernel = lambda problem: 100.0, lambda problem: TILED
    gpu.shares = {QUICK: lambda problem: 1.2 if problem.n % 2 and problem.n > 130 else 0.9}
    plan = tune_plan(shape="512x1x512", layout="NT", tokens="100:300", only="cublas")
    served = {size for first, last, pick in ranges(plan) if pick for size in range(first, last + 1)}
    assert served >= set(range(100, 129))
    assert served.isdisjoint(range(131, 300, 2))


def test_after_one_search_another_kinds_runner_up_serves_where_the_winner_is_slow(gpu):
    gpu.us, gpu.kernel, gpu.shares = lambda problem: 400.0, lambda problem: TILED, {QUICK: 1}
    gpu.pipelined, gpu.others = 0.35, lambda x, way: 2 if not isinstance(way, Pad) else 0.3 if x.n < 200 else 0.6
    plan = tune_plan(shape="1001x1x1024", dtype="bf16", layout="TN", tokens="64:512", budget=1.2)
    assert {problem.n for problem in gpu.searched} == {64}
    assert [type(pick) for *_, pick in ranges(plan)] == [Pad, Unaligned]


def test_sizes_that_vary_together_are_one_axis(gpu):
    gpu.shares = {QUICK: 0.5}
    Path("shapes.csv").write_text("m,n,k,batch\n" + "".join(f"{x},{x},64,12\n" for x in (37, 50, 91)))
    (entry,) = tune_plan("shapes.csv", only="cublas").stored.entries
    assert (entry.title, entry.pick.candidate) == ("m×n×64 f32 NN batch 12, n 18 to 182, with m = n", QUICK)
    assert load_plan("plan.json").stored.entries == (entry,)


@pytest.mark.parametrize("given", [{"ranges": False}, {"one_algo": True}])
def test_without_ranges_each_size_is_tuned_alone(given):
    table = tune_plan(recording("shapes.csv", 37, 200), only="cublas", **given).table
    assert sorted(rows(table, "n", "ranged")) == [(37, False), (200, False)]


def test_a_few_sizes_that_are_asked_for_stay_alone():
    assert not tune_plan(**WEIGHTS, tokens="1,16,200").table["ranged"].any()


def test_tokens_give_a_files_problems_an_axis():
    plan = tune_plan(recording("shapes.csv", 37), tokens="1:128", only="cublas")
    assert ranges(plan) == [(1, 99, None), (100, 128, QUICK)]


def test_batch_counts_are_for_a_files_batched_problems(gpu):
    with pytest.raises(InputError, match="--batch is for batched problems, and the files hold none"):
        tune_plan(recording("shapes.csv", 37), batch="1:100")
    Path("both.csv").write_text("m,n,k,batch\n256,256,256,1\n256,128,256,9\n")
    table = tune_plan("both.csv", batch="1:100", only="cublas").table
    assert rows(table[table["ranged"]], "n", "batch_from", "batch_to") == [(128, 1, 100)]


def test_a_models_layers_each_get_the_token_axis():
    config = '{"hidden_size": 512, "intermediate_size": 1024, "num_attention_heads": 8, "num_hidden_layers": 2'
    Path("config.json").write_text(config + ', "vocab_size": 4000, "model_type": "llama"}')
    table = tune_plan("config.json", tokens="1:4096", only="cublas").table
    assert set(rows(table[table["verdict"] == "faster"], "n_from", "n_to")) == {(100, 300)}
    assert (table["ranged"].all(), len(table), table["n_to"].max()) == (True, 12, 4096)


def test_a_run_gives_its_axes(gpu):
    gpu.us, gpu.kernel = lambda problem: 3 + problem.batch / 100, lambda problem: TILED
    gpu.shares, gpu.generated = {QUICK: 1}, lambda problem: (3 + problem.batch / 1000) / gpu.us(problem)
    table = tune_plan("bundled").table
    picked = table[table["verdict"] == "faster"]
    assert sorted(rows(picked, "m", "candidate", "batch_to")) == [(dim, "generated", 10**6) for dim in (5, 10, 20)]
    assert picked["batch_from"].between(4, 10).all()
    with pytest.raises(InputError, match="is a sweep, which has its own sizes"):
        tune_plan("bundled", dtype="f64")


def test_a_leading_dimension_that_is_too_small_for_the_axis_is_named():
    with pytest.raises(InputError, match="ldb is 100, but B is stored with 512 rows"):
        tune_plan(shape="64x1x64", layout="NT", ldb=100, tokens="1:512")
    assert not Path("plan.json").exists()


def test_check_verifies_both_ends_of_a_range(gpu):
    tune_plan(**WEIGHTS, tokens="1:512")
    assert check_plan("plan.json")["verdict"].tolist() == ["holds"]
    gpu.is_wrong = lambda problem, way: problem.n == 300
    assert check_plan("plan.json")["verdict"].tolist() == ["wrong"]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"first": 100', '"first": 299', "its range does not hold its problem"),
        ('"last": 300', '"last": 3000000000', "its range does not hold its problem"),
        ('"axis": "n", "first": 100', '"axis": "alpha", "first": 100', "axis"),
        ('"times": [[100,', '"times": [[299,', "missing or out of order"),
    ],
)
def test_a_damaged_range_is_named(old, new, words):
    path = tune_plan(**WEIGHTS, tokens="1:512").path
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=words):
        load_plan(path)
