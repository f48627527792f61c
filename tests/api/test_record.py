import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import explorer
from explorer import InputError, Problem
from explorer.cli.main import run
from tests.logs import api_call, lt_line
from tests.paths import ROOT

CLASSIC, DIRECT = Problem(8, 16, 32, api="gemm", workspace=4096), Problem(64, 8, 8, epilogue="bias")
LOGGING = f"""
import os, sys, time
def log():
    assert (os.environ["CUBLAS_LOGINFO_DBG"], os.environ["CUBLASLT_LOG_LEVEL"]) == ("1", "2")
    texts = {{"CUBLAS_LOGDEST_DBG": {api_call(CLASSIC)!r}, "CUBLASLT_LOG_FILE": {lt_line(CLASSIC) + lt_line(DIRECT)!r}}}
    for name, text in texts.items():
        with open(os.environ[name].replace("%i", str(os.getpid())), "w") as file:
            file.write(text)
os.chdir("/")
log()
"""


def program(then=""):
    return [sys.executable, "-c", LOGGING + then]


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_each_call_of_each_process_counts_once():
    recording = explorer.record(program("os.wait() if os.fork() else log()"))
    assert (recording.status, recording.path) == (0, Path("runs/record-1/shapes.csv"))
    assert list(recording.path.parent.iterdir()) == [recording.path]
    assert pd.read_csv(recording.path)[["m", "api", "count", "workspace", "algo"]].to_numpy().tolist() == [
        [8, "gemm", 2, 4096, "21/15/1/0/0/0/0/0/0"],
        [64, "lt", 2, 32 << 20, "21/15/1/0/0/0/0/0/0"],
    ]


def test_the_program_keeps_its_arguments_output_and_status(capfd):
    assert run(["record", "--", *program("print(sys.argv[1:]); sys.exit(7)"), "$HOME *", "--debug", "--out"]) == 7
    out, err = capfd.readouterr()
    assert out == "['$HOME *', '--debug', '--out']\n"
    assert "2 distinct problems in 2 calls" in err
    assert "CUDA graph are counted once" in err


def test_a_killed_program_leaves_its_shapes():
    recording = explorer.record(program("os.kill(os.getpid(), 9)"), keep_logs=True)
    assert (recording.status, len(recording.shapes)) == (137, 2)
    assert len(list(recording.path.parent.glob("logs-*/*.log"))) == 2


def test_no_gemm_says_what_to_check(capfd):
    assert run(["record", sys.executable, "-c", "pass"]) == 0
    assert "No GEMM was seen. Check" in capfd.readouterr().err


def test_a_command_that_cannot_start_leaves_nothing(capfd):
    assert run(["record", "--out", "here", "--", "./absent"]) == 2
    assert capfd.readouterr().err == "explorer: cannot start './absent': No such file or directory\n"
    assert not Path("here").exists()


def test_an_earlier_recording_is_replaced_only_when_asked():
    first, nothing = explorer.record(program()), [sys.executable, "-c", "pass"]
    assert explorer.record(nothing).path == Path("runs/record-2/shapes.csv")
    with pytest.raises(InputError, match="--overwrite"):
        explorer.record(nothing, first.path.parent)
    assert len(pd.read_csv(first.path)) == 2
    explorer.record(nothing, first.path.parent, overwrite=True)
    assert pd.read_csv(first.path).empty


def test_a_signal_to_explorer_alone_is_passed_on():
    recording = explorer.record(program("os.kill(os.getppid(), 15); time.sleep(30)"))
    assert (recording.status, len(recording.shapes)) == (143, 2)


def test_ctrl_c_leaves_the_shapes_so_far():
    command = [sys.executable, "-m", "explorer", "record", "--out", "here", "--"]
    with subprocess.Popen(
        command + program("print(input(), flush=True); time.sleep(30)"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background job ignores it
    ) as process:
        process.stdin.write(b"ready\n")
        process.stdin.flush()
        assert process.stdout.readline() == b"ready\n"
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(30) == 130
    assert len(pd.read_csv("here/shapes.csv")) == 2
