"""The gate on runs from an H200."""

from pathlib import Path

import pytest

import explorer
from explorer.cli.main import run

GATE = Path(__file__).parent / "data" / "gate"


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


def test_the_same_kernels_under_the_power_cap_are_unclear_and_not_slower():
    runs = GATE / "dtypes-throttled", Path(__file__).parents[1] / "analysis" / "runs" / "dtypes"
    assert (gate(*runs), gate(*reversed(runs))) == (0, 0)
    assert set(explorer.compare_runs(*runs).points["verdict"]) == {"same", "unclear"}
