import sys
from dataclasses import replace
from pathlib import Path

import pytest

import explorer
from explorer import Problem
from explorer.candidates.groups.batch import Batch
from explorer.candidates.groups.loop import Loop
from explorer.candidates.kinds import program_of
from explorer.candidates.recipes.pad import Pad
from explorer.candidates.small.settings import first_settings
from explorer.model.algo import Algo
from explorer.plans.file import write_plan
from tests import cxx
from tests.fakes.arrays import entry, stored_of
from tests.fakes.worker import TARGET
from tests.made import rows
from tests.native import client
from tests.native.programs import EXPLORER, PLAIN, client_of, problems_of_every_form, start, under_plan

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("in_tmp_path")]

SMALL, DEEP = Problem(6, 6, 6, 5000, layout="TN", beta=1), Problem(64, 8, 16384, layout="TN", beta=1)


@pytest.mark.parametrize("kind", ["algo", "kernel"])
def test_every_form_of_call_is_served_rightly(device, on_gpu, kind):
    problems = [x for x in problems_of_every_form() if kind == "kernel" or x.api != "pointer-array"]
    picks = [entry(x, first_settings(x)[0] if kind == "kernel" else device.offer(x).suggested[0]) for x in problems]
    write_plan(stored_of(*picks, environment=device.environment), Path("plan.json"))
    _, stats = under_plan(client_of("every_form(client)", device.environment.cublaslt_version[:2]), **on_gpu)
    missed = [row for row in stats if row["served"] < row["calls"]]
    assert [row for row in missed if kind == "kernel" or row["api"] != "pointer-array"] == []
    assert sum(row["calls"] for row in stats) == 2 * len(list(client.forms())) + 2


@pytest.mark.parametrize("kind", ["loop", "batch"])
def test_a_grouped_call_is_served_rightly(request, device, on_gpu, kind):
    if kind == "loop":
        request.getfixturevalue("cublas_12_9")
    group = Problem(client.M, 17, client.K, dtype="f16", groups="3+0+5+5+4", beta=1)
    calls = [step.problem for step in program_of(TARGET, group, Loop((Algo(0),) * 3)).matmuls]
    way = Loop(tuple(device.offer(call).suggested[0] for call in calls)) if kind == "loop" else Batch()
    write_plan(stored_of(entry(group, way), environment=device.environment), Path("plan.json"))
    scenario = client_of(f"client.grouped({list(group.members)})", device.environment.cublaslt_version[:2])
    assert [row["served"] for row in under_plan(scenario, **on_gpu)[1]] == [1]


QUESTIONS = """
for sizes, bias, workspace, alignment in product([(768, 2048, 768), (64, 8, 16384)], (256, 2), (0, 1 << 25), (256, 2)):
    for layer in range(1, 4):
        print(client.ask(sizes, (layer << 40) + bias, workspace, alignment))
"""


def test_the_heuristic_answers_as_it_does_without_a_plan(device, on_gpu):
    write_plan(stored_of(environment=device.environment), Path("plan.json"))
    scenario = client_of(QUESTIONS, device.environment.cublaslt_version[:2])
    alone = start(*scenario, **on_gpu).stdout.splitlines()
    assert len(alone) == 48
    assert len(set(alone)) >= 4
    assert under_plan(scenario, **on_gpu)[0].stdout.splitlines() == alone


@pytest.fixture(scope="module")
def program(libraries, tmp_path_factory):
    made = tmp_path_factory.mktemp("streams") / "streams"
    cxx.nvcc(Path(__file__).with_name("streams.cu"), "-o", made, *cxx.link_flags(libraries))
    return made


@pytest.fixture
def _planned(device, tmp_path):
    """A generated kernel, and an algo whose workspace the runtime has to find."""
    split = next(algo for algo in device.offer(DEEP).suggested if algo.splitk > 1 and algo.reduction == 2)
    picks = (entry(SMALL, first_settings(SMALL)[0]), entry(DEEP, split))
    write_plan(stored_of(*picks, environment=device.environment), tmp_path / "plan.json")


@pytest.mark.usefixtures("_planned")
@pytest.mark.parametrize("mode", ["eager", "global", "thread_local", "relaxed", "per_thread", "fork"])
def test_8_threads_on_8_streams(program, on_gpu, mode):
    _, stats = under_plan([program, mode], **on_gpu)
    calls = 160 * (2 if mode == "fork" else 1)
    assert [(row["calls"], row["served"]) for row in stats] == [(calls, calls)] * 2


@pytest.mark.usefixtures("_planned")
@pytest.mark.exclusive
def test_with_memory_too_full_for_scratch_the_call_falls_back(program, on_gpu):
    _, stats = under_plan([program, "full"], **on_gpu)
    (deep,) = (row for row in stats if row["k"] == DEEP.k)
    assert (deep["served"], deep["reason"]) == (0, "there was no memory for its scratch")


WORKERS = """
import multiprocessing, torch
def work():
    a, c = torch.ones(5000, 6, 6, device="cuda"), torch.ones(5000, 6, 6, device="cuda")
    assert (c.baddbmm_(a, a.mT) == 7).all()
if __name__ == "__main__":
    workers = [multiprocessing.get_context(x).Process(target=work) for x in ("fork", "spawn")]
    [each.start() for each in workers]
    work()
    [each.join() for each in workers]
    assert [each.exitcode for each in workers] == [0, 0]
"""


@pytest.mark.usefixtures("_planned")
def test_forked_and_spawned_workers_are_recorded_and_served():
    Path("workers.py").write_text(WORKERS)
    assert start(*EXPLORER, "record", "--out", "rec", sys.executable, "workers.py", fake=False).returncode == 0
    shapes = explorer.read_shapes("rec")
    assert rows(shapes, "batch", "layout", "beta", "count", "name") == [(5000, "TN", 1, 3, "workers.py:5")]
    assert shapes["algo"][0].count("/") == 8
    assert [row["served"] for row in under_plan([sys.executable, "workers.py"], fake=False)[1]] == [3]


GREEN = """
sms, part, rest, made = (c_int64 * 64)(), (c_int64 * 64)(), (c_int64 * 64)(), [c_void_p() for _ in range(3)]
driver = client.driver
assert driver.cuDeviceGetDevResource(0, sms, 1) == 0
assert driver.cuDevSmResourceSplitByCount(part, byref(c_int(1)), sms, rest, 0, 16) == 0
assert driver.cuDevResourceGenerateDesc(byref(made[0]), part, 1) == 0
assert driver.cuGreenCtxCreate(byref(made[1]), made[0], 0, 1) == 0
assert driver.cuGreenCtxStreamCreate(byref(made[2]), made[1], 1, 0) == 0
client.classic("cublasSgemm_v2")
client.blas.cublasSetStream_v2(client.handle, made[2])
client.classic("cublasSgemm_v2")
"""

RESETS = """
for _ in range(4):
    client.classic("cublasSgemm_v2")
    assert client.driver.cuMemGetInfo_v2(byref(free := c_int64()), byref(c_int64())) == 0
    print(free.value >> 20)
    assert client.blas.cublasDestroy_v2(client.handle) == client.lt.cublasLtDestroy(client.lt_handle) == 0
    assert client.driver.cuDevicePrimaryCtxReset_v2(0) == 0
    client = Client(sys.argv[1])
"""


def under_a_padding_plan(device, on_gpu, scenario):
    """Of the one GEMM, at a misaligned address."""
    write_plan(stored_of(entry(replace(PLAIN, align=4), Pad()), environment=device.environment), Path("plan.json"))
    misaligned = scenario.replace('"cublasSgemm_v2"', '"cublasSgemm_v2", offset=4')
    return under_plan(client_of(misaligned, device.environment.cublaslt_version[:2]), **on_gpu)


def test_a_stream_of_a_green_context_gets_the_default_call(device, on_gpu):
    _, (row,) = under_a_padding_plan(device, on_gpu, GREEN)
    assert (row["calls"], row["served"], "green context" in row["reason"]) == (2, 1, True)


@pytest.mark.exclusive
def test_a_program_that_resets_its_context_is_served_in_each(device, on_gpu):
    done, (row,) = under_a_padding_plan(device, on_gpu, RESETS)
    print(done.stdout)
    assert (row["calls"], row["served"]) == (4, 4)
