"""The run in which `bench` compares each pick with the default call, on the program's own data."""

import math
import sys
from pathlib import Path

import pytest

import explorer
from explorer.api.benchmark import _look
from explorer.api.record import record_with
from explorer.api.trials import Program
from explorer.candidates import kinds
from explorer.candidates.pipelined.kinds import Emulated, Unaligned
from explorer.model.trial import Trial
from explorer.plans.file import write_plan
from tests.fakes.arrays import entry, stored_of
from tests.gpu.careless.kind import PROBLEM, Careless, CarelessKind
from tests.native.programs import client_of

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("in_tmp_path")]

LAYERS = [sys.executable, str(Path(__file__).with_name("programs") / "layers.py")]


def test_a_pick_that_is_wrong_only_on_the_programs_data_is_caught_and_removed(operations, release, on_gpu, monkeypatch):
    monkeypatch.setattr(kinds, "KINDS", [*kinds.KINDS, CarelessKind()])
    monkeypatch.setenv("LD_LIBRARY_PATH", on_gpu["LD_LIBRARY_PATH"])
    assert [check.status for check in operations.verify([Trial(PROBLEM, Careless())])] == ["ok"]
    write_plan(stored_of(entry(PROBLEM, Careless()), environment=operations.environment()), Path("plan.json"))
    # The program fails unless each of its results is exact.
    program = client_of("for _ in range(9): client.classic('cublasSgemm_v2', alpha=1, beta=0)", release[0])
    found = explorer.bench_plan("plan.json", program, runs=2)
    assert [each.entry.problem for each in found.wrong] == [PROBLEM]
    assert [(x.pick, x.reason) for x in explorer.load_plan("plan.json").stored.entries] == [(None, "wrong_in_program")]


def test_right_picks_pass_and_the_program_goes_on_with_the_defaults_bits(device, torch):
    if device.environment.target.architecture != 90:
        pytest.skip("needs Hopper")
    recording = record_with(LAYERS, "recording", False, log=Path("alone.log"))
    entries = []
    for problem in (use.problem for use in recording.uses):
        own = [Unaligned("B", 2, 104, 3), Emulated("B", 1, 64, 3), *device.offer(problem).suggested[::-1]]
        checks = zip(own, device.verify([Trial(problem, each) for each in own]), strict=True)
        entries.append(entry(problem, next(each for each, check in checks if check.status == "ok")))
    look, notes = _look(stored_of(*entries, environment=device.environment), Program(LAYERS, Path(), None, False))
    assert (notes, len(look.picks), len(entries) >= 20) == ([], len(entries), True)
    assert {(each.checked, each.wrong) for each in look.picks} == {(3, 0)}
    assert 0 < max(each.difference for each in look.picks) < 0.02
    assert not any(math.isnan(each.speedup) for each in look.picks)
    assert Path("check.log").read_text() == Path("alone.log").read_text()
