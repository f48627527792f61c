"""The gate on runs from an H200 and an H100."""

import pytest

import explorer
from explorer.cli.main import run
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
