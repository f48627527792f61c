"""A device that fans its questions out over a pool, and yields the answers in order."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from explorer.cluster.pool import Pool
from explorer.model.device import Device, Stretch
from explorer.model.grid import Grid
from explorer.model.measurements import Bits, Candidates, Check, HostCost, Peak, Timing, Trace
from explorer.model.trial import Trial

T = TypeVar("T")
Span = tuple[Grid, int, int]

PROBES_A_PIECE = 8192
GRIDS_A_PIECE = 64
TRIALS_A_PIECE = 32
TRACES_A_PIECE = 128
CHECKS_A_PIECE = 8


class PooledDevice:
    def __init__(self, pool: Pool) -> None:
        self.pool, self.environment, self.replayed = pool, pool.environment, pool.replayed

    def probe(self, grid: Grid, start: int, stop: int) -> Iterator[list[Stretch]]:
        return self.probe_spans([(grid, start, stop)])

    def probe_spans(self, spans: Iterable[Span]) -> Iterator[list[Stretch]]:
        """Probe several intervals of points. No answer reaches across two of them."""
        return chain.from_iterable(self.pool.map(_probe, _probe_pieces(spans)))

    def trace(self, trials: Sequence[Trial], marks: Sequence[str] = ()) -> Iterator[Trace]:
        return self.ask("trace", cut(trials, TRACES_A_PIECE), marks)

    def time(self, trials: Sequence[Trial], cache: str) -> Iterator[Timing]:
        return self.ask("time", cut(trials, TRIALS_A_PIECE), cache)

    def verify(self, trials: Sequence[Trial]) -> Iterator[Check]:
        return self.ask("verify", cut(trials, CHECKS_A_PIECE))

    def peaks(self, names: Sequence[str], curves: bool = False) -> Iterator[Peak]:
        return self.ask("peaks", [names], curves)

    def candidates(self, trials: Sequence[Trial], cap: int) -> Iterator[Candidates]:
        return self.ask("candidates", cut(trials, 1), cap)

    def host_costs(self, trials: Sequence[Trial], cache: str) -> Iterator[HostCost]:
        # Whole, since what a first call costs depends on the calls before it.
        return self.ask("host_costs", [trials], cache)

    def bits(self, pairs: Sequence[tuple[Trial, Trial]]) -> Iterator[Bits]:
        return self.ask("bits", cut(pairs, TRIALS_A_PIECE))

    def ask(self, method: str, pieces: Iterable[Sequence[Any]], *rest: Any) -> Iterator[Any]:
        """Call a device's method on each piece. One GPU answers a whole piece."""
        return chain.from_iterable(self.pool.map(partial(_ask, method, rest), filter(None, pieces)))


def cut(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[first : first + size] for first in range(0, len(items), size))


def _probe_pieces(spans: Iterable[Span]) -> Iterator[list[Span]]:
    """Cut long lines into pieces, and join the many one-point grids of a workload."""
    piece: list[Span] = []
    points = 0
    for grid, start, stop in spans:
        for first in range(start, stop, PROBES_A_PIECE):
            last = min(first + PROBES_A_PIECE, stop)
            piece.append((grid, first, last))
            points += last - first
            if points >= PROBES_A_PIECE or len(piece) >= GRIDS_A_PIECE:
                yield piece
                piece, points = [], 0
    if piece:
        yield piece


def _probe(device: Device, spans: list[Span]) -> list[list[Stretch]]:
    return [stretches for span in spans for stretches in device.probe(*span)]


def _ask(method: str, rest: tuple[Any, ...], device: Device, piece: Sequence[Any]) -> list[Any]:
    return list(getattr(device, method)(piece, *rest))
