"""What a plan does along each of its axes, in a sentence or in one row."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from explorer.model.span import Line, Span
from explorer.plans.table import costliest_first, row_of
from explorer.plans.values import Entry, StoredPlan
from explorer.report.text import counted, multiple

MAX_AXES = 6
_MEANS = ("default_us", "best_us", "floor_us")


def axis_sentences(plan: StoredPlan) -> Iterator[str]:
    """Yield a sentence for each axis that was searched, the costliest first."""
    axes = defaultdict[Line, list[tuple[Span, Entry]]](list)
    for entry in plan.entries:
        if entry.line and entry.span and entry.times:
            axes[entry.line].append((entry.span, entry))
    for ranges in sorted(axes.values(), key=lambda own: -sum(x.count * x.default_us for _, x in own))[:MAX_AXES]:
        yield _sentence(ranges)
    if len(axes) > MAX_AXES:
        yield f"And {counted(len(axes) - MAX_AXES, 'more axis', 'more axes')}; --format csv gives their ranges."


def with_axes_folded(plan: StoredPlan, table: pd.DataFrame) -> pd.DataFrame:
    """Return the plan's table with one row for each axis: that of its busiest pick, with the means of all its calls."""
    axes = defaultdict[Line | None, list[Entry]](list)
    for entry in plan.entries:
        axes[entry.line].append(entry)
    rows = []
    for own in (own for line, own in axes.items() if line):
        weights = [entry.count for entry in own] if any(entry.count for entry in own) else None
        means = {name: np.average([getattr(x, name) for x in own], weights=weights) for name in _MEANS}
        busiest = max(own, key=lambda entry: (bool(entry.pick), entry.count))
        whole = replace(busiest, span=_whole([x.span for x in own if x.span]), count=sum(x.count for x in own))
        rows.append(row_of(whole) | means | {"speedup": means["default_us"] / means["best_us"]})
    folded = pd.DataFrame(rows, columns=table.columns).astype(table.dtypes)
    return costliest_first(pd.concat([table[~table["ranged"]], folded]))


def _whole(spans: list[Span]) -> Span:
    return replace(spans[0], first=min(span.first for span in spans), last=max(span.last for span in spans))


def _sentence(ranges: list[tuple[Span, Entry]]) -> str:
    whole = _whole([span for span, _ in ranges])
    title, picked = whole.title(ranges[0][1].problem), [len(span.sizes) for span, entry in ranges if entry.pick]
    if not picked:
        return f"{title}: no candidate was shown to be faster."
    is_recorded = any(entry.calls for _, entry in ranges)
    weights = [(entry.count if is_recorded else len(span.sizes), entry) for span, entry in ranges]
    before = math.fsum(weight * entry.default_us for weight, entry in weights)
    after = math.fsum(weight * entry.best_us for weight, entry in weights)
    sizes, gain = f"{sum(picked):,} of {counted(len(whole.sizes), 'size')}", multiple(before / after)
    where = "on the recorded calls" if is_recorded else "over the whole axis"
    return f"{title}: {counted(len(picked), 'pick')} for {sizes}, {gain} as fast {where}."
