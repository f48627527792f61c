"""One algo for a whole axis, so that an output's bits need not depend on how many tokens are in the call."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from explorer.candidates.algos.faults import known_fault
from explorer.candidates.kinds import plain_algo
from explorer.model.algo import Algo
from explorer.model.measurements import OK, Answer
from explorer.model.problem import Problem
from explorer.model.trial import Trial
from explorer.plans.values import KEEP_DEFAULT, NO_ONE_ALGO, NOT_TUNED, ONE_ALGO, Entry, Pick
from explorer.tune.choose import CHOOSING_ROUNDS, remeasure
from explorer.tune.tuner import Tuner

MAX_RIVALS = 32
MAX_TRIES = 3


def axes_of(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Return the tuned entries that differ in n and the batch count alone."""
    axes: dict[tuple[object, ...], list[Entry]] = {}
    for entry in entries:
        if entry.best and entry.is_finished and not entry.ranged:
            axes.setdefault(entry.problem.apart_from("n", "batch"), []).append(entry)
    return [sorted(axis, key=lambda entry: (entry.problem.n, entry.problem.batch)) for axis in axes.values()]


def is_settled(entry: Entry) -> bool:
    return entry.verdict == ONE_ALGO or entry.reason == NO_ONE_ALGO


def title_of(axis: Sequence[Entry]) -> str:
    """Return the title by which a note names the axis."""
    first, last = axis[0].problem, axis[-1].problem
    return f"{_named(first)} to {_named(last)} {first.dtype} {first.layout}"


def one_algo(tuner: Tuner, axis: list[Entry]) -> tuple[list[Entry], str]:
    """Return the axis's entries under the algo with the least count × time over it, and a sentence on its cost."""
    where, answers = title_of(axis), list[Pick | Answer]()
    for algo in _by_total_time(tuner, axis, answers)[:MAX_TRIES]:
        picks = [remeasure(tuner.device, entry.problem, algo, tuner.rules.cache) for entry in axis]
        answers += picks
        if all(isinstance(pick, Pick) for pick in picks):
            shared = [
                replace(entry, verdict=ONE_ALGO, reason="", best=pick, default_us=pick.default_us)
                for entry, pick in zip(axis, picks, strict=True)
                if isinstance(pick, Pick)
            ]
            ours, free, default = _total(shared), _total(axis), sum(x.count * x.default_us for x in shared)
            cost = f"{ours / default - 1:+z.1%} time against the default, {ours / free - 1:+z.1%} against a pick a size"
            return shared, f"One algo, {algo.text}, for {where}: {cost}; {_bits(tuner, axis, algo)}."
    if failure := next((each for each in answers if isinstance(each, Answer) and each.is_transient), None):
        reason = f"the search for one algo failed ({failure.status}: {failure.reason})"
        untuned = [replace(entry, verdict=NOT_TUNED, reason=reason) for entry in axis]
        return untuned, ""
    unpicked = [replace(entry, verdict=KEEP_DEFAULT, reason=NO_ONE_ALGO) for entry in axis]
    return unpicked, f"No algo that was tried serves all of {where}, so those keep the default call."


def _by_total_time(tuner: Tuner, axis: list[Entry], answers: list[Pick | Answer]) -> list[Algo]:
    """Rank algos by their time over the axis. The device's answers are added to `answers`."""
    votes = Counter[Algo]()
    for entry in axis:
        tried = tuner.finalists.get(entry.problem) or [x.candidate for x in (entry.best, entry.best_cublas) if x]
        votes.update({algo: 100 // place for place, each in enumerate(tried, 1) if (algo := plain_algo(each))})
    rivals = [algo for algo, _ in votes.most_common()]
    for entry in axis:
        safe = [algo for algo in rivals if not known_fault(entry.problem, algo, tuner.device.environment)]
        answers.append(accepted := tuner.device.accepts(entry.problem, safe))
        rivals = list(accepted.values)
    totals = dict.fromkeys(rivals[:MAX_RIVALS], 0.0)
    for entry in axis if totals else ():
        answers += (
            timings := tuner.device.time_interleaved(entry.problem, list(totals), tuner.rules.cache, CHOOSING_ROUNDS)
        )
        for algo, timing in zip(totals, timings, strict=True):
            totals[algo] += entry.count * timing.us if timing.status == OK else math.inf
    return [algo for algo in sorted(totals, key=totals.__getitem__) if totals[algo] < math.inf]


def _bits(tuner: Tuner, axis: list[Entry], algo: Algo) -> str:
    largest = Trial(axis[-1].problem, algo)
    answers = list(tuner.device.bits([(Trial(entry.problem, algo), largest) for entry in axis]))
    if any(answer.status != OK for answer in answers):
        return "its bits could not be compared"
    changed = sum(answer.changed for answer in answers)
    return (
        f"the bits still differ at {changed} of {len(axis)} sizes"
        if changed
        else "the bits stay the same at every size"
    )


def _total(entries: list[Entry]) -> float:
    return sum(entry.count * (entry.pick.us if entry.pick else entry.default_us) for entry in entries)


def _named(problem: Problem) -> str:
    return problem.shape + (f" batch {problem.batch}" if problem.batch > 1 else "")
