"""The worker process's main loop: `python -m explorer.gpu.worker.serve SOCKET PULSE`, both inherited descriptors."""

import mmap
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

from explorer.gpu.cublas import libraries
from explorer.gpu.driver import open_first_gpu

PULSE_BYTES = 16  # two integers: the position being worked on, and a count of beats

Beat = Callable[[int], None]


def open_operations(beat: Beat, stack: ExitStack, pair: tuple[Path, Path] | None) -> Any:
    if pair:
        libraries.preload(pair)
    with ThreadPoolExecutor(1) as background:
        background.submit(open_first_gpu)
        from explorer.gpu.worker.operations import Operations  # only now, so that the preloaded libraries win

    return Operations(beat, stack)


def serve(connection: Connection, pulse: memoryview) -> None:
    def beat(position: int) -> None:
        pulse[0] = position
        pulse[1] += 1

    factory, arguments = connection.recv()
    with ExitStack() as stack:
        operations = None
        while True:
            try:
                method, question = connection.recv()
            except EOFError:
                return
            try:
                operations = operations or factory(beat, stack, *arguments)
                connection.send((True, getattr(operations, method)(*question)))
            except SystemExit as stop:  # the context is broken, so releasing its handles would only fail too
                print(stop, file=sys.stderr, flush=True)
                os._exit(1)
            except Exception as error:  # noqa: BLE001 (raised again in the parent)
                connection.send((False, (type(error).__name__, str(error), traceback.format_exc())))


def _exit_with_parent(parent: int) -> NoReturn:
    """Exit when the parent has gone. A worker stuck in a call would never notice that its socket has closed."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()
    serve(Connection(int(sys.argv[1])), memoryview(mmap.mmap(int(sys.argv[2]), PULSE_BYTES)).cast("q"))
