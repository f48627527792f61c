import csv
import io
import json
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from explorer import InputError, Problem, check_plan, load_plan, tune_plan
from explorer.candidates.recipes.unfuse import Unfuse
from explorer.candidates.small.source import Small
from explorer.cli.main import run
from explorer.model.algo import Algo
from explorer.model.measurements import Check, Offer, Several, Timing
from explorer.model.span import Span
from tests.fakes.tuning import FakeTuningDevice
from tests.fakes.worker import CHEAT, FAKE, QUICK, SLOW
from tests.made import rows

LARGE = "128x100x128"  # no kernel is generated for it
TUNE_COLUMNS = "m,n,k,batch,dtype,layout,count,default_us,best_us,floor_us,speedup,verdict"


@pytest.fixture(autouse=True)
def gpu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return FakeTuningDevice().install(monkeypatch)


def command(capsys, line):
    status = run(shlex.split(line))
    return status, *capsys.readouterr()


def picks(plan):
    return [entry.pick and entry.pick.candidate for entry in plan.stored.entries]


@pytest.mark.parametrize(
    ("share", "jitter", "min_gain", "verdict", "best_us"),
    [
        (0.97, 0, 2, "faster", 97),
        (0.99, 0, 2, "keep default", 100),
        (0.99, 0, 0.5, "faster", 99),
        (0.9, 0, 20, "keep default", 100),
        (0.9, 0.01, 2, "faster", 90),
        (0.9, 0.05, 2, "keep default", 100),
        (1.5, 0, 0, "keep default", 100),
    ],
)
def test_a_pick_must_beat_the_least_gain_and_the_noise(gpu, share, jitter, min_gain, verdict, best_us):
    gpu.shares, gpu.jitter = {QUICK: share}, jitter
    assert rows(tune_plan(shape=LARGE, min_gain=min_gain).table, "verdict", "best_us") == [(verdict, best_us)]


def test_a_wrong_candidate_is_never_picked(gpu):
    gpu.shares[CHEAT] = 0.45
    plan = tune_plan(shape=LARGE)
    assert picks(plan) == [QUICK]
    assert plan.table["reason"][0] == "1/0/1/0/0/0/0/0/0 was turned down (wrong: a fake fault)"


def test_a_wrong_candidate_far_ahead_does_not_hide_a_right_one(gpu):
    gpu.shares[CHEAT] = 0.1
    assert picks(tune_plan(shape=LARGE)) == [QUICK]


def test_the_samples_that_chose_a_winner_do_not_prove_it(gpu):
    gpu.shares, gpu.lucky = {QUICK: 1}, {QUICK: 0.5}
    assert rows(tune_plan(shape=LARGE).table, "verdict", "tried_speedup") == [("keep default", 1)]


def test_the_budget_goes_where_most_time_is_lost_and_a_larger_one_resumes(gpu):
    Path("shapes.csv").write_text("m,n,k,count\n128,100,128,1\n128,10,128,50\n128,200,128,1\n")
    table = tune_plan("shapes.csv", budget=2, ranges=False).table
    assert rows(table, "n", "verdict", "saved_us") == [(10, "faster", 250), (200, "faster", 100), (100, "not tuned", 0)]
    assert tune_plan("shapes.csv", budget=2, ranges=False).table.equals(table)
    assert picks(tune_plan("shapes.csv", budget=3, ranges=False)) == [QUICK] * 3
    assert [problem.n for problem in gpu.searched] == [10, 200, 100]


def test_ctrl_c_keeps_what_is_done_and_the_same_command_resumes(gpu, capsys):
    line, gpu.interrupt_at = f"tune --shape {LARGE} --tokens 1:3", 2
    status, _, error = command(capsys, line)
    assert (status, error.strip()) == (130, "explorer: interrupted; the same command resumes it")
    assert picks(load_plan("plan.json")) == [None, None, QUICK]
    gpu.interrupt_at = None
    assert command(capsys, line)[0] == 0
    assert [problem.n for problem in gpu.searched] == [3, 2, 1]


def test_problems_are_added_to_a_plan():
    tune_plan(shape=LARGE)
    assert rows(tune_plan(shape="128x7x128").table, "n", "best_us") == [(100, 50), (7, 3.5)]


@pytest.mark.parametrize(("status", "later"), [("skipped", "faster"), ("lost", "faster"), ("refused", "refused")])
def test_a_default_call_that_does_not_run_is_a_row_and_a_passing_cause_is_tried_again(gpu, capsys, status, later):
    gpu.status = lambda problem: status
    exit_status, text, _ = command(capsys, f"tune --shape {LARGE}")
    assert (exit_status, "128×100×128 f32 NN: by rule." in text) == (0, True)
    assert rows(load_plan("plan.json").table, "verdict") == [(status,)]
    gpu.status = lambda problem: "ok"
    assert rows(tune_plan(shape=LARGE).table, "verdict") == [(later,)]


def test_a_plan_of_other_rules_or_another_gpu_is_left_alone(gpu):
    tune_plan(shape=LARGE)
    before = Path("plan.json").read_bytes()
    with pytest.raises(InputError, match="tuned under other rules"):
        tune_plan(shape="8x8x8", cache="hot")
    gpu.environment = replace(FAKE, gpu="Other")
    with pytest.raises(InputError, match=r"tuned elsewhere \(this is gpu Other, not Fake GPU\)"):
        tune_plan(shape="8x8x8")
    assert Path("plan.json").read_bytes() == before


@pytest.mark.parametrize("text", ["", "my notes", '{"hidden_size": 4096}', "[]"])
def test_a_file_that_is_no_plan_is_never_overwritten(capsys, text):
    Path("plan.json").write_text(text)
    status, _, error = command(capsys, f"tune --shape {LARGE}")
    assert (status, "is no plan" in error, Path("plan.json").read_text()) == (2, True, text)


def test_a_place_that_cannot_be_written_costs_no_tuning(gpu, capsys):
    Path("file").touch()
    status, _, error = command(capsys, f"tune --shape {LARGE} --out file/plan.json")
    assert (status, "cannot write file/plan.json" in error, gpu.searched) == (1, True, [])


def test_a_known_fault_is_never_launched(gpu):
    faulty = Algo(66, splitk=2, reduction=2)
    gpu.environment, gpu.shares[faulty] = replace(FAKE, cublaslt_version="13.1.0"), 0.1
    assert picks(tune_plan(shape="128x100x129")) == [QUICK]
    assert (faulty in gpu.launched, QUICK in gpu.launched) == (False, True)
    assert picks(tune_plan(shape=LARGE)) == [QUICK, faulty]


def test_a_problem_whose_algo_the_program_reuses_keeps_the_default_and_joins_no_range(gpu):
    assert picks(tune_plan(shape=LARGE)) == [QUICK]
    Path("shapes.csv").write_text("m,n,k,lends_algo\n128,100,128,True\n128,104,128,False\n")
    for _ in range(2):
        table = tune_plan("shapes.csv").table
        assert sorted(rows(table[~table["ranged"]], "n", "verdict")) == [(100, "keep default"), (104, "faster")]


def test_no_split_k(gpu, capsys):
    gpu.shares[Algo(55, splitk=4, reduction=2)] = 0.1
    assert command(capsys, f"tune --shape {LARGE} --no-split-k --no-emulation")[0] == 0
    assert gpu.launched == {None, QUICK, SLOW}


@pytest.mark.parametrize(
    ("change", "bits"),
    [(False, "the bits stay the same at every size"), (True, "the bits still differ at 1 of 2 sizes")],
)
def test_one_algo_serves_the_axis_and_tells_its_cost(gpu, change, bits):
    gpu.shares = {QUICK: lambda x: 0.5 if x.n == 10 else 1.0, SLOW: lambda x: 1.1 if x.n == 10 else 0.5}
    gpu.bits_change = change
    plan = tune_plan(shape=LARGE, tokens="10,30", one_algo=True)
    assert picks(plan) == [SLOW, SLOW]
    assert plan.notes == [
        f"One algo, {SLOW.text}, for 128×10×128 to 128×30×128 f32 NN: "
        f"-35.0% time against the default, +30.0% against a pick a size; {bits}."
    ]
    assert check_plan("plan.json")["verdict"].tolist() == ["holds", "holds"]


def test_a_size_that_is_added_to_an_axis_shares_its_algo(gpu):
    gpu.shares = {QUICK: 0.5, SLOW: lambda x: 0.1 if x.n == 100 else 0.9}
    assert picks(tune_plan(shape=LARGE, tokens="1,2", one_algo=True)) == [QUICK] * 2
    plan = tune_plan(shape=LARGE, one_algo=True)
    assert picks(plan) == [SLOW] * 3
    assert [note.partition(":")[0] for note in plan.notes] == [
        f"One algo, {SLOW.text}, for 128×1×128 to 128×100×128 f32 NN"
    ]


def test_an_axis_that_no_algo_serves_keeps_the_default(gpu):
    gpu.shares, gpu.is_valid = {QUICK: 0.5, SLOW: 0.5}, lambda problem, algo: (algo == QUICK) == (problem.n == 1)
    for _ in range(2):
        plan = tune_plan(shape=LARGE, tokens="1,2", one_algo=True)
        assert picks(plan) == [None, None]
        assert plan.notes == [
            "No algo that was tried serves all of 128×1×128 to 128×2×128 f32 NN, so those keep the default call."
        ]


def test_a_generated_pick_holds_for_the_batch_counts_at_which_it_wins():
    plan = tune_plan(shape="5x5x5", batch=1000)
    assert rows(plan.table, "candidate", "speedup", "batch_from", "batch_to") == [("generated", 4, 250, 4000)]
    assert plan.stored.entries[0].cublas_pick(0.02).candidate == QUICK


def test_a_generated_range_stops_before_a_wrong_result(gpu):
    gpu.is_wrong = lambda problem, way: problem.batch > 1000
    assert rows(tune_plan(shape="5x5x5", batch=1000).table, "batch_from", "batch_to") == [(250, 1000)]


def test_only_cublas_compiles_nothing(gpu):
    assert picks(tune_plan(shape="5x5x5", batch=1000, only="cublas")) == [QUICK]
    assert gpu.launched == {None, QUICK, SLOW}


@pytest.mark.parametrize(
    ("flags", "problems"),
    [
        ("--shape 70x80x90 --shape 70x80x90 --shape 71x80x90", [Problem(70, 80, 90), Problem(71, 80, 90)]),
        ("--shape 70x80x90 --batch 2,3", [Problem(70, 80, 90, 2), Problem(70, 80, 90, 3)]),
        ("--shape 70x80x90 --tokens 1,16", [Problem(70, 1, 90), Problem(70, 16, 90)]),
        ("--shape 70x80x90 --convention torch --layout NT", [Problem(80, 70, 90, layout="TN")]),
        ("--shape 70x80x90 --convention torch --tokens 16", [Problem(80, 16, 90)]),
        ("shapes.csv --dtype bf16", [Problem(70, 80, 90, dtype="bf16")]),
        ("shapes.csv --convention torch --shape 99x99x99", [Problem(99, 99, 99), Problem(80, 70, 90)]),
    ],
)
def test_what_is_asked_for_is_what_is_tuned(capsys, flags, problems):
    Path("shapes.csv").write_text("m,n,k\n70,80,90\n")
    assert command(capsys, f"tune {flags}")[0] == 0
    assert [entry.problem for entry in load_plan("plan.json").stored.entries] == problems


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        ("", "nothing to tune"),
        ("--shape 5x5", "5x5"),
        ("--shape 5x5x5 --budget -1", "must be 0 or more"),
        ("--shape 5x5x5 --min-gain nan", "must be 0 or more"),
        ("--shape 5x5x5 --only triton", "unknown kind of candidate"),
        ("--shape 5x5x5 --batch 1:30000 --no-ranges", "at most 20,000"),
        ("--shape 5x5x5 --out .", "is not a plan file"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(capsys, flags, why):
    status, text, error = command(capsys, f"tune {flags}")
    assert (status, text, error.count("\n"), list(Path().iterdir())) == (2, "", 1, [])
    assert why in error


def test_csv_and_json_hold_the_data_alone(capsys):
    _, text, notes = command(capsys, f"tune --shape {LARGE} --format csv")
    (row,) = csv.DictReader(io.StringIO(text))
    assert ",".join(row[name] for name in TUNE_COLUMNS.split(",")) == "128,100,128,1,f32,NN,1,100,50,0.056,2,faster"
    assert "Picks for 1 of 1 problem. Predicted GEMM time, weighted by count, cold: 100 → 50.0 µs (-50.0%)." in notes
    assert json.loads(command(capsys, f"tune --shape {LARGE} --format json")[1])[0]["speedup"] == 2


def test_problems_of_one_shape_can_be_told_apart(gpu, capsys):
    gpu.shares = {SLOW: 3}
    text = command(capsys, f"tune --shape {LARGE} --beta 0,1")[1]
    assert text.splitlines()[1].split()[:4] == ["m×n×k", "type", "beta", "count"]
    assert "100 → 100" not in text
    assert "200 → 200 µs (+0.0%)" in text


@pytest.mark.parametrize(
    ("share", "wrong", "verdict", "status"),
    [(0.6, False, "holds", 0), (1.005, False, "no gain", 0), (1.05, False, "slower", 3), (0.5, True, "wrong", 3)],
)
def test_check(gpu, capsys, share, wrong, verdict, status):
    tune_plan(shape=LARGE)
    gpu.shares, gpu.is_wrong = {QUICK: share}, lambda *_: wrong
    found, text, _ = command(capsys, "check plan.json")
    assert (found, text.splitlines()[-1]) == (status, f"1 pick: 1 {verdict}.")


def test_check_verifies_both_ends_of_a_range(gpu):
    tune_plan(shape="5x5x5", batch=1000)
    gpu.is_wrong = lambda problem, way: problem.batch == 4000 and isinstance(way, Small)
    assert rows(check_plan("plan.json"), "verdict", "reason") == [("wrong", "a fake fault"), ("holds", "")]


def test_check_on_another_library_says_so_and_launches_no_known_fault(gpu, capsys):
    gpu.shares = {Algo(66, splitk=2, reduction=2): 0.5}
    tune_plan(shape="128x100x129")
    gpu.environment, gpu.launched = replace(FAKE, cublaslt_version="13.1.0"), set()
    status, text, notes = command(capsys, "check plan.json --format json")
    assert (status, json.loads(text)[0]["verdict"], gpu.launched) == (3, "refused", set())
    assert "tuned elsewhere (this is cublaslt_version 13.1.0, not 1.2.3)" in notes


def test_check_of_a_plan_without_picks(capsys):
    tune_plan(shape=LARGE, budget=0)
    assert command(capsys, "check plan.json") == (0, "The plan has no pick.\n", "")


@pytest.mark.parametrize("line", ["tune --shape 5x5x5 --out new.json", "explain 5x5x5", "check plan.json"])
def test_no_driver_is_one_clear_line(monkeypatch, capsys, line):
    tune_plan(shape=LARGE)
    monkeypatch.setattr("explorer.api.devices.has_driver", lambda: False)
    assert command(capsys, line) == (1, "", "explorer: this needs a GPU, and there is no NVIDIA driver\n")
    assert not Path("new.json").exists()


def test_a_race_that_one_candidate_takes_down_does_not_lose_the_others(gpu):
    crashes, race = Algo(7), gpu.time_interleaved
    gpu.shares = {crashes: 0.45, QUICK: 0.5}
    lost = Timing(status="lost", reason="the worker died")
    gpu.time_interleaved = lambda problem, ways, *rest: (
        [lost] * len(ways) if crashes in ways else race(problem, ways, *rest)
    )
    plan = tune_plan(shape=LARGE)
    assert picks(plan) == [QUICK]
    assert f"{crashes.text} was turned down (lost: the worker died)" in plan.table["reason"][0]


LOST = {"status": "lost", "reason": "the worker died"}
SHORT = {"status": "skipped", "reason": "its operands need 90 GiB"}


@pytest.mark.parametrize("failure", [LOST, SHORT])
@pytest.mark.parametrize("one_algo", [False, True])
@pytest.mark.parametrize(
    ("method", "failing"),
    [
        ("offer", lambda x: lambda problem: Offer(**x)),
        ("accepts", lambda x: lambda problem, algos: Several(**x)),
        ("time_roughly", lambda x: lambda trials, *_: [Timing(**x)] * len(trials)),
        ("time_interleaved", lambda x: lambda problem, candidates, *_: [Timing(**x)] * len(candidates)),
        ("verify", lambda x: lambda trials: iter([Check(**x)] * len(trials))),
    ],
)
def test_a_search_that_failed_is_not_tuned_and_is_tried_again(gpu, capsys, method, failing, failure, one_algo):
    line = f"tune --shape {LARGE} --tokens 1,2" + (" --one-algo" if one_algo else "")
    setattr(gpu, method, failing(failure))
    text = command(capsys, line)[1]
    assert "The search failed for 2 problems; the same command tries again." in text
    assert "budget" not in text
    assert all(
        x.verdict == "not tuned" and failure["reason"] in x.reason for x in load_plan("plan.json").stored.entries
    )
    delattr(gpu, method)
    command(capsys, line)
    assert picks(load_plan("plan.json")) == [QUICK] * 2


def test_a_failed_search_for_one_algo_is_tried_again(gpu):
    tune_plan(shape=LARGE, tokens="1", one_algo=True)
    race = gpu.time_interleaved
    gpu.time_interleaved = lambda problem, *rest: (
        [Timing(**LOST)] * len(rest[0]) if problem.n == 1 else race(problem, *rest)
    )
    assert set(tune_plan(shape=LARGE, tokens="1,2", one_algo=True).table["verdict"]) == {"not tuned"}
    del gpu.time_interleaved
    assert set(tune_plan(shape=LARGE, tokens="1,2", one_algo=True).table["verdict"]) == {"one algo"}


def test_a_noisy_kernel_does_not_hide_a_proven_algo(gpu):
    gpu.shares, gpu.generated, gpu.jitter = {QUICK: 0.9}, 0.8, lambda way: 0.2 if isinstance(way, Small) else 0
    assert rows(tune_plan(shape="5x5x5", batch=1000).table, "verdict", "candidate") == [("faster", "algo")]


def test_a_pedantic_problem_gets_no_generated_kernel(gpu):
    assert picks(tune_plan(shape="5x5x5", batch=1000, compute="f32-pedantic", epilogue="none,bias")) == [QUICK] * 2
    assert gpu.launched == {None, QUICK, SLOW}


def test_an_unfused_epilogue_can_be_a_pick_and_rounds_a_narrow_result_once(gpu):
    gpu.others = 0.2
    plan = tune_plan(shape=LARGE, dtype="f32,bf16", epilogue="bias")
    assert picks(plan) == [Unfuse(False, algo=QUICK), Unfuse(True, algo=QUICK)]
    assert plan.table["candidate"].tolist() == ["recipe"] * 2


def test_a_range_stops_short_of_a_count_that_was_tuned_and_keeps_the_default(gpu):
    gpu.shares, gpu.generated = {}, lambda problem: 2 if problem.batch == 5000 else 0.25
    assert tune_plan(shape="5x5x5", batch=1000).stored.entries[0].span == Span("batch", 15, 64_000)
    entries = tune_plan(shape="5x5x5", batch=5000).stored.entries
    assert [(entry.verdict, entry.span) for entry in entries] == [
        ("faster", Span("batch", 15, 4000)),
        ("keep default", None),
    ]


@pytest.mark.parametrize(("room", "most"), [(1000, 1000), (5000, 4000)])
def test_a_range_ends_before_interleaved_outputs_would_overlap(gpu, room, most):
    gpu.generated = 0.25
    (entry,) = tune_plan(shape="5x5x5", batch=1000, ldc=5 * room, stride_c=5).stored.entries
    assert (entry.verdict, entry.span) == ("faster", Span("batch", 15, most))
