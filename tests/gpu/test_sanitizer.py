"""A sample of each kind under compute-sanitizer. This file is also the program that runs them."""

import subprocess
import sys
from contextlib import ExitStack

import pytest

from explorer import Problem
from explorer.candidates.groups.batch import Batch
from explorer.candidates.pipelined.kinds import Emulated, Unaligned
from explorer.candidates.recipes.unfuse import Unfuse
from explorer.candidates.tiled.kinds import Medium
from explorer.model.trial import Trial
from tests.candidates.random_trials import GENERATED, GRADIENTS, RECIPES, random_groups, random_trials
from tests.gpu.test_generated import small_trials

pytestmark = pytest.mark.gpu


def sample():
    """Each kind with a kernel of its own. Racecheck is slow, so the two smallest of six trials are taken."""
    kinds = [small_trials(6, seed=2), *(random_trials(kind, 6, seed=2) for kind in (*GENERATED, *RECIPES))]
    kinds.append([trial for trial in random_groups(6, seed=2) if isinstance(trial.candidate, Batch)])
    kinds.append([Trial(problem, Unfuse(wide)) for problem, wide in GRADIENTS])
    prefetching = Trial(Problem(35, 40, 33, 265, "bf16"), Medium((35, 40, 33), (1, 2, 1), True))
    # Each block has several tiles, so its stages and its output's staging are used again.
    looping = [
        Trial(Problem(131, 75, 200, 3, "bf16", "TN", sm_count=2), Unaligned("B", 1, 72, 2)),
        Trial(Problem(136, 75, 200, 3, "f16", sm_count=2), Unaligned("B", 2, 48, 2, uses_wgmma=False)),
        Trial(Problem(131, 75, 100, 3, sm_count=2), Emulated("A", 2, 32, 2, packs=True, stages_output=True)),
        Trial(Problem(131, 75, 100, 3, "c64", "NC", sm_count=2), Emulated("B", 1, 64, 3, splits=2)),
    ]
    return [
        prefetching,
        *looping,
        *(trial for trials in kinds for trial in sorted(trials, key=lambda x: x.problem.flops)[:2]),
    ]


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_a_sample_of_each_kind_is_clean(tool):
    # cuBLAS's kernels are checked too. Where --kernel-name leaves them out, racecheck itself faults on some recipes.
    options = ["--tool", tool, "--error-exitcode", "9", "--report-api-errors", "no"]
    command = ["compute-sanitizer", *options, sys.executable, "-m", __name__]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    if "Device not supported" in done.stdout:
        pytest.skip("compute-sanitizer cannot attach to this GPU")
    assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]
    assert " SUMMARY: 0 " in done.stdout


if __name__ == "__main__":
    from explorer.gpu.worker.operations import Operations

    with ExitStack() as stack:
        checks = Operations(lambda position: None, stack).verify(sample())
    statuses = [check.status for check in checks]
    assert set(statuses) <= {"ok", "refused"}, checks
    assert statuses.count("ok") >= 20, checks
