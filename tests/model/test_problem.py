from contextlib import nullcontext
from itertools import product

import pytest

from explorer import InputError, Problem


@pytest.mark.parametrize(
    ("dtype", "defaults"),
    [
        ("f32", ("f32", "f32", "strided", "none")),
        ("bf16", ("bf16", "f32", "strided", "none")),
        ("c128", ("c128", "f64", "strided", "none")),
        ("e4m3", ("bf16", "f32", "lt", "tensor")),
        ("i8", ("i32", "i32", "strided", "none")),
    ],
)
def test_output_compute_call_and_scaling_follow_the_type(dtype, defaults):
    problem = Problem(16, 16, 16, dtype=dtype)
    assert (problem.out_dtype, problem.compute, problem.api, problem.scaling) == defaults


def test_an_epilogue_chooses_the_lt_call():
    assert Problem(8, 8, 8, epilogue="bias").api == "lt"


def test_one_problem_spelled_two_ways_is_equal():
    spelled = Problem(2, 3, 4, 5, "torch.BFloat16", "tn", "STRIDED", lda=4, ldb=4, ldc=2, stride_a=8, alpha=1)
    assert {spelled} == {Problem(2, 3, 4, 5, "bf16", "TN")}
    assert spelled != Problem(2, 3, 4, 5, "bf16", "TN", lda=8)


@pytest.mark.parametrize(
    ("fields", "flops", "size"),
    [
        ({}, 480, 4 * 10 * (8 + 12 + 6)),
        ({"beta": 1}, 480, 4 * 10 * (8 + 12 + 2 * 6)),
        ({"lda": 64}, 480, 4 * 10 * (8 + 12 + 6)),
        ({"stride_a": 0}, 480, 4 * (8 + 10 * (12 + 6))),
        ({"stride_b": 0}, 480, 4 * (12 + 10 * (8 + 6))),
        ({"dtype": "c128"}, 4 * 480, 16 * 10 * (8 + 12 + 6)),
        ({"dtype": "i8"}, 480, 10 * (8 + 12 + 4 * 6)),
    ],
)
def test_flops_and_least_traffic(fields, flops, size):
    problem = Problem(2, 3, 4, 10, **fields)
    assert (problem.flops, problem.bytes) == (flops, size)


def test_an_odd_size_lowers_the_alignment():
    assert [Problem(m, 8, 8, dtype="bf16").alignment for m in (64, 66, 65)] == [16, 4, 2]


def test_tf32_moves_f32_to_another_ceiling():
    assert [Problem(1, 1, 1, compute=compute).ceiling for compute in ("f32", "tf32")] == ["f32", "tf32"]


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"m": 0}, "m is 0"),
        ({"k": 2**31}, "k is 2147483648"),
        ({"n": 2.5}, "whole number"),
        ({"dtype": "bf61"}, "did you mean bf16"),
        ({"layout": "NX"}, "unknown layout 'NX'"),
        ({"lda": 7}, "stored with 8 rows"),
        ({"align": 24}, "power of two"),
        ({"align": 2}, "power of two from 4"),
        ({"beta": float("nan")}, "finite"),
        ({"epilogue": "bias", "api": "strided"}, "needs the lt API"),
        ({"api": "gemm", "batch": 2}, "has no batch"),
        ({"stride_c": 0, "batch": 2}, "stride_c is 0"),
        ({"fast_accum": True}, "belong to e4m3"),
        ({"dtype": "i8", "alpha": 0.5}, "whole numbers"),
    ],
)
def test_an_impossible_problem_is_refused_with_the_reason(fields, why):
    with pytest.raises(InputError, match=why):
        Problem(**{"m": 8, "n": 8, "k": 8} | fields)


def test_options_may_be_spelled_as_a_problem_s_fields_may():
    problem = Problem(8, 4, 2, api="gemm", lda=9, compute="tf32")
    assert problem.with_options(dtype="bfloat16") == Problem(8, 4, 2, api="gemm", lda=9, dtype="bf16")
    assert problem.with_options(dtype="Float32", layout="nn") == problem
    assert problem.with_options(dtype="torch.float8_e4m3fn").api == "lt"
    with pytest.raises(InputError, match="unknown layout"):
        problem.with_options(layout="N")


def test_a_batch_is_refused_exactly_where_its_outputs_overlap():
    for m, n, batch, pad, stride in product(range(1, 5), range(1, 5), range(2, 5), range(8), range(1, 30)):
        places = [row + col * (m + pad) + entry * stride for row, col, entry in product(*map(range, (m, n, batch)))]
        with pytest.raises(InputError, match="overlap") if len(set(places)) < len(places) else nullcontext():
            Problem(m, n, 4, batch, ldc=m + pad, stride_c=stride)


def test_a_bias_has_a_type_of_its_own_only_where_that_is_not_the_usual_one():
    given = [
        Problem(8, 8, 8, dtype="f16", epilogue=x, bias_dtype=y) for x in ("bias", "relu") for y in ("half", "float")
    ]
    assert [problem.bias_dtype for problem in given] == [None, "f32", None, None]
