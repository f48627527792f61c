import json
from dataclasses import replace

import pytest

from explorer import InputError, open_run
from explorer.runs.folder import read_run
from explorer.runs.writer import default_folder, writing
from tests.fakes.worker import FAKE, SMALL, TILED
from tests.made import line, rows, sweep
from tests.paths import DATA

SPEC = line("498:501")


@pytest.fixture
def folder(tmp_path):
    return sweep(tmp_path / "run", SPEC).folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_what_was_written_is_read_back(tmp_path):
    written, read = sweep(tmp_path, SPEC).run, read_run(tmp_path)
    for name in ("spec", "environment", "selections", "timings", "traces", "checks", "peaks", "finished"):
        assert getattr(read, name) == getattr(written, name)


def test_a_format_1_folder_opens_whole():
    found = open_run(DATA / "format-1")
    assert found.environment == FAKE
    assert rows(found.regions, "first", "last", "kernel") == [(498, 499, TILED), (500, 501, SMALL)]
    assert list(found.points["us"]) == pytest.approx([7.98, 7.99, 16, 16.02])
    assert found.points["floor_us"][2] == pytest.approx(0.128)
    assert (found.quality.confirmed, found.quality.right, found.quality.warnings) == (4, 2, ())


@pytest.mark.parametrize("tail", [b"", b"\0" * 64, b"\xc3"])
def test_a_torn_last_record_opens_with_all_the_rest_and_resumes(folder, tail):
    path = folder / "records.jsonl"
    whole = path.read_bytes()
    path.write_bytes(whole[: whole.rindex(b'{"record":"time"') + 30] + tail)
    torn = read_run(folder)
    assert (len(torn.timings), torn.finished) == (3, False)
    sweep(folder, SPEC)
    assert path.read_bytes() == whole


def test_a_last_record_that_lacks_only_its_newline_is_kept(folder):
    path = folder / "records.jsonl"
    whole = path.read_bytes()
    path.write_bytes(whole[: whole.rindex(b'\n{"record":"check"')])
    assert len(read_run(folder).checks) == 1
    sweep(folder, SPEC)
    assert path.read_bytes() == whole


@pytest.mark.parametrize(
    "damage",
    [
        '{"record":"ti',
        "[1]",
        '{"record":"mystery"}',
        '{"record":"time","grid":0,"point":4,"algo":null}',
        '{"record":"time","grid":0,"point":1.5,"algo":null}',
        '{"record":"time","grid":0,"point":0,"algo":null,"samples_us":[-1]}',
        '{"record":"probe","grid":0,"start":0,"lengths":[1],"selections":[9]}',
    ],
)
def test_damage_in_the_middle_is_an_error_that_names_the_line(folder, damage):
    lines = (folder / "records.jsonl").read_text().splitlines()
    (folder / "records.jsonl").write_text("\n".join([*lines[:3], damage, *lines[3:]]))
    with pytest.raises(InputError, match="line 4, is damaged"):
        read_run(folder)


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"format": 2, "spec": "unheard of"}, "format 2.*upgrade explorer"),
        ({"environment": {}}, "damaged"),
        ({"spec": {"kind": "batched", "grids": []}}, "damaged"),
        ({"spec": {"kind": "batched", "grids": [{"fields": {"m": 8}, "axes": {"batch": "498:501"}}]}}, "damaged"),
    ],
)
def test_a_later_or_damaged_header_is_refused(folder, change, why):
    header = folder / "run.json"
    header.write_text(json.dumps(json.loads(header.read_text()) | change))
    with pytest.raises(InputError, match=f"run(.json is| has run) {why}"):
        read_run(folder)


@pytest.mark.parametrize(
    ("spec", "environment", "replayed", "why"),
    [
        (line("498:502"), FAKE, False, "holds another sweep"),
        (replace(SPEC, cache="hot"), FAKE, False, "holds another sweep"),
        (SPEC, replace(FAKE, gpu="Other"), False, "gpu Other, not Fake GPU"),
        (SPEC, replace(FAKE, cublas_version="1.2.4"), False, "1.2.4, not 1.2.3"),
        (SPEC, FAKE, True, "is a live run"),
    ],
)
def test_another_sweep_gpu_or_library_leaves_a_run_untouched(folder, spec, environment, replayed, why):
    before = contents(folder)
    with pytest.raises(InputError, match=why), writing(folder, spec, environment, replayed):
        pass
    assert contents(folder) == before


def test_repeating_a_finished_run_changes_nothing(folder):
    before = contents(folder)
    sweep(folder, SPEC)
    assert contents(folder) == before


def test_a_second_writer_is_refused(folder):
    with writing(folder, SPEC, FAKE, False), pytest.raises(InputError, match="another process is writing"):
        sweep(folder, SPEC)


@pytest.mark.parametrize("name", ["notes.txt", "records.jsonl", "run.json"])
def test_a_folder_with_other_files_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_bytes(b"mine")
    with pytest.raises(InputError):
        sweep(tmp_path, SPEC)
    assert contents(tmp_path) == {name: b"mine"}


def test_the_default_folder_resumes_an_unfinished_run_and_spares_a_finished_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = default_folder(SPEC, FAKE, False)
    with writing(first, SPEC, FAKE, False):
        assert default_folder(SPEC, FAKE, False) == first
    sweep(first, SPEC)
    assert default_folder(SPEC, FAKE, False) == first.with_name(f"{first.name}-2")
