"""What a summary says to run next, run as it is printed."""

import gzip
import html
import re
import shlex
from pathlib import Path

import pytest

import explorer
from explorer.cli.main import run
from explorer.model.grid import Axis, Grid
from explorer.model.measurements import Peak
from explorer.model.spec import Spec
from explorer.report import sentences
from explorer.report.advice import advice
from explorer.report.page import write_page
from tests import made
from tests.api.test_record import program
from tests.fakes.tuning import FakeTuningDevice
from tests.fakes.worker import SMALL, TILED, FakeOperations
from tests.paths import DATA

NAME = "my run's name"
WORDS = ("sweep", "again", "cliffs", "--all", "tune", "compare", "explain")


class Gpu(FakeTuningDevice, FakeOperations):
    """One that can be swept as well as tuned."""

    def beat(self, position):
        pass


@pytest.fixture(autouse=True)
def gpu(tmp_path, monkeypatch):
    """Every 20 sizes along m or the batch, the kernel changes and time doubles or halves."""
    monkeypatch.chdir(tmp_path)
    device = Gpu().install(monkeypatch)
    device.kernel = lambda problem: SMALL if (problem.batch + problem.m) // 20 % 2 else TILED
    device.us = lambda problem: 40.0 if device.kernel(problem) == SMALL else 20.0
    return device


@pytest.fixture
def follow(capsys):
    """Runs a command, then each that its output suggests, and so on. Returns what each printed."""

    def follow(first, deep=True):
        printed, waiting = {}, [first]
        while waiting:
            if (command := waiting.pop(0)) not in printed:
                assert run(shlex.split(command)[1:]) == 0, command
                printed[command] = "".join(capsys.readouterr())
                waiting += re.findall(r"(?:^ +|: )(explorer .*)", printed[command], re.MULTILINE) if deep else []
        return printed

    return follow


def verbs(printed):
    return [" ".join(word for word in shlex.split(command)[1:] if word in WORDS) for command in printed]


@pytest.mark.parametrize(
    ("sweep", "suggested"),
    [
        ("batched --dim 5 --batch 1:170 --threshold 15", {"cliffs", "cliffs --all", "tune", "sweep again", "compare"}),
        ("shape --m 30:50 --n 8 --k 8 --batch 3 --dtype bf16 --layout TN --cache hot", {"explain"}),
    ],
)
def test_every_suggested_command_runs_with_a_space_in_the_runs_name(follow, sweep, suggested):
    printed = follow(f"explorer sweep {sweep} --no-figures --out {shlex.quote(NAME)}")
    assert set(verbs(printed)[1:]) == suggested


def test_the_next_step_shows_every_finding_and_the_switches_only_on_request(follow):
    [summary] = follow(
        "explorer sweep batched --dim 5 --batch 1:170 --threshold 15 --no-figures --out run", False
    ).values()
    assert "3 smaller findings: explorer cliffs run --threshold 15\n" in summary
    [findings] = follow("explorer cliffs run --threshold 15", False).values()
    assert (summary.count("gives way"), findings.count("gives way")) == (5, 8)
    assert "Every switch and step: explorer cliffs run --threshold 15 --all\n" in findings


def test_what_a_recording_suggests_runs(follow):
    printed = follow(shlex.join(["explorer", "record", "--out", NAME, "--", *program()]))
    assert verbs(printed)[1:] == ["sweep", "tune"]


def test_a_profile_is_named_by_its_file(follow):
    Path(f"{NAME}.sqlite").write_bytes(gzip.decompress((DATA / "nsys" / "sweep_line.sqlite.gz").read_bytes()))
    assert verbs(follow(shlex.join(["explorer", "cliffs", f"{NAME}.sqlite"]))) == ["cliffs", "cliffs --all"]


def test_the_page_suggests_what_the_summary_does(follow):
    [summary] = follow(
        f"explorer sweep batched --dim 5 --batch 1:30 --no-figures --out {shlex.quote(NAME)}", False
    ).values()
    page = write_page(explorer.open_run(NAME), Path()).read_text(encoding="utf-8")
    commands = [html.unescape(each) for each in re.findall('<p class="command"><code>(.*?)</code>', page)]
    assert commands == re.findall(r"^  (explorer .*)", summary, re.MULTILINE) != []


@pytest.mark.parametrize(("us", "said"), [(30.0, True), (4.5, False)])
def test_a_sweep_far_above_the_ideal_without_a_switch_says_so(follow, gpu, us, said):
    gpu.kernel, gpu.us = lambda problem: TILED, lambda problem: us
    [summary] = follow("explorer sweep shape --m 8 --n 1:40 --k 8 --no-figures --out run", False).values()
    gap = "The kernel never switches, yet cuBLAS takes up to 15× the ideal. To close the gap:\n  explorer tune run "
    assert (gap in summary, "explorer tune" in summary) == (said, said)


def test_a_sweep_too_large_to_tune_has_its_worst_point_explained():
    spec = Spec("shape", (Grid({"n": 8}, (Axis("m", tuple(range(1, 41))), Axis("k", tuple(range(1, 41))))),))
    found = made.analysis(spec, lambda m, k: "plain", lambda m, k: 50 if (m, k) == (30, 30) else None)
    found.run.peaks = {name: Peak(name, 3e12) for name in ("memory", "f32")}
    assert advice(found).commands == ["explorer explain 30x8x30"]


def test_one_number_ranks_badges_and_colours_a_finding():
    times = {10: 10, 40: 52, 41: 52, 42: 88}  # 5.2 times the time for 4 times the work; then 1.69 for 1.02
    found = made.analysis(made.line("10,40:42"), lambda x: str(times[x]), times.get)
    told = [(sentences.mark(each), sentences.is_severe(each)) for each in found.findings]
    assert told == [("↑1.65×", True), ("↑1.30×", False)]
