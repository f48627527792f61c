"""Calls with scales by blocks or a gradient's epilogue: a pick gets what the program gave, or the call goes on."""

from pathlib import Path

import pytest

from explorer import Problem
from explorer.candidates.recipes.unfuse import Unfuse
from explorer.plans.file import write_plan
from tests.fakes.arrays import entry, stored_of
from tests.native.programs import client_of, fake_calls, under_plan

pytestmark = pytest.mark.usefixtures("in_tmp_path")

OP_A, OP_B, EPILOGUE, BIAS, AUX, AUX_LD, SCALE_A, SCALE_B, MODE_A, MODE_B = 3, 4, 7, 8, 11, 12, 17, 18, 31, 32
FP8 = Problem(8, 8, 8, dtype="e4m3", layout="TN", scaling="block128", scaling_b="vec128")
TENSOR = Problem(8, 8, 8, dtype="e4m3", layout="TN", scaling="tensor")
SUMS, DGELU = Problem(8, 8, 8, layout="NT", epilogue="bgradb"), Problem(8, 8, 8, epilogue="dgelu")
OF_FP8 = {OP_A: 1, SCALE_A: "x", SCALE_B: "y", MODE_A: 5, MODE_B: 4}
OF_SUMS, OF_DGELU = {OP_B: 1, EPILOGUE: 512, BIAS: "x"}, {EPILOGUE: 192, AUX: "x", AUX_LD: 8}

CALL = """
at = {{name: client.place(np.zeros(1024, "f4")).ctypes.data for name in "abdxyw"}}
lt, how, layouts, scalars = client.lt, c_void_p(), [c_void_p() for _ in "abd"], np.array([{alpha}, 0], "f4")
lt.cublasLtMatmulDescCreate(byref(how), 68, 0)
for layout, number in zip(layouts, {types}):
    lt.cublasLtMatrixLayoutCreate(byref(layout), number, c_int64(8), c_int64(8), c_int64(8))
a, b, d = [(c_void_p(at[name]), layout) for name, layout in zip("abd", layouts)]
alpha, beta = (c_void_p(scalars[i:].ctypes.data) for i in (0, 1))
for attributes in {calls}:
    for number, given in attributes.items():
        value = c_int64(at.get(given, given)) if number in (8, 11, 12, 17, 18) else c_int(given)
        assert lt.cublasLtMatmulDescSetAttribute(how, number, byref(value), c_int64(ctypes.sizeof(value))) == 0
    rest = (None, c_void_p(at['w']), c_int64(4096), None)
    assert lt.cublasLtMatmul(client.lt_handle, how, alpha, *a, *b, beta, *d, *d, *rest) == 0
print(at["x"], at["y"], at["b"])
"""


def call(pick, *calls, alpha=1):
    """Its row of the statistics, and the addresses that it gave."""
    write_plan(stored_of(pick), Path("plan.json"))
    types = [matrix.dtype.cuda for matrix in pick.problem.matrices]
    scenario = CALL.format(calls=calls, types=types, alpha=alpha)
    done, (row,) = under_plan(client_of(scenario), FAKE_log_attributes="1")
    return row, dict(zip("xyb", map(int, done.stdout.split()), strict=True))


@pytest.mark.parametrize(("problem", "attributes"), [(FP8, OF_FP8), (SUMS, OF_SUMS), (DGELU, OF_DGELU)])
def test_a_picks_call_has_the_programs_attributes(problem, attributes):
    row, at = call(entry(problem), attributes)
    (made,) = fake_calls()
    assert (row["served"], row["epilogue"], row["scaling_b"]) == (1, problem.epilogue, problem.scaling_b)
    assert made["algo"] != 0
    assert {x: made[f"at{x}"] for x in attributes} == {x: at.get(value, value) for x, value in attributes.items()}


@pytest.mark.parametrize(
    ("problem", "attributes", "changes"),
    [
        (SUMS, OF_SUMS, [{BIAS: "y"}, {BIAS: "x"}]),
        (DGELU, OF_DGELU, [{AUX: "y"}, {AUX: "x"}]),
        (TENSOR, OF_FP8 | {MODE_A: 0, MODE_B: 0}, [{SCALE_A: "y", SCALE_B: "x"}, {SCALE_A: 0}, {SCALE_B: 0}]),
    ],
)
def test_calls_that_differ_in_an_address_alone_each_get_their_own(problem, attributes, changes):
    calls = [attributes | change for change in [{}, *changes]]
    row, at = call(entry(problem), *calls)
    assert row["served"] == len(calls)
    for given, made in zip(calls, fake_calls(), strict=True):
        assert {x: made[f"at{x}"] for x in given} == {x: at.get(value, value) for x, value in given.items()}


@pytest.mark.parametrize(
    ("problem", "attributes", "reason"),
    [
        (FP8, OF_FP8 | {MODE_B: 5}, "scaling_b is block128; the plan has vec128"),
        (FP8, OF_FP8 | {MODE_A: 4}, "scaling is vec128; the plan has block128"),
        (FP8, OF_FP8 | {MODE_A: 2, MODE_B: 2}, "scaling is mx; the plan has block128"),
        (FP8, OF_FP8 | {MODE_B: 6}, "its scales are of a kind that is not known"),
        (SUMS, OF_SUMS | {EPILOGUE: 256}, "epilogue is bgrada; the plan has bgradb"),
        (SUMS, OF_SUMS | {AUX_LD: 8}, "it has an attribute that is not known"),
        (DGELU, OF_DGELU | {AUX_LD: 16}, "its auxiliary matrix has another layout than its D"),
        (DGELU, OF_DGELU | {AUX: "d"}, "the output overlaps an input"),
    ],
)
def test_a_call_that_differs_goes_on_to_the_library(problem, attributes, reason):
    row, _ = call(entry(problem), attributes)
    assert (row["served"], row["reason"]) == (0, reason)
    assert [made["algo"] for made in fake_calls()] == [0]


def test_the_unfused_pair_sums_the_operand_after_a_plain_product():
    row, at = call(entry(SUMS, Unfuse()), OF_SUMS)
    product, sums = fake_calls()
    assert (row["served"], product[f"at{EPILOGUE}"], sums["first"]) == (1, 1, at["b"])


@pytest.mark.parametrize(("alpha", "more", "reason"), [(2, {}, "alpha is not 1"), (1, {2: 1}, "lies on the device")])
def test_the_unfused_pair_serves_an_alpha_of_1_alone(alpha, more, reason):
    row, _ = call(entry(SUMS.with_options(beta=float(bool(more))), Unfuse()), OF_SUMS | more, alpha=alpha)
    assert (row["served"], [made[f"at{EPILOGUE}"] for made in fake_calls()]) == (0, [512])
    assert reason in row["reason"]
