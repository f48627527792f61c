"""How far a run can be trusted: what was confirmed, and what went wrong while it was measured."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from explorer.model.imported import ImportedRun
from explorer.model.kernels import signature_labels
from explorer.model.measurements import NOT_RECORDED, OK, WRONG, Answer, Trace, signature
from explorer.model.run import UNPROBED, Key, Run

NOISY = 0.02
MAX_EXAMPLES = 3


@dataclass(frozen=True)
class Quality:
    probed: int
    timed: int
    traced: int
    confirmed: int  # traces that agree with the probe
    verified: int
    right: int
    faults: tuple[str, ...]  # wrong results, and traces that contradict the probe
    warnings: tuple[str, ...]


def assess(run: Run) -> Quality:
    traced = {key: trace for key, trace in run.traces.items() if trace.status == OK}
    contradicted = {key: trace for key, trace in traced.items() if not _confirms(run, key, trace)}
    wrong = {key: check for key, check in run.checks.items() if check.status == WRONG}
    right = sum(check.status == OK for check in run.checks.values())
    counts = _points_by_selection(run)
    faults = [f"Wrong result at {_where(run, key)}: {check.reason}." for key, check in wrong.items()]
    faults += [_contradiction(run, key, trace) for key, trace in contradicted.items()]
    return Quality(
        probed=sum(count for count, each in zip(counts, run.selections, strict=True) if each.status != NOT_RECORDED),
        timed=sum(timing.status == OK for timing in run.timings.values()),
        traced=len(traced),
        confirmed=len(traced) - len(contradicted),
        verified=right + len(wrong),
        right=right,
        faults=tuple(faults),
        warnings=(*(run.notes if isinstance(run, ImportedRun) else ()), *_gaps(run, counts), *_conditions(run)),
    )


def _confirms(run: Run, key: Key, trace: Trace) -> bool:
    selection = run.selection(key) if key.algo is None else None
    ran = (signature(launch.kernel for launch in trace.traced), len(trace.traced))
    return trace.agrees and (selection is None or (selection.signature, selection.launches) == ran)


def _contradiction(run: Run, key: Key, trace: Trace) -> str:
    selection, ran = run.selection(key), signature(launch.kernel for launch in trace.traced)
    said = selection.signature if selection else ""
    labels = signature_labels([said, ran])
    seen = "no kernel" if not ran else labels[ran] if ran != said else "the same kernel launched differently"
    return f"At {_where(run, key)} the probe named {labels[said] or 'no kernel'}, but CUPTI saw {seen}."


def _where(run: Run, key: Key) -> str:
    problem = run.trial(key).problem
    batch = f" batch {problem.batch}" if problem.batch > 1 else ""
    return f"{problem.shape} {problem.dtype} {problem.layout}{batch}" + (f", algo {key.algo.id}" if key.algo else "")


def _points_by_selection(run: Run) -> list[int]:
    everywhere = np.concatenate([np.zeros(0, np.int32), *run.maps])
    return list(np.bincount(everywhere[everywhere != UNPROBED], minlength=len(run.selections)).tolist())


def _gaps(run: Run, counts: list[int]) -> Iterator[str]:
    if not run.finished:
        yield "The run is unfinished; the command that began it resumes it."
    elif run.out_of_budget:
        yield "The budget ran out, so some points are not timed; a larger --budget on the same --out times more."
    elif run.replayed and run.spec.grids and not run.timings:
        yield f"Times are not recorded for these points with a {run.spec.cache} cache."
    if run.replayed and run.timings and run.spec.cap and not run.candidates:
        yield "Algos are not recorded for these points."
    if run.replayed and run.spec.bits and not run.bits:
        yield "Output bits are not recorded for these points."
    unprobed = Counter[tuple[str, str]]()
    for count, selection in zip(counts, run.selections, strict=True):
        if selection.status != OK:
            unprobed[selection.status, selection.reason] += count
    for (status, reason), count in unprobed.most_common(MAX_EXAMPLES):
        yield f"No kernel at {_points(count)} ({status}{': ' + reason if reason else ''})."
    for peak in run.peaks.values():
        if peak.status != OK:
            yield f"The {peak.name} ceiling is not measured ({peak.status}: {peak.reason})."
    told = set(unprobed)
    asked: dict[str, Mapping[Key, Answer]] = {
        "timed": run.timings,
        "verified": run.checks,
        "traced": run.traces,
        "searched for algos": run.candidates,
        "timed on the host": run.host_costs,
        "compared bit by bit": run.bits,
    }
    for what, answers in asked.items():
        missed: dict[str, list[tuple[Key, Answer]]] = {}
        for key, answer in answers.items():
            if answer.status in (OK, WRONG) or (answer.status, answer.reason) in told:
                continue
            if not run.is_refused_by_probe(key, answer):
                missed.setdefault(answer.status, []).append((key, answer))
        for status, each in missed.items():
            told |= {(answer.status, answer.reason) for _, answer in each}
            key, first = each[0]
            yield f"Not {what}: {_points(len(each))} ({status}), such as {_where(run, key)}: {first.reason}."


def _conditions(run: Run) -> Iterator[str]:
    timings = [timing for timing in run.timings.values() if timing.status == OK]
    if run.environment.mixed_libraries:
        yield "cuBLAS and cuBLASLt come from different installs; see explorer doctor."
    if shared := sum(timing.other_processes > 0 for timing in timings):
        yield f"Another process held the GPU at {_points(shared)}; if it was busy, times are too long."
    # A GPU under load reports its power cap long before the clock falls.
    lowered = (1 - NOISY) * run.environment.max_sm_mhz or float("inf")
    if throttled := [timing for timing in timings if timing.throttle and timing.sm_mhz < lowered]:
        why = Counter(timing.throttle for timing in throttled).most_common(1)[0][0]
        lowest = min(timing.sm_mhz for timing in throttled)
        yield (
            f"The clock was held down ({why}) at {len(throttled):,} of {len(timings):,} timed points, "
            f"to {lowest} of {run.environment.max_sm_mhz} MHz at worst."
        )
    noisy = [timing.noise for timing in timings if timing.noise > NOISY]
    if len(noisy) > len(timings) / 20:
        share = f"{len(noisy):,} of {len(timings):,} points"
        yield f"Times varied by more than {NOISY:.0%} at {share}, and by {max(noisy):.0%} at worst."


def _points(count: int) -> str:
    return f"{count:,} point{'s' if count != 1 else ''}"
