"""A range's guards, extended in a straight line, are the very steps that its kind gives at each size."""

import numpy as np
import pytest

from explorer import Problem
from explorer.candidates.columns.kind import Columns
from explorer.candidates.kinds import MisfitError, program_of
from explorer.candidates.recipes.fold import Fold
from explorer.candidates.recipes.halves import Halves
from explorer.candidates.recipes.pad import Pad
from explorer.candidates.recipes.split import Parts, Rim
from explorer.candidates.recipes.stagger import Stagger
from explorer.candidates.recipes.unfuse import Unfuse
from explorer.candidates.small.source import Small
from explorer.candidates.spans import guards_over, left_out, sizes_to_test
from explorer.candidates.tiled.kinds import Deep, Medium, Tall
from explorer.model.errors import InputError
from explorer.model.span import Span
from explorer.native.calls import Operands, query_of
from explorer.native.encoding import ANYWHERE, Guarded, encode, kernels_of, moved, serialize_pick
from explorer.native.reasons import FIELDS
from explorer.native.runtime import Route, Runtime
from explorer.plans.guards import served_by
from tests.candidates.random_trials import GENERATED, RECIPES, random_trials
from tests.fakes.arrays import aligned, entry, pick_of, stored_of
from tests.fakes.libraries import FakeLibraries
from tests.fakes.worker import QUICK, TARGET

TOKENS, BATCHES = Span("n", 40, 1500), Span("batch", 2, 700)
SQUARE = Span("n", 40, 300, ties=(("m", 1),))
SHARED = Problem(96, 3, 640, 50, layout="TN", stride_a=0)
DEEP = Deep((32, 32, 32), (2, 2, 1), True, 3, 4)
# With the guards that each needs.
RANGES = [
    (Problem(64, 50, 128, 1, "bf16", "TN"), QUICK, TOKENS, 1),
    (Problem(64, 50, 128, 7, "bf16", "NT"), QUICK, TOKENS, 1),
    (Problem(5, 5, 5, 50), Small(32, 64, (5, 1)), BATCHES, 1),
    (Problem(5, 5, 5, 50), Small(32, 64, (5, 1)), Span("n", 2, 20), 19),
    (Problem(128, 9, 1024, layout="TN"), Columns(4, 128, False, 4), Span("n", 1, 64), 12),
    (Problem(24, 2, 1024, 9, layout="TN"), Columns(4, 128), BATCHES, 1),
    (Problem(7, 9000, 5), Tall((7, 256, 5), (1, 128, 1), False), Span("n", 8192, 9500), 1),
    (Problem(32, 50, 4096, layout="TN"), DEEP, TOKENS, 1),
    (Problem(40, 33, 35, 50, "bf16"), Medium((40, 33, 35), (3, 1, 1), True), BATCHES, 1),
    (SHARED, Fold(), BATCHES, 1),
    (SHARED, Fold(DEEP), Span("batch", 11, 700), 1),
    (Problem(101, 50, 77, 1, "bf16", "TN"), Pad("mk"), TOKENS, 8),
    (Problem(13, 11, 7, 50, "bf16"), Pad("mnk"), BATCHES, 1),
    (Problem(301, 50, 64, 1, "bf16", "TN"), Stagger(), TOKENS, 8),
    (Problem(301, 50, 64, 1, "bf16", "TN"), Halves(), TOKENS, 1),
    (Problem(301, 50, 64, 1, "bf16", "TN", ldc=304), Rim("m"), TOKENS, 1),
    (Problem(16, 50, 1000, layout="TN"), Parts(192), TOKENS, 1),
    (Problem(64, 50, 32, dtype="bf16", epilogue="bias"), Unfuse(True), TOKENS, 1),
    (Problem(64, 32, 50, 1, "bf16", "NT"), QUICK, Span("k", 40, 1500), 1),
    (Problem(101, 32, 50, 1, "bf16", "NT"), Pad("m"), Span("k", 40, 1500), 8),
    (Problem(50, 50, 16, 3, "bf16", "TN"), QUICK, SQUARE, 1),
    (Problem(16, 50, 50, 3, "bf16", stride_a=1600), QUICK, Span("n", 40, 300, ties=(("k", 1), ("stride_a", 32))), 1),
    (Problem(64, 3, 32, ldb=50, layout="TN"), QUICK, Span("ldb", 40, 1500), 1),
    (Problem(13, 4, 8, 3, "bf16", stride_b=50), Pad("m"), Span("stride_b", 41, 150), 8),  # only every eighth is aligned
]
NAMES = [f"{type(candidate).__name__}-{span.axis}" for _, candidate, span, _ in RANGES]


def assert_straight(problem, candidate, span):
    guards = guards_over(TARGET, problem, candidate, span)
    for guard in guards:
        numbers = {kernel.name: number for number, kernel in enumerate(kernels_of([guard]))}
        words, sizes = serialize_pick(guard, numbers), guard.along.sizes
        for size in sizes:
            other = span.at(problem, size)
            wanted = serialize_pick(Guarded(other, program_of(TARGET, other, candidate), guard.along), numbers)
            moves = (size - span.size_of(guard.problem)) // sizes.step
            assert moved(words, guard.along.increments, guard.along.bends, moves) == wanted, (problem, candidate, size)
    return guards


@pytest.mark.parametrize(("problem", "candidate", "span", "most"), RANGES, ids=NAMES)
def test_a_few_guards_serve_every_size(problem, candidate, span, most):
    guards = assert_straight(problem, candidate, span)
    assert sorted(size for guard in guards for size in guard.along.sizes) == list(span.sizes)
    assert len(guards) <= most


@pytest.mark.parametrize("kind", [*GENERATED, *RECIPES])
def test_no_guard_of_a_random_problem_leaves_its_line(kind):
    served = 0
    for number, (problem, candidate) in enumerate(random_trials(kind, 8, seed=3)):
        axis = ("n", "batch", "k", "m")[number % 4]
        size = getattr(problem, axis)
        served += len(assert_straight(problem, candidate, Span(axis, max(size - 70, 1), size + 70)))
    assert served >= 8


def test_sizes_that_it_does_not_fit_are_left_out():
    problem, span = Problem(64, 50, 128, 1, "bf16", "NT"), Span("n", 3, 40)
    missing = left_out(guards_over(TARGET, problem, Pad("n"), span), span)
    assert missing == [8, 16, 24, 32, 40]
    with pytest.raises(MisfitError):
        program_of(TARGET, span.at(problem, 8), Pad("n"))
    narrow = Problem(64, 10, 128, layout="NT", ldb=30)
    assert left_out(guards_over(TARGET, narrow, QUICK, span), span) == list(range(31, 41))
    with pytest.raises(InputError):
        span.at(narrow, 31)


def test_a_sample_has_every_guards_ends_and_odd_sizes():
    guards = guards_over(TARGET, *RANGES[0][:3])
    sample = sizes_to_test(guards, TOKENS, seed=1)
    assert sample == sizes_to_test(guards, TOKENS, seed=1) != sizes_to_test(guards, TOKENS, seed=2)
    assert (sample[0], sample[-1], sum(size % 2 for size in sample) >= 2) == (40, 1500, True)


def routed(fake, guards, problem):
    images = {kernel.name: b"\x7fELF" for kernel in kernels_of(guards)}
    return Route(Runtime(encode(guards, ANYWHERE, images).tobytes()), fake.api, query_of(problem))


def launched(fake, route, memory):
    a, b, c, bias, workspace, one, zero = (each.ctypes.data for each in memory)
    outcome = route.launch(Operands(a, b, c, c, bias, 0, 0, one, zero, workspace, memory[4].nbytes, 0))
    assert (outcome.declined, outcome.status) == (0, 0)
    return fake.take_log(), route.memory_needed


@pytest.fixture(scope="module")
def memory():
    workspace = np.zeros(1 << 24, np.uint8)
    return (*(aligned(1 << 21) for _ in range(4)), workspace[-workspace.ctypes.data % 256 :], *np.float32([[1], [0]]))


@pytest.mark.parametrize(("problem", "candidate", "span", "_"), RANGES, ids=NAMES)
def test_the_runtime_runs_a_range_as_it_runs_one_size(memory, problem, candidate, span, _):
    fake, guards = FakeLibraries(), guards_over(TARGET, problem, candidate, span)
    for size in (span.first, span.first + 13, span.first + 18):
        other = span.at(problem, size)
        alone = [Guarded(other, program_of(TARGET, other, candidate))]
        assert launched(fake, routed(fake, guards, other), memory) == launched(fake, routed(fake, alone, other), memory)
    beyond = routed(fake, guards, span.at(problem, span.last + 1))
    assert beyond.pick is None
    assert span.ties or FIELDS[beyond.miss.field] == span.axis


def test_a_range_does_not_serve_other_storage():
    problem, candidate, span, _ = RANGES[1]
    fake, guards = FakeLibraries(), guards_over(TARGET, problem, candidate, span)
    assert routed(fake, guards, span.at(problem, 99)).pick == 0
    assert routed(fake, guards, Problem(64, 99, 128, 7, "bf16", "NT", ldb=104)).miss.text.startswith("ldb is 104")


def test_the_words_of_a_range_do_not_grow_with_its_width():
    problem = Problem(5, 5, 5, 50)
    narrow, wide = (guards_over(TARGET, problem, RANGES[2][1], Span("batch", 1, last)) for last in (100, 2**31 - 1))
    assert len(encode(narrow, ANYWHERE, {})) == len(encode(wide, ANYWHERE, {}))
    assert routed(FakeLibraries(), wide, Problem(5, 5, 5, 2**31 - 1)).pick == 0


@pytest.mark.parametrize(("knobs", "early"), [({}, 1), ({"old_code": 1}, None), ({"old_driver": 1}, None)])
def test_only_a_later_step_that_can_wait_uses_programmatic_dependent_launch(memory, knobs, early):
    fake, problem = FakeLibraries(), Problem(101, 50, 77, 1, "bf16", "TN")
    fake.set(**knobs)
    log, _ = launched(fake, routed(fake, [Guarded(problem, program_of(TARGET, problem, Pad("mk")))], problem), memory)
    assert [(line["call"], line.get("pdl")) for line in log] == [("kernel", None), ("lt", None), ("kernel", early)]


def test_the_stub_of_a_kernel_that_was_compiled_for_another_gpu_is_passed_over():
    (problem, kernel, *_), fake = RANGES[2], FakeLibraries()
    guards = [Guarded(problem, program_of(TARGET, problem, each)) for each in (kernel, QUICK)]
    fake.set(stub_kernels=1)
    assert routed(fake, guards, problem).pick == 1


@pytest.mark.parametrize("batch", [50, 51])
def test_a_kernel_with_a_range_comes_before_the_algo_that_stands_in_for_it(batch):
    problem, kernel, *_ = RANGES[2]
    served = list(served_by(stored_of(entry(problem, kernel, batches=(10, 90), best_cublas=pick_of(problem)))))
    route = routed(FakeLibraries(), [each.guarded for each in served], BATCHES.at(problem, batch))
    assert (len(served), served[route.pick].pick.candidate) == (2, kernel)
