"""Each recipe's steps, carried out by NumPy on memory that is NaN wherever no operand lies."""

import numpy as np
import pytest

from explorer import Problem
from explorer.candidates.kinds import kind_of, program_of
from explorer.candidates.recipes.copies import CopyStep
from explorer.candidates.recipes.finish import FinishStep
from explorer.candidates.recipes.fold import Fold
from explorer.candidates.recipes.pad import Pad
from explorer.candidates.recipes.stagger import Stagger
from explorer.model.steps import SCRATCH, A, B, C, D, MatmulStep
from tests.candidates.random_trials import RECIPES, random_trials
from tests.fakes.worker import TARGET


class Memory:
    """One complex number for each byte, so that an element of any type lies at its first."""

    def __init__(self, problem, scratch):
        sizes = dict(zip((A.slot, B.slot, D.slot), (matrix.extent for matrix in problem.matrices), strict=True))
        self.slots = {
            slot: np.full(size, np.nan, np.complex64) for slot, size in (sizes | {SCRATCH.slot: scratch}).items()
        }
        self.slots[C.slot] = self.slots[D.slot]

    def view(self, place, matrix):
        memory = self.slots[place.slot][place.offset :]
        assert matrix.extent <= len(memory)
        steps = [memory.itemsize * matrix.dtype.size * step for step in (matrix.stride, 1, matrix.ld)]
        return np.lib.stride_tricks.as_strided(memory, (matrix.batch, matrix.rows, matrix.cols), steps)

    def product(self, problem, a, b):
        x, y = (
            self.view(place, matrix)
            if op == "N"
            else (np.conj if op == "C" else np.asarray)(self.view(place, matrix).mT)
            for place, matrix, op in zip((a, b), problem.matrices, problem.layout, strict=False)
        )
        return x @ y

    def scaled(self, problem, product, c, matrix):
        return problem.alpha * product + (problem.beta * self.view(c, matrix) if problem.beta else 0)

    def take(self, step, problem):
        if isinstance(step, MatmulStep):
            result, product = step.problem.matrices[2], self.product(step.problem, step.a, step.b)
            assert all(place.offset % step.problem.align == 0 for place in (step.a, step.b, step.c, step.d))
            self.view(step.d, result)[:] = self.scaled(problem, product, step.c, result) if step.scaled else product
        elif isinstance(step, CopyStep):
            for copy in step.copies:
                source, target = self.view(copy.source, copy.stored), self.view(copy.target, copy.wanted)
                common = np.s_[:, : min(copy.stored.rows, copy.wanted.rows), : min(copy.stored.cols, copy.wanted.cols)]
                target[:] = 0
                target[common] = source[common]
        else:
            assert isinstance(step, FinishStep)
            product, out = sum(self.view(place, step.product) for place in step.parts), problem.matrices[2]
            self.view(D, out)[:] = self.scaled(problem, product, C, out)


@pytest.mark.parametrize("kind", RECIPES)
def test_its_steps_give_the_product_and_write_nothing_else(kind):
    rng = np.random.default_rng(0)
    trials = [x for x in random_trials(kind, 150, seed=0, epilogues=False) if not getattr(x.candidate, "kernel", None)]
    assert len(trials) >= 40
    for problem, candidate in trials:
        program = program_of(TARGET, problem, candidate)
        memory = Memory(problem, program.scratch)
        for place, matrix in zip((A, B, C) if problem.beta else (A, B), problem.matrices, strict=False):
            view = memory.view(place, matrix)
            view[:] = rng.integers(-3, 4, view.shape) + 1j * matrix.dtype.is_complex * rng.integers(-3, 4, view.shape)
        wanted, out = Memory(problem, 0), problem.matrices[2]
        wanted.view(D, out)[:] = memory.scaled(problem, memory.product(problem, A, B), C, out)
        for step in program.steps:
            memory.take(step, problem)
        assert np.allclose(memory.slots[D.slot], wanted.slots[D.slot], atol=1e-3, equal_nan=True), (problem, candidate)


@pytest.mark.parametrize(
    ("problem", "candidate", "label"),
    [
        (Problem(50257, 512, 768, 1, "bf16", "TN"), Pad("m"), "pad m to 50264"),
        (Problem(50257, 512, 765, 1, "bf16", "TN"), Stagger(), "pad k to 768, deal the columns into 8 aligned sets"),
        (Problem(64, 1, 32, 100, stride_a=0), Fold(), "fold the batch into 64×100×32"),
    ],
)
def test_a_label_says_what_it_does(problem, candidate, label):
    assert kind_of(candidate).label(problem, candidate) == label


def test_only_the_operands_that_need_it_are_copied():
    program = program_of(TARGET, Problem(50257, 512, 768, 1, "bf16", "NN", ldc=50264), Pad(""))
    assert [copy.source for step in program.launches for copy in step.copies] == [A]


def test_the_staggered_columns_are_aligned():
    body = program_of(TARGET, Problem(50257, 512, 768, 1, "bf16", "TN"), Stagger()).matmuls[0].problem
    assert (body.alignment, body.m, body.n, body.batch) == (16, 50208, 64, 8)
