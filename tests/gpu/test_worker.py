import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from explorer import ExplorerError, Problem, open_run
from explorer.gpu.worker.live import LiveDevice
from explorer.model.measurements import LOST, OK
from explorer.model.run import Key
from explorer.model.trial import Trial
from tests.fakes.worker import FakeOperations, TimesThreeAtOnce, lacks_cupy
from tests.made import line, rows, sweep
from tests.paths import ROOT

SPEC = line("497:502")
REASONS = {"kill": "SIGKILL", "hang": "no answer within 0.5 s", "sticky": "cudaErrorIllegalAddress"}


def lost(answers):
    assert {answer.status for answer in answers.values()} <= {OK, LOST}
    return {key.point + 497: answer.reason for key, answer in answers.items() if answer.status == LOST}


@pytest.mark.parametrize("fault", REASONS)
@pytest.mark.parametrize(("operation", "batch"), [("probe", 498), ("time", 498), ("trace", 499)])
def test_a_lost_worker_costs_one_point(tmp_path, monkeypatch, operation, batch, fault):
    monkeypatch.setenv("FAKE_FAULT", f"{operation}:{fault}:{batch}")
    with LiveDevice(timeout_s=0.5 if fault == "hang" else 30, factory=FakeOperations) as device:
        found = sweep(tmp_path, SPEC, device)
    probes = {Key(0, point): found.run.selection(Key(0, point)) for point in range(6)}
    losses = {"probe": lost(probes), "time": lost(found.run.timings), "trace": lost(found.run.traces)}
    assert [(name, *each) for name, each in losses.items() if each] == [(operation, batch)]
    assert REASONS[fault] in losses[operation][batch]
    assert rows(found.switches, "before", "after", "verdict") == [(499, 500, "cliff")]
    assert (len(found.run.traces), found.run.finished) == (4, True)


def test_repeated_losses_stop_the_run_and_keep_what_it_has(tmp_path, monkeypatch):
    monkeypatch.setenv("FAKE_FAULT", "time:kill:all")
    with LiveDevice(factory=FakeOperations) as device, pytest.raises(ExplorerError, match="lost 8 times in a row"):
        sweep(tmp_path, line("490:510"), device)
    assert list(open_run(tmp_path).switches["after"]) == [500]


def test_a_worker_that_times_only_the_first_few_is_asked_for_the_rest(monkeypatch):
    monkeypatch.setenv("FAKE_FAULT", "time:kill:11")
    problems = [Problem(8, 8, 8, batch) for batch in range(1, 41)]
    with LiveDevice(factory=TimesThreeAtOnce) as device:
        timings = list(device.time([Trial(problem) for problem in problems], "cold"))
    wanted = [LOST if problem.batch == 11 else FakeOperations().us(problem) for problem in problems]
    assert [timing.us if timing.status == OK else timing.status for timing in timings] == wanted


def test_a_missing_cuda_package_names_the_extra_to_install():
    with pytest.raises(ExplorerError, match=r"cupy.*install the cu1[23] extra"):
        LiveDevice(factory=lacks_cupy)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def living():
    """Each process that is no zombie, and its parent."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, parent = path.read_text().rpartition(")")[2].split()[:2]
        except (OSError, ValueError):
            continue
        if state != "Z":
            found[int(path.parent.name)] = int(parent)
    return found


@pytest.mark.parametrize(
    ("stop", "status", "message"),
    [(signal.SIGINT, 130, "explorer: interrupted; the same command resumes it"), (signal.SIGKILL, -9, "")],
)
def test_a_stopped_sweep_leaves_no_worker_and_resumes(tmp_path, stop, status, message):
    options = ["--dim", "8", "--batch", "1:4000", "--timeout", "5", "--no-figures", "--out", str(tmp_path)]
    command = [sys.executable, "-m", "tests.fakes.cli", "sweep", "batched", *options]
    root, records = ROOT, tmp_path / "records.jsonl"
    with subprocess.Popen(
        command,
        cwd=root,
        env=os.environ | {"FAKE_FAULT": "time:hang:500"},
        stderr=subprocess.PIPE,
        text=True,
    ) as parent:
        wait_until(lambda: records.exists() and '"point":498' in records.read_text())
        [worker] = [pid for pid, its_parent in living().items() if its_parent == parent.pid]
        parent.send_signal(stop)
        assert (parent.communicate()[1].strip(), parent.returncode) == (message, status)
    wait_until(lambda: worker not in living())
    subprocess.run(command, cwd=root, check=True, capture_output=True)
    found = open_run(tmp_path)
    assert rows(found.switches, "after", "verdict") == [(500, "cliff"), (3000, "step")]
    assert set(found.points["status"]) == {OK}
