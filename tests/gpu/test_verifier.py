from dataclasses import replace

import pytest

from explorer import Problem
from explorer.model.trial import Trial
from tests.problems import random_problems

pytestmark = pytest.mark.gpu

HARD = [
    Problem(3, 3, 3, 200_000),
    Problem(100, 7, 100_000, dtype="bf16", layout="NT"),
    Problem(64, 64, 65_536, dtype="f16", layout="TN"),
    Problem(64, 64, 16_384, dtype="f16", compute="f16"),
    Problem(64, 64, 65_536, compute="tf32"),
    Problem(64, 64, 200_000),
    Problem(256, 256, 16_384, dtype="e4m3", layout="TN", fast_accum=True),
    Problem(256, 256, 4096, dtype="e4m3", out_dtype="e4m3", layout="TN"),
    Problem(256, 256, 4096, dtype="e5m2", dtype_b="e4m3", out_dtype="e5m2", layout="TN"),
    Problem(256, 128, 512, dtype="e4m3", layout="TN", scaling="vector", epilogue="bias"),
    Problem(33, 17, 9, 5, align=4, lda=40, ldb=11, ldc=35, stride_c=1000, beta=1),
]


def test_the_library_passes_on_random_and_on_hard_problems(device, release):
    problems = [*HARD, *random_problems(500, seed=2)]
    checks = list(device.verify([Trial(problem) for problem in problems]))
    bad = [(p.as_pairs(), c.reason) for p, c in zip(problems, checks, strict=True) if c.status not in ("ok", "refused")]
    print(
        "errors as a share of the tolerance:",
        [check.error for check in checks[: len(HARD)]],
        max(c.error for c in checks),
    )
    assert bad == []
    wanted = ["refused" if each.scaling == "vector" and release < (12, 9) else "ok" for each in HARD]
    assert [check.status for check in checks[: len(HARD)]] == wanted
    assert sum(check.status == "ok" for check in checks) > 400


def verdict(operations, problem, run_instead):
    operands = operations.arena.blank(problem)
    with operations.context.prepared(Trial(run_instead), operands.extras) as call:
        return operations.verifier.verify_call(problem, operands, call)


def test_an_unwritten_output_is_rejected(operations):
    check = verdict(operations, Problem(64, 64, 64), Problem(64, 63, 64))
    assert (check.status, check.reason) == ("wrong", "64 of 4,096 outputs are unwritten or NaN")


@pytest.mark.parametrize("dtype", ["f32", "bf16", "f16"])
def test_one_dropped_term_of_a_deep_k_is_rejected(operations, dtype):
    problem = Problem(64, 64, 100_000, dtype=dtype, layout="TN")
    assert verdict(operations, problem, problem).status == "ok"
    assert "integer inputs" in verdict(operations, problem, replace(problem, k=99_999, lda=100_000, ldb=100_000)).reason


def test_a_wrong_last_batch_entry_is_rejected(operations):
    problem = Problem(5, 5, 5, 100_000, beta=1)  # with beta, an entry that is passed over holds no poison
    assert "batch entry 99999" in verdict(operations, problem, replace(problem, batch=99_999)).reason


def test_a_write_into_the_padding_is_rejected(operations):
    problem = Problem(63, 64, 64, lda=64, ldc=64)
    operands = operations.arena.blank(problem)

    def call_and_overrun(a, b, c):
        call(a, b, c)
        operations.context.memset(c + 63 * 4, 0, 4)

    with operations.context.prepared(Trial(problem), operands.extras) as call:
        assert "4 bytes of the padding" in operations.verifier.verify_call(problem, operands, call_and_overrun).reason


def test_lost_precision_is_rejected(operations):
    problem = Problem(512, 512, 512)
    assert "random inputs" in verdict(operations, problem, replace(problem, compute="tf32")).reason
