"""What earlier releases offered and stored. Their files under data/ are never written again."""

import io
import json
import shutil

import pandas as pd
import pytest

import explorer
from explorer.plans.guards import served_by
from explorer.plans.values import AT_IDEAL
from tests.fakes.tuning import FakeTuningDevice
from tests.paths import DATA, RUNS
from tests.surface import surface

# CHANGELOG.md has the upgrade step of what was removed. Tuning's rules default to those of a plan that is resumed.
CHANGED = {
    "attributes of PlannedRun": {"met"},
    "explorer export": {"--validators"},
    "keywords of export_plan": {"validators=None"},
    "keywords of tune_plan": {
        "min_gain=2.0",
        "split_k=True",
        "exhaustive=False",
        "one_algo=False",
        "cache='cold'",
        "scratch=536870912",
    },
}


@pytest.mark.parametrize("release", ["fa739ba", "88ce383"])
def test_every_command_flag_name_and_column_is_still_there(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FakeTuningDevice().install(monkeypatch)
    promised, today = json.loads((DATA / f"surface-{release}.json").read_text()), surface(DATA, RUNS)
    assert len(promised) > 100
    for name, items in promised.items():
        if name.startswith("places"):  # new parameters come last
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


def test_a_plan_of_format_2_gives_the_table_that_its_release_gave_and_serves_the_same_code():
    plan = explorer.load_plan(DATA / "plan-format-2.json")
    then = pd.read_csv(DATA / "plan-format-2.csv", dtype=str)
    today = pd.read_csv(io.StringIO(plan.table.to_csv(index=False)), dtype=str)
    pd.testing.assert_frame_equal(today[then.columns], then)
    assert [(x.reason, x.is_finished) for x in plan.stored.entries if not x.pick] == [(AT_IDEAL, True)]
    (small,) = (each for each in served_by(plan.stored) if each.guarded.program.launches)
    assert (small.guarded.along.sizes, small.is_unverified(plan.stored)) == (range(250, 4001), False)


def test_the_notes_of_format_2_are_kept_under_their_axes(tmp_path):
    axis = "256×1×256 to 256×4×256 f32 NN"
    notes = {axis: f"One algo, 55/11, for {axis}: -50.0% time.", "8 to 9": "No algo serves all of 8 to 9, so none."}
    data = json.loads((DATA / "plan-format-2.json").read_text()) | {"notes": list(notes.values())}
    (tmp_path / "plan.json").write_text(json.dumps(data))
    assert explorer.load_plan(tmp_path / "plan.json").stored.notes == notes
