"""What earlier releases offered and stored. Their files under data/ are never written again."""

import json
import shutil

import pytest

import explorer
from tests.fakes.tuning import FakeTuningDevice
from tests.paths import DATA, RUNS
from tests.surface import surface

# CHANGELOG.md has the upgrade step of what was removed. Tuning's rules default to those of a plan that is resumed.
CHANGED = {
    "explorer export": {"--validators"},
    "keywords of export_plan": {"validators=None"},
    "keywords of tune_plan": {"min_gain=2.0", "split_k=True", "exhaustive=False", "one_algo=False", "cache='cold'"},
}


@pytest.mark.parametrize("release", ["fa739ba"])
def test_every_command_flag_name_and_column_is_still_there(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FakeTuningDevice().install(monkeypatch)
    promised, today = json.loads((DATA / f"surface-{release}.json").read_text()), surface(DATA, RUNS)
    assert len(promised) > 100
    for name, items in promised.items():
        if name.startswith(("columns", "places")):  # new ones come last
            assert today[name][: len(items)] == items, name
        else:
            assert set(today[name]) >= set(items) - CHANGED.get(name, set()), name


def test_a_stored_run_whose_outputs_overlap_still_opens(tmp_path):
    shutil.copytree(DATA / "gate" / "base", tmp_path, dirs_exist_ok=True)
    header = json.loads((tmp_path / "run.json").read_text())
    header["spec"]["grids"][0]["fields"] |= {"batch": 2, "ldc": 1 << 20, "stride_c": 1}
    (tmp_path / "run.json").write_text(json.dumps(header))
    assert len(explorer.open_run(tmp_path).points) == len(explorer.open_run(DATA / "gate" / "base").points)
    assert explorer.write_report(tmp_path)
