from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import pytest

import explorer
from explorer.model.algo import Trial
from explorer.model.measurements import SIGNATURE_JOIN
from explorer.model.rules import Rules
from explorer.plans.file import write_plan
from explorer.plans.values import FASTER, Entry, Pick, StoredPlan
from tests import cxx

pytestmark = pytest.mark.gpu

SOURCES = {
    "linear": "algo",
    "small": "generated",
    "in_range": "generated",
    "out_of_range": "heuristic",
    "misaligned": "heuristic",
}


@pytest.fixture(scope="module")
def stored(device):
    """The heuristic's last algo, so that falling back to its first would show."""

    def entry(problem, way, **more):
        (found,) = device.inspect([Trial(problem, way)])
        return Entry(problem, verdict=FASTER, best=Pick(way, found.signature, found.workspace, (1,), (2,)), **more)

    linear = entry(cxx.LINEAR, device.offer(cxx.LINEAR).suggested[-1])
    return StoredPlan(device.environment, Rules(), (linear, entry(cxx.SMALL, cxx.SMALL_WAY, batches=(1000, 10**6))))


def use(plan, folder):
    """What the program printed, by key. It is linked to the very library that the plan was made with."""
    if not cxx.cublas():
        pytest.skip("no nvcc, or no cuBLAS headers")
    write_plan(plan, folder / "plan.json")
    explorer.export_plan(folder / "plan.json", "cpp", folder / "plan.hpp")
    libraries = Path(plan.environment.cublaslt_file.split(", ")[0]).parent
    printed = defaultdict(list)
    for line in cxx.run(cxx.build_use_plan(folder, "native", libraries)).splitlines():
        key, _, value = line.partition("\t")
        printed[key].append(value)
    return printed


def test_the_header_launches_the_planned_kernels_and_they_are_right(stored, tmp_path, capsys):
    printed = use(stored, tmp_path)
    with capsys.disabled():
        print(
            f"\n5x5x5 at batch 100000: {printed['pick.us'][0]} µs by the header, {printed['default.us'][0]} by default"
        )
    for label, source in SOURCES.items():
        assert [printed[f"{label}.{key}"] for key in ("stale", "source", "wrong")] == [["no"], [source], ["0"]], label
    for label, entry in zip(("linear", "small"), stored.entries, strict=True):
        launched = {explorer.decode_kernel(name).name for name in printed[f"{label}.kernel"]}
        assert launched == set(entry.pick.kernel.split(SIGNATURE_JOIN))


def test_on_another_library_the_header_says_so_and_falls_back(stored, tmp_path):
    printed = use(replace(stored, environment=replace(stored.environment, cublaslt_version="1.2.3")), tmp_path)
    for label in SOURCES:
        got = [printed[f"{label}.{key}"] for key in ("stale", "source", "wrong")]
        assert got == [["cuBLASLt version"], ["heuristic"], ["0"]], label
