"""What the GPU benchmarks share. They time with PyTorch's graphs and events, and not with explorer's own timer."""

import json
import math
import statistics
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import torch

ROTATION_BYTES, MOST_SETS = 160 << 20, 512
RESULTS = Path(__file__).with_name("results")
TYPES = {
    "f32": torch.float32,
    "f64": torch.float64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "c64": torch.complex64,
    "c128": torch.complex128,
}

Call = Callable[..., object]


def cold_sets(dtype: torch.dtype, *shapes: tuple[int, ...]) -> list[tuple[torch.Tensor, ...]]:
    """Enough sets of random operands that none is still in the L2 when its turn comes again."""
    size = sum(math.prod(shape) for shape in shapes) * dtype.itemsize
    count = min(math.ceil(ROTATION_BYTES / size), MOST_SETS)
    return [tuple(torch.randn(shape, dtype=dtype, device="cuda") for shape in shapes) for _ in range(count)]


def captured(work: Callable[[], object]) -> torch.cuda.CUDAGraph:
    work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream()):
        work()
        graph.capture_begin()
        work()
        graph.capture_end()
    torch.cuda.synchronize()
    return graph


@cache
def stream() -> torch.cuda.Stream:
    """All graphs are captured on one, so that they share PyTorch's workspace."""
    return torch.cuda.Stream()


def in_turns(graphs: Mapping[str, torch.cuda.CUDAGraph], rounds: int) -> dict[str, list[float]]:
    """Each graph's µs in each round. The first round warms up and is dropped."""
    names, events = list(graphs), []
    for first in range(rounds + 1):
        for name in names[first % len(names) :] + names[: first % len(names)]:
            start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            start.record()
            graphs[name].replay()
            stop.record()
            events.append((name, start, stop))
    torch.cuda.synchronize()
    return {name: [1000 * a.elapsed_time(b) for each, a, b in events if each == name][1:] for name in names}


def race(calls: Mapping[str, Call], sets: list[tuple[torch.Tensor, ...]], rounds: int = 21) -> dict[str, float]:
    """The median µs of each call, which takes one set of operands."""
    sets = sets * math.ceil(4 / len(sets))
    graphs = {name: captured(lambda call=call: [call(*each) for each in sets]) for name, call in calls.items()}
    return {name: round(statistics.median(us) / len(sets), 3) for name, us in in_turns(graphs, rounds).items()}


def report(name: str, result: dict[str, Any]) -> None:
    print(text := json.dumps(result, indent=1))
    (RESULTS / f"{name}.json").write_text(text + "\n")
