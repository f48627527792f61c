"""The main job before and after its plan, as an H100 measured it."""

import re
import shutil
from dataclasses import replace

import pytest

from explorer import InputError, compare_runs, open_run, sweep_batched
from explorer.cli.main import run
from explorer.model.grid import Axis, Grid
from explorer.model.run import Key
from explorer.model.spec import Spec
from explorer.plans.file import write_plan
from explorer.report.changes import words
from tests import made
from tests.fakes.arrays import stored_of
from tests.paths import ROOT

BEFORE, AFTER = (ROOT / "analysis" / "cured" / name for name in ("before", "after"))
PICK = "explorer_small_f32_m8n8k8_t4x4_g8_h0123456789ab"


def fates(a, b):
    return compare_runs(a, b).cliffs["fate"].value_counts().to_dict()


def test_cliffs_go_remain_or_come():
    assert [fates(*pair) for pair in ((BEFORE, AFTER), (BEFORE, BEFORE), (AFTER, BEFORE))] == [
        {fate: 759} for fate in ("went", "remains", "came")
    ]


def test_a_cliff_whose_two_points_were_not_timed_has_not_gone():
    after = open_run(AFTER)
    after.run.timings = {key: x for key, x in after.run.timings.items() if key < Key(1, 3000) or key.grid == 2}
    cliffs = compare_runs(BEFORE, after).cliffs.query("label == 'dim 10'")
    assert set(cliffs.loc[cliffs["after"] > 3001, "fate"]) == {"unknown"}
    assert set(cliffs.loc[cliffs["after"] < 2500, "fate"]) == {"went"}


@pytest.mark.parametrize("order", [1, -1])
def test_a_copy_that_lost_most_times_proves_nothing_either_way(tmp_path, capsys, order):
    shutil.copytree(BEFORE, copy := tmp_path / "copy")
    lines = (copy / "records.jsonl").read_text().splitlines(keepends=True)
    lost = [line for line in lines if line.startswith('{"record":"tim')][30:]
    (copy / "records.jsonl").write_text("".join(line for line in lines if line not in set(lost)))
    assert run(["compare", *[str(BEFORE), str(copy)][::order], "--out", str(tmp_path / "out")]) == 0
    worst = " → ".join(["2.6×", "unknown"][::order])
    texts = [
        capsys.readouterr().out,
        *((tmp_path / "out" / x).read_text() for x in ("compare.html", "before-after.svg")),
    ]
    assert all(f"Cliffs: 0 went, 0 remain, 759 unknown. The worst: {worst}." in text for text in texts)
    assert "1,756 points, of which 30 have two times to compare" in texts[0]
    assert "The gate fails" in texts[1]


def test_a_sweep_whose_budget_ran_out_leaves_its_cliffs_unknown(tmp_path):
    whole = made.sweep(tmp_path / "whole", made.line("1:4000"))
    short = made.sweep(tmp_path / "short", made.line("1:4000"), budget_s=0.02)
    assert short.run.out_of_budget
    assert 0 < len(short.points) < len(whole.points)
    comparison = compare_runs(whole, short)
    assert made.rows(comparison.cliffs, "after", "fate") == [(500, "unknown"), (3000, "unknown")]
    assert words.cliffs(comparison)[1] == "The worst: 2.0× → unknown."


class UnderAPlan(made.FakeDevice):
    """A pick serves batch 1 to 999, so the cliff at 500 goes, one comes at 1000, and the step at 3000 is left."""

    def kernel(self, problem):
        return PICK if problem.batch < 1000 else super().kernel(problem)

    def us(self, problem):
        return 2 + problem.batch / 200 if problem.batch < 1000 else super().us(problem)


def test_a_plan_removes_one_cliff_makes_one_and_leaves_one(tmp_path, capsys):
    before = made.sweep(tmp_path / "before", made.line("1:4000"))
    spec = replace(before.run.spec, plan="tuned.json (0badcafe)", points=(tuple(before.points["point"].tolist()),))
    after = made.sweep(tmp_path / "after", spec, UnderAPlan())
    assert run(["compare", str(before.folder), str(after.folder), "--out", str(tmp_path)]) == 0
    said = capsys.readouterr().out
    assert "Cliffs: 1 went, 1 remains, 1 came. The worst: 2.0× → 3.7×." in said
    assert [" ".join(line.split()) for line in said.splitlines() if "batch 2999 →" in line or "999 → 1000" in line] == [
        "remains batch 2999 → 3000: 1.30× → 1.30×",
        "came batch 999 → 1000: not timed → 3.7×",
    ]
    captions = re.findall(r">([^<]*)</text>", (tmp_path / "before-after.svg").read_text())
    assert {"Cliffs: 1 went, 1 remains, 1 came.", "The worst: 2.0× → 3.7×."} <= set(captions)


def test_the_cliffs_of_a_map_have_fates_along_both_axes():
    spec = Spec("shape", (Grid({"k": 8}, (Axis("m", tuple(range(100, 106))), Axis("n", tuple(range(100, 104))))),))

    def kernel(m, n):
        return f"k{int(m >= 103)}{int(n >= 102)}"

    a = made.analysis(spec, kernel, lambda m, n: (1 + (m >= 103)) * (1 + 2 * (n >= 102)))
    b = made.analysis(spec, kernel, lambda m, n: None if (m, n) == (105, 102) else 1 + (m >= 103))
    rows = compare_runs(a, b).folded_cliffs
    assert made.rows(rows, "axis", "after", "fate", "count") == [
        ("m", 103, "remains", 4),
        ("n", 102, "unknown", 1),
        ("n", 102, "went", 5),
    ]
    assert rows["where"].iloc[1] == "n 101 → 102 at m 105"


def test_a_jump_within_the_noise_has_neither_gone_nor_stayed():
    def line(jump, noise):
        return made.analysis(made.line("100:103"), lambda x: f"k{x // 102}", lambda x: jump if x >= 102 else 1, noise)

    assert [fates(line(2, 0.001), line(1.2, noise)) for noise in (0.001, 0.2)] == [{"remains": 1}, {"unknown": 1}]


def test_the_figure_and_the_page_show_both_runs(tmp_path, capsys):
    assert run(["compare", str(BEFORE), str(AFTER), "--out", str(tmp_path)]) == 0
    said, figure = capsys.readouterr().out, (tmp_path / "before-after.svg").read_text()
    assert "Cliffs: 759 went, 0 remain. The worst: 2.6× → none." in said
    assert "went  dim 10, the band of batch 9774–11882, 534 cliffs: 2.6× → 1.01×" in said
    assert "under main.json" in said
    assert all(text in figure for text in ("dim 20", "Cliffs: 754 went, 0 remain.", "xmma 32×32", "small kernel"))
    assert "Time and kernel along each axis" in (tmp_path / "compare.html").read_text()


def test_a_run_under_a_plan_cannot_stand_for_the_library(tmp_path):
    with pytest.raises(InputError, match="was measured under a plan"):
        sweep_batched(5, replay=AFTER, out=tmp_path)


def test_a_plan_needs_a_gpu(tmp_path):
    write_plan(stored_of(), tmp_path / "plan.json")
    with pytest.raises(InputError, match="--plan needs a GPU to measure on, and this is a replay"):
        sweep_batched(5, replay="bundled", plan=tmp_path / "plan.json", out=tmp_path / "run")


def test_the_plan_is_part_of_what_a_run_resumes():
    spec = open_run(AFTER).run.spec
    assert type(spec).from_json(spec.as_json()) == spec != replace(spec, plan="")
    assert "plan" not in open_run(BEFORE).run.spec.as_json()
