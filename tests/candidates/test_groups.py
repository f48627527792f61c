"""The steps of each way to run a group, carried out on the host: the copy kernels by g++, and the products by NumPy."""

import ctypes

import pytest

from explorer import Problem
from explorer.candidates.groups.batch import Batch
from explorer.candidates.groups.loop import Loop
from explorer.candidates.kinds import fits, program_of
from explorer.model.algo import Algo
from explorer.model.steps import MatmulStep, Slot
from explorer.model.trial import Trial
from tests import cxx
from tests.candidates.compiling import CAPABILITIES, assert_compile
from tests.candidates.random_trials import random_groups
from tests.fakes.host import Memory, worker_on_host
from tests.fakes.products import multiply
from tests.fakes.worker import TARGET

PRELUDE = """
#define __device__
#define __launch_bounds__(...)
#define EXPLORER_KERNEL extern "C"
struct alignas(16) uint4 { unsigned words[4]; };
struct { unsigned x, y; } blockIdx, threadIdx, gridDim;
extern "C" void launch(void (*kernel)(...), unsigned across, unsigned down, unsigned threads, void **x) {
    gridDim = {across, down};
    for (blockIdx.y = 0; blockIdx.y < down; ++blockIdx.y)
        for (blockIdx.x = 0; blockIdx.x < across; ++blockIdx.x)
            for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x)
                kernel(x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7]);
}
"""
TRIALS = random_groups(30, seed=0, dtypes=["f16"])


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels")
    sources = {step.kernel.name: step.kernel for trial in TRIALS for step in program_of(TARGET, *trial).launches}
    template = next(iter(sources.values())).templates[-1]
    (folder / "all.cpp").write_text("".join([PRELUDE, template, *(x.definition for x in sources.values())]))
    cxx.run("g++", "-std=c++17", "-O1", "-w", "-shared", "-fPIC", folder / "all.cpp", "-o", folder / "all.so")
    return ctypes.CDLL(folder / "all.so")


def test_the_verifier_passes_their_steps(kernels, tmp_path):
    worker = worker_on_host(tmp_path)
    assert {type(trial.candidate) for trial in TRIALS} == {Loop, Batch}
    for problem, candidate in TRIALS:
        program, operands = program_of(TARGET, problem, candidate), worker.arena.blank(problem)
        scratch = Memory(program.scratch + 64)
        scratch.kept[:] = 0xFF

        def call(a, b, c, program=program, scratch=scratch, extras=operands.extras):
            bases = {Slot.A: a, Slot.B: b, Slot.C: c, Slot.D: c, Slot.SCRATCH: scratch.ptr}
            for step in program.steps:
                if isinstance(step, MatmulStep):
                    assert bases[step.c.slot] + step.c.offset == bases[step.d.slot] + step.d.offset
                    multiply(step.problem, extras, *(bases[x.slot] + x.offset for x in (step.a, step.b, step.d)))
                else:
                    pointers = (ctypes.c_void_p * 8)(*(bases[x.slot] + x.offset for x in step.arguments))
                    kernels.launch(kernels[step.kernel.name], *(x.value for x in step.grid), step.threads, pointers)

        check = worker.verifier.verify_call(problem, operands, call)
        assert (check.status, check.reason) == ("ok", ""), (problem, candidate)
        assert ctypes.string_at(scratch.ptr + program.scratch, 64) == b"\xff" * 64


@pytest.mark.parametrize("capability", CAPABILITIES)
def test_the_copies_compile_for_every_gpu_and_the_largest_group(capability):
    largest = Problem(64, 6144, 64, dtype="bf16", groups="+".join(["1", "2"] * 2048), beta=1)
    assert_compile([*TRIALS[:6], Trial(largest, Batch())], capability)


@pytest.mark.parametrize("change", [{"dtype": "f32"}, {"k": 12, "ldb": 16}, {"lda": 20}, {"align": 8}])
def test_nothing_fits_members_that_may_be_misaligned(change):
    group = {"m": 16, "n": 5, "k": 16, "dtype": "f16", "groups": "2+3"}
    for candidate in (Batch(), Loop((Algo(1), Algo(2)))):
        assert fits(Problem(**group), candidate)
        assert not fits(Problem(**group | change), candidate)


def test_a_group_and_a_plain_problem_take_none_of_the_others_kinds():
    assert not fits(Problem(16, 5, 16, dtype="f16", groups="2+3"), Algo(1))
    assert not fits(Problem(16, 5, 16, dtype="f16"), Batch())
    assert not fits(Problem(16, 5, 16, dtype="f16", groups="2+3"), Loop((Algo(1),)))
