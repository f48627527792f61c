"""Opens the GPUs that --gpus or --cluster names. Dask is imported only then."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from explorer.api import devices
from explorer.api.devices import PathArg
from explorer.cluster.choice import Gpus, check_choice, cuda_names, parse_gpus, replaying_names
from explorer.gpu.visible import visible_gpus
from explorer.model.errors import ExplorerError
from explorer.model.grid import Grid
from explorer.runs.replay import ReplayDevice

if TYPE_CHECKING:
    from explorer.cluster.pool import Pool

PATIENCE_S = 120.0  # for a cluster's first worker, or for one to replace the last


@contextmanager
def open_pool(
    gpus: Gpus | None,
    cluster: str | None,
    cublas: PathArg | None,
    timeout: float,
    grids: Sequence[Grid] | None = None,
    replay: PathArg | None = None,
    plan: bytes = b"",
) -> Iterator["Pool"]:
    """Open a pool of workers. They replay if a recording is named or none has a driver, which needs `grids`."""
    devices.check_timeout(timeout)
    numbers = None if gpus is None else parse_gpus(gpus)
    check_choice(gpus, cluster)
    from explorer.cluster.connect import local_client, remote_client
    from explorer.cluster.pool import Pool, await_workers
    from explorer.cluster.worker_state import Opener

    with ExitStack() as stack:
        if cluster is None:
            live = replay is None and devices.has_driver()
        else:
            client = stack.enter_context(remote_client(cluster))
            await_workers(client, PATIENCE_S)
            # The coordinator may sit on a login node, so its own driver says nothing.
            live = replay is None and any(client.run(devices.has_driver).values())
        if live:
            folder = None if cublas is None else Path(cublas).absolute()
            opener = Opener(partial(devices.LiveDevice, folder, timeout, plan=plan), visible_gpus)
        elif grids is None or plan:
            raise ExplorerError(
                "this needs a GPU, and there is no NVIDIA driver" + (" on any worker" if cluster else "")
            )
        else:
            devices.open_replay(grids, replay, cublas)  # to fail here, and not on each worker
            opener = Opener(partial(_replaying, None if replay in (None, "bundled") else Path(replay).absolute()))
        if cluster is None:
            names = cuda_names(numbers, len(visible_gpus())) if live else replaying_names(numbers)
            client = stack.enter_context(local_client(names))
        yield stack.enter_context(Pool(client, opener, PATIENCE_S if cluster else 0))


def _replaying(replay: Path | None) -> AbstractContextManager[ReplayDevice]:
    return nullcontext(devices.open_replay((), replay, None))
