"""A Dask client: of a cluster that is started here, or of one that is already running."""

import logging
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO

import dask
from distributed import Client, LocalCluster, Security

from explorer.cluster.node import LOOPBACK
from explorer.model.errors import ExplorerError

CONNECT_S = 5
START_S = 180  # Python itself may lie on a network file system

_LOCAL_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.large-graph-warning-threshold": "1GB",
}


@contextmanager
def remote_client(address: str) -> Iterator[Client]:
    with _quiet():
        try:
            client = Client(address, timeout=CONNECT_S, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise ExplorerError(f"no Dask scheduler answers at {address}: {error.__cause__ or error}") from error
        with client:
            yield client


@contextmanager
def local_client(cuda_names: Sequence[str]) -> Iterator[Client]:
    """Start a cluster with a worker for each value of CUDA_VISIBLE_DEVICES. It listens on loopback alone.

    A scheduler and its workers run whatever they are sent, and other users of the machine can reach loopback. So they
    talk only to holders of a key that is made here.
    """
    with ExitStack() as stack:
        stack.enter_context(_quiet())
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="explorer-", ignore_cleanup_errors=True))
        stack.enter_context(dask.config.set(_LOCAL_SETTINGS | {"temporary-directory": folder}))
        security = Security.temporary()
        cluster = LocalCluster(
            n_workers=0,
            host=LOOPBACK,
            protocol="tls://",
            security=security,
            scheduler_port=0,
            dashboard_address=None,
            silence_logs=logging.CRITICAL,
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"},
        )
        stack.enter_context(cluster)
        log = stack.enter_context(tempfile.TemporaryFile())
        nodes = [
            stack.enter_context(_node(cluster.scheduler_address, folder, name, log, security)) for name in cuda_names
        ]
        client = stack.enter_context(Client(cluster.scheduler_address, security=security, set_as_default=False))
        _await_nodes(client, nodes, log)
        yield client


@contextmanager
def _node(
    scheduler: str, folder: str, cuda_name: str, log: IO[bytes], security: Security
) -> Iterator[subprocess.Popen[bytes]]:
    # Not by Dask's nanny, whose multiprocessing runs the user's script again. In a process group of its own, so that
    # Ctrl-C reaches the coordinator alone.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "explorer.cluster.node", scheduler, folder],
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        process_group=0,
        env=os.environ
        | {"CUDA_VISIBLE_DEVICES": cuda_name, "PYTHONPATH": os.pathsep.join(path or "." for path in sys.path)},
    ) as process:
        try:
            assert process.stdin
            pickle.dump(security, process.stdin)  # not in its arguments, which every user can read
            process.stdin.flush()
            yield process
        finally:
            process.kill()


def _await_nodes(client: Client, nodes: Sequence[subprocess.Popen[bytes]], log: IO[bytes]) -> None:
    deadline = time.monotonic() + START_S
    while len(client.nthreads()) < len(nodes):
        if time.monotonic() > deadline or any(node.poll() is not None for node in nodes):
            log.seek(0)
            last_words = log.read().decode(errors="replace").strip().splitlines()[-1:]
            raise ExplorerError(": ".join(["a Dask worker did not start", *last_words]))
        time.sleep(0.05)


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence Dask, which logs a traceback for each event that is handled here, such as a lost worker."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        logger.setLevel(level)
