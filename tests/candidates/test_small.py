from dataclasses import replace

import pytest

from explorer import Problem, decode_kernel
from explorer.candidates.small.settings import first_settings, other_banks, other_blocks, other_loads
from explorer.candidates.small.source import Small, declines, fits, launch, stagings
from tests.candidates.compiling import CAPABILITIES, assert_compile
from tests.fakes.worker import TARGET

SPREAD = [
    Problem(5, 5, 5, 1000),
    Problem(1, 1, 1, 1000, dtype="f64"),
    Problem(32, 32, 32, 1000, dtype="f64", layout="TN"),
    Problem(7, 1, 13, 1000, layout="TT", alpha=-0.5, beta=2),
    Problem(2, 2, 2, 1000, dtype="c128", layout="CN"),
    Problem(3, 9, 4, 1000, dtype="c64", layout="NC", beta=1),
    Problem(16, 16, 16, 1000, dtype="f16"),
    Problem(17, 9, 5, 1000, dtype="bf16", layout="NT", out_dtype="f32"),
    Problem(3, 3, 3, 1000, dtype="bf16", align=2),
    Problem(10, 10, 10, 1000, lda=12, ldb=11, ldc=16, stride_c=200),
    Problem(20, 4, 20, 1000, stride_a=0),
    Problem(6, 5, 4, 1000, api="pointer-array"),
]
ON_TENSOR_CORES = [
    (Problem(31, 31, 31, 1000), Small(1, 64, None, 3)),
    (Problem(20, 9, 7, 1000, dtype="c64", layout="CC", beta=2), Small(1, 128, None, 4)),
    (Problem(32, 32, 32, 1000, dtype="bf16", beta=1), Small(2, 64, None, 5, pad=0)),
]


@pytest.mark.parametrize("capability", CAPABILITIES)
def test_the_template_compiles(capability):
    assert_compile([(problem, first_settings(problem)[0]) for problem in SPREAD] + ON_TENSOR_CORES, capability)


@pytest.mark.parametrize(
    ("problem", "why"),
    [
        (Problem(8, 8, 8, dtype="i8"), "its types"),
        (Problem(16, 16, 16, dtype="e4m3"), "its types"),
        (Problem(8, 8, 8, dtype="f16", dtype_b="bf16"), "its types"),
        (Problem(8, 8, 8, out_dtype="f64"), "its types"),
        (Problem(8, 8, 8, epilogue="bias"), "it is no plain GEMM"),
        (Problem(1, 1, 8, layout="TN", api="dot"), "it is no plain GEMM"),
        (Problem(8, 8, 8, compute="f32-pedantic"), "its compute type"),
        (Problem(65, 1, 1), "its matrices are too large"),
        (Problem(49, 48, 48), "its matrices are too large"),
        (Problem(48, 48, 48, dtype="c128"), "its matrices do not fit shared memory"),
    ],
)
def test_what_is_declined(problem, why):
    assert declines(problem).startswith(why)


@pytest.mark.parametrize("dtype", ["f32", "f64", "c64", "c128", "f16", "bf16"])
def test_every_size_up_to_32_has_settings(dtype):
    for sizes in [(1, 1, 1), (2, 2, 2), (1, 32, 32), (32, 1, 32), (32, 32, 1), (31, 31, 31), (32, 32, 32)]:
        problem = Problem(*sizes, 1000, dtype=dtype)
        first = first_settings(problem)[0]
        for way in (first, *other_blocks(problem, first), *other_banks(problem, first), *other_loads(problem, first)):
            assert launch(TARGET, problem, way).shared_bytes <= 64 << 10


@pytest.mark.parametrize(
    ("fields", "group", "widths"),
    [
        ({}, 4, [16, 16, 16]),
        ({}, 2, [8, 8, 8]),
        ({}, 3, [4, 4, 4]),
        ({"align": 8}, 4, [8, 8, 8]),
        ({"lda": 8}, 4, [4, 16, 16]),
        ({"m": 4, "lda": 8, "ldc": 6}, 4, [16, 16, 8]),
        ({"m": 4, "stride_a": 22}, 4, [8, 16, 16]),
        ({"stride_b": 0}, 4, [16, 4, 16]),
        ({"api": "pointer-array"}, 4, [4, 4, 4]),
        ({"dtype": "f16", "align": 2}, 8, [2, 2, 2]),
    ],
)
def test_a_copy_is_as_wide_as_alignment_and_gaps_allow(fields, group, widths):
    problem = Problem(**{"m": 5, "n": 5, "k": 5, "batch": 100} | fields)
    assert [each.width for each in stagings(problem, group, 16)] == widths


@pytest.mark.parametrize(
    ("fields", "lines"),
    [
        ({}, [128, 128, 128]),
        ({"align": 4}, [128, 128, 128]),
        ({"m": 4, "k": 8}, [0, 128, 128]),  # A's groups begin on lines anyway
        ({"lda": 8, "stride_b": 0, "stride_c": 26}, [0, 0, 0]),
        ({"api": "pointer-array"}, [0, 0, 0]),
    ],
)
def test_only_a_dense_operand_follows_the_cache_lines_and_has_room_to(fields, lines):
    problem = Problem(**{"m": 5, "n": 5, "k": 5, "batch": 100} | fields)
    staged = stagings(problem, 3, 128)
    assert [each.line for each in staged] == lines
    for each, matrix in zip(staged, problem.matrices, strict=True):
        last_byte = each.line - each.width + 3 * matrix.rows * matrix.cols * 4 - 1
        assert not each.line or (each.offset % 128, each.offset + (last_byte | 15) < each.end) == (0, True)


def test_a_kernels_name_tells_its_sizes_and_settings():
    name = launch(TARGET, Problem(5, 5, 5, 100_000), Small(16, 64, (3, 5))).kernel.name
    assert (name[:-12], decode_kernel(name).family) == ("explorer_small_f32_m5n5k5_t3x5_g16_h", "generated")


def test_staging_pads_columns_that_would_share_banks_and_holds_a_shared_operand_once():
    staged = stagings(Problem(16, 3, 5, 100, stride_b=0), 2, 16)
    assert [each[1:4] for each in staged] == [(20, 0, 800), (5, 800, 860), (20, 864, 1344)]


@pytest.mark.parametrize(
    "changes",
    [{"matrices": 0}, {"matrices": 999}, {"tile": (6, 1)}, {"tile": None, "spread": 8}, {"threads": 48}, {"width": 3}],
)
def test_settings_that_do_not_fit(changes):
    way = Small(4, 64, (5, 1), width=16)
    assert (fits(SPREAD[0], way), fits(SPREAD[0], replace(way, **changes))) == (True, False)


def test_one_kernel_serves_every_batch_count_and_no_other_problem():
    problem, way = SPREAD[0], Small(4, 64, (5, 1), width=16)
    assert launch(TARGET, replace(problem, batch=7), way).kernel == launch(TARGET, problem, way).kernel
    assert launch(TARGET, replace(problem, beta=1), way) != launch(TARGET, problem, way)
    assert launch(TARGET, replace(problem, alpha=3, beta=1), way) == launch(TARGET, replace(problem, beta=-2), way)
