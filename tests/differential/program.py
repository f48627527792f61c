"""A seeded program that calls cuBLAS in as many ways as it can: python program.py MAJOR SEED ROUNDS PROBLEMS.json.

It knows nothing of explorer, and runs on a GPU or on the fakes. It mixes streams, threads, handles, workspaces, pointer
modes, captures with forks, clones, nested graphs, overlapping replays and graphs destroyed in flight. It is a correct
program: two calls that can overlap share an output never, and a workspace only if their algos need none.

Operands are sparse small integers, so every sum is exact in any order. It prints a checksum of all outputs after each
round, and then the memory that it could not get back.
"""

import ctypes
import json
import random
import sys
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_int64, c_void_p
from pathlib import Path

import numpy as np

LANES, WORKSPACE = 4, 4 << 20
TYPES = {"f32": (0, "f4"), "f16": (2, "f2")}
driver = ctypes.CDLL("libcuda.so.1")
lt, blas = (ctypes.CDLL(f"lib{name}.so.{sys.argv[1]}") for name in ("cublasLt", "cublas"))
IS_REAL = hasattr(driver, "cuInit")


def must(status):
    assert status == 0, status


def made(function, *arguments):
    must(function(byref(handle := c_void_p()), *arguments))
    return handle


def upload(values):
    memory = made(driver.cuMemAlloc_v2, c_int64(values.nbytes))
    must(driver.cuMemcpyHtoD_v2(memory, c_void_p(values.ctypes.data), c_int64(values.nbytes)))
    return memory


def free_mib():
    must(driver.cuMemGetInfo_v2(byref(free := c_int64()), byref(c_int64())))
    return free.value >> 20


def wait_for(stream, other):
    event = made(driver.cuEventCreate, 2)
    must(driver.cuEventRecord(event, other))
    must(driver.cuStreamWaitEvent(stream, event, 0))
    must(driver.cuEventDestroy_v2(event))


def set_attribute(function, descriptor, number, value):
    must(function(descriptor, number, byref(value), c_int64(ctypes.sizeof(value))))


class Site:
    """One GEMM with operands and a workspace of its own."""

    def __init__(self, problem, noise):
        vars(self).update(problem)
        self.type, self.element = TYPES[self.dtype]
        self.ops = ["NT".index(letter) for letter in self.layout]
        self.shapes = [
            (self.k, self.m)[:: 2 * self.ops[0] - 1],
            (self.n, self.k)[:: 2 * self.ops[1] - 1],
            (self.m, self.n),
        ]
        self.storage = [(self.lda, self.stride_a), (self.ldb, self.stride_b), (self.ldc, self.stride_c)]
        self.counts = [
            (self.batch - 1) * step + ld * x[1] for (ld, step), x in zip(self.storage, self.shapes, strict=True)
        ]
        values = np.array([-1, 1] + [0] * 6, self.element)
        self.a, self.b, self.d, self.bias = (
            upload(values[noise.integers(0, 8, x, "u1")]) for x in (*self.counts, self.m)
        )
        self.on_host = np.array([1, -1 if self.beta else 0], "f4")
        self.on_device, self.workspace = upload(self.on_host), made(driver.cuMemAlloc_v2, c_int64(WORKSPACE))

    def checksum(self):
        values = np.empty(self.counts[2], self.element)
        must(driver.cuMemcpyDtoH_v2(c_void_p(values.ctypes.data), self.d, c_int64(values.nbytes)))
        bits = values.view(f"u{values.itemsize}")
        bits[bits << 1 == 0] = 0  # a zero's sign depends on the order of the terms
        return zlib.crc32(bits)

    def run(self, lane, stream, rng):
        way = self.by_lt if self.has_bias or rng.random() < 0.5 else self.classic
        self.call(way, lane, stream, bool(self.beta) and rng.random() < 0.5)

    def call(self, way, lane, stream, on_device):
        first = self.on_device.value if on_device else self.on_host.ctypes.data
        way(lane, stream, on_device, c_void_p(first), c_void_p(first + 4))

    def classic(self, lane, stream, on_device, alpha, beta):
        must(blas.cublasSetStream_v2(lane.classic, stream))
        must(blas.cublasSetWorkspace_v2(lane.classic, self.workspace, c_int64(WORKSPACE)))
        must(blas.cublasSetPointerMode_v2(lane.classic, int(on_device)))
        a, b, d = (
            (memory, self.type, ld, c_int64(step))
            for memory, (ld, step) in zip((self.a, self.b, self.d), self.storage, strict=True)
        )
        sizes = (*self.ops, self.m, self.n, self.k)
        must(blas.cublasGemmStridedBatchedEx(lane.classic, *sizes, alpha, *a, *b, beta, *d, self.batch, 68, -1))

    def by_lt(self, lane, stream, on_device, alpha, beta):
        how, wishes = made(lt.cublasLtMatmulDescCreate, 68, 0), made(lt.cublasLtMatmulPreferenceCreate)
        attributes = {2: c_int(on_device), 3: c_int(self.ops[0]), 4: c_int(self.ops[1])}
        for number, value in (attributes | ({7: c_int(4), 8: self.bias} if self.has_bias else {})).items():
            set_attribute(lt.cublasLtMatmulDescSetAttribute, how, number, value)
        set_attribute(lt.cublasLtMatmulPreferenceSetAttribute, wishes, 1, c_int64(WORKSPACE))
        layouts = []
        for shape, (ld, step) in zip(self.shapes, self.storage, strict=True):
            layouts.append(made(lt.cublasLtMatrixLayoutCreate, self.type, *map(c_int64, (*shape, ld))))
            for number, value in {5: c_int(self.batch), 6: c_int64(step)}.items():
                set_attribute(lt.cublasLtMatrixLayoutSetAttribute, layouts[-1], number, value)
        (a, b, d), choice, found = layouts, (c_int64 * 12)(), c_int()
        must(lt.cublasLtMatmulAlgoGetHeuristic(lane.lt, how, a, b, d, d, wishes, 1, choice, byref(found)))
        workspace = self.workspace if choice[8] else Lane.common_workspace
        operands = (alpha, self.a, a, self.b, b, beta, self.d, d, self.d, d)
        must(lt.cublasLtMatmul(lane.lt, how, *operands, choice, workspace, c_int64(WORKSPACE), stream))
        for layout in layouts:
            must(lt.cublasLtMatrixLayoutDestroy(layout))
        must(lt.cublasLtMatmulDescDestroy(how) or lt.cublasLtMatmulPreferenceDestroy(wishes))


class Lane:
    """What one thread works with in a round. Lanes run side by side."""

    common_workspace = None

    def __init__(self, sites):
        self.sites, self.graphs = sites, []
        self.classic, self.lt = made(blas.cublasCreate_v2), made(lt.cublasLtCreate)
        self.stream, self.capturing = (made(driver.cuStreamCreate, 1) for _ in range(2))

    def calls(self, stream, sites, rng, depth=0):
        """In a row, or on short-lived branches that share no site."""
        for _ in range(rng.randint(1, 4)):
            if depth > 1 or len(sites) < 3 or rng.random() < 0.7:
                rng.choice(sites).run(self, stream, rng)
                continue
            shuffled, count, joins = rng.sample(sites, len(sites)), rng.randint(2, 3), []
            for number in range(count):
                wait_for(branch := made(driver.cuStreamCreate, 1), stream)
                self.calls(branch, shuffled[number::count], rng, depth + 1)
                joins.append(made(driver.cuEventCreate, 2))
                must(driver.cuEventRecord(joins[-1], branch) or driver.cuStreamDestroy_v2(branch))
            for event in joins:
                must(driver.cuStreamWaitEvent(stream, event, 0) or driver.cuEventDestroy_v2(event))

    def capture(self, rng):
        must(driver.cuStreamBeginCapture_v2(self.capturing, rng.choice([1, 2])))  # thread-local or relaxed
        self.calls(self.capturing, self.sites, rng)
        must(driver.cuStreamEndCapture(self.capturing, byref(graph := c_void_p())))
        if (way := rng.choice(["itself", "clone", "child"])) != "itself":
            other = made(driver.cuGraphClone, graph) if way == "clone" else made(driver.cuGraphCreate, 0)
            if way == "child":
                made(driver.cuGraphAddChildGraphNode, other, None, c_int64(0), graph)
            must(driver.cuGraphDestroy(graph))
            graph = other
        self.graphs += [made(driver.cuGraphInstantiateWithFlags, graph, c_int64(0)) for _ in range(rng.randint(1, 2))]
        must(driver.cuGraphDestroy(graph))

    def work(self, seed):
        rng = random.Random(seed)
        use_context()
        for action in rng.choices(["eager", "capture", "replay", "new stream"], [4, 2, 6, 1], k=12):
            if action == "eager":
                self.calls(self.stream, self.sites, rng)
            elif action == "capture":
                self.capture(rng)
            elif action == "new stream":
                wait_for(new := made(driver.cuStreamCreate, 1), self.stream)
                must(driver.cuStreamDestroy_v2(self.stream))
                self.stream = new
            for _ in range(3 if action == "replay" and self.graphs else 0):
                must(driver.cuGraphLaunch(rng.choice(self.graphs), self.stream))
            while len(self.graphs) > 3:  # perhaps in flight
                must(driver.cuGraphExecDestroy(self.graphs.pop(rng.randrange(len(self.graphs)))))


def use_context():
    if IS_REAL:
        must(driver.cuInit(0) or driver.cuCtxSetCurrent(made(driver.cuDevicePrimaryCtxRetain, 0)))


def main(seed, rounds, problems):
    use_context()
    rng, noise, checksums = random.Random(seed), np.random.default_rng(seed), []
    Lane.common_workspace = made(driver.cuMemAlloc_v2, c_int64(WORKSPACE))
    lanes = [Lane([Site(problem, noise) for problem in problems]) for _ in range(LANES)]
    must(driver.cuCtxSynchronize())
    before = free_mib()
    with ThreadPoolExecutor(LANES) as pool:
        for _ in range(rounds):
            list(rng.choice([map, pool.map])(Lane.work, lanes, [rng.random() for _ in lanes]))
            must(driver.cuCtxSynchronize())
            checksums.append([site.checksum() for lane in lanes for site in lane.sites])
    held = before - free_mib()
    for lane in lanes:
        for graph in lane.graphs:
            must(driver.cuGraphExecDestroy(graph))
    must(driver.cuCtxSynchronize())
    time.sleep(0.05)  # the driver cleans up after a graph later
    must(lt.cublasLtDestroy(lanes[0].lt))
    races = None if IS_REAL else driver.fake_get(b"races")
    print(json.dumps({"checksums": checksums, "held_mib": held, "kept_mib": before - free_mib(), "races": races}))


if __name__ == "__main__":
    main(int(sys.argv[2]), int(sys.argv[3]), json.loads(Path(sys.argv[4]).read_text()))
