import json
from dataclasses import replace

import pytest

from explorer import InputError, compare_runs, open_run, sweep_again, write_report
from explorer.cli.main import run
from explorer.model.algo import Algo
from explorer.model.grid import Axis, Grid
from explorer.model.spec import Spec
from tests.made import FakeDevice, line, rows, sweep


class Upgraded(FakeDevice):
    """Its times jump elsewhere, so a sweep of its own would choose other points."""

    def us(self, problem):
        return super().us(problem) * (2 if problem.batch >= 1234 or not problem.workspace else 1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        return None


@pytest.fixture(autouse=True)
def _on_the_upgraded_gpu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("explorer.api.devices.has_driver", lambda: True)
    monkeypatch.setattr("explorer.api.devices.LiveDevice", lambda *_, **__: Upgraded())


@pytest.fixture
def first(tmp_path):
    return sweep(tmp_path / "first", replace(line("1:4000"), cache="hot"))


def test_it_times_the_same_points_where_a_new_sweep_would_not(first, tmp_path):
    again = sweep_again("first", out="again", figures=False)
    assert again.run.timings.keys() == first.run.timings.keys()
    assert sweep(tmp_path / "own", first.run.spec, Upgraded()).run.timings.keys() != first.run.timings.keys()
    assert open_run("again").run.spec == again.run.spec
    assert again.run.spec.cache == "hot"


def test_a_budget_leaves_points_missing_until_the_run_is_resumed(first):
    short = sweep_again(first, out="again", budget=0.045, figures=False)
    assert len(short.points) == 5
    assert compare_runs(first, short).counts["missing"] == len(first.points) - 5
    assert sweep_again(first, out="again", figures=False).run.timings.keys() == first.run.timings.keys()


def test_a_replay_gives_the_recorded_points(first):
    again = sweep_again(first, out="again", replay="first", figures=False)
    assert again.replayed
    assert again.run.timings == first.run.timings


def test_a_workload_keeps_all_but_the_limits(tmp_path):
    grid = Grid({"m": 8, "n": 8, "k": 8, "batch": 100}, label="q_proj", count=7, algo=Algo(55, tile=11))
    sweep(tmp_path / "first", Spec("workload", (grid,)))
    assert run(["sweep", "again", "first", "--workspace", "0", "--sm-count", "64", "--out", "b", "--no-figures"]) == 0
    assert open_run("b").run.spec.grids == (replace(grid, fields={**grid.fields, "workspace": 0, "sm_count": 64}),)
    compared = compare_runs("first", "b")
    assert rows(compared.points, "verdict", "us_a", "us_b", "count", "lost_us") == [("slower", 4, 8, 7, 28)]
    assert rows(compared.differences, "name", "a", "b") == [
        ("workspace", "33554432", "0"),
        ("sm_count_target", "0", "64"),
    ]


@pytest.mark.parametrize(
    ("keywords", "why"),
    [
        ({"workspace": 0}, "has workspace as an axis"),
        ({"sm_count": "8,16"}, "one value of --sm-count"),
        ({"cache": "hot"}, "keeps the run's cache"),
        ({"dtype": "f16"}, "keeps the run's dtype"),
        ({"out": "first"}, "give another --out"),
    ],
)
def test_what_cannot_be_measured_again_is_refused(tmp_path, keywords, why):
    sweep(tmp_path / "first", Spec("shape", (Grid({"m": 8, "n": 8, "k": 8}, (Axis("workspace", (0, 1024)),)),)))
    with pytest.raises(InputError, match=why):
        sweep_again("first", **keywords)


def test_points_are_stored_only_when_listed_and_must_lie_in_the_grids():
    assert "points" not in line("1:9").as_json()
    stored = json.loads(json.dumps(replace(line("1:9"), points=((0, 1, 2, 3, 8),)).as_json()))
    assert stored["points"] == ["0:3,8"]
    assert Spec.from_json(stored | {"points": [""]}).points == ((),)
    with pytest.raises(ValueError, match="not those of its grids"):
        Spec.from_json(stored | {"points": ["9"]})


def test_figures_drawn_while_it_traces_are_those_of_the_finished_run(first, tmp_path):
    assert sweep_again("first", out="again").run.traces
    later = [path for path in write_report("again", out="later") if path.suffix == ".svg"]
    assert len(later) >= 3
    assert [(tmp_path / "again" / path.name).read_bytes() == path.read_bytes() for path in later] == [True] * len(later)
