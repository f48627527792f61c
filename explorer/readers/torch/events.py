"""The events of a PyTorch profiler trace that bear on GEMMs, and which of them lies within which."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from explorer.readers.source import GIB, Source

LIMIT = 1 * GIB  # reading takes about twice the text's size in memory

_GEMM_LIKE = re.compile(r"aten::(?:linear$|\w*mm(?:_|_activation|_v2)?$|(?:add)?mv_?$|v?dot$)")
_OPERATOR = re.compile(r"::|Backward\d*$")


@dataclass(eq=False, slots=True)
class Interval:
    """Something that a thread of the host did. Times are in µs."""

    name: str
    thread: tuple[str, str]
    start: float
    end: float
    args: dict[str, Any]

    @property
    def middle(self) -> float:
        """The time halfway through. Older traces round to 1 µs, so an interval's ends can touch its neighbours."""
        return self.start + (self.end - self.start) / 2


class Ran(NamedTuple):
    name: str
    start: float
    us: float
    grid: tuple[object, ...]
    correlation: object


@dataclass
class Events:
    kernels: list[Ran] = field(default_factory=list)
    launches: dict[object, Interval] = field(default_factory=dict)  # by correlation; a graph's kernels share one
    ops: list[Interval] = field(default_factory=list)
    annotations: list[Interval] = field(default_factory=list)


def read_events(source: Source) -> Events:
    collector = _Collector()
    with source.open_text(LIMIT, "a PyTorch trace") as file:
        text = file.read()
    try:
        json.loads(text, object_hook=collector.take, strict=False)  # PyTorch leaves control characters unescaped
    except json.JSONDecodeError as error:
        raise source.error(f"its JSON is cut off or damaged at line {error.lineno}: export the trace again") from None
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError):
        raise source.error(f"event {collector.seen:,} is not as PyTorch's profiler writes them") from None
    return collector.finish()


class _Collector:
    """Takes each event as it is parsed, so that the many which do not matter are never held together."""

    def __init__(self) -> None:
        self.seen = 0
        self._events = Events()
        self._maybe_annotations: list[Interval] = []
        self._is_old = False

    def take(self, event: dict[str, Any]) -> dict[str, Any] | None:
        if "ph" not in event:
            return event
        self.seen += 1
        if event["ph"] == "X":
            self._is_old |= event.get("cat") in ("Kernel", "Runtime")
            self._file(str(event.get("cat", "")).lower(), event, event.get("args") or {})
        return None

    def _file(self, category: str, event: dict[str, Any], args: dict[str, Any]) -> None:
        name, events = _text(event.get("name", "")), self._events
        if category == "kernel" or "registers per thread" in args:
            span = _span(name, event, {})
            grid, correlation = tuple(args.get("grid", ())), str(args.get("correlation"))
            events.kernels.append(Ran(name, span.start, float(event["dur"]), grid, correlation))
        elif category in ("cuda_runtime", "cuda_driver", "runtime") and "Launch" in name and "correlation" in args:
            events.launches[str(args["correlation"])] = _span(name, event, {})
        elif category == "user_annotation":
            events.annotations.append(_span(name, event, {}))
        elif category in ("cpu_op", "operator", ""):
            if _GEMM_LIKE.match(name):
                events.ops.append(_span(name, event, {key.lower(): value for key, value in args.items()}))
            elif not _OPERATOR.search(name) and category:
                self._maybe_annotations.append(_span(name, event, {}))

    def finish(self) -> Events:
        if self._is_old and not self._events.annotations:  # they had no category of their own then
            self._events.annotations = self._maybe_annotations
        self._events.kernels.sort(key=lambda kernel: kernel.start)
        return self._events


def _text(name: object) -> str:
    """Repair a name. JSON can spell half a surrogate pair, which no terminal or file takes."""
    return str(name).encode(errors="replace").decode()


def _span(name: str, event: dict[str, Any], args: dict[str, Any]) -> Interval:
    start, length = float(event["ts"]), float(event["dur"])
    if not math.isfinite(start + length):
        raise ValueError(name)
    return Interval(name, (str(event.get("pid")), str(event.get("tid"))), start, start + length, args)


def innermost(around: Iterable[Interval], spans: Iterable[Interval]) -> dict[Interval, Interval]:
    """Return, for each of `spans` within any of `around` on its own thread, the one that began last."""
    waiting = {thread: each[::-1] for thread, each in _by_thread(around).items()}
    begun: dict[tuple[str, str], list[Interval]] = defaultdict(list)
    found = {}
    for span in sorted(spans, key=lambda each: each.middle):
        later, stack = waiting.get(span.thread, []), begun[span.thread]
        while later and later[-1].start <= span.middle:
            stack.append(later.pop())
        while stack and stack[-1].end < span.middle:
            stack.pop()
        if stack:
            found[span] = stack[-1]
    return found


def leaves(spans: Iterable[Interval]) -> Iterator[Interval]:
    """Yield the intervals that have none of the others within them."""
    for thread in _by_thread(spans).values():
        yield from (span for span, after in pairwise(thread) if after.middle >= span.end)
        yield thread[-1]


def _by_thread(spans: Iterable[Interval]) -> dict[tuple[str, str], list[Interval]]:
    threads = defaultdict(list)
    for span in sorted(spans, key=lambda each: (each.start, -each.end)):
        threads[span.thread].append(span)
    return threads
