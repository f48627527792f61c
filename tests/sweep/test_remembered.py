from dataclasses import replace

import pytest

import explorer
from explorer.model.measurements import LOST, Selection
from tests.fakes.worker import FAKE, SMALL, TILED
from tests.made import FakeDevice, line, sweep

SIZE = 20_000


class Counting(FakeDevice):
    switch, probed = 500, 0

    def __init__(self, library, **changes):
        super().__init__()
        self.environment = replace(FAKE, cublas_file=str(library), cublaslt_file=str(library), **changes)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def kernel(self, problem):
        return TILED if problem.batch < self.switch else SMALL

    def probe(self, grid, start, stop):
        self.probed += stop - start
        for first in range(start, stop, 4096):
            yield from super().probe(grid, first, min(first + 4096, stop))


@pytest.fixture
def library(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (file := tmp_path / "libcublas.so").write_text("one build")
    return file


@pytest.fixture
def swept(tmp_path):
    def swept(device, spec=None):
        found = sweep(tmp_path / f"run{len(list(tmp_path.iterdir()))}", spec or line(f"1:{SIZE}"), device, budget_s=0)
        return device.probed, found.switches["batch"].tolist()

    return swept


def test_a_second_sweep_probes_only_the_ends_and_the_switch(library, swept):
    assert swept(Counting(library)) == (SIZE, [500])
    assert swept(Counting(library, date="2000-01-02")) == (8, [500])


def test_the_ceilings_are_measured_before_any_probe_whether_the_map_is_remembered_or_not(library, tmp_path):
    for name in ("probed", "remembered"):
        stages = {}
        sweep(tmp_path / name, line(f"1:{SIZE}"), Counting(library), 0, lambda x, *_, seen=stages: seen.setdefault(x))
        assert list(stages)[:2] == ["ceilings", "probe"]


def test_a_map_that_no_longer_holds_is_probed_again_and_replaced(library, swept):
    swept(Counting(library))
    for probed in (SIZE + 6, 8):
        device = Counting(library)
        device.switch = 501
        assert swept(device) == (probed, [501])


def test_another_build_driver_variable_or_grid_has_its_own_map(library, swept, monkeypatch):
    swept(Counting(library))
    assert swept(Counting(library, driver="2"))[0] == SIZE
    assert swept(Counting(library), line(f"1:{SIZE}", dtype="f64"))[0] == SIZE
    library.write_text("another build")
    assert swept(Counting(library))[0] == SIZE
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8")
    assert swept(Counting(library))[0] == SIZE


@pytest.mark.parametrize("change", [{"mps": True}, {"mig": True}, {"variables": "CUBLASLT_HEURISTICS_LUT_FILE=a"}])
def test_nothing_is_remembered_where_picks_may_change_unseen(library, swept, change):
    assert [swept(Counting(library, **change))[0] for _ in range(2)] == [SIZE, SIZE]


def test_a_map_with_a_lost_point_is_not_remembered(library, swept):
    device = Counting(library)
    device.probe = lambda grid, start, stop: [[(1, Selection(status=LOST)), (SIZE - 1, Selection(TILED, 1))]]
    swept(device)
    assert swept(Counting(library)) == (SIZE, [500])


@pytest.mark.parametrize("text", ["", "[]", "{", "[[5, {}]]", "[[20001, {}], [-1, {}]]"])
def test_a_damaged_map_is_probed_again(library, swept, text):
    swept(Counting(library))
    (file,) = library.parent.glob("explorer/maps/*")
    file.write_text(text)
    assert swept(Counting(library)) == (SIZE, [500])


def test_the_summary_says_that_a_map_was_remembered(library, monkeypatch):
    monkeypatch.setattr("explorer.api.sweeps.open_device", lambda *_: Counting(library))
    runs = (library.with_name(name) for name in "ab")
    first, second = (explorer.sweep_batched(8, f"1:{SIZE}", out=out, budget=0, figures=False) for out in runs)
    assert first.notes == []
    assert second.notes[0].startswith("The kernels at 20,000 points are remembered")
    assert first.regions.equals(second.regions)
