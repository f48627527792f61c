"""The GPU's ceilings: for each, the best rate that any of a few kernels reaches on random data."""

import statistics
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from explorer.gpu.context import BLOCK, Context
from explorer.gpu.cublas.calls import LIBRARY_ERRORS, is_refusal
from explorer.gpu.measure.timer import BYTES_A_BLOCK, Timer, Work
from explorer.gpu.operands import Arena
from explorer.model.measurements import REFUSED, Peak
from explorer.model.problem import Problem
from explorer.model.trial import Trial

STREAM_BYTES = 2 << 30
OPERATIONS_A_ROUND = 256  # of `chains` in kernels.cu
SAMPLES = 6
IDLE_S = 0.6  # before a run on idle clocks

# The helper kernel of each ceiling that has one, and the operations that one of its steps counts for.
CHAINS = {"f32": ("fma_f32", 2), "f64": ("fma_f64", 2), "sfu": ("rsqrt_f32", 1)}
GEMMS: dict[str, list[dict[str, str | bool]]] = {
    "f64": [{"dtype": "f64"}],
    "tf32": [{"compute": "tf32"}],
    "f16": [{"dtype": "f16"}, {"dtype": "f16", "compute": "f16"}],
    "bf16": [{"dtype": "bf16"}],
    "e4m3": [{"dtype": "e4m3"}, {"dtype": "e4m3", "fast_accum": True}],
    "i8": [{"dtype": "i8"}],
}


class Peaks:
    def __init__(self, context: Context, arena: Arena, timer: Timer) -> None:
        self._context, self._arena, self._timer = context, arena, timer

    def measure(self, name: str, curve: bool) -> Peak:
        best = Peak(name, status=REFUSED, reason=f"the library has no {name} GEMM for this GPU")
        for method, amount, work in self._contenders(name):
            self._timer.warm_clocks()
            mhz = self._timer.clock.mhz()  # the best run is among the first, before the power limit acts
            work()
            rate = amount / min(self._timer.sample(work, SAMPLES)) * 1e6
            if rate > best.measured:
                best = Peak(name, rate, method, max(mhz, self._timer.clock.mhz()))
        return replace(best, curve=tuple(self._curve(name))) if curve and best.measured else best

    def _curve(self, name: str) -> Iterator[tuple[str, float, float]]:
        """Yield the rate of one run against its length, timed alone between events as a simple benchmark would."""
        for amount, work in self._lengths(name):
            self._timer.warm_clocks()
            us = statistics.median(self._timer.sample(work, 3, self._timer.flush_l2))
            yield "warm", round(us, 2), amount / us * 1e6
        for amount, work in list(self._lengths(name))[::2] if name == "sfu" else ():
            time.sleep(IDLE_S)
            us = self._timer.sample(work, 1)[0]
            yield "idle", round(us, 2), amount / us * 1e6

    def _lengths(self, name: str) -> Iterator[tuple[float, Work]]:
        if name == "sfu":
            yield from (self._chain(name, rounds=1, blocks_an_sm=blocks)[1:] for blocks in (1, 2))
            yield from (self._chain(name, rounds=4**power)[1:] for power in range(6))
        if name == "memory":
            yield from (next(self._streams(self._stream_bytes() >> shift))[1:] for shift in range(12, -1, -2))
        if name == "bf16":  # the longest runs meet the power limit
            for size, calls in ((512, 1), (1024, 1), (2048, 1), (4096, 1), (8192, 1), (8192, 16), (8192, 128)):
                problem = Problem(size, size, size, dtype="bf16", layout="TN")
                operands = self._arena.random(problem, 1)
                with self._context.prepared(Trial(problem), operands.extras) as call:
                    call(*operands.sets[0])
                    with self._timer.graph(call, operands.sets * calls) as work:
                        yield problem.flops * calls, work

    def _stream_bytes(self) -> int:
        return int(min(STREAM_BYTES, self._context.device.mem_info[1] // 16))

    def _contenders(self, name: str) -> Iterator[tuple[str, float, Work]]:
        """Yield each benchmark's name, the bytes or operations of one run, and the run."""
        if name == "memory":
            yield from self._streams(self._stream_bytes())
        if name in CHAINS:
            yield self._chain(name, rounds=512)
        for options in GEMMS.get(name, []):
            yield from self._gemms(options)

    def _streams(self, size: int) -> Iterator[tuple[str, float, Work]]:
        blocks = max(size // BYTES_A_BLOCK, 1)
        size = blocks * BYTES_A_BLOCK
        source, target, _ = self._arena.random(Problem(1, 1, size // 4, layout="TN"), 1).data
        sink = self._arena.scratch("sink", 8)
        yield "read-only kernel", size, partial(self._context.run, "read_only", source, sink, blocks=blocks)
        yield "copy kernel", 2 * size, partial(self._context.run, "copy_wide", source, target, blocks=blocks)

    def _chain(self, name: str, rounds: int, blocks_an_sm: int = 8) -> tuple[str, float, Work]:
        kernel, operations = CHAINS[name]
        blocks = blocks_an_sm * self._context.sm_count
        work = partial(self._context.run, kernel, self._arena.scratch("sink", 8), rounds, blocks=blocks)
        return f"{kernel} kernel", operations * OPERATIONS_A_ROUND * rounds * BLOCK * blocks, work

    def _gemms(self, options: dict[str, str | bool]) -> Iterator[tuple[str, float, Work]]:
        # The first two shapes fill whole waves of 128×256 tiles, which a power of two does not on 132 SMs.
        across = 64 * self._context.sm_count
        for m, n, k in ((across, 2048, 8192), (across, 4096, 16384), (8192, 8192, 8192)):
            if options.get("dtype") == "f64":
                n, k = n // 2, k // 4  # many GPUs run f64 at a 64th of the rate
            problem = Problem(m, n, k, layout="TN", **options)  # type: ignore[arg-type]
            operands = self._arena.random(problem, 1)
            try:
                with self._context.prepared(Trial(problem), operands.extras) as call:
                    call(*operands.sets[0])
                    yield f"cuBLAS {problem.shape}", problem.flops, partial(call, *operands.sets[0])
            except LIBRARY_ERRORS as error:
                if not is_refusal(error):
                    raise
