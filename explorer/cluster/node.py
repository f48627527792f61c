"""One Dask worker of a local cluster: `python -m explorer.cluster.node SCHEDULER FOLDER`.

Its TLS credentials come on standard input.
"""

import asyncio
import os
import pickle
import sys
import threading
from typing import NoReturn

import dask
from distributed import Security, Worker

LOOPBACK = "127.0.0.1"


async def _work(security: Security, scheduler: str, folder: str) -> None:
    # Dask opens an HTTP port even without a dashboard, so it is bound to loopback and given nothing to serve.
    dask.config.set({"distributed.worker.http.routes": [], "distributed.worker.profile.enabled": False})
    async with Worker(
        scheduler,
        host=LOOPBACK,
        security=security,
        nthreads=1,
        memory_limit=0,
        local_directory=folder,
        dashboard=False,
        dashboard_address=f"{LOOPBACK}:0",
    ) as worker:
        await worker.finished()


def _exit_with_parent() -> NoReturn:
    """Exit when standard input closes, which it does however the parent ends."""
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    credentials = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    asyncio.run(_work(credentials, *sys.argv[1:]))
    os._exit(0)  # a task may still hold its thread
