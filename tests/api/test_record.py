import os
import shlex
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import explorer
from explorer import InputError, Problem
from explorer.cli.main import run
from tests.logs import api_call, lt_line
from tests.made import rows
from tests.native import client
from tests.native.programs import EXPLORER, client_of, environment, start
from tests.paths import ROOT

pytestmark = pytest.mark.usefixtures("in_tmp_path")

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
    assert len(pd.read_csv(first.path)) == 2  # an empty result replaces no data
    explorer.record(logging_one(8), first.path.parent, overwrite=True)
    assert len(pd.read_csv(first.path)) == 1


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
    ) as process:
        process.stdin.write(b"ready\n")
        process.stdin.flush()
        assert process.stdout.readline() == b"ready\n"
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(30) == 130
    assert len(pd.read_csv("here/shapes.csv")) == 2


def recorded(scenario, *flags):
    done = start(*EXPLORER, "record", "--out", "my rec", *flags, "--", *client_of(scenario))
    assert done.returncode == 0, done.stderr
    return explorer.read_shapes("my rec"), done.stderr


def test_the_interposer_sees_what_the_logs_hide():
    shapes, said = recorded("""
client.blas.cublasSetWorkspace_v2(client.handle, c_void_p(256), c_int64(4096))
for alpha in [0.5] + [3] * 4999: client.classic('cublasSgemm_v2', alpha=alpha, beta=0.25, offset=8)
client.classic('cublasZgemmStridedBatched', 'gemm', 'c128', 'c128', 'f64', on_device=True)
client.direct(attributes={40: c_int64(1)})
client.direct(attributes={7: c_int(2048)})""")
    assert rows(shapes, "count", "alpha", "beta", "align", "workspace", "api") == [
        (5000, 0.5, 0.25, 8, 4096, "gemm"),
        (1, 1, 1, 256, 4096, "strided"),
        (1, 1, 0, 256, 4096, "lt"),
    ]
    line = int(shapes["name"][0].removeprefix("client.py:"))
    assert "getattr(self.blas, name)" in Path(client.__file__).read_text().splitlines()[line - 1]
    told = " ".join(said.split())
    assert all(
        x in told for x in ("lie on the GPU", "no plan can serve it", "no epilogue 2048", "tune 'my rec/shapes.csv'")
    )


@pytest.mark.parametrize(("flags", "logged"), [([], 1), (["--keep-logs"], 50)])
def test_a_counted_program_logs_each_distinct_call_once_unless_the_logs_are_wanted(flags, logged):
    scenario = "for _ in range(50): client.direct()\nprint(client.driver.fake_get(b'logged_calls'), file=sys.stderr)"
    shapes, said = recorded(scenario, *flags)
    assert (shapes["count"].tolist(), said.split()[0]) == ([50], str(logged))


def logging_one(m, then=""):
    """As a program that is linked statically would."""
    return [
        "sh",
        "-c",
        f'echo "$0" >> "$(echo "$CUBLASLT_LOG_FILE" | sed s/%i/$$/)"; {then}',
        lt_line(replace(DIRECT, m=m)),
    ]


def test_ranks_that_record_into_one_folder_are_merged():
    explorer.record(logging_one(7), "rec")
    commands = [logging_one(8, "sleep 3"), logging_one(16), logging_one(16, "sleep 1")]
    ranks = [
        subprocess.Popen([*EXPLORER, "record", "--out", "rec", "--overwrite", *x], env=environment(False))
        for x in commands
    ]
    assert [rank.wait(60) for rank in ranks] == [0] * 3
    assert sorted(rows(explorer.read_shapes("rec"), "m", "count")) == [(8, 1), (16, 2)]
    assert [path.name for path in Path("rec").iterdir()] == ["shapes.csv"]


def test_a_rank_that_starts_after_another_has_ended_joins_a_job_that_still_runs():
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(explorer.record, logging_one(8, "touch up; until [ -e done ]; do sleep 0.1; done"), "rec")
        while not Path("up").exists():
            time.sleep(0.01)
        explorer.record(logging_one(16), "rec")
        explorer.record(logging_one(24, "touch done"), "rec")
        slow.result()
    assert sorted(explorer.read_shapes("rec")["m"]) == [8, 16, 24]


def test_a_failure_without_a_gemm_neither_replaces_a_recording_nor_blocks_the_retry():
    assert (explorer.record(["false"], "rec").status, Path("rec").exists()) == (1, False)
    explorer.record(logging_one(8), "rec")
    explorer.record(["false"], "rec", overwrite=True)
    assert explorer.read_shapes("rec")["m"].tolist() == [8]


def test_a_hangup_keeps_what_was_seen():
    command = [*EXPLORER, "record", "--out", "rec", *logging_one(8, "kill -HUP 0; sleep 30")]
    assert subprocess.run(command, env=environment(False), start_new_session=True).returncode == 129
    assert explorer.read_shapes("rec")["m"].tolist() == [8]


@pytest.mark.parametrize(("seconds", "sizes", "noted"), [(0.2, [8, 16], False), (20, [8], True)])
def test_a_child_that_outlives_its_parent_is_counted_or_noted(seconds, sizes, noted):
    later = f"(sleep {seconds}; {shlex.join(logging_one(16))}) >/dev/null 2>&1 &"
    recording = explorer.record(logging_one(8, later))
    assert sorted(recording.shapes["m"]) == sizes
    assert any("still running. Calls from now on are not counted" in note for note in recording.notes) == noted
