import re
import sys
from pathlib import Path

import pytest

from explorer import Problem
from explorer.apply.loading import loadable
from explorer.model.algo import Algo
from explorer.native import build
from explorer.native.library import library_file
from explorer.plans.file import write_plan
from tests import cxx
from tests.fakes.arrays import entry, stored_of
from tests.fakes.libraries import built, parse_log
from tests.paths import ROOT

SQUARE = Problem(4, 4, 4, api="gemm")
PLAN = stored_of(Problem(4, 4, 4, epilogue="bias"), entry(SQUARE, Algo(55, splitk=4, reduction=2)))


@pytest.mark.parametrize("sanitizer", ["address,undefined", "thread"])
def test_threads_graphs_and_many_plans_under_a_sanitizer(tmp_path, sanitizer):
    flags = (f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all", "-g1")
    # The sanitizers look their own functions up with dlsym, so that hook stays out, and fopen's with it.
    sources = [path for path in build.sources() if path.suffix == ".cpp" and path.stem not in ("dlsym", "fopen")]
    whole = cxx.joined(sources, tmp_path / "whole.cpp")
    library, fakes = tmp_path / "libexplorer.so", built(*flags)
    symbols = f"-Wl,--version-script={build.FOLDER}/library/symbols.map"
    cxx.gxx(*flags, "-fPIC", "-shared", whole, symbols, "-o", library)
    needs = [fakes / name for name in ("libcublas.so.13", "libcublasLt.so.13", "libcuda.so.1")]
    cxx.gxx(
        *flags,
        Path(__file__).with_name("stress.cpp"),
        *needs,
        library,
        f"-Wl,-rpath,{fakes}",
        "-o",
        tmp_path / "stress",
    )
    (tmp_path / "words").write_bytes(loadable(PLAN).serialized)
    # The thread sanitizer of GCC 12 cannot place its memory among the random addresses of newer kernels.
    assert cxx.run("setarch", "-R", tmp_path / "stress", tmp_path / "words") == "ok\n"


def test_the_library_needs_only_the_c_library_and_exports_only_its_own():
    needed = re.findall(r"NEEDED +(\S+)", cxx.run("objdump", "-p", library_file()))
    assert {name.partition(".")[0].partition("-")[0] for name in needed} <= {
        "libc",
        "libdl",
        "libm",
        "libpthread",
        "ld",
    }
    symbols = [line.split()[1:] for line in cxx.run("nm", "-D", "--defined-only", library_file()).splitlines()]
    hook_or_ours = re.compile(
        r"explorer_\w+@@EXPLORER|cublas\w+@libcublas(Lt)?\.so\.1[23]|(dlsym|fopen)@@?GLIBC_[\d.]+"
    )
    assert len(symbols) > 100
    assert [name for kind, name in symbols if kind != "A" and not hook_or_ours.fullmatch(name)] == []


FRAMEWORK = """
#include <cublas_v2.h>
extern "C" float multiply(int n) {
    alignas(16) float a[32] = {3}, b[32] = {5}, c[32] = {}, one = 1, zero = 0;
    cublasHandle_t handle;
    cublasCreate(&handle);
    cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 4, n, 4, &one, a, 4, b, 4, &zero, c, 4);
    cublasDestroy(handle);
    return c[0];
}
"""
USER = """
import ctypes, sys, types
import explorer
sys.modules["torch"] = types.SimpleNamespace(version=types.SimpleNamespace(cuda="13"))
multiply = ctypes.CDLL("./libtorch_cuda.so").multiply
multiply.restype = ctypes.c_float
plan, other = explorer.load_plan("plan.json"), explorer.load_plan("plan.json")
results = [multiply(4)]
with plan.torch():
    results += [multiply(4), multiply(5)]
    with other.torch():
        results.append(multiply(4))
    results.append(multiply(4))
print([*results, multiply(4)], plan.stats()[:3], other.stats().used)
"""


@pytest.mark.parametrize(("major", "binding"), [(12, "-Wl,-z,lazy"), (13, "-Wl,-z,relro,-z,now"), (13, "-fno-plt")])
def test_a_block_serves_a_loaded_frameworks_calls_while_it_is_open(tmp_path, monkeypatch, major, binding):
    monkeypatch.chdir(tmp_path)
    Path("framework.cpp").write_text(FRAMEWORK)
    linking = [built() / f"libcublas.so.{major}", f"-Wl,-rpath,{built()}", binding]
    cxx.gxx("-shared", "-fPIC", "framework.cpp", *linking, "-o", "libtorch_cuda.so")
    write_plan(PLAN, Path("plan.json"))
    monkeypatch.setenv("FAKE_LOG", "log")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    printed = cxx.run(sys.executable, "-W", "error", "-c", USER)
    assert printed == f"{[15.0] * 6} (2, 1, {{'[5, 4] @ [4, 4] f32': 1}}) 1\n"
    calls = [line["call"] for line in parse_log(Path("log").read_text())]
    assert calls == ["classic", "lt", "classic", "lt", "lt", "classic"]
