"""The small version of the differential test. tests/gpu/test_differential.py is the large one."""

import sys
from types import SimpleNamespace

import pytest

from explorer import Problem
from explorer.candidates.kinds import KINDS
from explorer.candidates.recipes.fold import Fold
from explorer.candidates.recipes.pad import Pad
from explorer.candidates.recipes.split import Parts, Rim
from explorer.candidates.recipes.unfuse import Unfuse
from explorer.model.algo import Algo
from explorer.model.measurements import Offer
from tests.candidates.random_trials import can_run
from tests.differential.compare import STREAM_BUFFERS_MIB, compare
from tests.fakes.arrays import entry, stored_of
from tests.gpu.test_differential import a_pick_of_each_kind
from tests.native.programs import start

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def needing(kib):
    return Algo(55, splitk=kib + 1, reduction=2)


# The fakes run no kernel, so the results of the second group's picks are not compared. Their races are found.
BY_LIBRARY = [
    entry(Problem(8, 4, 16), needing(4)),
    entry(Problem(8, 5, 16, beta=1, layout="TN"), needing(5000)),
    entry(Problem(8, 6, 16, epilogue="bias"), needing(64)),
    entry(Problem(8, 1, 16, 4, layout="TN", stride_a=0), Fold(algo=needing(8))),
    entry(Problem(131, 2, 4, lda=136, ldc=136), Rim(algo=needing(16))),
]
WITH_KERNELS = [
    entry(Problem(9, 4, 7, dtype="f16", layout="TN"), Pad("mk", algo=needing(4))),
    entry(Problem(4, 4, 128, beta=1), Parts(64, algo=Algo(55))),
    entry(Problem(8, 3, 16, dtype="f16", epilogue="bias"), Unfuse(True, algo=Algo(55))),
]


@pytest.mark.parametrize("seed", [1, 2])
def test_a_plan_changes_no_result_adds_no_race_and_gives_its_memory_back(seed):
    picks = BY_LIBRARY + WITH_KERNELS
    found = compare(stored_of(*picks), 13, seed, 3, FAKE_finds_races="1")
    assert [x for x in found.differing(picks) if x[1] in BY_LIBRARY] == []
    assert (found.alone["races"], found.planned["races"]) == (0, 0)
    assert found.planned["kept_mib"] - found.alone["kept_mib"] <= STREAM_BUFFERS_MIB
    assert found.total("served") > 0.9 * found.total("calls") > 200
    assert len({row["n"] for row in found.stats if row["served"]}) == 6


RACING = """
from tests.native.client import *
client = Client(13)
one, a, c = (c_void_p(client.place(np.ones(16, "f4")).ctypes.data) for _ in range(3))
for stream in (1, 1, 2):
    client.blas.cublasSetStream_v2(client.handle, c_void_p(stream))
    client.blas.cublasSgemm_v2(client.handle, 0, 0, 4, 4, 4, one, a, 4, a, 4, one, c, 4)
    print(client.driver.fake_get(b"races"))
"""


def test_the_fake_driver_flags_unordered_launches_that_write_the_same_memory():
    assert start(sys.executable, "-c", RACING, FAKE_finds_races="1").stdout.split() == ["0", "0", "2"]


def test_the_large_version_has_a_pick_of_each_kind_in_a_type_that_the_program_knows():
    picks = a_pick_of_each_kind(SimpleNamespace(offer=lambda _: Offer(suggested=(needing(4),))))
    assert {each.best.kind for each in picks} == {kind for kind in KINDS if not kind.takes_groups}
    assert all(can_run(each.problem, each.best.candidate) for each in picks)
    assert {each.problem.dtype for each in picks} == {"f32", "f16"}
