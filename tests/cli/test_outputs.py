"""Which files an output may replace."""

import json
import os
import shutil
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

import explorer
from explorer.cli.main import run
from explorer.plans.file import write_plan
from tests.fakes.arrays import stored_of
from tests.made import rows
from tests.native.programs import EXPLORER, PLAIN, client_of, environment, start
from tests.paths import DATA, RUNS

RUN = [*EXPLORER, "run", "--plan", "plan.json"]
FAILS_AT_IMPORT = [sys.executable, "-c", "import absent"]


@pytest.fixture(autouse=True)
def _planned(in_tmp_path):
    write_plan(stored_of(PLAIN), Path("plan.json"))


def calls(*sizes, then=""):
    return client_of(f"for n in {sizes}: client.classic('cublasSgemm_v2', n=n)\n{then}")


def test_misses_do_not_replace_a_recording():
    start(*EXPLORER, "record", "--out", "rec", *calls(4, 5))
    before = Path("rec/shapes.csv").read_text()
    done = start(*RUN, "--misses", "rec", *calls(4, 5, then="print('started')"))
    assert (done.returncode, done.stdout, Path("rec/shapes.csv").read_text()) == (2, "", before)
    assert "--overwrite" in done.stderr


@pytest.mark.parametrize(
    ("flags", "name", "content"),
    [
        ("--misses .", "shapes.csv", b"m,n,k\n1,2,3\n"),
        ("--misses .", "shapes.csv", b"only a note"),
        ("--stats ./train.sh", "train.sh", b"#!/bin/sh\n"),
        ("--stats other.json", "other.json", (DATA / "plan-format-1.json").read_bytes()),
        ("--stats other.json", "other.json", b'[{"calls": 3}]'),
    ],
    ids=range(5),
)
def test_a_users_file_is_replaced_only_when_asked_and_keeps_its_mode(flags, name, content):
    (path := Path(name)).write_bytes(content)
    path.chmod(0o750)
    assert (start(*RUN, *flags.split(), *calls(5)).returncode, path.read_bytes()) == (2, content)
    assert (start(*RUN, *flags.split(), "--overwrite", "true").returncode, path.read_bytes()) == (0, content)
    assert start(*RUN, *flags.split(), "--overwrite", *calls(5)).returncode == 0
    assert ("client.py" in path.read_text(), stat.S_IMODE(path.stat().st_mode)) == (True, 0o750)


def test_own_outputs_are_replaced_but_never_by_an_empty_result():
    def written(command):
        done = start(*RUN, "--misses", "out", "--stats", "stats.json", *command)
        stats = [row["n"] for row in json.loads(Path("stats.json").read_text())]
        return explorer.read_shapes("out")["n"].tolist(), stats, done.stderr.count("is left as it was")

    assert written(calls(5)) == ([5], [5], 0)
    assert written(calls(6)) == ([6], [6], 0)
    assert written(FAILS_AT_IMPORT) == ([6], [6], 1)
    assert written(calls(4)) == ([6], [4], 1)


def test_a_file_that_the_program_itself_writes_is_not_replaced_afterwards():
    done = start(*RUN, "--stats", "result.json", *calls(4, then="open('result.json', 'w').write('mine')"))
    assert (done.returncode, Path("result.json").read_text()) == (0, "mine")
    assert "could not write the statistics" in done.stderr


def test_ranks_with_one_stats_file_are_added_up():
    waiting = """import os, time; open(f"up{os.getpid()}", "w")
while sum(x[:2] == "up" for x in os.listdir()) < 2: time.sleep(0.05)"""
    commands = ([*RUN, "--stats", "stats.json", *calls(4, n, then=waiting)] for n in (5, 6))
    ranks = [subprocess.Popen(command, env=environment()) for command in commands]
    assert [rank.wait(60) for rank in ranks] == [0, 0]
    stats = json.loads(Path("stats.json").read_text())
    assert sorted((x["n"], x["calls"], x["served"], x["saved_us"]) for x in stats) == [
        (4, 2, 2, 2),
        (5, 1, 0, 0),
        (6, 1, 0, 0),
    ]
    assert not list(Path().glob(".stats*"))


def test_a_recording_that_is_dated_ahead_is_replaced_and_not_merged():
    start(*EXPLORER, "record", "--out", "rec", *calls(4))
    os.utime("rec/shapes.csv", (time.time() + 600,) * 2)
    assert start(*EXPLORER, "record", "--out", "rec", *calls(5)).returncode == 2
    start(*EXPLORER, "record", "--out", "rec", "--overwrite", *calls(5))
    assert rows(explorer.read_shapes("rec"), "n", "count") == [(5, 1)]


REPORT = ["report", str(RUNS / "peaks"), "--out", "site"]
COMPARE = ["compare", str(DATA / "gate" / "base"), str(DATA / "gate" / "h100"), "--out", "site"]


@pytest.mark.parametrize(
    ("command", "name"), [(REPORT, "report.html"), (COMPARE, "compare.html"), (COMPARE, "ratio.svg")]
)
def test_a_users_page_or_figure_is_replaced_only_when_asked(capsys, command, name):
    Path("site").mkdir()
    (path := Path("site", name)).write_text("mine")
    assert (run(command), path.read_text()) == (2, "mine")
    assert f"{path} exists" in capsys.readouterr().err
    assert [run([*command, "--overwrite"]), run(command)] == [0, 0]
    assert path.read_text() != "mine"


def test_a_sweep_that_is_run_again_keeps_a_users_figure_and_still_tells_its_findings():
    sweep = {"dim": 5, "batch": "1:10", "replay": "bundled", "out": "run"}
    explorer.sweep_batched(**sweep, figures=False)
    shutil.copy(DATA / "plan-format-1.json", "run/kernels.png")
    assert "run/kernels.png exists" in " ".join(explorer.sweep_batched(**sweep).notes)
    assert Path("run/kernels.png").read_bytes() == (DATA / "plan-format-1.json").read_bytes()
