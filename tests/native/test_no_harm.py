"""What a program counts on under `run` and `record`, on the fakes: its bits, its threads and its descriptors."""

import sqlite3
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import explorer
from explorer import Problem
from explorer.apply.loading import loadable
from explorer.candidates.recipes.pad import Pad
from explorer.candidates.small.source import Small
from explorer.model.algo import Algo
from explorer.native.calls import Beta, query_of
from explorer.native.encoding import ANYWHERE, encode
from explorer.native.runtime import Route, Runtime
from explorer.plans.file import write_plan
from explorer.plans.guards import served_by
from tests import cxx
from tests.fakes.arrays import entry, stored_of
from tests.fakes.libraries import FakeLibraries, built
from tests.fakes.worker import FAKE
from tests.made import rows
from tests.native import client
from tests.native.programs import EXPLORER, PLAIN, client_of, fake_calls, start, under_plan

SGEMM = "client.classic('cublasSgemm_v2'"
WATCHERS = {"record": ["record", "--out", "rec"], "run": ["run", "--plan", "plan.json", "--stats", "stats.json"]}


@pytest.fixture(autouse=True)
def _planned(in_tmp_path):
    plan(PLAIN)


def plan(*entries):
    write_plan(stored_of(*entries), Path("plan.json"))


def algos_run(scenario):
    under_plan(client_of(scenario))
    return [line["algo"] for line in fake_calls()]


def test_a_later_question_does_not_lift_an_earlier_ban_on_split_k():
    scenario = "client.direct(reductions=7); kept = client.direct(reductions=0); client.direct(reductions=7)"
    assert algos_run(f"{scenario}; client.direct(algo=kept)") == [55, 0, 0, 0]


def test_a_ban_on_split_k_holds_for_its_own_problem_alone():
    assert algos_run("client.direct(reductions=0, n=5); client.direct(reductions=7)") == [0, 55]


def test_an_algo_that_is_carried_to_another_size_is_kept_at_both():
    plan(PLAIN, replace(PLAIN, n=5))
    scenario = "kept = client.direct(reductions=7); client.direct(algo=kept, n=5); client.direct(algo=kept)"
    assert algos_run(scenario) == [55, 0, 0]


def test_a_recording_marks_the_problem_whose_algo_is_carried_to_another_size():
    scenario = f"client.direct(algo=client.direct(reductions=7), n=5); {SGEMM}, n=6)"
    done = start(*EXPLORER, *WATCHERS["record"], *client_of(scenario))
    assert rows(explorer.read_shapes("rec"), "n", "lends_algo") == [(4, True), (5, False), (6, False)]
    assert "any plan leaves them to the default" in " ".join(done.stderr.split())


def test_a_user_can_have_calls_without_a_workspace_served_but_not_those_that_ban_split_k():
    under_plan(client_of("client.direct(workspace=0); client.direct(reductions=0)"), "--serve-without-workspace")
    assert [line["algo"] for line in fake_calls()] == [55, 0]


def test_calls_that_keep_the_defaults_bits_are_not_offered_for_tuning():
    done, _ = under_plan(client_of("client.direct(workspace=0, n=9)"))
    assert "--misses" not in done.stderr


ODD = Problem(client.M, client.N, client.K, api="lt", beta=1, align=4)


def padded_call(on_device=False):
    """Its operands are misaligned. The fake runs no kernel, so only the default call's result is right."""
    return f"""
place = client.place
client.place = lambda values, offset=0: place(values, 4)
client.direct(attributes={{2: c_int({on_device:d})}})"""


def test_a_refusal_after_the_copies_leaves_the_call_to_the_library():
    plan(entry(ODD, Pad(algo=Algo(55))))
    _, (row,) = under_plan(client_of(padded_call()), FAKE_matmul_status="15")
    assert [line["call"] for line in fake_calls()] == ["kernel", "lt"]
    assert (row["served"], row["reason"]) == (0, "one of its steps failed")


def test_a_c_of_its_own_is_not_copied_when_beta_lies_on_the_device():
    plan(entry(ODD, Pad(algo=Algo(55))))
    _, (row,) = under_plan(client_of(padded_call(on_device=True)))
    assert [line["call"] for line in fake_calls()] == ["lt"]
    assert row["reason"] == "its pick copies C, and its beta on the device may be 0"


def test_every_kernel_is_loaded_with_the_first_handle():
    others = [
        entry(replace(PLAIN, n=5), Algo(66, splitk=3, reduction=2)),
        entry(replace(PLAIN, n=6), Small(1, 32, (1, 1))),
    ]
    plan(PLAIN, *others)
    scenario = f"""
client.check = lambda *_: None
print(client.driver.fake_get(b"loads"))
for n in (4, 5, 6): {SGEMM}, n=n)
print(client.driver.fake_get(b"loads"))"""
    done, stats = under_plan(client_of(scenario))
    assert (done.stdout.split(), [row["served"] for row in stats]) == (["3", "3"], [1, 1, 1])


BYSTANDER = """
import threading, time
knob, value = client.driver.fake_set, client.driver.fake_get
def beside(stall, held_up, others):
    knob(stall, c_int64(1))
    knob(b"gpu_is_busy", c_int64(1))
    (first := threading.Thread(target=held_up)).start()
    while value(stall): time.sleep(0.01)
    (second := threading.Thread(target=others)).start()
    second.join(20)
    print("blocked" if second.is_alive() else "free")
    knob(b"gpu_is_busy", c_int64(0))
"""


def test_a_new_size_that_waits_for_the_gpu_blocks_no_other_new_size():
    plan(PLAIN, replace(PLAIN, n=6))
    done, stats = under_plan(client_of(f"{BYSTANDER}beside(b'check_stalls', lambda: {SGEMM}), lambda: {SGEMM}, n=6))"))
    assert (done.stdout, [row["served"] for row in stats]) == ("free\n", [1, 1])


def test_a_launch_that_waits_for_the_gpu_blocks_no_other_of_the_same_pick():
    plan(replace(PLAIN, api="lt", epilogue="bias"))
    scenario = """
biased = lambda: client.direct(attributes={7: c_int(4), 8: c_int64(client.place(np.zeros(M, "f4")).ctypes.data)})
beside(b"matmul_stalls", biased, biased)"""
    done, (row,) = under_plan(client_of(BYSTANDER + scenario))
    assert (done.stdout, row["served"]) == ("free\n", 2)


EXTENSION = """
#include <cublas_v2.h>
#include <atomic>
#include <mutex>
#include <thread>
static std::mutex lock;
static std::atomic<int> stage;
extern "C" void multiply() {  // called without the GIL
    const std::lock_guard<std::mutex> held(lock);
    for (stage = 1; stage < 2;) std::this_thread::yield();
    alignas(16) static float a[128], b[64], c[32], one = 1;
    cublasHandle_t handle;
    cublasCreate(&handle);
    cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 8, 4, 16, &one, a, 8, b, 16, &one, c, 8);
}
extern "C" int has_begun() { return stage; }
extern "C" void inspect() {  // called with it
    stage = 2;
    const std::lock_guard<std::mutex> held(lock);
}
"""
TWO_THREADS = """import ctypes, signal, threading
signal.alarm(20)
without_gil, with_gil = ctypes.CDLL("./extension.so"), ctypes.PyDLL("./extension.so")
def multiply():
    without_gil.multiply()
threading.Thread(target=multiply).start()
while not without_gil.has_begun(): pass
with_gil.inspect()
"""


@pytest.mark.parametrize("watcher", WATCHERS)
def test_a_call_does_not_wait_for_the_gil_and_still_finds_its_line(watcher):
    Path("extension.cpp").write_text(EXTENSION)
    cxx.gxx("-shared", "-fPIC", "extension.cpp", built() / "libcublas.so.13", "-o", "extension.so")
    Path("modèle.py").write_text(TWO_THREADS)
    assert start(*EXPLORER, *WATCHERS[watcher], sys.executable, "modèle.py").returncode == 0
    written = Path("rec/shapes.csv" if watcher == "record" else "stats.json").read_text()
    assert "modèle.py:5" in written.replace("\\u00e8", "è")


@pytest.mark.parametrize("watcher", WATCHERS)
def test_a_program_that_closes_unknown_descriptors_keeps_its_own_files_whole(watcher):
    scenario = """
import os, sqlite3
client.direct()
os.closerange(3, 1024)
databases = [sqlite3.connect(f"{number}.db", isolation_level=None) for number in range(4)]
for each in databases: each.executescript("create table t(x); insert into t values (7)")
for n in range(5, 135): client.direct(n=n)"""
    assert start(*EXPLORER, *WATCHERS[watcher], *client_of(scenario)).returncode == 0
    for path in Path().glob("?.db"):
        with closing(sqlite3.connect(path)) as database:
            assert database.execute("select x from t").fetchall() == [(7,)]
        assert path.stat().st_size == 8192
    assert Path("rec/shapes.csv" if watcher == "record" else "stats.json").read_text().count("client.py") == 131


@pytest.mark.parametrize("watcher", WATCHERS)
def test_what_a_program_prints_with_its_output_closed_does_not_reach_the_counts(watcher):
    scenario = """
import os
os.close(1)
client = Client(13)
client.direct()
try: os.write(1, b"9" * 4096)
except OSError: sys.exit(0)
sys.exit("descriptor 1 is open")"""
    command = [sys.executable, "-c", f"from tests.native.client import *\n{scenario}"]
    done = start(*EXPLORER, *WATCHERS[watcher], *command)
    assert done.returncode == 0, done.stderr
    assert ("1 distinct problem in 1 call" if watcher == "record" else "served 1 of 1 GEMM call") in done.stderr


def test_a_warning_is_not_written_into_a_file_that_has_taken_the_number_of_standard_error():
    scenario = f"import os; os.close(2); assert os.open('mine', os.O_CREAT | os.O_WRONLY) == 2; {SGEMM})"
    under_plan(client_of(scenario), FAKE_other_gpu="1")
    assert Path("mine").read_text() == ""


def test_a_library_that_misreads_scalars_on_the_device_gets_no_pick_for_them():
    blackwell = replace(FAKE, compute_capability="10.0", cublaslt_version="13.1.0")
    guards = [x.guarded for x in served_by(stored_of(PLAIN, environment=blackwell))]
    fake = FakeLibraries()
    runtime = Runtime(encode(guards, ANYWHERE, {}).tobytes())
    routes = [Route(runtime, fake.api, query_of(PLAIN)._replace(beta=x)) for x in (Beta.OTHER, Beta.ON_DEVICE)]
    assert [route.pick for route in routes] == [0, None]


@pytest.mark.parametrize(
    ("n", "version", "served"), [(3_145_681, "13.6.0", 0), (3_145_680, "13.6.0", 1), (3_145_681, "13.5.1", 1)]
)
def test_a_stored_pick_that_meets_a_fault_published_since_is_not_used(n, version, served):
    environment = replace(FAKE, compute_capability="12.0", cublaslt_version=version)
    loaded = loadable(stored_of(Problem(1, n, 4, layout="NT", beta=1), environment=environment))
    assert (len(loaded.served), len(loaded.notes)) == (served, 1 - served)
