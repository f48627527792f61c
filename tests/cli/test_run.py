import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import explorer
from explorer.cli.main import run
from explorer.plans.file import write_plan
from tests.fakes.arrays import stored_of
from tests.fakes.tuning import FakeTuningDevice
from tests.native.programs import EXPLORER, PLAIN, client_of, environment, fake_calls, start, under_plan

RUN = [*EXPLORER, "run", "--plan", "plan.json", "--"]
CALLS = client_of("for n in (4, 4, 4, 5, 5, 900): client.classic('cublasSgemm_v2', n=n)")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_plan(stored_of(PLAIN), Path("plan.json"))


def test_the_summary_tells_what_was_served_and_the_costliest_misses(monkeypatch):
    done, stats = under_plan(CALLS, "--misses", "my misses")
    site = stats[0]["sites"][0]
    assert (done.stdout, site.partition(":")[0]) == ("", "client.py")
    assert done.stderr.splitlines() == [
        "explorer: The plan served 3 of 6 GEMM calls; 3 not in the plan or not servable.",
        "explorer: Tuning predicts that they save 3.00 µs of GEMM time; explorer bench measures the program's gain.",
        f"explorer:   2 calls missed, 8×5×16 f32 NN at {site}: n is 5; the plan has 4.",
        f"explorer:   1 call missed, 8×900×16 f32 NN at {site}: n is 900; the plan has 4.",
        "explorer: To add them: explorer tune --out plan.json -- 'my misses'",
    ]
    assert [(x["n"], x["calls"], x["served"], x["saved_us"]) for x in stats] == [
        (4, 3, 3, 3),
        (5, 2, 0, 0),
        (900, 1, 0, 0),
    ]
    FakeTuningDevice().install(monkeypatch).generated = 2
    tune = shlex.split(done.stderr.splitlines()[-1])[5:]
    assert run(tune) == 0
    assert under_plan(CALLS)[0].stderr.startswith("explorer: The plan served 4 of 6 GEMM calls; 2 kept the default")
    assert run([tune[0], "--stop-at", "0", *tune[1:]]) == 0
    assert [row["served"] for row in under_plan(CALLS)[1]] == [3, 2, 1]


@pytest.mark.parametrize(
    "command",
    [
        [
            "sh",
            "-c",
            'read line; echo "$line" "$@" >&2; env | grep -v "^LD_PRELOAD\\|^EXPLORER_" | sort; exit 130',
            "sh",
            "$HOME *",
            "--debug",
        ],
        [sys.executable, "-c", "import ssl, sqlite3, sys, signal; print(input(), signal.getsignal(2)); sys.exit(3)"],
        ["make", "-j2", "-f", "/dev/null", "--eval=all: ; @cat; false"],
        ["sh", "-c", "yes | head -1; kill -TERM $$"],
        ["sh", "-c", "kill -KILL $$"],
    ],
)
def test_a_program_behaves_as_it_does_alone(command):
    alone, under = (start(*words, stdin="a line\n") for words in (command, [*RUN, *command]))
    assert (under.returncode, under.stdout) == (alone.returncode, alone.stdout)
    assert alone.returncode
    assert under.stderr.startswith(alone.stderr)
    assert under.stderr.removeprefix(alone.stderr).count("\n") == 1


COUNTING = """
import signal, sys, time
seen = []
signal.signal(int(sys.argv[1]), lambda *_: seen.append(1))
print(flush=True)
time.sleep(1.5)
sys.exit(len(seen))
"""


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_the_program_gets_a_signal_once(kill, number):
    with subprocess.Popen(
        [*RUN, sys.executable, "-c", COUNTING, str(int(number))],
        env=environment(),
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        process.stdout.readline()
        kill(process.pid, number)
        assert process.wait(30) == 1


def test_the_program_does_not_outlive_a_killed_explorer():
    with subprocess.Popen(
        [*RUN, "sh", "-c", "echo; exec sleep 60"], env=environment(), stdout=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.kill()
        began = time.monotonic()
        assert process.stdout.read() == b""
    assert time.monotonic() - began < 50


def test_without_a_driver_it_says_so_and_the_program_runs(monkeypatch, capfd):
    monkeypatch.setattr("explorer.api.running.has_driver", lambda: False)
    assert (
        run(["run", "--plan", "plan.json", "--stats", "stats.json", "sh", "-c", "echo [$EXPLORER_PLAN]; exit 4"]) == 4
    )
    assert capfd.readouterr() == ("[]\n", "explorer: there is no NVIDIA driver, so the program runs on its defaults\n")
    assert json.loads(Path("stats.json").read_text()) == []


def test_a_stale_plan_is_told_once_for_all_processes():
    done, _ = under_plan(["sh", "-c", '"$@" & "$@"; wait', "sh", *CALLS], FAKE_other_gpu="1")
    told = "explorer: the plan was tuned elsewhere (this is gpu Other GPU, not Fake GPU), so the default calls run"
    assert done.stderr.splitlines() == [told]
    assert {line["call"] for line in fake_calls()} == {"classic"}


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        ("--plan cut.json", "cut.json is damaged"),
        ("--plan absent.json", "does not exist"),
        ("--plan plan.json --stats plan.json", "is the plan itself"),
        ("--plan plan.json --stats plan.json/stats", "cannot write"),
        ("--plan plan.json --misses plan.json", "cannot write"),
    ],
)
def test_bad_input_is_one_line_before_the_program_starts(capfd, flags, why):
    Path("cut.json").write_bytes(Path("plan.json").read_bytes()[:-40])
    assert run(["run", *flags.split(), "--", "touch", "started"]) == 2
    error = capfd.readouterr().err
    assert (error.count("\n"), why in error, Path("started").exists()) == (1, True, False)


@pytest.mark.parametrize("folder", ["served", "with space"])
def test_an_exported_folder_serves_the_plan_without_explorer(folder, capsys):
    assert run(["export", "plan.json", "--to", "preload", "--out", folder]) == 0
    variables = dict(word.split("=", 1) for word in shlex.split(capsys.readouterr().out))
    variables["LD_LIBRARY_PATH"] = f"{environment()['LD_LIBRARY_PATH']}:{variables.get('LD_LIBRARY_PATH', '')}"
    done = start(*CALLS, **variables)
    assert (done.returncode, done.stderr) == (0, "")
    assert [line["call"] for line in fake_calls()] == ["lt"] * 3 + ["classic"] * 3
    assert [
        run(["export", "plan.json", "--to", "preload", *x]) for x in (["--out", folder], [], ["--out", "plan.json"])
    ] == [2] * 3


@pytest.mark.parametrize("damage", [lambda x: x[:-9], lambda x: x[:200] + b"!" + x[201:], lambda x: b"", None])
def test_a_damaged_file_in_an_exported_folder_gets_one_line_and_the_defaults(damage):
    variables = dict(word.split("=", 1) for word in shlex.split(explorer.export_plan("plan.json", "preload", "out")))
    picks = Path(variables["EXPLORER_PLAN"])
    picks.write_bytes(damage(picks.read_bytes())) if damage else picks.unlink()
    done = start(*CALLS, **variables)
    assert (done.returncode, done.stderr.count("\n"), done.stderr.endswith("so the default calls run\n")) == (
        0,
        1,
        True,
    )
    assert {line["call"] for line in fake_calls()} == {"classic"}
