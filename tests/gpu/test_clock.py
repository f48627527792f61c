from itertools import chain, repeat
from types import SimpleNamespace

import pytest

from explorer.gpu.measure.clock import Clock


@pytest.fixture(autouse=True)
def now(monkeypatch):
    now = [0.0]
    fake = SimpleNamespace(monotonic=lambda: now[0], sleep=lambda seconds: now.__setitem__(0, now[0] + seconds))
    monkeypatch.setattr("explorer.gpu.measure.clock.time", fake)
    return now


def clock(*counts, cause=""):
    """It has seen the full clock once. The last count repeats."""
    monitor = SimpleNamespace(max_sm_mhz=1980, throttle=lambda: cause, other_processes=lambda: 0)
    made = Clock(chain([1980], counts, repeat(counts[-1])).__next__, monitor)
    made.mhz()
    return made


def test_it_waits_until_the_clock_is_within_2_percent(now):
    waiting = clock(1531, 1711, 1903, 1949, 1980)
    waiting.await_recovery()
    assert (now[0], waiting.mhz()) == (pytest.approx(0.006), 1980)


def test_a_card_that_stays_low_is_waited_for_once(now):
    waiting = clock(*[1500] * 600, 1980, 1500)
    for _ in range(200):
        waiting.await_recovery()
    assert now[0] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("counted", "cause", "told"),
    [
        (1531.4, "power cap", (1531, "power cap")),
        (1531, "", (1531, "an unreported cause")),
        (1966, "power cap", (1966, "")),
        (9e9, "", (1980, "")),
    ],
)
def test_a_point_counts_as_throttled_by_the_counted_clock_and_not_by_nvml(counted, cause, told):
    timing = clock(counted, cause=cause).timing([6, 8], 2)
    assert (timing.samples_us, (timing.sm_mhz, timing.throttle)) == ((3, 4), told)
