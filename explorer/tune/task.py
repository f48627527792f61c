"""What one GPU does with one problem or axis."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from explorer.model.measurements import LAUNCH_US, OK
from explorer.model.workload import Use
from explorer.plans.guards import trials_to_test
from explorer.plans.values import NOT_TUNED, Entry
from explorer.tune import budget
from explorer.tune.axis.tuner import AxisTuner, Seed, axis_baseline
from explorer.tune.budget import Effort
from explorer.tune.explain import user_options
from explorer.tune.tuner import Tuner

FAR_FROM_IDEAL, WORTH_TELLING = 1.4, 1.15


class Task(NamedTuple):
    entry: Entry  # one that is finished was remembered, and is only verified
    seeds: tuple[Seed, ...] = ()
    effort: Effort = Effort()
    is_costly: bool = False


def baselines(tuner: Tuner, entries: Sequence[Entry]) -> Iterator[Entry]:
    for entry in entries:
        yield (
            axis_baseline(tuner, entry) if entry.ranged else tuner.baseline(Use(entry.problem, entry.count, entry.name))
        )


def tunings(tuner: Tuner, tasks: Sequence[Task]) -> Iterator[list[Entry]]:
    for task, following in zip_longest(tasks, tasks[1:]):
        if following and not (following.entry.ranged or following.entry.is_finished):
            tuner.expect(following.entry)
        entry = task.entry
        if entry.is_finished:
            yield [_verified(tuner, entry)]
            continue
        if entry.ranged:
            tuned = AxisTuner(tuner, entry, task.effort).tune(task.seeds)
        else:
            tuned = [tuner.tune(entry, until=task.effort.until, is_brief=task.effort.is_brief)]
        if task.is_costly and budget.now() < task.effort.until:
            heaviest = max(tuned, key=lambda each: each.count)
            tuned = [_advised(tuner, each) if each is heaviest else each for each in tuned]
        yield tuned


def _verified(tuner: Tuner, entry: Entry) -> Entry:
    """Return a remembered entry if its picks are still right, and else one that is not tuned."""
    began, picks = budget.now(), entry.picks_in_use(tuner.rules.min_gain)
    trials = [trial for pick in picks for trial in trials_to_test(tuner.target, entry, pick)]
    if all(tuner.allows(entry.problem, pick.candidate) for pick in picks) and all(
        x.status == OK for x in tuner.device.verify(trials)
    ):
        return replace(entry, candidates=0, seconds=round(budget.now() - began, 3))
    return entry.untuned()


def _advised(tuner: Tuner, entry: Entry) -> Entry:
    """Add the best change that only the user can make, if the entry stays far from its floor."""
    if entry.advice or not entry.is_finished or not entry.best_us > FAR_FROM_IDEAL * (entry.floor_us + LAUNCH_US):
        return entry
    own = tuner.baseline(Use(entry.problem))
    us = entry.pick.us if entry.pick else own.default_us
    best = min(user_options(tuner, own) if own.verdict == NOT_TUNED else (), key=lambda x: x.us, default=None)
    if best is None or us < WORTH_TELLING * best.us:
        return entry
    return replace(
        entry, advice=f"it would be {us / best.us:.1f} times as fast if you could {_imperative(best.option)}"
    )


def _imperative(option: str) -> str:
    return option if option.startswith(("pad", "align", "fold", "split")) else f"use {option}"
