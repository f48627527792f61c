import copy
import io
from functools import cache

import pytest

import explorer
from explorer.model.measurements import WRONG, Check
from explorer.report.figures.canvas import theme
from explorer.report.figures.charts import charts
from tests.paths import RUNS


@cache
def recorded(name):
    return explorer.open_run(name if name == "bundled" else RUNS / name)


def changed(name, **fields):
    run = copy.copy(recorded(name).run)
    vars(run).update(fields)
    return explorer.Analysis(run, RUNS / name)


def texts(figure):
    return [text.get_text() for axes in figure.axes for text in axes.texts]


def curves(figure):
    return {line.get_label(): line.get_xydata() for line in figure.axes[1].lines}


def test_the_roofline_has_every_point_under_the_measured_roofs():
    (name, figure), *others = charts(recorded("bundled")).items()
    lines = curves(figure)
    memory, roof = lines.pop("memory"), lines.pop("f32")
    assert (name, others) == ("roofline", [])
    assert memory[:, 1] / memory[:, 0] == pytest.approx(4.68, abs=0.01)
    assert roof[:, 1] == pytest.approx(recorded("bundled").run.peaks["f32"].measured / 1e12)
    assert sum(map(len, lines.values())) == 1756
    assert any("Replay of a recording: NVIDIA H200" in text for text in texts(figure))
    low, high = figure.axes[1].get_axes_locator()().intervaly
    assert 0 < low < high < 1


def test_every_ceiling_has_a_label_with_its_unit():
    assert {"memory peak 4.68 TB/s", "f32 peak 65.8 TFLOP/s", "i8 peak 1647 Top/s, e4m3 peak 1603 TFLOP/s"} <= set(
        texts(charts(recorded("dtypes"))["roofline"])
    )


@pytest.mark.parametrize("name", ["bf16-algos", "f16-neighbourhood"])
def test_the_ceilings_labels_lie_inside_the_roofline(name):
    figure = charts(recorded(name))["roofline"]
    with theme():
        figure.canvas.draw()
        corners = [corner for text in figure.axes[1].texts for corner in text.get_window_extent().corners()]
    assert len(corners) == 8
    assert all(figure.axes[1].bbox.contains(*corner) for corner in corners)


def test_the_algo_map_shows_what_the_pick_loses():
    words = texts(charts(recorded("small-algos"))["algos"])
    pick = words.index("cuBLAS's choice (default call)")
    assert words[pick + 11] == "2.6×"
    assert sum(word.startswith("★1.00") for word in words) == 13
    assert "49.7" in words
    assert any(word.startswith("Showing 20 of 38 algos") for word in words)


def test_a_wrong_algo_is_shown_as_wrong_and_is_not_the_best():
    run = recorded("bf16-algos").run
    fastest = min(run.timings, key=lambda key: run.timings[key].us)
    words = texts(
        charts(changed("bf16-algos", checks=run.checks | {fastest: Check(status=WRONG, reason="off by 3")}))["algos"]
    )
    assert (words.count("wrong"), words.count("★1.00×")) == (1, 1)
    assert "0.66" not in words


def test_rates_have_a_curve_for_each_series_that_ran_and_name_the_refused():
    analysis = recorded("dtypes")
    figure, ran = charts(analysis)["rates"], analysis.pivot.dropna(how="all")
    assert list(curves(figure)) == list(ran.index)
    assert dict(curves(figure)["bf16"])[4096] == pytest.approx(ran.loc["bf16", "4096"])
    assert texts(figure).count("refused") == 18 - len(ran) > 0
    assert "128×3072×768" in texts(figure)


def test_bandwidth_keeps_the_sources_apart():
    lines = curves(charts(recorded("dot"))["bandwidth"])
    assert lines.pop("memory")[0, 1] == pytest.approx(4684, abs=1)
    assert {name: round(dict(line)[10_000], 1) for name, line in lines.items()} == {
        "device result, graph replay": 25.9,
        "device result, eager call": 3.9,
        "host result, eager call": 2.1,
    }


def test_peaks_stand_beside_theory_and_the_length_of_the_run():
    figure = charts(recorded("peaks"))["peaks"]
    assert {"97.2%", "4.68 of 4.81 TB/s"} <= set(texts(figure))
    assert curves(figure)["sfu, after idling"][0] == pytest.approx((76.35, 2.7), abs=0.1)


@pytest.mark.parametrize("name", ["bf16-algos", "dtypes", "dot", "peaks"])
def test_an_unfinished_run_with_nothing_measured_says_so(name):
    (figure,) = charts(changed(name, timings={}, peaks={}, finished=False)).values()
    assert "The run is unfinished." in texts(figure)
    assert {"Nothing was timed.", "not recorded"} & set(texts(figure))


def test_without_ceilings_there_is_no_roofline():
    figures = charts(changed("dot", peaks={}))
    assert list(figures) == ["bandwidth"]
    assert "memory" not in curves(figures["bandwidth"])


def test_a_foreign_name_stays_text():
    analysis, svg = changed("dot"), io.StringIO()
    analysis.points["series"] = "_$\\bad$ <b>\x1b"
    with theme():
        charts(analysis)["bandwidth"].savefig(svg, format="svg")
    assert "_$\\bad$ &lt;b&gt;\\x1b, graph replay" in svg.getvalue()
