import errno
import json
import os
from dataclasses import replace

import pytest

from explorer import ExplorerError, InputError, Problem, load_plan
from explorer.candidates.small.source import Small
from explorer.model.algo import Algo
from explorer.model.rules import Rules
from explorer.model.span import Span
from explorer.plans.file import read_plan, write_plan
from explorer.plans.guards import served_by
from explorer.plans.values import Entry, Pick, StoredPlan
from tests.fakes.worker import FAKE
from tests.made import rows
from tests.paths import DATA

KEPT = DATA / "plan-format-1.json"  # never written again: every release must open it
ALGO = Pick(Algo(66, 23, 2, 2, 1, 3, 35, 0, 5), "nvjet", 4096, (8.0, 8.5), (10.0, 10.5), 0.25)
KERNEL = Pick(Small(64, 128, (5, 1), width=16), "explorer_small", 0, (11.0, 11.0), (286.0, 286.0), 0.125)
LAYER = Problem(4096, 16, 512, dtype="bf16", layout="TN", lda=520, epilogue="bias")
PLAN = StoredPlan(
    FAKE,
    Rules("hot", 0.03, split_k=True),
    (
        Entry(LAYER, 36, "q_proj µ", "faster", "", "default", 10.25, 1.5, ALGO, None, 280, 2.5),
        Entry(
            Problem(5, 5, 5, 1000),
            1,
            "",
            "faster",
            "",
            "default",
            286.0,
            9.0,
            KERNEL,
            ALGO,
            90,
            4.0,
            Span("batch", 250, 4000),
        ),
        Entry(Problem(64, 1, 64), 2, "", "one algo", "", "default", 10.25, 0.5, ALGO),
        Entry(Problem(64, 2, 64), 1, "", "keep default", "", "default", 10.25, 0.5, ALGO),
        Entry(Problem(8, 8, 8, 3, stride_a=0, beta=0.1), default_us=3.0, floor_us=0.0),
        Entry(Problem(7, 7, 7, dtype="e4m3"), verdict="refused", reason="not supported"),
    ),
    {"A note.": "A note."},
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "plan.json"


def test_round_trip(path):
    write_plan(PLAN, path)
    assert repr(read_plan(path)) == repr(PLAN)  # as text, since NaN equals nothing
    write_plan(replace(PLAN, entries=()), path)
    assert load_plan(path).table.empty


def test_format_1_opens_whole():
    assert repr(read_plan(KEPT)) == repr(PLAN)
    assert rows(load_plan(KEPT).table, "m", "candidate", "saved_us")[:2] == [(4096, "algo", 72), (5, "generated", 275)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_windows_saves_it(path, encoding):
    path.write_bytes(KEPT.read_text().replace("\n", "\r\n").encode(encoding))
    assert repr(read_plan(path)) == repr(PLAN)


def test_a_plan_that_is_cut_off_anywhere_is_damaged(path):
    whole = KEPT.read_bytes()
    for length in range(0, len(whole) - 1, 97):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="is damaged, or is no plan"):
            read_plan(path)


@pytest.mark.parametrize(
    ("where", "value", "why"),
    [
        ("plan_format", 5, "has plan format 5, and this release reads up to 4: upgrade explorer"),
        ("plan_format", "1", "Expected `int`, got `str`"),
        ("plan_format", 0, "Expected `int` >= 1"),
        ("entries", {}, "Expected `array`"),
        ("notes", "text", "got `str` - at `..notes`"),
        ("environment.sm_count", "132", "got `str` - at `..environment.sm_count`"),
        ("rules.min_gain", float("nan"), "min_gain is no number"),
        ("rules.cache", "warm", "'warm' is unknown"),
        ("entries.0", None, "entry 1: "),
        ("entries.0.verdict", "fastest", "entry 1: the verdict 'fastest' is unknown"),
        ("entries.0.count", True, "got `bool` - at `..count`"),
        ("entries.0.count", -1, ">= 0 - at `..count`"),
        ("entries.0.default_us", 0, "default_us is no time"),
        ("entries.0.floor_us", float("inf"), "floor_us is no time"),
        ("entries.0.problem.m", 4096.5, "m must be a whole number"),
        ("entries.0.best", None, "there is no pick"),
        ("entries.3.best", {}, "entry 4: 'settings' is missing"),
        ("entries.3.best.kind", "triton", "entry 4: unknown kind of candidate 'triton'"),
        ("entries.0.best.settings.1", "23", "Expected `int`, got `str`"),
        ("entries.0.best.workspace", -1, ">= 0 - at `..workspace`"),
        ("entries.0.best.samples_us", [1.0], "one for each round"),
        ("entries.0.span", {"axis": "batch", "first": 1, "last": 2}, "a kind that has no range"),
        ("entries.1.span", {"axis": "batch", "first": 1, "last": 2}, "does not hold its problem"),
        ("entries.1.best.settings.tile", [6, 1], "entry 2: a pick's settings do not fit"),
        ("entries.1.best.settings.matrices", 10_000, "settings do not fit"),
    ],
)
def test_damage_is_named(path, where, value, why):
    write_plan(PLAN, path)
    data = inner = json.loads(path.read_text())
    *steps, last = (int(step) if step.isdigit() else step for step in where.split("."))
    for step in steps:
        inner = inner[step]
    inner[last] = value
    path.write_text(json.dumps(data))
    with pytest.raises(InputError, match=why):
        read_plan(path)


def test_format_1_named_the_tensor_cores_by_a_tile_of_0(path):
    path.write_text(KEPT.read_text().replace('"tile_m": 5, "tile_n": 1', '"tile_m": 0, "tile_n": 3'))
    assert read_plan(path).entries[1].best.candidate == Small(64, 128, None, spread=3, width=16)


def test_damage_in_format_1_is_named_too(path):
    path.write_text(KEPT.read_text().replace('"tile_m": 5, ', ""))
    with pytest.raises(InputError, match="'tile_m' is missing"):
        read_plan(path)


def test_a_stored_batch_whose_outputs_overlap_opens_and_is_never_served(path):
    data = json.loads(KEPT.read_text())
    data["entries"][1]["problem"] |= {"ldc": 6, "stride_c": 5}
    path.write_text(json.dumps(data))
    plan = load_plan(path)
    assert rows(plan.table.query("m == 5"), "ldc", "stride_c") == [(6, 5)]
    assert [each.entry.problem.m for each in served_by(plan.stored)] == [4096, 64, 64, 7]


def test_a_missing_plan(path):
    with pytest.raises(InputError, match="does not exist"):
        load_plan(path)


def test_a_failed_write_keeps_the_old_file(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ExplorerError, match="No space left on device"):
        write_plan(PLAN, path)
    assert [(file, file.read_text()) for file in path.parent.iterdir()] == [(path, "old")]


def test_a_link_is_written_through(path):
    link = path.with_name("current.json")
    link.symlink_to(path)
    write_plan(PLAN, link)
    assert (link.is_symlink(), len(read_plan(path).entries)) == (True, 6)
