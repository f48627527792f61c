"""report.html, in a real browser."""

import html
import re
import shlex
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import explorer
from explorer.cli.main import run
from explorer.model.grid import Axis, Grid
from explorer.model.spec import Spec
from explorer.report.figures.maps.planes import planes_of
from explorer.report.page import write_page
from explorer.report.page.run import results_section
from tests import made
from tests.paths import DATA, RUNS
from tests.report.browser import (
    OVERLAPS,
    WIDTHS,
    cut_cells,
    draw_every_map,
    is_on_top,
    point_at,
    resize,
    settle,
    shown_range,
    trace,
)

MARKUP = '</script><!--<img src=x onerror="window.ran=1"><a href="x">a</a><b>&amp;%{x}{{7*7}}'


@pytest.fixture(scope="module")
def bundled():
    return explorer.open_run("bundled")


def expect_tip(page, sizes, kernel, time):
    expect(page.locator("#tip .sizes")).to_have_text(sizes)
    expect(page.locator("#tip")).to_be_visible()
    assert [page.text_content(f"#tip .{part}") for part in ("name", "time")] == [kernel, time]


@pytest.mark.parametrize("names", ["m", "mn"])
def test_a_map_without_times_says_so_and_draws_no_time_axis(show, names):
    grid = Grid({name: 1 for name in "nk" if name not in names}, tuple(Axis(name, (1, 2)) for name in names))
    page = show(made.analysis(Spec("shape", (grid,)), lambda m, *_: "only" if m == 1 else None, lambda *_: None))
    point_at(page, ".which", 1, 1 if names == "mn" else 0.7)
    expect(page.locator("#tip .kernel")).to_have_text("only")
    assert page.locator(".slow").count() == 0
    assert page.locator(".facet figcaption").last.text_content() == "Nothing on this map was timed."
    assert "only wherever a kernel is known." in page.text_content("#findings")


def test_pointing_at_a_map_gives_sizes_kernel_and_time_and_facets_are_capped(show, monkeypatch):
    monkeypatch.setattr("explorer.report.page.atlas.MAX_CELLS", 13 * 17 * 20)
    axes = (Axis("m", tuple(range(8, 137, 8))), Axis("n", tuple(range(1, 21))), Axis("k", tuple(range(1, 15))))
    page = show(
        made.analysis(
            Spec("shape", (Grid({}, axes),)),
            lambda m, n, k: "tall" if m > 64 else "wide" if n > 10 else None,
            lambda m, n, k: 100 + n if m == 72 and k == 1 else None,
        )
    )
    point_at(page, ".which", 3, 72)
    expect_tip(page, "m 72, n 3, k 1, batch 1", "tall", "103 µs")
    point_at(page, ".slow", 11, 64)
    expect_tip(page, "m 64, n 11, k 1, batch 1", "wide", "not timed")
    point_at(page, ".which", 2, 8)
    expect(page.locator("#tip .kernel")).to_have_text("refused")
    assert page.locator(".facet").count() == 13
    assert "Showing 13 of 14 maps" in page.text_content("#maps .warning")


def test_a_replay_says_so_and_a_finding_zooms_to_single_batch_counts(show, bundled):
    page = show(bundled)
    assert page.text_content("header .replay").startswith("Replay of a recording: NVIDIA H200")
    assert page.locator("h2").all_text_contents() == [
        "Findings",
        "What next",
        "Maps",
        "Cliffs and steps",
        "Environment",
    ]
    page.locator("#findings li", has_text="batch 2098").first.locator("button").click()
    row = bundled.cliffs.query("batch == 2098").iloc[0]
    facet = f".facet:nth-child({row['grid'] + 1})"
    for batch, side in ((2097, "before"), (2098, "after")):
        point_at(page, f"{facet} .which", batch, 0.5)
        expect(page.locator("#tip .sizes")).to_have_text(f"m {row['m']}, n {row['n']}, k {row['k']}, batch {batch}")
        assert page.text_content("#tip .name") == row[f"kernel_{side}"]
        assert float(page.text_content("#tip .time").split()[0]) == pytest.approx(row[f"us_{side}"], rel=0.005)
    first, last = page.locator(f"{facet} .slow").evaluate("plot => plot.layout.xaxis.range")
    assert (round(10**first, 1), round(10**last, 1)) == (2077.5, 2118.5)
    page.locator("#findings li", has_text="the choice flips").locator("button").click()
    assert shown_range(page, f"{facet} .which", "xaxis") == pytest.approx([3781 - 20.5, 11882 + 20.5])


def test_the_main_jobs_labels_legends_and_links_never_overlap(show, bundled):
    page = show(bundled, [results_section(explorer.open_run(RUNS / "dtypes"))])
    assert "gemmSN (for small n)" in page.text_content("header")
    draw_every_map(page)
    for width in WIDTHS:
        resize(page, width)
        page.evaluate("scrollTo(0, 0)")
        assert page.evaluate(OVERLAPS) == [], width
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert min(plot.locator(".xtick text").count() for plot in page.locator(".plot").all()) >= 3
        page.click("nav a[href='#maps']")
        assert is_on_top(page.locator("#maps h2")), width


@pytest.mark.parametrize("width", [1366, 420])
def test_the_time_axis_follows_a_zoom_which_back_undoes_and_a_double_click_ends(show, bundled, width):
    page, slow = show(bundled), ".facet:nth-child(2) .slow"
    resize(page, width)

    def view():
        settle(page)
        return [*shown_range(page, slow, "xaxis"), *shown_range(page, slow, "yaxis")]

    point_at(page, slow, 7000, 3)
    whole = view()
    assert 0.5 <= whole[0] < 1 < 1e6 < whole[1] < 1.3e6
    page.mouse.down()
    point_at(page, slow, 13000, 3)
    page.mouse.up()
    band = view()
    assert band[:2] == pytest.approx([7000, 13000], rel=0.06)  # a pixel at the least width
    assert whole[2] < 1.5 < 4 < band[2] < 6 < 16 < band[3] < 18
    assert shown_range(page, ".facet:nth-child(2) .which", "xaxis") == pytest.approx(band[:2])
    page.go_back()
    assert view() == whole
    page.go_forward()
    assert view() == band
    page.wait_for_timeout(400)  # or the drag would count as the first click
    page.locator(f"{slow} .nsewdrag").dblclick(force=True)
    assert view() == whole
    page.locator(f"{slow} [data-title='Zoom out']").click(force=True)
    assert view() == whole


def test_sizes_that_were_never_probed_look_unknown_and_have_no_tick(show):
    page = show(explorer.open_run(RUNS / "small-algos"))
    for width in WIDTHS:
        resize(page, width)
        point_at(page, ".which", 15_400, 0.75)
        expect(page.locator("#tip")).to_have_text("not probed")
        point_at(page, ".which", 20_000, 0.75)
        expect(page.locator("#tip .sizes")).to_contain_text("batch 20000")
    assert trace(page, ".which", "switches")["x"][::3] == pytest.approx([828.5, 2097.5, 4884.5, 11848.5])
    assert len(trace(page, ".which", "bracketed")["x"][::3]) == 4


def test_a_map_lies_as_in_its_figure_and_tells_signatures_of_one_colour_apart(show):
    analysis = explorer.open_run(RUNS / "bf16-map")
    page, [plane] = show(analysis), planes_of(analysis)
    point_at(page, ".which", 1024, 1024)
    titles = [page.text_content(f".which .{axis}title").split()[0] for axis in "xy"]
    assert titles == [axis.name for axis in plane.axes] == ["m", "n"]
    assert len(trace(page, ".which", "borders")["x"]) > 1000
    entries = page.locator(".legend > span:has(.swatch)")
    assert "nvjet 8×64 (8 variants)" in entries.all_text_contents()
    colours = entries.locator(".swatch").evaluate_all("all => all.map((each) => each.style.background)")
    assert len(set(colours)) == len(colours)
    page.select_option(".legend select", index=1)
    scale = page.locator(".which").evaluate("plot => plot.data[0].colorscale.slice(0, -1)")
    assert len({colour for _, colour in scale}) == 2
    for width in WIDTHS:
        resize(page, width)
        page.evaluate("scrollTo(0, 0)")
        assert page.evaluate(OVERLAPS) == [], width


def test_no_column_of_a_wide_table_is_out_of_sight_and_it_prints_whole(show):
    page = show(explorer.open_run(RUNS / "dtypes"))
    assert (page.locator(".facet").count(), page.locator("#maps .warning").count()) == (18, 0)
    headings = page.locator("th").all_text_contents()
    assert {"time before, µs", "jump, ×", "4096"} <= set(headings)
    assert [each for each in headings if "_" in each] == []
    for width in WIDTHS:
        resize(page, width)
        assert cut_cells(page) == [], width
        assert page.locator("#cliffs .cards").count() == (width < 1366)
    page.emulate_media(media="print")
    resize(page, 980)  # Letter, on its side
    cut = "all => all.filter((table) => table.getBoundingClientRect().right > innerWidth).length"
    assert page.locator("table").evaluate_all(cut) == 0
    assert page.locator(".scroll").evaluate_all("all => all.every((each) => each.scrollHeight <= each.clientHeight)")


def test_one_point_has_a_whole_axis_and_keeps_its_label(show):
    grid = Grid({"m": 8, "n": 8, "k": 8}, (Axis("batch", (7,)),), label="é\U0010fffd")
    page = show(made.analysis(Spec("shape", (grid,), pivot=True), lambda batch: "plain", lambda batch: 3))
    draw_every_map(page)
    for width in WIDTHS:
        resize(page, width)
        assert page.locator(".xtick text").all_text_contents() == ["7"] * 2, width
    assert page.text_content(".facet h3") == grid.label


def test_a_workloads_table_has_type_and_layout(show):
    grid = Grid({"m": 8, "n": 8, "k": 8, "dtype": "bf16", "layout": "TN"})
    page = show(made.analysis(Spec("workload", (grid,)), lambda: "plain", lambda: 5))
    table = page.locator("table:has(th:has-text('layout'))").first
    for width in WIDTHS:
        resize(page, width)
        shown = dict(zip(*(table.locator(cell).all_inner_texts() for cell in ("th", "tbody td")), strict=True))
        assert (shown["type"], shown["layout"]) == ("bf16", "TN"), width
        assert page.evaluate("document.documentElement.scrollWidth") == width


@pytest.mark.parametrize(("other", "verdict"), [("repeat-1", "passes"), ("no-workspace", "fails")])
def test_a_comparison_says_first_whether_the_gate_passes(show, tmp_path, other, verdict):
    page = show(explorer.compare_runs(DATA / "gate" / "base", DATA / "gate" / other, out=tmp_path).files[-1])
    said = page.get_by_text(f"The gate {verdict}")
    for width in WIDTHS:
        resize(page, width)
        expect(said).to_be_in_viewport(ratio=1)
        assert is_on_top(said), width
        assert said.bounding_box()["y"] < page.locator("h2").first.bounding_box()["y"], width
        assert page.evaluate(OVERLAPS) == [], width
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_markup_stays_text(show):
    grid = replace(made.line("1:8").grids[0], label=MARKUP, series=MARKUP)
    spec = Spec("shape", (grid,), name=MARKUP, pivot=True)
    analysis = made.analysis(spec, lambda batch: MARKUP if batch > 4 else "plain", lambda batch: 9 if batch > 4 else 2)
    analysis.run.environment = replace(analysis.environment, gpu=MARKUP)
    page = show(analysis)
    point_at(page, ".which", 6, 0.5)
    expect_tip(page, "m 8, n 8, k 8, batch 6", MARKUP, "9.00 µs")
    for selector in ("title", "h1", "#sources", "#findings li", ".facet h3", "#rates td", "#cliffs tbody td", "dd"):
        assert MARKUP in page.locator(selector).first.text_content()
    assert page.locator("img:not([src^='data:']), b, main a, #tip a").count() == 0
    assert page.evaluate("window.ran") is None


def test_tables_sort_by_number_and_other_runs_have_a_table_and_a_chart(show):
    def kernel(batch):
        return f"k{(batch >= 9) + (batch >= 20) + (batch >= 100)}"

    times = {"k0": 1, "k1": 2, "k2": 16, "k3": 64}
    # On one page, since loading plotly.js takes seconds.
    others = [results_section(explorer.open_run(RUNS / name)) for name in ("small-algos", "dot", "peaks")]
    page = show(made.analysis(made.line("1:120"), kernel, lambda batch: times[kernel(batch)]), others)
    batches = page.locator("#cliffs td[data-name=batch]")
    assert batches.all_text_contents() == ["20", "100", "9"]
    for order in (["100", "20", "9"], ["9", "20", "100"]):
        page.click("#cliffs th:has(:text-is('batch'))")
        assert batches.all_text_contents() == order
    assert page.text_content("#cliffs code") == "explorer sweep shape --m 8 --n 8 --k 8 --batch 8,9"
    for section, rows in (("algos", 13), ("bandwidth", 15), ("peaks", 9)):
        assert page.locator(f"#{section} tbody tr").count() == rows
        assert page.locator(f"#{section} img").evaluate("(image) => image.naturalWidth") > 1000
    page.click("#algos th:has(:text-is('loss'))")
    assert page.locator("#algos td[data-name=loss]").all_text_contents()[:5] == [
        "2.6×",
        "2.5×",
        "2.2×",
        "1.34×",
        "1.00×",
    ]


def test_the_page_of_a_full_map_is_under_10_mb(tmp_path):
    assert write_page(explorer.open_run(RUNS / "bf16-map"), tmp_path).stat().st_size < 10e6


def test_report_writes_the_page(tmp_path):
    paths = explorer.write_report(DATA / "format-1", out=tmp_path)
    assert paths[-1] == tmp_path / "report.html"
    assert "<h2>Environment</h2>" in paths[-1].read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["alignment", "dtypes", "small-algos"])
def test_a_cliffs_command_names_its_two_problems(name, tmp_path):
    analysis = explorer.open_run(RUNS / name)
    commands = re.findall(
        "<code>(explorer sweep [sd].*?)</code>", write_page(analysis, tmp_path).read_text(encoding="utf-8")
    )
    assert len(commands) == len(analysis.cliffs)
    row, words = analysis.cliffs.iloc[0], shlex.split(html.unescape(commands[0]))
    assert run([*words[1:], "--replay", str(RUNS / name), "--no-figures", "--out", str(tmp_path / "again")]) == 0
    again, grid = explorer.open_run(tmp_path / "again").run.spec.grids, analysis.run.spec.grids[row["grid"]]
    named = [each.problem(point) for each in again for point in range(each.size)]
    assert named == [grid.problem(int(row[side])) for side in ("point_before", "point_after")]
