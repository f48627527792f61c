import csv
import io
import json
import shlex
import subprocess
import sys

import pytest

from explorer import __version__
from explorer.cli.main import run
from tests.paths import DATA, ROOT

STORED = str(DATA / "format-1")
SWEEP = ["sweep", "batched", "--dim", "8", "--batch", "498:501", "--replay", STORED, "--no-figures"]
POINT_COLUMNS = "m,n,k,batch,dtype,layout,kernel,us,noise,tflops,gbps,flop_per_byte,floor_us,status"
SWITCH_COLUMNS = "m,n,k,batch,axis,exact,kernel_before,kernel_after,us_before,us_after,verdict"


@pytest.fixture(autouse=True)
def _in_an_empty_folder_without_a_driver(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("explorer.api.devices.has_driver", lambda: False)


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("sweep batched", "--dim"),
        ("sweep batched --dim five", "bad --dim 'five'"),
        ("sweep batched --dim 0", "values start at 1"),
        ("sweep batched --dim 3e9", "must be from 1 to 2,147,483,647"),
        ("sweep batched --dim 1:100", "6,556,000 points, and the limit is 5,000,000"),
        ("sweep batched --dim 5 --batch 1:1e12", "limit is 5,000,000"),
        ("sweep batched --dim 5 --batch 9:1", "runs backwards"),
        ("sweep batched --dim 5 --dtype f23", "unknown data type 'f23'"),
        ("sweep batched --dim 5 --layout XY", "unknown layout 'XY'"),
        ("sweep batched --dim 5 --api fast", "unknown API 'fast'"),
        ("sweep batched --dim 5 --lda 4", "stored with 5 rows"),
        ("sweep batched --dim 5 --workspace 1MB", "ambiguous"),
        ("sweep batched --dim 5 --cache warm", "unknown cache state"),
        ("sweep batched --dim 5 --convention numpy", "unknown convention"),
        ("sweep batched --dim 5 --budget -1", "must be 0 or more"),
        ("sweep batched --dim 5 --budget nan", "must be 0 or more"),
        ("sweep batched --dim 5 --timeout 0", "must be above 0"),
        ("sweep batched --dim 5 --format xml", "--format"),
        ("sweep batched --dim 5 --dims 6", "--dims"),
        ("sweep batched --dim 5 --replay absent", "does not exist"),
        ("sweep batched --dim 5 --cublas absent", "is not a folder"),
        ("sweep batched --dim 5 --out ''", "--out is empty"),
        (f"sweep batched --dim 5 --out {shlex.quote(__file__)}/run", "is a file"),
        ("sweep batched --dim 5 --out " + "x" * 300, "cannot write a run"),
        ("cliffs absent", "absent is not a run folder"),
        ("cliffs .", "has no run.json"),
        ("cliffs bundled --threshold 0", "must be above 0"),
        ("report bundled", "give --out"),
        ("swep", "swep"),
        ("sweep", "see explorer sweep --help"),
        ("sweep batched --dim 5 --api dot", "choose --api from strided"),
    ],
)
def test_bad_input_gets_one_line_and_status_2_and_writes_nothing(tmp_path, capsys, command, why):
    assert run(shlex.split(command)) == 2
    out, err = capsys.readouterr()
    assert (out, list(tmp_path.iterdir())) == ("", [])
    [message] = err.splitlines()
    assert message.startswith("explorer: ")
    assert why in message


def test_a_traceback_is_shown_with_debug_only(capsys):
    assert run(["cliffs", "absent", "--debug"]) == 2
    assert "Traceback" in capsys.readouterr().err


@pytest.mark.parametrize(("format", "read"), [("csv", csv.DictReader), ("json", json.load)])
@pytest.mark.parametrize(
    ("command", "columns", "batches"),
    [(SWEEP, POINT_COLUMNS, [498, 499, 500, 501]), (["cliffs", STORED, "--all"], SWITCH_COLUMNS, [500])],
)
def test_standard_output_holds_the_data_alone(capsys, format, read, command, columns, batches):
    assert run([*command, "--format", format]) == 0
    out, err = capsys.readouterr()
    table = list(read(io.StringIO(out)))
    assert [int(row["batch"]) for row in table] == batches
    assert table[0].keys() >= set(columns.split(","))
    assert "Fake GPU" in err


def test_a_replay_says_whose_recording_it_is_and_so_does_its_folder(capsys):
    for command in ([*SWEEP, "--out", "run"], ["cliffs", "run"], ["cliffs", "run", "--all"]):
        assert run(command) == 0
        assert capsys.readouterr().out.startswith("Replay of a recording: Fake GPU, cuBLAS 1.2.3, 2000-01-01.")


def test_a_replay_never_passes_cold_times_off_as_hot(capsys):
    assert run([*SWEEP, "--cache", "hot", "--format", "json"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out) == []
    assert "Times are not recorded for these points with a hot cache." in err


def test_without_a_driver_what_is_not_recorded_fails_and_writes_nothing(tmp_path, capsys):
    assert run(["sweep", "batched", "--dim", "7"]) == 1
    assert "no NVIDIA driver, and these points are not recorded" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_the_version_is_printed(capsys):
    assert run(["--version"]) == 0
    assert capsys.readouterr().out == f"explorer {__version__}\n"


@pytest.mark.parametrize("command", [[], ["sweep", "batched"]])
def test_help_imports_no_slow_package(command):
    python = [sys.executable, "-X", "importtime", "-m", "explorer"]
    root = ROOT
    done = subprocess.run([*python, *command, "--help"], cwd=root, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.stdout.startswith("Usage: explorer")
    assert imported & {"typer", "pandas", "numpy", "matplotlib", "rich.markdown"} == {"typer"}


@pytest.mark.parametrize("ours", [[], ["--out", "tune"], ["--keep-logs", "--out=there", "--debug"]])
def test_a_recorded_program_keeps_its_debug_flag_without_a_double_dash(capfd, ours):
    assert run(["record", *ours, sys.executable, "-c", "import sys; print(sys.argv[1:])", "--debug"]) == 0
    assert capfd.readouterr().out == "['--debug']\n"


def test_json_gives_alpha_and_beta_in_full(tmp_path, capsys):
    (tmp_path / "shapes.csv").write_text("m,n,k,alpha,beta\n8,8,8,0.08838834764831845,1e-7\n")
    assert run(["shapes", "shapes.csv", "--format", "json"]) == 0
    (row,) = json.loads(capsys.readouterr().out)
    assert (row["alpha"], row["beta"]) == (0.08838834764831845, 1e-7)


def test_a_sweep_can_start_its_worker_before_pandas_is_imported():
    code = "import sys, explorer.cli.main, explorer.cli.screen, explorer.api.sweeps; sys.exit('pandas' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
