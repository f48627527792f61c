"""A GPU to tune on, with rules simple enough to state a test's expected values by hand."""

from contextlib import nullcontext
from itertools import groupby
from types import SimpleNamespace

from explorer.candidates.pipelined.source import Pipelined
from explorer.candidates.small.source import Small
from explorer.model.algo import Algo
from explorer.model.measurements import Bits, Check, Inspection, Offer, Peak, Selection, Several, Timing
from tests.fakes.worker import CHEAT, FAKE, QUICK, SLOW, SMALL, TILED


class FakeTuningDevice:
    """The default call takes n × batch µs, and every other way a share of that. Tuning one problem takes a second."""

    replayed = False

    def __init__(self):
        self.environment = FAKE
        self.shares = {QUICK: 0.5, SLOW: 3}  # a number, or a function of the problem
        self.generated = lambda problem: 0.25 if 200 <= problem.batch <= 5000 else 2
        self.others = 1.5  # every further kind: a number, or a function of the problem and the way
        self.pipelined = 4  # the kinds that take nearly every problem
        self.us = lambda problem: float(problem.n * problem.batch)
        self.kernel = lambda problem: TILED
        self.is_wrong = lambda problem, way: way == CHEAT
        self.is_valid = lambda problem, algo: True
        self.status = lambda problem: "ok"  # of the default call
        self.lucky = {}  # the shares that algos show until they are verified
        self.jitter = 0.0  # of all but the default call, from round to round
        self.bits_change = False
        self.interrupt_at = None  # the n at which Ctrl-C is pressed
        self.expected = []
        self.searched, self.launched, self.clock = [], set(), 0.0
        self._searching = False  # its second passes when its winner is inspected

    def install(self, monkeypatch):
        began = 1000.0
        monkeypatch.setattr("explorer.api.devices.has_driver", lambda: True)
        monkeypatch.setattr("explorer.api.devices.LiveDevice", lambda *_, **__: nullcontext(self))
        monkeypatch.setattr("explorer.tune.budget.time", SimpleNamespace(time=lambda: began + self.clock))
        monkeypatch.setattr("explorer.cli.tuning.time", SimpleNamespace(time=lambda: began + self.clock))
        monkeypatch.setattr("explorer.candidates.pruner.LAUNCH_US", 0)  # or calls of 1 and 2 µs would be at the ideal
        return self

    def offer(self, problem):
        if problem.n == self.interrupt_at:
            raise KeyboardInterrupt
        self.searched.append(problem)
        self._searching = True
        return Offer(suggested=tuple(self.shares))

    def accepts(self, problem, algos):
        return Several(tuple(algo for algo in algos if algo in self.shares and self.is_valid(problem, algo)))

    def time(self, trials, cache):
        return (self._timing(problem, way, 3) for problem, way in trials)

    def refusals(self, problem, way, span):
        return Several(tuple(size for size in span.sizes if not self.is_valid(span.at(problem, size), way)))

    def expect(self, trials, at_once=False):
        self.expected += trials

    def time_roughly(self, trials, cache, default_us, leader_us):
        return (self._timing(problem, way, 1) for problem, way in trials)

    def time_interleaved(self, problem, ways, cache, rounds):
        return [self._timing(problem, way, rounds) for way in ways]

    def verify(self, trials):
        for problem, way in trials:
            self.launched.add(way)
            self.lucky.pop(way, None)
            yield Check(status="wrong", reason="a fake fault") if self.is_wrong(problem, way) else Check(error=0.25)

    def inspect(self, trials):
        self.clock, self._searching = self.clock + self._searching, False
        for problem, way in trials:
            if isinstance(way, Small):
                yield Inspection("explorer_small_f32_m5n5k5_t5x5_g64_h00000000")
            else:
                yield Inspection(SMALL, 1024) if isinstance(way, Algo) else Inspection(self.kernel(problem))

    def probe(self, grid, start, stop):
        kernels = (self.kernel(grid.problem(point)) for point in range(start, stop))
        yield [(len(list(same)), Selection(name, 1)) for name, same in groupby(kernels)]

    def peaks(self, names, curves=False):
        return (Peak(name, 3e12 if name == "memory" else 6e13, "fake") for name in names)

    def bits(self, pairs):
        return (Bits(self.bits_change and one != other) for one, other in pairs)

    def _timing(self, problem, way, rounds):
        self.launched.add(way)
        if way is None:
            status = self.status(problem)
            return Timing((self.us(problem),) * rounds) if status == "ok" else Timing(status=status, reason="by rule")
        if isinstance(way, Algo):
            share = self.lucky.get(way) or self.shares[way]
        elif isinstance(way, Small):
            share = self.generated
        elif isinstance(way, Pipelined):
            share = self.pipelined
        else:
            share = self.others(problem, way) if callable(self.others) else self.others
        jitter = self.jitter(way) if callable(self.jitter) else self.jitter
        us = self.us(problem) * (share(problem) if callable(share) else share)
        return Timing(tuple(us * (1 + jitter * (0, 1, -1)[turn % 3]) for turn in range(rounds)))
