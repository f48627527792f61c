import errno
import os
import resource
from contextlib import contextmanager
from pathlib import Path

import pytest

import explorer
from explorer import ExplorerError
from explorer.runs.folder import read_run
from tests.fakes import gpus as fake_gpus

pytestmark = pytest.mark.usefixtures("in_tmp_path")

LINE = {"dim": 8, "batch": "1:1000", "out": "place/run", "figures": False}
PLAN = {"shape": "128x100x128", "out": "place/plan.json"}


@contextmanager
def full_at(size):
    """Python ignores SIGXFSZ, so a write is cut short at the limit and the next fails, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def read_only(folder):
    """By its modes; root ignores those, and gets the error of a read-only mount in their place."""
    modes, real_open = {path: path.stat().st_mode for path in (folder, *folder.rglob("*"))}, Path.open

    def refusing_open(path, mode="r", *rest, **keywords):
        if set(mode) & set("wax+") and path.resolve().is_relative_to(folder.resolve()):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        return real_open(path, mode, *rest, **keywords)

    with pytest.MonkeyPatch.context() as patch:
        if os.geteuid() == 0:
            patch.setattr(Path, "open", refusing_open)
        try:
            for path, mode in modes.items():
                path.chmod(mode & ~0o222)
            yield
        finally:
            for path, mode in modes.items():
                path.chmod(mode)


@pytest.mark.parametrize(("size", "file"), [(100, "run.json"), (20_000, "records.jsonl")])
def test_a_run_that_fills_the_disk_says_so_and_resumes(monkeypatch, size, file):
    fake_gpus.install(monkeypatch, fake_gpus.plain)
    with pytest.raises(ExplorerError, match=f"cannot write place/run/{file}: File too large"), full_at(size):
        explorer.sweep_batched(**LINE)
    if file == "records.jsonl":
        assert 0 < len(read_run(Path(LINE["out"])).timings) < 1000
    explorer.sweep_batched(**LINE)
    assert len(read_run(Path(LINE["out"])).timings) == 1000


def test_a_run_in_a_read_only_folder_says_so_and_still_opens(monkeypatch):
    fake_gpus.install(monkeypatch, fake_gpus.plain)
    explorer.sweep_batched(**LINE, budget=0.095)
    with read_only(Path("place")):
        for out in ("place/run", "place/new"):
            with pytest.raises(ExplorerError, match=f"cannot write a run to {out}: (Permission denied|Read-only)"):
                explorer.sweep_batched(**LINE | {"out": out})
        assert len(read_run(Path(LINE["out"])).timings) == 10


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        (lambda: full_at(Path(PLAN["out"]).stat().st_size + 10), "File too large"),
        (lambda: read_only(Path("place")), "(Permission denied|Read-only)"),
    ],
    ids=["full", "read-only"],
)
def test_a_plan_that_cannot_be_written_says_so_and_keeps_what_it_held(monkeypatch, trouble, cause):
    fake_gpus.install(monkeypatch, fake_gpus.tuning)
    before = explorer.tune_plan(**PLAN).stored.entries
    with pytest.raises(ExplorerError, match=f"cannot write place/plan.json: {cause}"), trouble():
        explorer.tune_plan(**PLAN, tokens="1:5")
    assert explorer.load_plan(PLAN["out"]).stored.entries == before
    assert [path.name for path in Path("place").iterdir()] == ["plan.json"]
