"""The card's ceilings: for each, the best rate that any of a few kernels reaches on random data."""

from collections.abc import Iterator
from functools import partial

from explorer.gpu.calls import LIBRARY_ERRORS, is_refusal
from explorer.gpu.card import BLOCK, Card
from explorer.gpu.monitor import Monitor
from explorer.gpu.operands import Arena
from explorer.gpu.timer import BYTES_A_BLOCK, Timer, Work
from explorer.model.algo import Trial
from explorer.model.measurements import REFUSED, Peak
from explorer.model.problem import Problem

STREAM_BYTES = 2 << 30
OPERATIONS_A_ROUND = 256  # of `chains` in kernels.cu
SAMPLES = 6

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
    def __init__(self, card: Card, arena: Arena, timer: Timer, monitor: Monitor) -> None:
        self._card, self._arena, self._timer, self._monitor = card, arena, timer, monitor

    def measure(self, name: str) -> Peak:
        best = Peak(name, status=REFUSED, reason=f"the library has no {name} GEMM for this GPU")
        for method, amount, work in self._contenders(name):
            self._timer.warm_clocks()
            work()
            rate = amount / min(self._timer.sample(work, SAMPLES)) * 1e6
            if rate > best.measured:
                best = Peak(name, rate, method, self._monitor.sm_mhz())
        return best

    def _contenders(self, name: str) -> Iterator[tuple[str, float, Work]]:
        """What it is, the bytes or operations of one run, and the run."""
        if name == "memory":
            yield from self.streams(min(STREAM_BYTES, self._card.device.mem_info[1] // 16))
        if name in CHAINS:
            yield self.chain(name, rounds=256)
        for options in GEMMS.get(name, []):
            yield from self._gemms(options)

    def streams(self, size: int) -> Iterator[tuple[str, float, Work]]:
        blocks = max(size // BYTES_A_BLOCK, 1)
        size = blocks * BYTES_A_BLOCK
        source, target, _ = self._arena.random(Problem(1, 1, size // 4, layout="TN"), 1).data
        sink = self._arena.scratch("sink", 8)
        yield "read-only kernel", size, partial(self._card.run, "read_only", source, sink, blocks=blocks)
        yield "copy kernel", 2 * size, partial(self._card.run, "copy_wide", source, target, blocks=blocks)

    def chain(self, name: str, rounds: int) -> tuple[str, float, Work]:
        kernel, operations = CHAINS[name]
        blocks = 8 * self._card.sm_count
        work = partial(self._card.run, kernel, self._arena.scratch("sink", 8), rounds, blocks=blocks)
        return f"{kernel} kernel", operations * OPERATIONS_A_ROUND * rounds * BLOCK * blocks, work

    def _gemms(self, options: dict[str, str | bool]) -> Iterator[tuple[str, float, Work]]:
        # The first two shapes fill whole waves of 128×256 tiles, which a power of two does not on 132 SMs.
        across = 64 * self._card.sm_count
        for m, n, k in ((across, 2048, 8192), (across, 4096, 16384), (8192, 8192, 8192)):
            if options.get("dtype") == "f64":
                n, k = n // 2, k // 4  # many cards run f64 at a 64th of the rate
            problem = Problem(m, n, k, layout="TN", **options)  # type: ignore[arg-type]
            operands = self._arena.random(problem, 1)
            try:
                with self._card.library.prepared(Trial(problem), operands.extras) as call:
                    call(*operands.sets[0])
                    yield f"cuBLAS {problem.shape}", problem.flops, partial(call, *operands.sets[0])
            except LIBRARY_ERRORS as error:
                if not is_refusal(error):
                    raise
