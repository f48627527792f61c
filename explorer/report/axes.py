"""What a plan does along each of its axes, in a sentence."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from explorer.model.span import Span
from explorer.plans.values import Entry, StoredPlan
from explorer.report.text import counted, multiple

MAX_AXES = 12


def axis_sentences(plan: StoredPlan) -> Iterator[str]:
    axes = defaultdict[object, list[tuple[Span, Entry]]](list)
    for entry in plan.entries:
        if entry.span and entry.ranged and entry.times:
            axes[entry.span.axis, entry.problem.apart_from(entry.span.axis)].append((entry.span, entry))
    for ranges in list(axes.values())[:MAX_AXES]:
        yield _sentence(ranges)
    if len(axes) > MAX_AXES:
        yield f"And {counted(len(axes) - MAX_AXES, 'more axis', 'more axes')}; --format csv gives their ranges."


def _sentence(ranges: list[tuple[Span, Entry]]) -> str:
    spans = [span for span, _ in ranges]
    whole = replace(spans[0], first=min(span.first for span in spans), last=max(span.last for span in spans))
    title, picked = whole.title(ranges[0][1].problem), [len(span.sizes) for span, entry in ranges if entry.pick]
    if not picked:
        return f"{title}: the default is as good throughout."
    before = math.fsum(len(span.sizes) * entry.default_us for span, entry in ranges)
    after = math.fsum(len(span.sizes) * entry.best_us for span, entry in ranges)
    sizes, gain = f"{sum(picked):,} of {counted(len(whole.sizes), 'size')}", multiple(before / after)
    return f"{title}: {counted(len(picked), 'pick')} for {sizes}, {gain} as fast over the whole axis."
