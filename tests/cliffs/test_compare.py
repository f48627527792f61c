import csv
import io
from dataclasses import replace

import pytest

from explorer import InputError, compare_runs
from explorer.cli.main import run
from explorer.model.grid import Axis, Grid
from explorer.model.measurements import Check, Timing
from explorer.model.run import Key
from explorer.model.spec import Spec
from tests.fakes.worker import SMALL, TILED
from tests.made import FakeDevice, analysis, line, rows, sweep


def made(us=lambda _: 100, kernel=lambda _: TILED, spec=None, noise=0.001, **timing):
    found = analysis(spec or line("1:4"), kernel, us, noise)
    found.run.finished = True
    found.run.environment = replace(found.run.environment, max_sm_mhz=2000)
    found.run.timings = {key: replace(each, **timing) for key, each in found.run.timings.items()}
    return found


def verdicts(a, b, **keywords):
    return list(compare_runs(a, b, **keywords).points.sort_values("batch")["verdict"])


class Worse(FakeDevice):
    def kernel(self, problem):
        return TILED if problem.batch < 499 else SMALL

    def us(self, problem):
        return super().us(problem) * (2 if problem.batch == 499 else 1)


@pytest.mark.parametrize(
    ("us", "kernel", "conditions", "verdict"),
    [
        (104, SMALL, {}, "same"),
        (106, SMALL, {}, "slower"),
        (94, SMALL, {}, "faster"),
        (106, TILED, {}, "unclear"),
        (108, TILED, {}, "slower"),
        (110, TILED, {"throttle": "power cap", "sm_mhz": 2000}, "unclear"),
        (130, SMALL, {"throttle": "power cap", "sm_mhz": 1600}, "unclear"),
        (140, SMALL, {"throttle": "power cap", "sm_mhz": 1600}, "slower"),
        (150, TILED, {"throttle": "power cap", "sm_mhz": 1600}, "unclear"),
        (160, TILED, {"throttle": "power cap", "sm_mhz": 1600}, "slower"),
        (120, SMALL, {"noise": 0.05}, "unclear"),
        (100, TILED, {"noise": 0.05}, "unclear"),
    ],
)
def test_a_change_counts_beyond_the_threshold_and_the_doubt(us, kernel, conditions, verdict):
    assert verdicts(made(sm_mhz=2000), made(lambda _: us, lambda _: kernel, **conditions)) == [verdict] * 4


def test_the_threshold_can_be_raised():
    assert verdicts(made(), made(lambda _: 120), threshold=25) == ["same"] * 4


@pytest.mark.parametrize("other", [{"source": "trace"}, {"spec": replace(line("1:4"), cache="hot")}])
def test_unlike_times_are_not_compared_and_do_not_pass_the_gate(other):
    compared = compare_runs(made(), made(lambda _: 900, **other))
    assert (compared.counts["unclear"], len(compared.compared)) == (4, 0)
    with pytest.raises(InputError, match="no times to judge"):
        compared.passes()


def test_an_untimed_point_is_missing_only_if_its_kernel_changed_or_it_was_owed():
    b = made(lambda batch: 100 * (batch == 1), lambda batch: SMALL if batch == 3 else TILED, line("1:3"))
    assert verdicts(made(), b) == ["same", "unclear", "missing", "missing"]
    b.run.finished = False
    assert verdicts(made(), b) == ["same", "missing", "missing", "missing"]


def test_sweeps_whose_budgets_ended_elsewhere_pass(tmp_path):
    a, b = (sweep(tmp_path / name, line("1:4000"), budget_s=budget) for name, budget in (("a", 0.295), ("b", 0.195)))
    for compared in (compare_runs(a, b), compare_runs(b, a)):
        assert (compared.counts["same"], compared.counts["unclear"], compared.passes()) == (20, 10, True)


def test_errors_refusals_and_wrong_results_fail():
    b = made(lambda batch: 100 * (batch < 4), {1: TILED, 2: TILED, 3: None, 4: SMALL}.get)
    b.run.timings[Key(0, 1)] = Timing(status="lost", reason="it hung")
    b.run.checks[Key(0, 3)] = Check(status="wrong", reason="unwritten")
    assert rows(compare_runs(made(), b).regressions, "batch", "verdict", "reason") == [
        (4, "wrong", "wrong in B: unwritten"),
        (2, "failed", "lost in B: it hung"),
        (3, "failed", "refused in B"),
    ]


def test_runs_without_a_common_point_are_an_error():
    with pytest.raises(InputError, match="no timed point in common"):
        compare_runs(made(), made(spec=line("1:4", dtype="f64")))


def test_a_workspace_axis_is_matched_value_by_value():
    a, b = (made(lambda size: 100 + size, spec=line(values, "workspace")) for values in ("1,50", "1,20,50"))
    assert rows(compare_runs(a, b).compared, "workspace_a", "workspace_b", "ratio") == [(1, 1, 1), (50, 50, 1)]


def test_switches_move_come_go_and_change():
    a, b = (made(kernel=lambda n, names=names: names[n - 1], spec=line("1:9")) for names in ("aabbccddd", "aaabeeeef"))
    table = compare_runs(a, b).switches.fillna({"at_a": 0, "at_b": 0})
    assert rows(table, "change", "at_a", "at_b") == [("moved", 3, 4), ("came", 0, 9), ("went", 7, 0), ("changed", 5, 5)]


def test_points_are_ranked_by_count_times_time_lost(tmp_path):
    class Halved(FakeDevice):
        def us(self, problem):
            return 2 * super().us(problem)

    sizes = {"m": 8, "n": 8, "k": 8}
    grids = (Grid(sizes | {"batch": 400}, label="<script>x"), Grid(sizes | {"batch": 100}, count=10))
    a, b = (
        sweep(tmp_path / "a", Spec("workload", grids)),
        sweep(tmp_path / "b", Spec("workload", grids[::-1]), Halved()),
    )
    compared = compare_runs(a, b, out=tmp_path / "out")
    assert rows(compared.points, "batch", "lost_us") == [(100, 40), (400, 7)]
    assert compared.total_us == (47, 94)
    assert [path.name for path in compared.files] == ["ratio.png", "ratio.svg", "compare.html"]
    page = compared.files[2].read_text("utf-8")
    assert '<img src="data:image/png;base64,iVBOR' in page
    assert "&lt;script&gt;x" in page
    assert "same kernel" in page
    assert page.index("The gate fails: 2 got worse, with 2 of 2 points compared.") < page.index("<img")
    assert "The gate passes" in compare_runs(a, a, out=tmp_path / "same").files[-1].read_text("utf-8")


@pytest.mark.parametrize("more", [(), (Axis("k", (8, 16)),)])
def test_the_command_gates_and_names_both_kernels(tmp_path, capsys, more):
    fields = {"m": 8, "n": 8} | ({} if more else {"k": 8})
    spec = Spec("shape", (Grid(fields, (*more, Axis("batch", (498, 499, 500)))),))
    a, b = str(sweep(tmp_path / "a", spec).folder), str(sweep(tmp_path / "b", spec, Worse()).folder)
    assert run(["compare", a, a, "--fail-on-regression"]) == 0
    assert "Same kernel at every common point." in capsys.readouterr().out
    assert run(["compare", a, b, "--fail-on-regression", "--out", str(tmp_path / "out")]) == 3
    text, labels = capsys.readouterr().out, compare_runs(a, b).labels
    assert "8×8×8 batch 499 f32 NN: 7.99 → 16.0 µs" in text
    assert f"{labels[TILED]} → {labels[SMALL]}" in text
    assert "moved from 500 to 499 along batch" in text
    assert run(["compare", a, b, "--format", "csv"]) == 0
    worst = next(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert list(worst.values())[:9] == ["8", "8", "8", "499", TILED, SMALL, "7.99", "15.98", "slower"]
