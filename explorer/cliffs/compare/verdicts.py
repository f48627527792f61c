"""Whether a point got worse. docs/upgrades.md states the rule."""

import math
from typing import NamedTuple

from explorer.cliffs.compare.sides import ABSENT, UNTIMED, Side, launch_change
from explorer.cliffs.jumps import NOISE_SIGMAS
from explorer.model.measurements import FAILED, LOST, OK, REFUSED, WRONG

SAME, FASTER, SLOWER, UNCLEAR, MISSING = "same", "faster", "slower", "unclear", "missing"
REGRESSIONS = (WRONG, FAILED, MISSING, SLOWER)
VERDICTS = (*REGRESSIONS, UNCLEAR, FASTER, SAME)

THRESHOLD = 0.05
# A point's samples are taken within milliseconds, so they do not show what varies from one run to the next.
DRIFT = 0.01  # about the most that an unthrottled point moved between two runs on an H200
THROTTLED_DRIFT = 0.05  # under the power cap the clock moves faster than it can be read
SAME_CALL_DOUBT = 0.05  # the same code on the same model of GPU: the machine is the likelier cause
THROTTLED_SAME_CALL_DOUBT = 0.10  # with the drift, the 15% by which the power cap has moved a time
UNCOUNTED_SAME_CALL_DOUBT = 0.25  # where the clock is NVML's, which is late, times have moved by 26%
UNKNOWN_NOISE = 0.05  # of a time that is a single sample


class Verdict(NamedTuple):
    verdict: str
    reason: str = ""
    ratio: float = math.nan  # B's time over A's, if they can be compared
    doubt: float = math.nan  # the change that the measuring could explain


def judge(a: Side, b: Side, threshold: float) -> Verdict:
    if b.status in (WRONG, FAILED, LOST):
        return Verdict(WRONG if b.status == WRONG else FAILED, _told(b, "B"))
    if a.status == b.status == OK:
        return _by_time(a, b, threshold)
    if a.status == OK:
        return _without_b(a, b)
    if b.status == REFUSED and a.status == UNTIMED:
        return Verdict(FAILED, _told(b, "B"))
    if a.status == b.status == REFUSED:
        return Verdict(SAME, "refused in both")
    return Verdict(UNCLEAR, _told(a, "A"))


def _without_b(a: Side, b: Side) -> Verdict:
    # Two sweeps of one spec narrow steps and end their budgets at different points, which is no fault of B's library.
    if b.status == UNTIMED and _same_kernel(a, b):
        return Verdict(UNCLEAR, _told(b, "B"))
    return Verdict(FAILED if b.status == REFUSED else MISSING, _told(b, "B"))


def _by_time(a: Side, b: Side, threshold: float) -> Verdict:
    if a.timing.source != b.timing.source:
        return Verdict(UNCLEAR, f"times from {a.timing.source} and {b.timing.source} are not compared")
    if a.cache != b.cache:
        return Verdict(UNCLEAR, f"{a.cache} and {b.cache} times are not compared")
    ratio = b.timing.us / a.timing.us
    change = max(ratio, 1 / ratio) - 1
    noise = NOISE_SIGMAS * math.hypot(*(_noise(side) for side in (a, b)))
    doubt = noise + _drift(*((a, b) if ratio > 1 else (b, a)))
    if change >= threshold and change > doubt:
        return Verdict(SLOWER if ratio > 1 else FASTER, "", ratio, doubt)
    if change >= threshold:
        return Verdict(UNCLEAR, "within run-to-run variation", ratio, doubt)
    if noise > max(threshold, THRESHOLD):
        return Verdict(UNCLEAR, "too noisy to tell", ratio, doubt)
    return Verdict(SAME, "", ratio, doubt)


def _noise(side: Side) -> float:
    return UNKNOWN_NOISE if math.isnan(side.timing.noise) else side.timing.noise


def _drift(fast: Side, slow: Side) -> float:
    throttled = bool(fast.timing.throttle or slow.timing.throttle)
    drift = THROTTLED_DRIFT if throttled else DRIFT
    if slow.timing.throttle and fast.gpu == slow.gpu and 0 < slow.clock < fast.clock:
        drift += fast.clock / slow.clock - 1
    if not _same_call(fast, slow):
        return drift
    capped = THROTTLED_SAME_CALL_DOUBT if fast.counts_clock and slow.counts_clock else UNCOUNTED_SAME_CALL_DOUBT
    return drift + (capped if throttled else SAME_CALL_DOUBT)


def _same_call(a: Side, b: Side) -> bool:
    """Return whether both sides made the same launches. Untraced ones are equal only under one library."""
    is_alike = not launch_change(a, b) if a.launches and b.launches else a.library == b.library
    return _same_kernel(a, b) and is_alike


def _same_kernel(a: Side, b: Side) -> bool:
    """Return whether the kernel is the same. Limits must agree too, since they change how it is launched."""
    return (a.kernel, a.problem, a.gpu) == (b.kernel, b.problem, b.gpu)


def _told(side: Side, run: str) -> str:
    status = f"not in {run}" if side.status == ABSENT else f"{side.status} in {run}"
    return status + (f": {side.reason}" if side.reason else "")
