"""`bench` and `speedup` on the fake libraries, where a default call takes 4 ms and a pick 1 ms."""

import json
import shlex
import signal
import subprocess
import sys
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import pytest
from rich.console import Console

import explorer
from explorer.api.trials import Program, Trial, start_of_run_s
from explorer.bench.in_place import Look
from explorer.bench.result import Benchmark, Times
from explorer.bench.window import Window
from explorer.cli.main import run
from explorer.plans.file import write_plan
from explorer.report.bench import print_benchmark
from tests.fakes.arrays import stored_of
from tests.fakes.tuning import FakeTuningDevice
from tests.fakes.worker import QUICK
from tests.native.programs import EXPLORER, GRAPHS, PLAIN, client_of, environment

CALLS = "for _ in range(30): client.classic('cublasSgemm_v2')"
# Its figure is the fake GPU's own clock, so the gain is exact.
TIMED = f"{CALLS}\nprint('took 1 us; took', client.driver.fake_get(b'gpu_us'), 'us')"
SAVES_AND_EXITS = "signal.signal(2, lambda *_: sys.exit(0)); os.kill(os.getppid(), 2); time.sleep(30)"
METRIC = r"took (\d+) us"


@pytest.fixture(autouse=True)
def gpu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in environment(FAKE_classic_us="4000", FAKE_lt_us="1000", TMPDIR=str(tmp_path)).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("explorer.api.benchmark.has_driver", lambda: True)
    monkeypatch.setattr("explorer.api.benchmark.start_of_run_s", lambda _: 0.25)
    write_plan(stored_of(PLAIN), Path("plan.json"))
    device = FakeTuningDevice().install(monkeypatch)
    device.us = lambda problem: 4000.0
    return device


def command(capsys, *words):
    status = run([str(word) for word in words])
    out, err = capsys.readouterr()
    return status, out, " ".join(err.split())


def counting_runs(scenario, **at_run):
    """A program that notes each of its runs, and does something more in some."""
    more = "".join(f"if number == {int(name[1:])}: {what}\n" for name, what in at_run.items())
    count = "import os, signal, time\nopen('runs', 'a').write('.')\nnumber = os.path.getsize('runs')\n"
    return client_of(f"{count}{scenario}\n{more}")


def test_bench_gives_the_programs_own_gain_and_each_picks(capsys):
    status, out, err = command(
        capsys, "bench", "--plan", "plan.json", "--metric", METRIC, "--format", "json", *client_of(TIMED)
    )
    found = json.loads(out)
    assert (status, found["verdict"], found["runs"], found["worst_error"]) == (0, "faster", 3, 0)
    assert [found[name] for name in ("low", "speedup", "high")] == pytest.approx([4, 4, 4])
    assert 0 < found["gemm_share"] <= 1.05
    (pick,) = found["picks"]
    assert (pick["calls"], pick["checked"], pick["predicted"], pick["measured"]) == (30, 3, 2, pytest.approx(4))
    assert err.startswith("explorer: The program will run up to 21 times")
    assert err.endswith("The program is faster under the plan: 4.00×, over 3 runs on each side.")
    logs = sorted(Path(found["logs"]).iterdir(), key=lambda path: path.stat().st_mtime_ns)
    order = ["check", "1-without", "1-with", "2-with", "2-without", "3-without", "3-with"]
    assert [log.stem.removesuffix("-plan") for log in logs] == order


def test_without_a_metric_the_time_before_the_first_gemm_is_left_out():
    found = explorer.bench_plan("plan.json", client_of(f"import time; time.sleep(0.3)\n{CALLS}"), runs=2)
    assert found.interval == found.gemms.interval
    assert found.gemms.without >= 29 * 0.004
    assert found.gemms.without + 0.3 < found.process.without


@pytest.mark.parametrize(("start_s", "said"), [(100, "with 100 s for the start"), (None, "without the start")])
def test_the_whole_process_counts_the_start_of_explorer_run(monkeypatch, capsys, start_s, said):
    monkeypatch.setattr("explorer.api.benchmark.start_of_run_s", lambda _: start_s)
    _, out, err = command(capsys, "bench", "--plan", "plan.json", "--runs", 2, "--format", "json", *client_of(CALLS))
    found = json.loads(out)
    assert (found["start_s"], said in err) == (start_s, True)
    assert [(without > 100, planned > 100) for without, planned in found["process_s"]["pairs"]] == [
        (0, bool(start_s))
    ] * 2


def test_the_start_of_explorer_run_is_timed_whatever_the_plans_name_and_the_folder_hold():
    Path("explorer.py").touch()
    assert start_of_run_s(Path("plan.json").rename("--a plan")) > 0
    assert start_of_run_s(Path("plan.json")) is None


@pytest.mark.parametrize(("runs", "run_s", "made"), [(None, 1, 10), (None, 15, 5), (None, 600, 3), (4, 600, 4)])
def test_unclear_runs_of_a_long_program_end_sooner_unless_their_number_is_given(monkeypatch, runs, run_s, made):
    figures = cycle([1, 2])  # since the order alternates, each side wins every other pair
    monkeypatch.setattr(Program, "run", lambda *_: Trial(run_s, Window(1), next(figures), [], []))
    found = explorer.bench_plan("plan.json", ["program"], runs=runs, metric=METRIC)
    assert (found.verdict, found.runs) == ("unclear", made)


@pytest.mark.parametrize("is_served", [False, True])
def test_loading_the_plan_counts_and_is_taken_for_start_up_too_if_it_serves_no_call(monkeypatch, is_served):
    write_plan(stored_of(PLAIN if is_served else replace(PLAIN, m=64)), Path("plan.json"))
    monkeypatch.setenv("FAKE_load_us", "700000")
    found = explorer.bench_plan("plan.json", client_of(CALLS), runs=2)
    assert found.gemms.planned > 0.7
    left_out = [whole[1] - rest[1] > 0.7 for whole, rest in zip(*found.gemms, strict=False)]
    assert left_out == ([] if is_served else [True, True])
    print_benchmark(console := Console(width=200, record=True), found)
    assert ("s load the plan's kernels" in console.export_text()) != is_served


def test_a_pick_that_is_wrong_in_the_program_is_taken_out_and_the_program_gets_the_defaults_result(capsys, monkeypatch):
    monkeypatch.setenv("FAKE_differs", "1")
    status, out, _ = command(capsys, "bench", "--plan", "plan.json", "--runs", 2, *client_of(CALLS))
    assert (status, "Not timed" in out) == (3, False)
    assert "The pick for 8×4×16 f32 NN is taken out of the plan: 1 output lay beyond" in " ".join(out.split())
    (entry,) = explorer.load_plan("plan.json").stored.entries
    assert (entry.pick, entry.reason) == (None, "wrong_in_program")


@pytest.mark.parametrize(
    ("scenario", "said"),
    [
        ("print('last words'); sys.exit(5)", "the program ended with status 5. Its output is in"),
        (
            f"{CALLS}\nprint('last words'); sys.exit(5 * ('EXPLORER_PLAN' in __import__('os').environ))",
            "with status 5 under the plan, and with status 0 without it",
        ),
    ],
)
def test_a_program_that_fails_stops_it_with_its_last_lines(capsys, scenario, said):
    status, out, err = command(capsys, "bench", "--plan", "plan.json", *client_of(scenario))
    assert (status, out, said in err, "| last words" in err) == (1, "", True, True)
    assert Path(err.split()[-1]).read_text() == "last words\n"


@pytest.mark.parametrize(
    ("flags", "said", "runs"),
    [
        (["--metric", r"lasted (\d+)"], "--metric matches nothing", 1),
        (["--metric", r"(took) \d+"], "--metric found 'took'", 1),
        (["--metric", r"took \d+"], "--metric needs a group", 0),
        (["--metric", "took ("], "--metric is no regular expression", 0),
        (["--runs", "1"], "--runs is 1", 0),
    ],
)
@pytest.mark.parametrize("name", ["bench --plan plan.json", "speedup"])
def test_a_bad_flag_is_an_error_by_the_end_of_the_first_run(capsys, name, flags, said, runs):
    Path("runs").touch()
    status, _, err = command(capsys, *name.split(), *flags, "--", *counting_runs(TIMED))
    assert (status, said in err, Path("runs").stat().st_size) == (2, True, runs)


def test_speedup_goes_from_a_command_with_spaces_and_quotes_to_one_that_runs_it_under_the_plan(capsys):
    words = [*client_of(f"{TIMED}\nprint(sys.argv[3:])"), 'it\'s "$HOME" [bold]', "é\n\\", "--runs"]
    status, out, err = command(capsys, "speedup", "--out", "my folder", "--metric", METRIC, "--", *words)
    assert (status, "GEMMs take" in err, "The program is faster under the plan: 4.00×" in out) == (0, True, True)
    assert {"shapes.csv", "plan.json"} <= {path.name for path in Path("my folder").iterdir()}
    line = out.partition("From now on, run it as:\n")[2]
    assert line.startswith("  explorer run --plan 'my folder/plan.json' -- ")
    done = subprocess.run(["bash", "-c", f"{shlex.join(EXPLORER[:2])} {line}"], capture_output=True, text=True)
    assert done.stdout == f"took 1 us; took 30000 us\n{words[-3:]}\n"


def test_speedup_stops_after_the_recording_if_little_can_be_gained(gpu, capsys):
    gpu.us = lambda problem: 20.0
    status, out, err = command(capsys, "speedup", "--format", "json", "--", *counting_runs(CALLS))
    found = json.loads(out)
    assert (status, Path("runs").stat().st_size, gpu.searched, found["runs"], found["speedup"]) == (0, 1, [], 0, None)
    assert 0 < found["most_gain"] < found["gemm_share"] < 0.02
    assert "too little to be worth tuning" in err


@pytest.mark.parametrize(("budget", "share", "ran_out"), [(0, 0.5, True), (120, 1.5, False)])
def test_speedup_does_not_measure_a_plan_without_picks(gpu, capsys, budget, share, ran_out):
    gpu.shares = {QUICK: share}
    status, out, err = command(capsys, "speedup", "--budget", budget, "--", *counting_runs(CALLS))
    assert (status, out, Path("runs").stat().st_size) == (0, "Run the program as it is.\n", 1)
    assert ("nothing faster" in err, "The budget ran out before the end of 1 problem" in err) == (True, ran_out)


def test_the_last_call_is_a_part_of_the_span():
    found = explorer.bench_plan("plan.json", client_of("client.classic('cublasSgemm_v2')"), runs=2)
    assert (found.gemms.without >= 0.004, found.gemms.planned >= 0.001) == (True, True)


def test_the_gemms_of_processes_that_run_side_by_side_are_at_most_all_of_the_time():
    second, one = Times(((1, 1), (1, 1))), Look([], gemm_us=2e6)
    assert Benchmark(second, second, None, one, [], Path()).gemm_share == 1


def test_calls_in_a_graph_count_as_frequent_and_the_program_is_timed_to_its_end(gpu, capsys):
    gpu.us = lambda problem: 20.0
    program = client_of(f"{GRAPHS}multiply(1, 0); multiply(1, 0); chain(1, 2, 3); import time; time.sleep(0.3)")
    status, out, err = command(capsys, "speedup", "--runs", 2, "--format", "json", "--", *program)
    found, (entry,) = json.loads(out), explorer.load_plan("speedup/plan.json").stored.entries
    assert (status, found["calls"], found["captured"], found["most_gain"], entry.count) == (0, 5, 3, None, 2 + 3 * 100)
    assert min(found["gemms_s"]["without_plan"], found["gemms_s"]["with_plan"]) >= 0.3
    assert [(pick["calls"], pick["checked"]) for pick in found["picks"]] == [(5, 2)]
    assert "Not timed: 3 calls in graphs, with their replays" in err
    assert "From the first GEMM to its end" in err


def test_speedup_drops_a_pick_that_loses_in_the_program(monkeypatch):
    monkeypatch.setenv("FAKE_lt_us", "5000")
    result = explorer.speed_up(client_of(TIMED), metric=METRIC)
    found = result.benchmark
    assert result.command == client_of(TIMED)
    assert ([x.speedup for x in found.removed], found.verdict, found.wrong) == ([pytest.approx(0.8)], "same", [])
    assert [entry.reason for entry in explorer.load_plan("speedup/plan.json").stored.entries] == ["slower_in_program"]


@pytest.mark.parametrize(("stage", "runs"), [("record", 9), ("tune", 8), ("check", 9), ("bench", 11)])
def test_the_same_command_resumes_after_an_interrupt(gpu, capsys, stage, runs):
    number = {"record": 1, "check": 2, "bench": 4}.get(stage, 0)
    interrupted = counting_runs(TIMED, **{f"_{number}": SAVES_AND_EXITS})
    gpu.interrupt_at = PLAIN.n if stage == "tune" else None
    words = ["speedup", "--metric", METRIC, "--", *interrupted]
    status, _, err = command(capsys, *words)
    assert (status, err.endswith("interrupted; the same command resumes it")) == (130, True)
    gpu.interrupt_at = None
    status, out, _ = command(capsys, *words)
    assert (status, "4.00×" in out, len(gpu.searched), Path("runs").stat().st_size) == (0, True, 1, runs)


def test_speedup_leaves_a_folder_of_another_command_or_of_the_users_alone(capsys):
    assert command(capsys, "speedup", "false")[0] == 1  # without a recording, it does not claim the folder
    assert command(capsys, "speedup", "--budget", 0, "--", *client_of(CALLS))[0] == 0
    assert f"is of another command ({sys.executable}" in command(capsys, "speedup", "true")[2]
    before = Path("plan.json").read_bytes()
    assert "plan.json is not of an earlier speedup" in command(capsys, "speedup", "--out", ".", "true")[2]
    assert Path("plan.json").read_bytes() == before


def test_sigterm_ends_bench_and_its_program():
    words = [*EXPLORER, "bench", "--plan", "plan.json", "--", "sh", "-c", "kill -TERM $PPID; exec sleep 60"]
    assert subprocess.run(words, capture_output=True, timeout=50).returncode == -signal.SIGTERM
