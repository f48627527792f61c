"""Makes each GEMM's first call while the GPU waits for the host: python first_calls.py MAJOR PROBLEMS.json.

Prints the index of each problem whose call did not finish meanwhile, as when it has to load a kernel. It needs a GPU.
"""

import json
import sys
import threading
from ctypes import c_int, c_int64
from pathlib import Path

import numpy as np
from program import WORKSPACE, Lane, Site, driver, made, must, use_context

PATIENCE_S = 1

use_context()
Lane.common_workspace = made(driver.cuMemAlloc_v2, c_int64(WORKSPACE))
lane = Lane([Site(problem, np.random.default_rng(0)) for problem in json.loads(Path(sys.argv[2]).read_text())])
waiting, at_flag = made(driver.cuStreamCreate, 1), made(driver.cuMemAllocHost_v2, c_int64(4))
flag, blocked = c_int.from_address(at_flag.value), []
for number, site in enumerate(lane.sites):
    must(driver.cuCtxSynchronize())
    flag.value = 0
    must(driver.cuStreamWaitValue32_v2(waiting, at_flag, 1, 1))
    (giving_up := threading.Timer(PATIENCE_S, setattr, [flag, "value", 1])).start()
    for on_device in range(2 if site.beta else 1):
        site.call(site.by_lt if site.has_bias else site.classic, lane, lane.stream, on_device)
    must(driver.cuStreamSynchronize(lane.stream))
    blocked += [number] if flag.value else []
    giving_up.cancel()
    flag.value = 1
print(json.dumps(blocked))
