import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import explorer

pytestmark = pytest.mark.gpu

SWEEP = {"dim": 10, "batch": "1:6000", "budget": 1.5, "figures": False}
PLACES = ["batch", "kernel_before", "kernel_after"]


def switches(analysis):
    return analysis.switches.query("verdict != 'step'")[PLACES].astype(str).to_numpy().tolist()


def command(out):
    return [
        sys.executable,
        "-m",
        "explorer",
        "sweep",
        "batched",
        "--dim=10",
        "--batch=1:6000",
        "--budget=1.5",
        "--no-figures",
        "--out",
        str(out),
    ]


def worker():
    children = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    (pid,) = (pid for pid in children if b"explorer.gpu.worker.serve" in Path(f"/proc/{pid}/cmdline").read_bytes())
    return int(pid)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return explorer.sweep_batched(out=tmp_path_factory.mktemp("whole"), **SWEEP)


@pytest.mark.exclusive
def test_a_sweep_times_verifies_and_stays_above_the_floor(whole):
    assert switches(whole)
    assert whole.quality.faults == ()
    assert whole.quality.right == len(whole.maps.signatures)
    assert set(whole.points["status"]) == {"ok"}
    assert whole.points["x_floor"].min() > 1


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_the_same_command_resumes_after_a_signal(whole, tmp_path, sent, status):
    records = tmp_path / "records.jsonl"
    with subprocess.Popen(command(tmp_path), process_group=0) as first:
        while not (records.exists() and b'"time"' in records.read_bytes()):
            assert first.poll() is None
            time.sleep(0.01)
        os.killpg(first.pid, sent)
    assert first.returncode == status
    assert not explorer.open_run(tmp_path).run.finished
    kept = records.read_bytes()
    subprocess.run(command(tmp_path), check=True)
    assert records.read_bytes().startswith(kept)
    assert switches(explorer.open_run(tmp_path)) == switches(whole)
    assert set(explorer.open_run(tmp_path).points["status"]) == {"ok"}


@pytest.mark.parametrize(("sent", "reason"), [(signal.SIGKILL, "SIGKILL"), (signal.SIGSTOP, "no answer within")])
def test_a_killed_or_hung_worker_costs_one_point(whole, tmp_path, sent, reason):
    def harm(stage, done, total):
        if (stage, done) == ("time", 5):
            os.kill(worker(), sent)

    analysis = explorer.sweep_batched(out=tmp_path, progress=harm, timeout=6, **SWEEP)
    (lost,) = analysis.points.query("status != 'ok'").itertuples()
    assert (lost.status, reason in lost.reason) == ("lost", True)
    assert len(analysis.points) > 10
    assert switches(analysis) == switches(whole)


def test_a_problem_too_large_for_memory_is_probed_and_skipped(tmp_path):
    points = explorer.sweep_batched(2048, "1,60000", out=tmp_path, figures=False).points
    assert points["status"].tolist() == ["ok", "skipped"]
    assert all(points["kernel"])
    assert "GiB are free" in points["reason"][1]


@pytest.mark.exclusive
def test_doctor_finds_no_problem():
    checks = explorer.doctor().set_index("check")["status"]
    assert checks[["probe", "time", "verify"]].tolist() == ["ok"] * 3
    assert "problem" not in checks.tolist()
