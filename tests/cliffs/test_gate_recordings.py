"""The gate on runs from an H200 and an H100."""

import json
import shutil
from itertools import count

import pytest

import explorer
from explorer.cli.main import run
from tests.fakes import gpus as fake_gpus
from tests.paths import DATA, RUNS

GATE = DATA / "gate"
DTYPES = RUNS / "dtypes"


def gate(a, b):
    return run(["compare", str(a), str(b), "--fail-on-regression"])


@pytest.mark.parametrize("repeat", range(1, 6))
def test_a_run_against_its_own_repeat_passes(repeat):
    assert gate(GATE / "base", GATE / f"repeat-{repeat}") == 0


def test_taking_the_workspace_away_fails_and_shows_both_kernels(capsys):
    assert gate(GATE / "base", GATE / "no-workspace") == 3
    shown = capsys.readouterr().out
    assert "6 slower" in shown
    assert "cutlass simt 64×64 + reduce → xmma 32×32" in shown


def test_an_h100_against_an_h200_tells_the_card_and_where_the_kernel_is_the_same(capsys):
    assert gate(GATE / "base", GATE / "h100") == 3
    shown = " ".join(capsys.readouterr().out.split())
    assert "gpu NVIDIA H200 → NVIDIA H100" in shown
    assert "Another kernel at 1 of 12 common points. Same kernel at 2 of the slower ones." in shown
    assert "nvjet 48×64 split-K → nvjet 24×64" in shown


# The second was timed by a release that read the clock from NVML alone, so its small points are up to 26% slow.
@pytest.mark.parametrize("other", ["dtypes-repeat", "dtypes-throttled"])
def test_the_same_kernels_under_the_power_cap_are_unclear_and_not_slower(other):
    runs = GATE / other, DTYPES
    assert (gate(*runs), gate(*reversed(runs))) == (0, 0)
    assert set(explorer.compare_runs(*runs).points["verdict"]) == {"same", "unclear"}


def test_small_points_between_power_capped_ones_repeat_within_2_percent():
    small = explorer.compare_runs(DTYPES, GATE / "dtypes-repeat").points.query("m <= 4096")["ratio"].dropna()
    assert len(small) == 204
    assert small.between(1 / 1.02, 1.02).all()


def with_records(run, folder, keep):
    """A copy that has only the records for which `keep(number among the times, record)` holds."""
    shutil.copytree(run, folder)
    records, times = map(json.loads, (run / "records.jsonl").read_text().splitlines()), count(-1)
    number, kept = next(times), []
    for record in records:
        number = next(times) if record["record"] == "time" else number
        kept += [json.dumps(record) + "\n"] * keep(number, record)
    (folder / "records.jsonl").write_text("".join(kept))
    return folder


@pytest.mark.parametrize("run", [GATE / "base", RUNS / "alignment", RUNS / "llm-tokens"], ids=lambda path: path.name)
@pytest.mark.parametrize(
    ("keep", "why"),
    [
        (lambda number, _: number < 3, "is unfinished"),
        (lambda number, x: number < 3 or x["record"] != "time", "only 3 of"),
    ],
    ids=["cut off", "without most times"],
)
def test_a_baseline_that_has_lost_most_of_its_records_fails_the_gate(tmp_path, capsys, run, keep, why):
    damaged = with_records(run, tmp_path / "damaged", keep)
    for other in (run, damaged):  # the second is what measuring its points again would give
        assert gate(damaged, other) == 2
        assert why in capsys.readouterr().err


def test_a_baseline_that_its_budget_ended_knows_how_many_times_it_had(tmp_path, monkeypatch, capsys):
    fake_gpus.install(monkeypatch, fake_gpus.plain)
    whole = explorer.sweep_batched(8, "1:5000", budget=0.3, out=tmp_path / "whole", figures=False).folder
    damaged = with_records(whole, tmp_path / "damaged", lambda number, x: number < 3 or x["record"] != "time")
    assert (gate(whole, whole), gate(damaged, damaged)) == (0, 2)
    assert "has 3 of the" in capsys.readouterr().err


def test_measuring_again_into_a_finished_folder_is_refused(tmp_path, monkeypatch):
    fake_gpus.install(monkeypatch, fake_gpus.plain)
    sweep = {"dim": 8, "batch": "1:20", "out": tmp_path / "before", "figures": False}
    before = explorer.sweep_batched(**sweep)
    explorer.sweep_again(before, out=tmp_path / "after", figures=False)
    with pytest.raises(explorer.InputError, match="holds a finished run"):
        explorer.sweep_again(before, out=tmp_path / "after")
    assert "nothing was timed" in explorer.sweep_batched(**sweep).notes[0]
