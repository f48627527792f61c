"""report.html, in a real browser."""

import html
import re
import shlex
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

import explorer
from explorer.cli.main import run
from explorer.model.grid import Axis, Grid
from explorer.model.spec import Spec
from explorer.report.page import write_page
from explorer.report.page.document import render, save
from explorer.report.page.results import results_section
from explorer.report.page.run import run_page
from tests import made
from tests.paths import DATA, RUNS

FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]
MARKUP = '</script><!--<img src=x onerror="window.ran=1"><a href="x">a</a><b>&amp;%{x}{{7*7}}'
PIXEL = """(plot, [x, y]) => {
    const {xaxis, yaxis} = plot._fullLayout, box = plot.getBoundingClientRect();
    return [box.left + xaxis._offset + xaxis.d2p(x), box.top + yaxis._offset + yaxis.d2p(y)];
}"""


@pytest.fixture(scope="module")
def page():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield launched.new_page(offline=True, viewport={"width": 1300, "height": 900})
        launched.close()


@pytest.fixture
def show(page, tmp_path):
    """Opens a run's page; whatever the test then does must ask for nothing more and log no error."""
    requests, errors = [], []
    listeners = {
        "request": lambda request: requests.append(request.url),
        "console": lambda message: message.type == "error" and errors.append(message.text),
        "pageerror": lambda error: errors.append(str(error)),
    }
    for event, listener in listeners.items():
        page.on(event, listener)

    def opened(analysis, more_sections=()):
        whole = run_page(analysis)
        whole = replace(whole, sections=[*whole.sections, *more_sections])
        page.goto(save(render(whole), tmp_path / "report.html").as_uri())
        return page

    yield opened
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert errors == []
    assert {url for url in requests if not url.startswith(("data:", "blob:"))} == {(tmp_path / "report.html").as_uri()}


def point_at(page, selector, x, y):
    plot = page.locator(selector).first
    plot.scroll_into_view_if_needed()
    plot.locator(".nsewdrag").wait_for()
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.mouse.move(*plot.evaluate(PIXEL, [x, y]))


def expect_tip(page, sizes, kernel, time):
    expect(page.locator("#tip .sizes")).to_have_text(sizes)
    expect(page.locator("#tip")).to_be_visible()
    assert [page.text_content(f"#tip .{part}") for part in ("name", "time")] == [kernel, time]


def test_pointing_at_a_map_gives_sizes_kernel_and_time_and_facets_are_capped(show):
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
    assert page.locator(".facet").count() == 12
    assert "Showing 12 of 14 maps" in page.text_content("#maps .warning")


def test_a_replay_says_so_and_a_finding_zooms_to_single_batch_counts(show):
    analysis = explorer.open_run("bundled")
    page = show(analysis)
    assert page.text_content("header .replay").startswith("Replay of a recording: NVIDIA H200")
    assert page.locator("h2").all_text_contents() == ["Findings", "Maps", "Cliffs and steps", "Environment"]
    page.locator("#findings li", has_text="batch 2098").first.locator("button").click()
    row = analysis.cliffs.query("batch == 2098").iloc[0]
    facet = f".facet:nth-child({row['grid'] + 1})"
    for batch, side in ((2097, "before"), (2098, "after")):
        point_at(page, f"{facet} .which", batch, 0.5)
        expect(page.locator("#tip .sizes")).to_have_text(f"m {row['m']}, n {row['n']}, k {row['k']}, batch {batch}")
        assert page.text_content("#tip .name") == row[f"kernel_{side}"]
        assert float(page.text_content("#tip .time").split()[0]) == pytest.approx(row[f"us_{side}"], rel=0.005)
    first, last = page.locator(f"{facet} .slow").evaluate("plot => plot.layout.xaxis.range")
    assert (round(10**first, 1), round(10**last, 1)) == (2077.5, 2118.5)


def test_markup_stays_text(show):
    grid = replace(made.line("1:8").grids[0], label=MARKUP, series=MARKUP)
    spec = Spec("shape", (grid,), name=MARKUP, pivot=True)
    analysis = made.analysis(spec, lambda batch: MARKUP if batch > 4 else "plain", lambda batch: 9 if batch > 4 else 2)
    analysis.run.environment = replace(analysis.environment, gpu=MARKUP)
    page = show(analysis)
    point_at(page, ".which", 6, 0.5)
    expect_tip(page, "m 8, n 8, k 8, batch 6", MARKUP, "9.00 µs")
    point_at(page, ".chart", 6, analysis.points["tflops"][5])
    expect(page.locator(".chart .hovertext")).to_contain_text(MARKUP)
    for selector in ("title", "h1", "#sources", "#findings li", ".facet h3", "#rates td", "#cliffs td", "dd"):
        assert MARKUP in page.locator(selector).first.text_content()
    assert page.locator("img, b, main a, #tip a").count() == 0
    assert page.evaluate("window.ran") is None


def test_tables_sort_by_number_and_other_runs_have_a_table_and_a_chart(show):
    def kernel(batch):
        return f"k{(batch >= 9) + (batch >= 20) + (batch >= 100)}"

    times = {"k0": 1, "k1": 2, "k2": 16, "k3": 64}
    # On one page, since loading plotly.js takes seconds.
    others = [results_section(explorer.open_run(RUNS / name)) for name in ("small-algos", "dot", "peaks")]
    page = show(made.analysis(made.line("1:120"), kernel, lambda batch: times[kernel(batch)]), others)
    batches = page.locator("#cliffs td:nth-child(4)")
    assert batches.all_text_contents() == ["20", "100", "9"]
    for order in (["9", "20", "100"], ["100", "20", "9"]):
        page.click("#cliffs th:nth-child(4)")
        assert batches.all_text_contents() == order
    assert page.text_content("#cliffs code") == "explorer sweep shape --m 8 --n 8 --k 8 --batch 99,100"
    for section, rows, traces in (("picks", 13, 2), ("dot", 30, 2), ("peaks", 9, 1)):
        assert page.locator(f"#{section} tbody tr").count() == rows
        expect(page.locator(f"#{section} .chart").first.locator(".cartesianlayer .trace")).to_have_count(traces)


def test_the_page_of_a_full_map_is_under_10_mb(tmp_path):
    assert write_page(explorer.open_run(RUNS / "bf16-map"), tmp_path).stat().st_size < 10e6


def test_report_writes_the_page(tmp_path):
    paths = explorer.write_report(DATA / "format-1", out=tmp_path)
    assert paths[-1] == tmp_path / "report.html"
    assert "<h2>Environment</h2>" in paths[-1].read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["alignment", "dtypes", "small-algos"])
def test_a_cliffs_command_names_its_two_problems(name, tmp_path):
    analysis = explorer.open_run(RUNS / name)
    commands = re.findall("<code>(explorer .*?)</code>", write_page(analysis, tmp_path).read_text(encoding="utf-8"))
    assert len(commands) == len(analysis.cliffs)
    row, words = analysis.cliffs.iloc[0], shlex.split(html.unescape(commands[0]))
    assert run([*words[1:], "--replay", str(RUNS / name), "--no-figures", "--out", str(tmp_path / "again")]) == 0
    again, grid = explorer.open_run(tmp_path / "again").run.spec.grids, analysis.run.spec.grids[row["grid"]]
    named = [each.problem(point) for each in again for point in range(each.size)]
    assert named == [grid.problem(int(row[side])) for side in ("point_before", "point_after")]
