import warnings
from itertools import combinations, pairwise
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.colors import to_hex, to_rgb
from matplotlib.image import imread

import explorer
from explorer.cliffs.analysis import Analysis
from explorer.model.grid import Axis, Grid
from explorer.model.measurements import REFUSED, Peak, Selection, Timing
from explorer.model.run import Key, Run
from explorer.model.spec import Spec
from explorer.report.figures import draw_all, draw_kernels, draw_slowdown, draw_times, fonts, palette
from explorer.report.figures.canvas import DPI, theme
from explorer.report.figures.saving import save
from tests.fakes.worker import FAKE, SMALL, TILED

FIGURES = {"kernels": draw_kernels, "slowdown": draw_slowdown, "time": draw_times}
WIDE = TILED.replace("32x32", "64x32")


def analysis_of(values, kernel=lambda value: TILED, axis="batch", grids=1, timed=1, floors=True, label="dim"):
    """`kernel` gives a signature, "" for a refusal or None for no probe; every `timed`-th point is timed."""
    fields = {name: 64 for name in "mnk" if name != axis}
    line = (Axis(axis, tuple(values)),)
    run = Run(Spec("shape", tuple(Grid(fields, line, f"{label} {n}") for n in range(grids))), FAKE, finished=True)
    names = [kernel(value) for value in values]
    known = sorted(set(names) - {None})
    run.selections = [Selection(name, 1) if name else Selection(status=REFUSED) for name in known]
    run.peaks = {name: Peak(name, 3e12) for name in ("memory", "f32")} if floors else {}
    for number in range(grids):
        run.maps[number][:] = [-1 if name is None else known.index(name) for name in names]
        for point in range(0, len(names), timed) if timed else ():
            if names[point]:
                us = (5 + point / 10) * (2 if names[point] == SMALL else 1)
                run.timings[Key(number, point)] = Timing((us, us, us), 1)
    return Analysis(run, Path())


def nvjet(value):
    return f"nvjet_sm90_tst_{8 + value // 40 * 8}x{64 << value // 20 % 2}_64x8_1x{1 + value // 10 % 2}_h_bz_NNN"


CASES = {
    "one value": lambda: analysis_of([7]),
    "30 grids": lambda: analysis_of(range(1, 40), lambda value: SMALL if value > 20 else TILED, grids=30),
    "nothing timed": lambda: analysis_of(range(1, 300), lambda value: SMALL if value % 4 else TILED, timed=0),
    "no kernel": lambda: analysis_of(range(1, 50), lambda value: ""),
    "half probed": lambda: analysis_of(range(1, 50), lambda value: TILED if value < 25 else None),
    "no floors": lambda: analysis_of(range(8, 2000, 8), lambda n: SMALL if n % 32 else TILED, "n", floors=False),
    "workspace": lambda: analysis_of([0, 1024, 1 << 20, 32 << 20], lambda size: TILED if size else SMALL, "workspace"),
    "many kernels": lambda: analysis_of(range(1, 1111), nvjet, "m", timed=10),
}


def drawn(analysis, name):
    with theme():
        return FIGURES[name](analysis)


def words(figure):
    return " ".join(text.get_text() for text in figure.axes[0].texts)


def assert_legible(figure):
    with theme():
        renderer = figure.canvas.get_renderer()
        boxes = [(text.get_text(), text.get_window_extent(renderer)) for text in figure.axes[0].texts]
    assert [(a, b) for (a, one), (b, other) in combinations(boxes, 2) if one.overlaps(other)] == []
    assert [text for text, box in boxes if not all(figure.bbox.contains(*corner) for corner in box.corners())] == []


def svg_texts(path):
    return [node.text for node in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def colours_across(figure, label):
    """The pixels of the row at the height of this label."""
    y = next(text.get_position()[1] for text in figure.axes[0].texts if text.get_text() == label)
    with theme():
        figure.canvas.draw()
    return [to_hex(pixel / 255) for pixel in np.asarray(figure.canvas.buffer_rgba())[round((y - 0.2) * DPI)]]


@pytest.fixture(scope="module")
def bundled():
    return explorer.open_run("bundled")


def test_small_files_name_the_recording_and_leave_the_users_style_alone(bundled, tmp_path):
    with matplotlib.rc_context({"text.usetex": True, "savefig.bbox": "tight"}):
        before = matplotlib.rcParams.copy()
        paths = draw_all(bundled, tmp_path)
        assert matplotlib.rcParams.copy() == before
    names = [f"{name}.{kind}" for name in ("kernels", "slowdown", "time", "roofline") for kind in ("png", "svg")]
    assert [path.name for path in paths] == names
    assert sorted(tmp_path.iterdir()) == sorted(paths)
    for path in paths[1:6:2]:
        assert {bundled.run.source, "at 2098", "at 4885", "3781–11882, period 8"} <= set(svg_texts(path))
        assert "blas convention" in " ".join(svg_texts(path))
        assert "dc:date" not in path.read_text()
        assert path.stat().st_size < 250_000


@pytest.mark.parametrize("name", FIGURES)
def test_no_labels_of_the_main_job_overlap(bundled, name):
    assert_legible(drawn(bundled, name))


def test_the_zoomed_panels_show_single_flips(bundled):
    figure = drawn(bundled, "kernels")
    assert "dim 10, batch 6280–6995, period 8" in words(figure)
    pair = palette.signature_colours(f"{SMALL} + {TILED}")
    row = [colour for colour in colours_across(figure, "zoom") if colour in pair]
    assert sum(a != b for a, b in pairwise(row)) >= 24


@pytest.mark.parametrize("case", CASES)
def test_odd_runs_are_legible(case):
    analysis = CASES[case]()
    for name in FIGURES:
        assert_legible(drawn(analysis, name))


@pytest.mark.parametrize(
    ("case", "name", "said"),
    [
        ("30 grids", "kernels", "Showing 12 of 30 grids"),
        ("nothing timed", "slowdown", "Nothing was timed."),
        ("no kernel", "kernels", "no kernel (refused)"),
        ("half probed", "kernels", "not probed"),
        ("no floors", "slowdown", "Floors are missing, so colour is time in µs."),
        ("no floors", "kernels", "probed in steps of 8"),
        ("workspace", "time", "32MiB"),
        ("many kernels", "kernels", "nvjet 8×64 (2 variants)"),
        ("many kernels", "kernels", "76 more"),  # 112 signatures, less 18 entries of two
    ],
)
def test_a_figure_says_what_it_lacks(case, name, said):
    assert said in words(drawn(CASES[case](), name))


@pytest.mark.parametrize(
    ("name", "values", "timed"), [("kernels", [1, 10, 100, 1000], 1), ("slowdown", range(1, 100), 40)]
)
def test_what_was_not_measured_is_not_painted(name, values, timed):
    row = colours_across(drawn(analysis_of(values, timed=timed), name), "dim 0")
    strip = [colour for colour in row if colour != palette.PAPER]
    assert 0.8 < strip.count(palette.UNKNOWN) / len(strip) < 1


def test_foreign_text_stays_as_it_is(tmp_path):
    analysis = analysis_of([1, 2], lambda value: r"$\bad{$ <b>&" + "\x1b", label="$x_1$")
    with theme():
        _, svg = save(FIGURES["kernels"](analysis), tmp_path / "kernels")
    assert {"$x_1$ 0", r"$\bad{$ <b>&\x1b"} <= set(svg_texts(svg))


def test_the_slowdown_map_is_darkest_where_most_can_be_won(bundled):
    row = colours_across(drawn(bundled, "slowdown"), "dim 5")
    scale = [to_hex(colour) for colour in palette.slowness().colors]
    shades = [scale.index(colour) for colour in row if colour in scale]
    assert shades[0] < 0.1 * len(scale) < 0.85 * len(scale) < shades[-1] == max(shades)


def test_a_switch_among_sizes_that_were_not_probed_gets_no_mark_at_one_of_them():
    figure = drawn(analysis_of([1, 2, 10, 100], lambda value: SMALL if 2 <= value <= 10 else TILED), "slowdown")
    assert [len(line.get_xdata()) for line in figure.axes[0].lines if line.get_marker() == "^"] == [1]
    assert "a switch somewhere among sizes that were not probed" in words(figure)


@pytest.mark.parametrize(("name", "said"), [("kernels", "gemmSN (for small n)"), ("time", "The ideal is the floor")])
def test_a_figure_explains_its_words(bundled, name, said):
    assert said in words(drawn(bundled, name))


def test_a_character_that_the_font_lacks_is_drawn_by_another_or_spelled_out(tmp_path):
    label = "の\U0010fffd"  # matplotlib ships a font that has the first
    assert fonts.spelled(label) == "の[U+10FFFD]"
    with theme(), warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph 12398 ")
        png, svg = save(FIGURES["kernels"](analysis_of([1, 2], label=label)), tmp_path / "kernels")
        by_hand, _ = save(FIGURES["kernels"](analysis_of([1, 2], label="の[U+10FFFD]")), tmp_path / "by hand")
    assert f"{label} 0" in svg_texts(svg)
    above_the_notes = slice(0, 250)
    assert np.array_equal(imread(png)[above_the_notes], imread(by_hand)[above_the_notes])


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def full(*_):
        raise OSError("no space")

    draw_all(analysis_of([1]), tmp_path)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(Path, "replace", full)
    with pytest.raises(OSError, match="no space"):
        draw_all(analysis_of([1, 2]), tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_kernel_keeps_its_colour():
    assert palette.signature_colours(f"{TILED} + {SMALL} + {WIDE}") == ("#3678bf", "#f79d2a", "#abcdf7")


# Machado, Oliveira and Fernandes (2009), on linear RGB.
EYES = {
    "typical": np.eye(3),
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


@pytest.mark.parametrize("eye", EYES)
def test_the_main_jobs_kernels_differ_for_colour_blind_readers(eye):
    names = [TILED, WIDE, SMALL, "cutlass_80_simt_sgemm_64x64_8x5_nn_align1", "splitKreduce_kernel<32>"]
    linear = np.array([to_rgb(palette.signature_colours(name)[0]) for name in names]) ** 2.2
    seen = np.clip(linear @ np.transpose(EYES[eye]), 0, 1) ** (1 / 2.2)
    assert min(np.linalg.norm(a - b) for a, b in combinations(seen, 2)) > 0.15


@pytest.mark.parametrize("eye", EYES)
def test_an_nvjet_tiles_size_and_shape_show_for_colour_blind_readers(eye):
    names = [f"nvjet_sm90_tst_{tile}_64x8_1x1_h_bz_NNN" for tile in ("32x64", "64x128", "128x64", "192x192")]
    linear = np.array([to_rgb(palette.signature_colours(name)[0]) for name in names]) ** 2.2
    seen = np.clip(linear @ np.transpose(EYES[eye]), 0, 1) ** (1 / 2.2)
    assert min(np.linalg.norm(a - b) for a, b in combinations(seen, 2)) > 0.15


def test_neighbouring_tiles_differ():
    def colour(rows, columns):
        return palette.signature_colours(f"nvjet_sm90_tst_{rows}x{columns}_64x8_1x1_h_bz_NNN")

    for side in range(8, 264, 8):
        assert colour(side, 64) not in (colour(side + 8, 64), colour(2 * side, 64), colour(side, 128))
