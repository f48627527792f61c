from dataclasses import replace

import pytest

from explorer import Problem
from explorer.candidates.kinds import kind_named, program_of
from explorer.candidates.pruner import DryRun, Pruner
from explorer.candidates.tiled.kinds import Medium
from explorer.model.rules import Rules
from tests.fakes.tuning import FakeTuningDevice
from tests.fakes.worker import TARGET

PROBLEM, WHOLE = Problem(99, 112, 50, 4159, "bf16"), Medium((99, 112, 50), (1, 4, 1), True)


def launch(problem, setting):
    return program_of(TARGET, problem, setting).launches[0]


def test_only_the_stages_that_get_a_chunk_take_shared_memory():
    def shared(k, stages):
        return launch(Problem(64, 16, k, 100, "bf16"), Medium((64, 16, 32), (1, 1, 1), True, stages)).shared_bytes

    assert shared(64, 4) == shared(64, 2) == shared(128, 4) // 2


@pytest.mark.parametrize(
    ("change", "ahead"),
    [({}, 264), ({"lda": 104}, 0), ({"stride_b": 0}, 0), ({"api": "pointer-array"}, 0), ({"dtype": "f32"}, 0)],
)
def test_blocks_read_ahead_only_in_packed_batches_of_16_bits(change, ahead):
    problem = Problem(99, 112, 50, 4159, **{"dtype": "bf16"} | change)
    assert f"entries_ahead = {ahead};" in launch(problem, replace(WHOLE, workers=(2, 4, 1))).kernel.definition


def test_a_search_in_16_bits_begins_with_few_warps_that_have_all_of_k():
    dry_run = DryRun(Pruner(FakeTuningDevice(), PROBLEM, Rules(), default_us=100))
    kind_named("medium").search(dry_run)
    assert WHOLE in [trial.candidate for trial in dry_run.trials[:8]]
