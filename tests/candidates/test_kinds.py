"""A new kind is one class and one line in the list."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import explorer
from explorer import ExplorerError, Problem
from explorer.apply import arrays
from explorer.candidates import kinds
from explorer.candidates.kind import RECIPE, Kind
from explorer.candidates.recipes.fold import Fold
from explorer.candidates.recipes.pad import Pad
from explorer.candidates.recipes.split import Rim
from explorer.candidates.recipes.unfuse import Unfuse
from explorer.model.algo import Algo
from explorer.model.steps import B, C, D, MatmulStep, Program
from tests import cxx
from tests.candidates.compiling import CAPABILITIES, assert_compile
from tests.candidates.random_trials import GENERATED, GRADIENTS, RECIPES, random_trials
from tests.fakes.arrays import NumPy, aligned
from tests.fakes.tuning import FakeTuningDevice
from tests.fakes.worker import TARGET


@dataclass(frozen=True)
class Halves:
    at: int

    @property
    def text(self):
        return f"halves {self.at}"


class HalvesKind(Kind[Halves]):
    """Two calls, each for some of the columns."""

    name, category, settings = "halves", RECIPE, Halves

    def search(self, pruner):
        pruner.measure([Halves(pruner.problem.n // 2)])

    def fits(self, problem, candidate):
        return problem == Problem(problem.m, problem.n, problem.k) and 0 < candidate.at < problem.n

    def program(self, target, problem, candidate):
        of_b, of_d = (4 * candidate.at * size for size in (problem.k, problem.m))
        rest = MatmulStep(
            replace(problem, n=problem.n - candidate.at), Algo(9), b=B.past(of_b), c=C.past(of_d), d=D.past(of_d)
        )
        return Program((MatmulStep(replace(problem, n=candidate.at), Algo(8)), rest))

    def label(self, problem, candidate):
        return f"cut n at {candidate.at}"


def test_a_new_kind_is_tuned_stored_reported_checked_exported_and_run(fake, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(arrays._FRAMEWORKS, np.ndarray, NumPy())
    FakeTuningDevice().install(monkeypatch).others = 0.1
    kinds.KINDS.append(HalvesKind())
    try:
        explorer.tune_plan(shape="80x6x72")
        plan = explorer.load_plan("plan.json")
        assert (plan.stored.entries[0].pick.candidate, plan.table["candidate"][0]) == (Halves(3), "recipe")
        assert explorer.check_plan("plan.json")["verdict"].tolist() == ["holds", "holds"]
        assert "cut n at 3, then xmma 32×32" in explorer.explain("80x6x72").table["option"].tolist()
        explorer.export_plan(plan, "cpp", "plan.hpp")
        a, b = (aligned(rows * cols).reshape(rows, cols) for rows, cols in ((6, 72), (72, 80)))
        a[:], b[:] = (np.random.default_rng(0).integers(-9, 10, x.shape) for x in (a, b))
        np.testing.assert_array_equal(plan.matmul(a, b), a @ b)
    finally:
        kinds.KINDS.pop()
    assert fake.algos_run() == [8, 9]
    cxx.gxx("-fsyntax-only", "-x", "c++", "plan.hpp")


def test_a_candidate_of_no_known_kind_is_an_error():
    with pytest.raises(ExplorerError, match="Halves is no known kind of candidate"):
        kinds.program_of(TARGET, Problem(8, 8, 8), Halves(4))


@pytest.mark.parametrize("capability", CAPABILITIES)
def test_the_unfused_epilogue_compiles(capability):
    trials = [
        (Problem(64, 8, 8, dtype="bf16", epilogue="gelu-bias", bias_dtype="f32", beta=1), Unfuse(wide=True)),
        (Problem(63, 8, 8, 3, dtype="f64", epilogue="gelu-bias"), Unfuse()),
        (Problem(64, 8, 8, dtype="f16", compute="f16", epilogue="relu"), Unfuse()),
        *((problem, Unfuse(wide)) for problem, wide in GRADIENTS),
    ]
    assert_compile(trials, capability)


@pytest.mark.parametrize("kind", [*GENERATED, *RECIPES])
def test_no_other_kind_takes_a_gradient(kind):
    trials = [x for x in random_trials(kind, 60, seed=0, epilogues=False) if x.problem.api != "pointer-array"]
    for problem, candidate in trials:
        for epilogue in ("dgelu", "bgrada", "bgradb")[: 3 if problem.batch == 1 else 1]:
            assert not kinds.kind_of(candidate).fits(replace(problem, api="lt", epilogue=epilogue), candidate)
    assert trials


@pytest.mark.parametrize("scalings", [("vec128", "block128"), ("tensor", "vector")])
def test_no_recipe_moves_an_operand_away_from_its_scales(scalings):
    plain = Problem(2001, 2001, 200, 2, "e4m3", "TN", stride_a=0)
    scaled = replace(plain, scaling=scalings[0], scaling_b=scalings[1])
    for candidate in (Pad("m"), Rim("m"), Fold()):
        assert [kinds.kind_of(candidate).fits(x, candidate) for x in (plain, scaled)] == [True, False]
