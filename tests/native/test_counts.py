"""Counts are kept where that is possible, and said to be lost where it is not."""

import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import explorer
from explorer import Problem
from explorer.api.recordings import RecordingFile
from explorer.cli.main import run
from explorer.model.workload import Use
from explorer.native.collector import Collector
from explorer.native.library import library_file
from explorer.native.preload import preloading
from explorer.plans.file import write_plan
from tests import cxx
from tests.fakes.arrays import stored_of
from tests.fakes.libraries import built
from tests.fakes.tuning import FakeTuningDevice
from tests.made import rows
from tests.native.programs import EXPLORER, PLAIN, client_of, environment, start, under_plan
from tests.paths import DATA

SGEMM = "client.classic('cublasSgemm_v2'"
RECORD, RUN = [*EXPLORER, "record", "--out", "rec"], [*EXPLORER, "run", "--plan", "plan.json"]


@pytest.fixture(autouse=True)
def _planned(in_tmp_path):
    write_plan(stored_of(PLAIN), Path("plan.json"))


def names_in(folder):
    return [path.name for path in Path(folder).iterdir()]


def late_client(before, after):
    """A program that does something before it loads cuBLAS."""
    return [
        sys.executable,
        "-c",
        f"from tests.native.client import *\nimport os\n{before}\nclient = Client(13)\n{after}",
    ]


def killed_recording(n, *flags):
    command = [*RECORD, *flags, *client_of(f"{SGEMM}, n={n}); print(flush=True); import time; time.sleep(60)")]
    with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGKILL)


def test_a_killed_recording_is_read_and_tuned_and_not_replaced_unasked(monkeypatch):
    killed_recording(5)
    for _ in range(2):
        assert rows(shapes := explorer.read_shapes("rec"), "n", "count") == [(5, 1)]
    assert "was killed" in shapes.attrs["notes"][0]
    FakeTuningDevice().install(monkeypatch)
    assert explorer.tune_plan("rec", out="tuned.json").table["n"].tolist() == [5]
    assert start(*RECORD, *client_of(f"{SGEMM})")).returncode == 2
    start(*RECORD, "--overwrite", *client_of(f"{SGEMM})"))
    assert (explorer.read_shapes("rec")["n"].tolist(), names_in("rec")) == ([4], ["shapes.csv"])


def test_stored_counts_of_format_1_are_read_and_those_of_a_later_one_refused():
    shutil.copytree(DATA / "counts-1", "rec")
    assert rows(explorer.read_shapes("rec"), "m", "n", "k", "dtype", "count") == [(8, 5, 16, "f32", 1)]
    assert explorer.read_shapes("rec")["name"][0].startswith("client.py:")
    next(Path("rec").glob("*/unread.json")).write_text('{"format": 99, "since": 0}')
    with pytest.raises(explorer.InputError, match="later release"):
        explorer.read_shapes("rec")


def test_a_killed_recording_is_not_added_to_the_one_that_it_was_to_replace():
    start(*RECORD, *client_of(f"{SGEMM})"))
    killed_recording(5, "--overwrite")
    assert (shapes := explorer.read_shapes("rec"))["n"].tolist() == [5]
    assert "is the earlier recording" in shapes.attrs["notes"][-1]


def test_a_killed_rank_is_added_to_the_ranks_that_ended():
    waiting = client_of(f"{SGEMM}); print(flush=True); input()")
    with subprocess.Popen(
        [*RECORD, *waiting], env=environment(), stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as first:
        first.stdout.readline()
        killed_recording(5)
        first.communicate(b"\n")
    assert rows(explorer.read_shapes("rec"), "n", "count") == [(4, 1), (5, 1)]


SIGNALLED = """
import os, sys, explorer.native.collector as collector
from explorer.cli.main import main
read = collector.read_rows
collector.read_rows = lambda data: (os.kill(os.getpid(), int(os.environ["SIGNAL"])), read(data))[1]
main()
"""


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, -signal.SIGTERM), (signal.SIGHUP, -signal.SIGHUP)])
@pytest.mark.parametrize("words", [RECORD[3:], [*RUN[3:], "--misses", "rec"]], ids=["record", "run"])
def test_a_signal_while_the_counts_are_read_waits_until_they_are_written(words, number, status):
    done = start(sys.executable, "-c", SIGNALLED, *words, *client_of(f"{SGEMM}, n=5)"), SIGNAL=f"{number:d}")
    assert (done.returncode, names_in("rec")) == (status, ["shapes.csv"])
    assert rows(explorer.read_shapes("rec"), "n", "count") == [(5, 1)]


MANY = f"for n in range(4, 204): {SGEMM}, n=n, k=1 if n > 4 else K)"
REMOVING = "import shutil; shutil.rmtree('work'); os.mkdir('work')"
TROUBLES = {
    "emptied at the start": (REMOVING, MANY),
    "cleaned later": ("", f"{MANY}\n{REMOVING}"),
}


@pytest.mark.parametrize("trouble", TROUBLES)
def test_counts_outlast_their_folder(trouble):
    Path("work").mkdir()
    program = late_client(*TROUBLES[trouble])
    assert start(*EXPLORER, "record", "--out", "work/rec", *program).returncode == 0
    assert len(explorer.read_shapes("work/rec")) == 200
    assert len(under_plan(program, TMPDIR=str(Path("work").absolute()))[1]) == 200


def test_a_worker_that_can_no_longer_reach_the_folder_or_the_plan_is_counted_and_served():
    """Root becomes another user. Anyone else takes away their own rights, which has the same effect."""
    locking = """
import numpy.random
loaded, _ = [ctypes.CDLL(f"libcublas{x}.so.13") for x in ("", "Lt")], os.environ.pop("FAKE_LOG")
os.chmod(os.environ["EXPLORER_COUNTERS"], 0o500), os.chmod(os.environ.get("EXPLORER_PLAN", "plan.json"), 0)
os.geteuid() == 0 and os.setuid(65534)"""
    program = late_client(locking, MANY)
    _, stats = under_plan(program, XDG_CACHE_HOME=str(cache_with_runtime()))
    assert (len(stats), stats[0]["served"]) == (200, 1)
    assert start(*RECORD, *program).returncode == 0
    assert len(explorer.read_shapes("rec")) == 200


def cache_with_runtime():
    """An empty cache of its own, but for the compiled runtime."""
    Path("cache/explorer").mkdir(parents=True)
    Path("cache/explorer/runtime").symlink_to(Path(os.environ["XDG_CACHE_HOME"], "explorer", "runtime"))
    return Path("cache").absolute()


FULL_DISK = """
#include <cerrno>
#include <sys/stat.h>
#include <unistd.h>
extern "C" int posix_fallocate(int file, off_t, off_t bytes) {  // only a file in memory has no name
    struct stat facts;
    return fstat(file, &facts) == 0 && facts.st_nlink == 0 ? ftruncate(file, bytes) : ENOSPC;
}
"""


def test_counts_that_do_not_fit_on_the_disk_are_kept_in_memory():
    Path("full.cpp").write_text(FULL_DISK)
    cxx.gxx("-shared", "-fPIC", "full.cpp", "-o", full := Path("full.so").absolute())
    assert start(*RECORD, *client_of(MANY), LD_PRELOAD=str(full)).returncode == 0
    assert len(explorer.read_shapes("rec")) == 200


def test_a_recording_whose_file_cannot_be_written_goes_to_a_temporary_one():
    done = start(
        *RECORD,
        *client_of(f"{SGEMM}); import os; os.mkdir('rec/shapes.csv'); open('rec/shapes.csv/x', 'w')"),
        TMPDIR=str(Path.cwd()),
    )
    (spare,) = Path().glob("shapes-*.csv")
    assert (done.returncode, len(explorer.read_shapes(spare)), spare.name in done.stderr) == (0, 1, True)


@pytest.mark.parametrize("words", [RECORD, RUN], ids=["record", "run"])
@pytest.mark.parametrize(
    ("limit", "said"),
    [(1000, "counts of 1 process were lost: there was no room to count them (File too large)"), (1 << 16, "no room")],
)
def test_counts_that_fit_nowhere_are_said_to_be_lost(words, limit, said):
    limiting = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit},) * 2); os.environ.pop('FAKE_LOG')"
    done = start(*words, *late_client(limiting, MANY))
    told = " ".join(done.stderr.split())
    assert (done.returncode, said in told, "no gemm" in told.lower()) == (0, True, False)


def test_a_run_needs_neither_a_cache_nor_a_temporary_folder():
    cache = cache_with_runtime()
    (cache / "explorer" / "plans").write_text("")
    no_folder = "import tempfile; tempfile.tempdir = '/dev/null'; from explorer.cli.main import main; main()"
    done = start(sys.executable, "-c", no_folder, *RUN[3:], *client_of(f"{SGEMM})"), XDG_CACHE_HOME=str(cache))
    assert "The plan served 1 of 1 GEMM call" in done.stderr


def test_record_around_run_gets_the_programs_calls_and_leaves_the_logs_off():
    scenario = f"for _ in range(9): {SGEMM}); client.direct(n=5)\nprint(client.driver.fake_get(b'logged_calls'))"
    done = start(*RECORD, *RUN, *client_of(scenario))
    assert ("served 9 of 18" in done.stderr, done.stdout) == (True, "1\n")
    assert rows(explorer.read_shapes("rec"), "n", "count") == [(4, 9), (5, 9)]


@pytest.mark.parametrize("inner", [RECORD, RUN], ids=["record", "run"])
def test_run_around_another_command_says_whose_calls_they_were(inner):
    last = start(*RUN, *inner, *client_of(f"{SGEMM})")).stderr.splitlines()[-1]
    assert last == "explorer: GEMM calls that ran under another explorer command, and not under this plan: 1."


FULL = "there was no room to count them (No space left on device)"


def test_a_message_without_the_secret_is_ignored():
    with Collector(None) as collector, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        name = collector.address.partition(":")[0]
        for message in (b"", f"{name}:guess own lost 1".encode(), f"{collector.address} own lost 28".encode()):
            sender.sendto(message, f"\0{name}")
        collector.stop()
        assert collector.notes() == [f"The counts of 1 process were lost: {FULL}."]


def test_an_old_compiled_plan_stays_in_the_cache_for_a_servers_new_workers():
    (old := cache_with_runtime() / "explorer" / "plans" / "old").parent.mkdir()
    old.write_text("")
    os.utime(old, (time.time() - 1e7,) * 2)
    start(*RUN, "true", XDG_CACHE_HOME=str(Path("cache").absolute()))
    assert len(list(old.parent.iterdir())) == 2


SHAPES = """
#include <cublas_v2.h>
int main() {
    alignas(16) static float x[4];
    cublasHandle_t handle;
    cublasCreate(&handle);
    for (int round = 0; round < 3; ++round)
        for (int lda = 1; lda <= 140000; ++lda)
            cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, x, x, lda, x, 1, x, x, 1);
}
"""


def test_each_kept_shape_has_its_exact_count_and_the_rest_are_added_up():
    Path("shapes.cpp").write_text(SHAPES)
    cxx.gxx("shapes.cpp", built() / "libcublas.so.13", "-o", "shapes")
    with Collector(None) as collector:
        variables = collector.environment(environment(FAKE_LOG="/dev/null")) | preloading(library_file(), {})
        subprocess.run("./shapes", env=variables, check=True)
        collector.stop()
        rest, *kept = collector.rows(nested=False)
    assert (len(kept), {row.calls for row in kept}) == (2**17 - 1, {3})
    assert (rest.calls, "too many distinct calls" in rest.miss.text) == (3 * (140_000 - len(kept)), True)


def test_a_recording_is_read_whatever_the_limits_on_a_table(monkeypatch):
    for name in ("MAX_BYTES", "MAX_ROWS", "MAX_CELLS"):
        monkeypatch.setattr(f"explorer.readers.tables.sheets.{name}", 10)
    with RecordingFile(Path("rec/shapes.csv"), False, time.time()).joined() as file:
        file.add([Use(Problem(m, 3, 3)) for m in range(1, 31)])
    assert len(explorer.read_shapes("rec")) == 30


def test_of_too_many_problems_the_costliest_are_tuned_first_and_the_same_command_goes_on(monkeypatch):
    monkeypatch.setattr("explorer.api.arguments.MAX_PROBLEMS", 2)
    FakeTuningDevice().install(monkeypatch)
    Path("shapes.csv").write_text("m,n,k,count\n128,100,128,5\n160,100,128,50\n192,100,128,1\n224,100,128,20\n")
    first = explorer.tune_plan("shapes.csv", out="tuned.json")
    assert (sorted(first.table["m"]), "2 costliest of 4" in first.notes[-1]) == ([160, 224], True)
    assert len(explorer.tune_plan("shapes.csv", out="tuned.json").table) == 4


def test_the_tune_command_that_run_suggests_keeps_the_plans_own_rules(monkeypatch):
    FakeTuningDevice().install(monkeypatch)
    Path("plan.json").unlink()
    rules = explorer.tune_plan(shape="128x100x128", split_k=False, min_gain=5, cache="hot").stored.rules
    suggested = start(*RUN, "--misses", "missed", *client_of(f"{SGEMM})")).stderr.splitlines()[-1]
    assert run(shlex.split(suggested)[5:]) == 0
    assert (len(explorer.load_plan("plan.json").table), explorer.load_plan("plan.json").stored.rules) == (2, rules)


@pytest.mark.parametrize(
    ("variables", "why"),
    [
        ({"FAKE_other_gpu": "1"}, "gpu Other GPU"),
        ({"FAKE_patches": "1"}, "cublaslt_version"),
        ({"NVIDIA_TF32_OVERRIDE": "0"}, "variables"),
    ],
)
def test_under_strict_a_stale_plan_keeps_the_program_from_starting(variables, why):
    done = start(*RUN, "--strict", "touch", "started", **variables)
    assert (done.returncode, why in done.stderr, Path("started").exists()) == (2, True, False)


def test_under_strict_a_plan_that_holds_is_served_and_one_that_proves_stale_fails():
    done = start(*RUN, "--strict", *client_of(f"{SGEMM})"))
    assert (done.returncode, "served 1 of 1" in done.stderr) == (0, True)
    assert start(*RUN, "--strict", "env", "FAKE_patches=1", *client_of(f"{SGEMM})")).returncode == 2
