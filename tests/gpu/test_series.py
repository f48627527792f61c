import math
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

from explorer import Problem
from explorer.gpu.measure.clock import Clock
from explorer.gpu.measure.replays import Rotation
from explorer.gpu.measure.series import Series
from explorer.model.algo import Algo
from explorer.model.measurements import Timing
from explorer.model.trial import Trial

ALONE = Timing((1.0,), 7, seconds=1)


class Bench:
    """Context, arena and timer in one. A call takes as many µs as its batch count, but for the listed failures."""

    def __init__(self, noisy=(), slow_clock=(), overstated=()):
        self.noisy, self.slow_clock, self.overstated, self.log = noisy, slow_clock, overstated, []
        monitor = SimpleNamespace(max_sm_mhz=1980, throttle=lambda: "power cap", other_processes=lambda: 0)
        self.clock, self.flush_l2 = Clock(lambda: 1980, monitor), object()
        self.series = Series(self, self, self, lambda position: self.log.append(position))

    def warm_clocks(self):
        self.clock.mhz()

    def rotation(self, problem, cache):
        return Rotation(1, False, math.inf)

    def random(self, problem, sets):
        return SimpleNamespace(sets=[()], extras=None, in_turn=lambda calls: [()] * calls)

    def prepared(self, trial, extras):
        self.us = trial.problem.batch
        return nullcontext(lambda: None)

    def estimate(self, work):
        return self.us * (4 if self.us in self.overstated else 1)

    @contextmanager
    def graph(self, call, sets):
        self.calls = len(sets)
        yield call

    def queue(self, works, before):
        spread = 0.1 if self.us in self.noisy else 0
        samples = [self.us * self.calls * (1 + spread * i) for i in range(len(works))]
        self.log.append("queued")
        return lambda: self.log.append("awaited") or samples

    def queue_count(self):
        mhz = 1500 if self.us in self.slow_clock else 1980
        return lambda: mhz

    def time(self, trial, cache):
        return ALONE

    def measure(self, *batches, max_s=1):
        return self.series.time([Trial(Problem(4, 4, 4, batch)) for batch in batches], "cold", max_s)


def test_all_are_estimated_one_by_one_and_then_queued_before_any_is_awaited():
    bench = Bench()
    assert [(each.samples_us, each.calls) for each in bench.measure(10, 100)] == [((10,) * 5, 40), ((100,) * 5, 4)]
    assert bench.log == [0, 1, "queued", "queued", "awaited", "awaited"]


def test_a_noisy_point_and_one_whose_replay_was_too_short_are_timed_alone():
    assert [each.calls for each in Bench(noisy=[20], overstated=[40]).measure(10, 20, 40, 80)] == [40, 7, 7, 5]


def test_from_a_fallen_clock_on_nothing_is_kept_or_tried_again():
    bench = Bench(slow_clock=[20])
    assert [each.us for each in bench.measure(10, 20, 40)] == [10]
    assert bench.measure(10, 40) == []


def test_it_ends_before_a_point_that_needs_a_long_graph():
    assert len(Bench().measure(10, 20, 3, 40)) == 2
    assert Bench().measure(3, 40) == []


def test_it_ends_after_a_moment():
    assert len(Bench().measure(10, 20, 40, 80, max_s=0.003)) == 2


def test_it_ends_before_a_large_call_an_algo_or_a_call_that_cannot_be_captured():
    small = Trial(Problem(4, 4, 4, 10))
    group = Problem(8, 8, 8, dtype="bf16", groups="3+5")
    for other in (Trial(Problem(2048, 2048, 2048)), Trial(small.problem, Algo(55)), Trial(group)):
        assert len(Bench().series.time([small, small, other, small], "cold", 1)) == 2
