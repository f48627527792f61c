"""What a PyTorch program may count on from an f32 GEMM that is served as bf16 parts."""

import statistics

import pytest

import explorer
from explorer import Problem
from explorer.candidates.pipelined.kinds import Emulated

pytestmark = [pytest.mark.gpu, pytest.mark.exclusive]

CHECKED_ROWS = 64
PROBLEMS = [
    Problem(1536, 4096, 768, layout="TN"),
    Problem(256, 100_000, 128, layout="TN"),
    Problem(1024, 1024, 16384, layout="TN"),
    Problem(1024, 2048, 1024, dtype="c64", layout="TN"),
]


@pytest.fixture(scope="module")
def plan(device, tmp_path_factory):
    if device.environment.target.architecture != 90:
        pytest.skip("needs Hopper")
    table = tmp_path_factory.mktemp("emulation") / "shapes.csv"
    table.write_text("m,n,k,dtype,layout\n" + "".join(f"{x.m},{x.n},{x.k},{x.dtype},TN\n" for x in PROBLEMS))
    tuned = explorer.tune_plan(table, out=table.with_name("plan.json"), ranges=False)
    assert [type(entry.pick.candidate) for entry in tuned.stored.entries] == [Emulated] * len(PROBLEMS)
    return tuned


class Operands:
    """Makes x and w for `x @ w.T`, and multiplies them in three ways. Only the first rows come back, in f64."""

    def __init__(self, torch, plan, problem):
        self.torch, self.plan, self.k = torch, plan, problem.k
        self.dtype = torch.complex64 if problem.dtype == "c64" else torch.float32
        self.x, self.w = (torch.randn(rows, self.k, dtype=self.dtype, device="cuda") for rows in (problem.n, problem.m))

    def wide(self, x):
        return x.to(self.torch.complex128 if x.is_complex() else self.torch.float64)

    def spread(self, x, low, high):
        return x * 10 ** (low + (high - low) * self.torch.rand(x.shape, device="cuda"))

    def one_hot(self, like):
        chosen = self.torch.randint(self.k, (len(like),), device="cuda")
        return self.torch.nn.functional.one_hot(chosen, self.k).to(self.dtype)

    def exact(self, x, w):
        return self.wide(x[:CHECKED_ROWS]) @ self.wide(w).T

    def default(self, x, w):
        return self.wide((x @ w.T)[:CHECKED_ROWS])

    def served(self, x, w):
        missed = self.plan.stats().default
        result = self.plan.matmul(x, w.T)
        assert self.plan.stats().default == missed
        return self.wide(result[:CHECKED_ROWS])

    def error_ratio(self, x, w):
        wanted, scale = self.exact(x, w), self.exact(x.abs(), w.abs())
        ours, theirs = (((way(x, w) - wanted) / scale).norm() for way in (self.served, self.default))
        return float(ours / theirs)


def test_no_error_is_above_twice_the_defaults_and_their_mean_is_below_it(torch, plan):
    ratios = {}
    for problem in PROBLEMS:
        made = Operands(torch, plan, problem)
        x, w = made.x, made.w
        cases = {
            "normal": (x, w),
            "positive": (x.abs().to(x.dtype), w.abs().to(x.dtype)),
            "spread": (made.spread(x, -12, 12), made.spread(w, -12, 12)),
            "offset": (x + 1000, w - w.mean(1, keepdim=True)),
            "tiny": (x * 1e-37, w * 1e30),
            "subnormal": (x * 1e-42, w * 1e20),
            "huge": (x.sgn() * 3.39e38, w * 1e-30),
            "large sums": (x * 1e17, w * 1e17),
        }
        ratios |= {(problem.title, name): made.error_ratio(*operands) for name, operands in cases.items()}
    assert {case: ratio for case, ratio in ratios.items() if not ratio <= 2} == {}
    assert statistics.geometric_mean(ratios.values()) <= 1


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda x: x.title)
def test_selections_and_integers_are_exact(torch, plan, problem):
    made = Operands(torch, plan, problem)
    sparse, dense = (torch.randint(-2047, 2048, x.shape, device="cuda").to(x.dtype) for x in (made.x, made.w))
    cases = [(sparse * (torch.arange(problem.k, device="cuda") % (problem.k // 4) == 0), dense)]
    for low, high in ((0, 0), (-45, 20), (-45, 37)):  # subnormal values beside large and huge ones
        cases += [(made.spread(made.x, low, high), made.one_hot(made.w))]
        cases += [(made.one_hot(made.x), made.spread(made.w, low, high))]
    assert [torch.equal(made.served(*each), made.exact(*each)) for each in cases] == [True] * len(cases)


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda x: x.title)
def test_infinities_and_nans_land_where_the_default_puts_them(torch, plan, problem):
    made = Operands(torch, plan, problem)
    x, w = made.x, made.w
    x[1, 5], x[2, 7], x[3, 9], w[4, 11], w[6], w[8, 5] = torch.inf, torch.nan, -torch.inf, torch.inf, 1, 0
    x[10], w[12] = x[10].abs() * 1e30, w[12].abs() * 1e30  # finite inputs whose sum overflows
    got, wanted = made.served(x, w), made.default(x, w)
    kinds = (torch.isfinite,) if x.is_complex() else (torch.isnan, torch.isposinf, torch.isneginf)
    assert all(torch.equal(kind(got), kind(wanted)) for kind in kinds)
    assert not got[10, 12].isfinite()
    assert torch.allclose(got[20:, 20:], wanted[20:, 20:], atol=0.01)
