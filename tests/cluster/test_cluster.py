import asyncio
import os
import pickle
import socket
import ssl
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace

import dask
import psutil
import pytest
from distributed import Client, Security
from distributed.comm import connect
from distributed.comm.core import FatalCommClosedError

import explorer
from explorer import ExplorerError, InputError
from explorer.cli.main import run
from explorer.cluster.choice import cuda_names
from explorer.cluster.connect import local_client
from explorer.plans.lock import locked
from explorer.runs.folder import read_run
from tests.fakes import gpus as fake_gpus

LINE = {"dim": 8, "batch": "1:20000", "figures": False}


@pytest.fixture(autouse=True)
def _place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture(scope="module")
def client():
    with local_client(["0", "1"]) as shared:
        yield shared


@pytest.fixture
def address(client):
    """With the cluster's credentials in Dask's settings, where a user of --cluster puts them."""
    keys = {"ca-file": "ca_file", "client.cert": "client_cert", "client.key": "client_key"}
    with dask.config.set({f"distributed.comm.tls.{x}": getattr(client.security, f"tls_{y}") for x, y in keys.items()}):
        yield client.scheduler.address


def contents(folder):
    found = read_run(folder)
    maps = [[found.selections[index] for index in each] for each in found.maps]
    return maps, found.timings, found.checks, found.traces, found.candidates, found.finished, found.out_of_budget


def nodes():
    children = (child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE)
    return {child for child in children if "explorer.cluster.node" in child.cmdline()}


@contextmanager
def joining(client: Client, gpu, folder):
    """One more worker."""
    count, command = len(client.nthreads()), [sys.executable, "-m", "explorer.cluster.node"]
    env = os.environ | {"CUDA_VISIBLE_DEVICES": gpu, "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([*command, client.scheduler.address, folder], stdin=subprocess.PIPE, env=env) as node:
        pickle.dump(client.security, node.stdin)
        node.stdin.flush()
        client.wait_for_workers(count + 1, timeout=60)
        yield
    while len(client.nthreads()) > count:
        time.sleep(0.05)


def test_with_a_worker_killed_midway_a_replay_equals_the_single_process_one(tmp_path):
    others, killed = nodes(), []

    def kill_one(stage, done, total):
        if stage == "time" and done > 100 and not killed:
            killed.append((nodes() - others).pop())
            killed[0].kill()

    sweep = {"dim": 10, "batch": "1:20000", "replay": "bundled", "figures": False}
    explorer.sweep_batched(**sweep, out="one")
    explorer.sweep_batched(**sweep, out="two", gpus="0,1", progress=kill_one)
    assert killed
    assert contents(tmp_path / "two") == contents(tmp_path / "one")
    assert nodes() == others


def test_ctrl_c_shuts_the_cluster_down_and_the_run_resumes(monkeypatch, tmp_path, address):
    def interrupt(stage, done, total):
        if stage == "time" and done > 5:
            raise KeyboardInterrupt

    fake_gpus.install(monkeypatch, fake_gpus.plain)
    others = nodes()
    with pytest.raises(KeyboardInterrupt):
        explorer.sweep_batched(**LINE, out="two", gpus=[1], progress=interrupt)
    assert nodes() == others
    explorer.sweep_batched(**LINE, out="two", cluster=address)
    explorer.sweep_batched(**LINE, out="one")
    assert contents(tmp_path / "two") == contents(tmp_path / "one")


@pytest.mark.parametrize("budget", [0, 0.455, 100])
def test_a_budget_buys_the_same_points_on_two_gpus_as_on_one(monkeypatch, tmp_path, address, budget):
    fake_gpus.install(monkeypatch, fake_gpus.plain)
    for out, cluster in (("one", None), ("two", address)):
        explorer.sweep_algos("8x8x8", "490:510", out=out, cluster=cluster, budget=budget, figures=False)
    assert contents(tmp_path / "two") == contents(tmp_path / "one")


def test_a_points_algos_and_its_default_call_are_timed_on_one_gpu(monkeypatch, tmp_path, address):
    fake_gpus.install(monkeypatch, fake_gpus.signing)
    explorer.sweep_algos("8x8x8", "1:40", out="run", cluster=address, figures=False)
    places = {(key.point, timing.reason) for key, timing in read_run(tmp_path / "run").timings.items()}
    assert len(places) == 40
    assert {gpu for _, gpu in places} == {"GPU-0", "GPU-1"}


def test_both_sides_of_a_switch_are_timed_on_one_gpu(monkeypatch, tmp_path, address):
    fake_gpus.install(monkeypatch, fake_gpus.striped)
    explorer.sweep_batched(8, "1:3000", out="run", cluster=address, figures=False)
    gpus = {key.point + 1: timing.reason for key, timing in read_run(tmp_path / "run").timings.items()}
    order = {batch: place for place, batch in enumerate(gpus)}
    together = [batch for batch in range(10, 3001, 10) if order[batch] == order[batch - 1] + 1]
    assert len(together) > 280  # of the others, a grid had already timed one side
    assert all(gpus[batch] == gpus[batch - 1] for batch in together)


def test_an_unlike_worker_stops_the_sweep_whether_it_joins_late_or_is_there(monkeypatch, tmp_path, client, address):
    fake_gpus.install(monkeypatch, fake_gpus.striped)
    late, joined = joining(client, "other", tmp_path), []

    def join(stage, done, total):
        if stage == "time" and not joined:
            joined.append(late.__enter__())

    try:
        with pytest.raises(ExplorerError, match=r"unlike.*tls://127.0.0.1:\d+ has gpu Other GPU, not Fake GPU"):
            explorer.sweep_batched(**LINE, out="late", cluster=address, progress=join)
        with pytest.raises(ExplorerError, match="unlike"):
            explorer.sweep_batched(**LINE, out="early", cluster=address)
    finally:
        late.__exit__(None, None, None)
    assert "GPU-other" not in {timing.reason for timing in read_run(tmp_path / "late").timings.values()}
    assert not (tmp_path / "early").exists()


def test_two_workers_on_one_gpu_are_refused(monkeypatch, tmp_path, client, address):
    fake_gpus.install(monkeypatch, fake_gpus.plain)
    with joining(client, "1", tmp_path), pytest.raises(ExplorerError, match="share GPU-1"):
        explorer.sweep_batched(**LINE, cluster=address)


@pytest.mark.parametrize("one_algo", [False, True])
def test_a_plan_from_two_gpus_equals_the_plan_from_one(monkeypatch, address, one_algo):
    fake_gpus.install(monkeypatch, fake_gpus.tuning)
    work = {"shape": "128x100x128", "tokens": "3:22", "one_algo": one_algo}
    one, two = explorer.tune_plan(**work, out="one.json"), explorer.tune_plan(**work, out="two.json", cluster=address)
    timeless = [[replace(entry, seconds=0) for entry in plan.stored.entries] for plan in (one, two)]
    assert timeless[0] == timeless[1]
    assert all(entry.pick for entry in timeless[1])
    assert one.notes == two.notes


def test_two_processes_cannot_write_one_plan(monkeypatch, tmp_path):
    fake_gpus.install(monkeypatch, fake_gpus.tuning)
    with locked(tmp_path / "plan.json"), pytest.raises(InputError, match=r"another process is writing plan\.json"):
        explorer.tune_plan(shape="128x100x128")
    explorer.tune_plan(shape="128x100x128")
    assert [path.name for path in tmp_path.iterdir()] == ["plan.json"]


@pytest.mark.usefixtures("client")
def test_a_local_cluster_listens_on_loopback_only():
    for process in (psutil.Process(), *nodes()):
        assert {each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"} == {"127.0.0.1"}


def test_a_local_cluster_refuses_whoever_lacks_its_key(client):
    """The scheduler and each worker, which are the ports that this test's own cluster has opened."""

    async def ask(address, **options):
        comm = await connect(address, timeout=2, **options)
        await comm.write({"op": "identity", "reply": True})
        answer = await comm.read()
        await comm.close()
        return answer

    anonymous = ssl.create_default_context()
    anonymous.check_hostname, anonymous.verify_mode = False, ssl.CERT_NONE
    stranger = Security.temporary().get_connection_args("client")["ssl_context"]
    stranger.verify_mode = ssl.CERT_NONE
    for address in (client.scheduler.address, *client.nthreads()):
        assert asyncio.run(ask(address, **client.security.get_connection_args("client")))["type"]
        place = address.partition("://")[2]
        for scheme, options in [("tcp", {}), *(("tls", {"ssl_context": each}) for each in (anonymous, stranger))]:
            with pytest.raises((OSError, FatalCommClosedError)):
                asyncio.run(ask(f"{scheme}://{place}", **options))


def test_gpus_are_counted_among_those_that_the_user_left_visible(monkeypatch):
    assert cuda_names(None, 2) == ["0", "1"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,GPU-abc,3")
    assert cuda_names([2, 1], 3) == ["3", "GPU-abc"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--gpus=", "must be all, or numbers"),
        ("--gpus=-1", "must be all, or numbers"),
        ("--gpus=0,,1", "must be all, or numbers"),
        ("--gpus=0,0", "names a GPU twice"),
        ("--gpus=2", "the last one is 1"),
        ("--gpus=0 --cluster=127.0.0.1:0", "not both"),
        ("--cluster=", "must be a Dask scheduler's address"),
    ],
)
@pytest.mark.parametrize("command", ["sweep batched --dim 8", "tune --shape 8x8x8"])
def test_a_bad_choice_is_bad_input(monkeypatch, capsys, command, flags, message):
    fake_gpus.install(monkeypatch, fake_gpus.plain)
    assert run(f"{command} {flags}".split()) == 2
    assert message in capsys.readouterr().err


def test_an_address_where_nothing_listens_gives_one_line_quickly(monkeypatch, capfd):
    monkeypatch.setattr("explorer.cluster.connect.CONNECT_S", 0.5)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # held, so that nothing else can listen there
        address, began = f"tcp://127.0.0.1:{closed.getsockname()[1]}", time.monotonic()
        assert run(["sweep", "batched", "--dim=8", "--batch=1:9", f"--cluster={address}"]) == 1
    assert time.monotonic() - began < 5
    (line,) = capfd.readouterr().err.splitlines()
    assert line.startswith(f"explorer: no Dask scheduler answers at {address}")


def test_without_dask_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ExplorerError, match="install the cluster extra"):
        explorer.sweep_batched(**LINE, gpus="all")


def test_dask_is_imported_only_when_it_is_used():
    code = "import sys, explorer.cli.main, explorer.api.sweeps, explorer.api.tuning; sys.exit('dask' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}, check=True)
