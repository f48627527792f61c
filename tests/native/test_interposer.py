"""The preloaded library, on the fakes."""

import sys
from dataclasses import replace
from pathlib import Path

import pytest

from explorer import Problem
from explorer.apply.loading import loadable
from explorer.candidates.small.source import Small
from explorer.model.algo import Algo
from explorer.model.environment import VARIABLES, variables_of
from explorer.plans.file import write_plan
from explorer.plans.values import KEEP_DEFAULT
from tests import cxx
from tests.fakes.arrays import entry, stored_of
from tests.fakes.libraries import built
from tests.fakes.worker import FAKE
from tests.native import client
from tests.native.programs import PLAIN, client_of, fake_calls, problems_of_every_form, under_plan

SPLIT = Algo(55, splitk=4, reduction=2)
NO_SPLIT_K = "it rules out split-K, so it keeps the default's bits"
NO_WORKSPACE = "it gives no workspace, so it keeps the default's bits (see --serve-without-workspace)"
SGEMM = "client.classic('cublasSgemm_v2'"


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan(entry(PLAIN, SPLIT))


def plan(*entries):
    write_plan(stored_of(*entries), Path("plan.json"))


@pytest.mark.parametrize("major", [12, 13])
def test_every_form_of_call_is_served_rightly(major):
    """But for arrays of pointers, whose alignment an algo cannot be sure of unless it is the elements' own."""
    plan(*(replace(x, align=x.widest_element) if x.api == "pointer-array" else x for x in problems_of_every_form()))
    _, stats = under_plan(client_of("every_form(client)", major))
    calls = 2 * len(list(client.forms())) + 2
    assert (calls, sum(row["served"] for row in stats)) == (162, 162)
    assert [(line["call"], line["algo"]) for line in fake_calls()] == [("lt", 55)] * calls
    assert [line["on_device"] for line in fake_calls()] == [0, 1] * 80 + [0, 0]


def test_an_algos_scheduling_mode_reaches_the_library():
    plan(entry(PLAIN, Algo(55, scheduling=2)))
    under_plan(client_of(f"{SGEMM})"))
    assert [(line["algo"], line["scheduling"]) for line in fake_calls()] == [(55, 2)]


def test_every_form_of_call_that_misses_reaches_its_own_function():
    plan()
    under_plan(client_of("every_form(client)"))
    assert [line["name"] for line in fake_calls()[:-2:2]] == [name for name, *_ in client.forms()]


PROGRAM = """
#include <cstdio>
#include <cublas_v2.h>
#include <dlfcn.h>
extern "C" int multiply() {
    alignas(16) static float a[128] = {3}, b[64] = {5}, c[32], one = 1;
    cublasHandle_t handle;
    FIND(cublasCreate_v2)(&handle);
    FIND(cublasSgemm_v2)(handle, CUBLAS_OP_N, CUBLAS_OP_N, 8, 4, 16, &one, a, 8, b, 16, &one, c, 8);
    return std::printf("%g ", c[0]) < 0;
}
int main() { return multiply(); }
"""
LINKED, BY_DEFAULT = "-DFIND(name)=name", "-DFIND(name)=((decltype(&name))dlsym(RTLD_DEFAULT, #name))"
BY_HANDLE = '-DFIND(name)=((decltype(&name))dlsym(dlopen("libcublas.so.13", RTLD_NOW), #name))'


def compiled(name, find, major, *flags):
    Path("program.cpp").write_text(PROGRAM)
    linking = ["-Wl,--no-as-needed", built() / f"libcublas.so.{major}"] if major else []
    cxx.gxx("program.cpp", find, *flags, *linking, "-o", name)
    return f"./{name}"


def loading(*libraries):
    return [sys.executable, "-c", f"import ctypes\nfor each in {libraries}: ctypes.CDLL(each).multiply()"]


@pytest.mark.parametrize(
    ("find", "major", "flags"),
    [
        (LINKED, 12, []),
        (LINKED, 13, ["-Wl,-z,now", "-fno-plt"]),
        (BY_DEFAULT, 13, []),
        (BY_HANDLE, None, []),
        (LINKED, 13, ["-shared", "-fPIC"]),
        (BY_DEFAULT, 12, ["-shared", "-fPIC"]),
        (BY_HANDLE, None, ["-shared", "-fPIC", "-nostdlib"]),  # its dlsym has no version, as in nvmath
    ],
)
def test_each_way_of_binding(find, major, flags):
    program = compiled("program", find, major, *flags)
    done, (row,) = under_plan(loading(program) if "-shared" in flags else [program])
    assert (done.stdout, row["served"], [line["call"] for line in fake_calls()]) == ("15 ", 1, ["lt"])
    assert row["sites"][0].startswith("<string>:2" if "-shared" in flags else "program+0x")


def test_both_releases_in_one_process():
    done, (row,) = under_plan(loading(*(compiled(f"lib{x}.so", LINKED, x, "-shared", "-fPIC") for x in (12, 13))))
    assert (done.stdout, row["served"]) == ("15 15 ", 2)


def test_a_program_that_asks_whether_cublas_is_loaded_gets_the_true_answer():
    asking = (
        "import ctypes; print([hasattr(ctypes.CDLL(None), x) for x in ('cublasSgemm_v2', 'cublasLtMatmul', 'puts')])"
    )
    assert under_plan([sys.executable, "-c", asking])[0].stdout == "[False, False, True]\n"


NEXT = """
#include <cstdio>
#include <dlfcn.h>
extern "C" int puts(const char *text) {
    std::printf("[%s] ", text);
    return ((int (*)(const char *))dlsym(RTLD_NEXT, "puts"))(text);
}
"""


@pytest.mark.parametrize("is_first", [True, False])
def test_another_preloaded_library_is_kept_and_finds_the_next_function(is_first):
    Path("next.cpp").write_text(NEXT)
    cxx.gxx("-shared", "-fPIC", "next.cpp", "-o", other := Path("next.so").absolute())
    saying = f"{sys.executable} -c \"import ctypes; ctypes.CDLL(None).puts(b'once')\""
    if is_first:
        done, _ = under_plan(["sh", "-c", saying], LD_PRELOAD=str(other))
    else:
        done, _ = under_plan(["sh", "-c", f"LD_PRELOAD=$LD_PRELOAD:{other} {saying}"])
    assert done.stdout == "[once] once\n"


def test_the_handles_stream_and_workspace_are_followed():
    scenario = f"""
blas, handle, room = client.blas, client.handle, client.place(np.zeros(8192, "u1")).ctypes.data
blas.cublasSetStream_v2(handle, c_void_p(7))
for size in (8192, 4096):
    blas.cublasSetWorkspace_v2(handle, c_void_p(room), c_int64(size))
    {SGEMM})
blas.cublasSetStream_v2(handle, c_void_p(7))
{SGEMM})"""
    _, stats = under_plan(client_of(scenario))
    assert [x["stream"] for x in fake_calls()] == [7] * 3
    assert [row["workspace"] for row in stats] == [8192, 4096, 32 << 20]


def test_each_handle_has_its_own_workspace_and_a_new_one_has_the_librarys():
    scenario = f"""
blas, handles, room = client.blas, [client.handle, c_void_p()], client.place(np.zeros(8192, "u1")).ctypes.data
blas.cublasCreate_v2(byref(handles[1]))
for size, handle in zip((4096, 8192), handles):
    blas.cublasSetWorkspace_v2(handle, c_void_p(room), c_int64(size))
for client.handle in handles * 2:
    {SGEMM})
blas.cublasDestroy_v2(client.handle)
blas.cublasCreate_v2(byref(client.handle))
{SGEMM})"""
    _, stats = under_plan(client_of(scenario))
    assert [(row["workspace"], row["calls"]) for row in stats] == [(4096, 2), (8192, 2), (32 << 20, 1)]


def setting(function, value):
    return f"client.blas.cublasSet{function}(client.handle, {value}); {SGEMM})"


@pytest.mark.parametrize(
    ("scenario", "variables", "reason"),
    [
        (f"{SGEMM}, n=5)", {}, "n is 5; the plan has 4"),
        (f"{SGEMM}, k=17)", {}, "k is 17; the plan has 16"),
        (f"{SGEMM}, n=5, k=17)", {}, "the plan has nothing like it"),
        ("client.classic('cublasSgemmStridedBatched')", {}, "batch is 3; the plan has 1"),
        ("client.classic('cublasSgemmBatched', batch=1)", {}, "it is a call on arrays of pointers; the plan's is not"),
        ("client.classic('cublasSgemmEx', 'typed ex', 'f16')", {}, "dtype is f16; the plan has f32"),
        (f"{SGEMM}, pad=4)", {}, "lda is 12; the plan has 8"),
        (f"{SGEMM}, offset=4)", {}, "align is 4; the plan has 16"),
        (f"{SGEMM}, beta=0)", {}, "beta is 0; the plan has not 0"),
        (f"{SGEMM}, alpha=0)", {}, "alpha is 0"),
        (setting("MathMode", 2), {}, "compute is f32-pedantic; the plan has f32"),
        (setting("MathMode", 3), {}, "compute is tf32; the plan has f32"),
        (setting("MathMode", 4), {}, "its math mode is not known"),
        (setting("SmCountTarget", 16), {}, "sm_count is 16; the plan has 0"),
        ("client.classic('cublasGemmEx', 'ex', algo=999)", {}, "it names an algo of its own"),
        ("client.direct(attributes={40: c_int64(1)})", {}, "it has an attribute that is not known"),
        ("client.direct(attributes={20: c_int64(16)})", {}, "it has an attribute that is not known"),
        ("client.direct(attributes={2: c_int(2)})", {}, "its alpha is a vector"),
        ("client.direct(attributes={31: c_int(4)})", {}, "its scales are of a kind that is not known"),
        ("client.direct(ldc=12)", {}, "its C has another layout than its D"),
        ("client.direct(reductions=0)", {}, NO_SPLIT_K),
        ("client.direct(workspace=0)", {}, NO_WORKSPACE),
        ("client.direct(workspace=1024)", {}, NO_WORKSPACE),
        (f"client.blas.cublasSetWorkspace_v2(client.handle, None, c_int64(0)); {SGEMM})", {}, NO_WORKSPACE),
        ("client.direct(algo=(c_int64 * 8)())", {}, "the program chose its algo, so it keeps that algo's bits"),
        (f"{SGEMM})", {"FAKE_green": "1"}, "its stream is of a green context, which has only some of the SMs"),
        (f"{SGEMM})", {"FAKE_out_of_memory": "1"}, "there was no memory for its scratch"),
        (f"{SGEMM})", {"FAKE_check_status": "15"}, "cuBLASLt refused the pick"),
        (f"{SGEMM})", {"FAKE_matmul_status": "15"}, "one of its steps failed"),
        (f"{SGEMM})", {"FAKE_context": "-1"}, "its thread had no CUDA context yet"),
        (f"{SGEMM})", {"FAKE_patches": "1"}, "the plan is stale"),
    ],
)
def test_each_miss_has_its_reason_and_the_right_result(scenario, variables, reason):
    done, (row,) = under_plan(client_of(scenario), **variables)
    assert (row["calls"], row["served"], row["reason"]) == (1, 0, reason)
    assert (f": {reason}.\n" if "stale" not in reason else "tuned elsewhere") in done.stderr
    assert [line.get("algo", 0) for line in fake_calls()] == [0]


@pytest.mark.parametrize("name", VARIABLES)
def test_a_plan_holds_only_under_the_variables_that_it_was_tuned_with(name):
    done, _ = under_plan(client_of(f"{SGEMM})"), **{name: "1"})
    assert f"(this is variables {name}=1, not none)" in done.stderr
    tuned = replace(FAKE, variables=variables_of({name: "1", "PATH": "/"}))
    write_plan(stored_of(entry(PLAIN, SPLIT), environment=tuned), Path("plan.json"))
    under_plan(client_of(f"{SGEMM})"), **{name: "1"})
    assert [line.get("algo", 0) for line in fake_calls()] == [0, 55]


def test_each_context_gets_its_own_answer_to_one_call():
    scenario = f"""
import ctypes
for context, other_gpu in ((-1, 0), (1, 1), (2, 0), (1, 1), (2, 0)):
    for name, value in ((b"context", context), (b"other_gpu", other_gpu)):
        ctypes.CDLL("libcuda.so.1").fake_set(name, ctypes.c_int64(value))
    {SGEMM})"""
    under_plan(client_of(scenario))
    assert [line.get("algo", 0) for line in fake_calls()] == [0, 0, 55, 0, 55]


def test_a_block_takes_over_from_the_preloaded_plan_and_gives_way_to_it_again():
    Path("inner").write_bytes(loadable(stored_of(entry(PLAIN, Algo(66)))).serialized)
    scenario = f"""
from explorer.native.runtime import Runtime, Session
{SGEMM}); {SGEMM})
with Session(Runtime(open("inner", "rb").read())).entered():
    {SGEMM}); {SGEMM})
{SGEMM}); {SGEMM})"""
    under_plan(client_of(scenario))
    assert [line["algo"] for line in fake_calls()] == [55, 55, 66, 66, 55, 55]


def test_a_call_that_comes_after_thousands_of_other_descriptors_is_served():
    scenario = "for n in range(100, 9100): client.ask((M, n, K))\nclient.direct(); client.direct()"
    under_plan(client_of(scenario))
    assert [line["algo"] for line in fake_calls()] == [55, 55]


def test_an_algo_does_not_serve_pointers_that_cannot_be_seen():
    plan(replace(PLAIN, api="pointer-array", batch=client.BATCH))
    _, (row,) = under_plan(client_of("client.classic('cublasSgemmBatched')"))
    assert row["reason"] == "its pick needs aligned matrices, and an array of pointers does not show that"


def test_a_failure_after_the_first_step_may_have_begun_is_the_calls_status():
    scenario = f"import pytest\nwith pytest.raises(AssertionError, match='13'): {SGEMM})"
    under_plan(client_of(scenario), FAKE_matmul_status="13")
    assert not Path("fake.log").exists()


def test_a_kernel_that_does_not_launch_leaves_the_call_to_the_library():
    plan(entry(PLAIN, Small(1, 32, (1, 1))))
    under_plan(client_of(f"{SGEMM})"), FAKE_launch_fails="1")
    assert [line["call"] for line in fake_calls()] == ["classic"]


def test_calls_that_cublas_makes_to_itself_and_invalid_ones_pass_through():
    plan(Problem(4, 4, 4, layout="NT", beta=1), Problem(4, 1, 1, beta=1))
    scenario = """
one, a, c = (c_void_p(client.place(np.ones(16, "f4")).ctypes.data) for _ in range(3))
assert client.blas.cublasSsyrk_v2(client.handle, 0, 0, 4, 4, one, a, 4, one, c, 4) == 0
assert client.blas.cublasSgemm_v2(client.handle, 0, 0, 4, 1, 1, one, a, 3, one, 1, one, c, 4) == 7
assert client.blas.cublasSgemm_v2(client.handle, 0, 1, 4, 4, 4, one, a, 4, c, 4, one, c, 4) == 0"""
    _, stats = under_plan(client_of(scenario))
    assert [row["reason"] for row in stats] == ["lda is 3, but A is stored with 4 rows", "the output overlaps an input"]
    assert [line["call"] for line in fake_calls()] == ["classic"] * 2


def test_a_kept_default_is_no_miss():
    plan(entry(PLAIN, verdict=KEEP_DEFAULT))
    done, _ = under_plan(client_of(f"{SGEMM})"), "--misses", "missed")
    assert done.stderr == "explorer: The plan served 0 of 1 GEMM call; 1 kept the default on purpose.\n"
    assert len(Path("missed/shapes.csv").read_text().splitlines()) == 1


def test_children_are_served_and_a_fork_after_cublas_passes_through():
    scenario = f"""
import os, subprocess
{SGEMM})
if not os.fork():
    {SGEMM})
    os._exit(0)
assert os.wait()[1] == 0
subprocess.run([*sys.orig_argv[:3], "{SGEMM}); import os; os._exit(0)"], check=True)"""
    _, (row,) = under_plan(client_of(scenario))
    assert (row["served"], [line["call"] for line in fake_calls()]) == (2, ["lt", "classic", "lt"])
