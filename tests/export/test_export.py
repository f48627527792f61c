import csv
import io
import re
from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import explorer
from explorer import InputError, Problem
from explorer.apply import arrays
from explorer.candidates.small.source import launch
from explorer.cli.main import run
from explorer.model.algo import Algo
from explorer.model.dtypes import COMPUTES, DTYPES
from explorer.model.environment import Environment
from explorer.model.problem import EPILOGUES
from explorer.model.rules import Rules
from explorer.model.span import Span
from explorer.plans.file import write_plan
from explorer.plans.values import FASTER, Entry, Pick, StoredPlan
from tests import cxx
from tests.export import header, near
from tests.export.header import LINEAR, SMALL, SMALL_KERNEL
from tests.fakes.arrays import NumPy, aligned, entry, stored_of
from tests.fakes.worker import TARGET
from tests.paths import DATA

HOSTILE = '=1+1"; */ ??/\n#error $picks \\\u202eµ7\\'
ALGO = Algo(66, tile=312, splitk=2, reduction=4, swizzle=1, custom=3, stages=35, inner=0, cluster=7)
PICK = Pick(ALGO, HOSTILE, 1 << 20, (12.5,), (25.0,))
GENERATED = replace(entry(SMALL, SMALL_KERNEL, batches=(1000, 1_000_000)), best_cublas=PICK)


def picked(problem, **more):
    return Entry(problem, name=HOSTILE, verdict=FASTER, best=PICK, **more)


@pytest.fixture
def plan_of(tmp_path):
    def write(*entries):
        environment = Environment(HOSTILE, compute_capability="9.0", sm_count=132, cublaslt_version="13.1.0")
        write_plan(StoredPlan(environment, Rules(), entries), tmp_path / "plan.json")
        return tmp_path / "plan.json"

    return write


def test_csv_goes_to_standard_output_with_formulas_defused(plan_of, capsys):
    assert run(["export", str(plan_of(picked(LINEAR, default_us=25.0))), "--to", "csv"]) == 0
    (row,) = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert (row["m"], row["speedup"], row["name"][:5]) == ("4096", "2", "'=1+1")


def test_a_file_is_replaced_only_when_asked_and_the_plan_never(plan_of, tmp_path, capsys):
    plan, out = plan_of(GENERATED), tmp_path / "plan.hpp"
    out.write_text("mine")
    command = ["export", str(plan), "--to", "cpp", "--out"]
    assert (run([*command, str(out)]), out.read_text()) == (2, "mine")
    assert [run([*command, str(each), "--overwrite"]) for each in (plan, tmp_path, out)] == [2, 2, 0]
    assert out.read_text() == explorer.export_plan(explorer.load_plan(plan), "cpp")
    assert capsys.readouterr().out == ""


def test_bad_arguments_are_named(plan_of):
    with pytest.raises(InputError, match="did you mean preload"):
        explorer.export_plan(plan_of(), "preloaded")
    with pytest.raises(InputError, match="unknown export format 'tunableop'"):
        explorer.export_plan(plan_of(), "tunableop")


def test_names_cannot_leave_their_string_literals(plan_of):
    text = explorer.export_plan(plan_of(picked(LINEAR), GENERATED), "cpp")
    assert "\u202e" not in text
    assert "\n#error" not in text
    assert r'"=1+1\042; */ \077\077/\012#error $picks \134\342\200\256\302\2657\134"' in text


# The picks whose guards admit a problem, and which this file's compiler can run.
FIND = """
#include "plan.hpp"
#include "plan.hpp"
using namespace explorer_plan;
static std::vector<const Pick *> find(const Problem &problem) {
    std::vector<const Pick *> found;
    const auto query = detail::query_of(problem, 16, problem.beta != 0);
    for (const auto *each : explorer_runtime::admitting(*detail::table.runtime->plan, query)) {
        const Pick *pick = detail::table.described(each);
        if (pick->source == Source::algo || detail::table.function(0) != nullptr) found.push_back(pick);
    }
    return found;
}
"""
LOOKUP = r"""
#include <cstdio>
std::size_t with_nvcc(const Problem &problem);
int main() {
    Problem linear(4096, 16, 4096, CUDA_R_16BF), small(5, 5, 5);
    linear.transa = CUBLAS_OP_T;
    small.batch = 100000;
    const auto count = [](Problem p, auto change) { change(p); std::printf("%zu%zu ", find(p).size(), with_nvcc(p)); };
    count(linear, [](Problem &p) { p.lda = 4096; });
    count(linear, [](Problem &p) { p.lda = 4104; });
    count(linear, [](Problem &p) { p.beta = 1; });
    count(linear, [](Problem &p) { p.epilogue = CUBLASLT_EPILOGUE_RELU; });
    count(small, [](Problem &p) { p.stride_a = 25; });
    count(small, [](Problem &p) { p.stride_a = 0; });
    count(small, [](Problem &p) { p.batch = 1000; });
    count(small, [](Problem &p) { p.batch = 999; });
    Gemm gemm;
    std::printf("%d %d\n%s", prepare(gemm, nullptr, small), gemm.run({}, nullptr, 0, nullptr), find(linear)[0]->name);
}
"""
WITH_NVCC = "std::size_t with_nvcc(const Problem &problem) { return find(problem).size(); }"


def gxx(*arguments):
    return cxx.gxx("-Wpedantic", "-Wconversion", "-fno-exceptions", *arguments)


def test_files_of_both_compilers_link_and_find_only_a_problems_own_picks(plan_of, tmp_path):
    others = [
        *(Problem(8, 8, 8, dtype=name) for name in DTYPES),
        *(Problem(8, 8, 8, compute=name) for name in COMPUTES),
        *(Problem(8, 8, 8, epilogue=name) for name in EPILOGUES),
        Problem(8, 8, 8, 2, "c64", "CT", "pointer-array", alpha=-1e-300, stride_b=1 << 40, workspace=1 << 36),
        Problem(16, 16, 16, dtype="e4m3", dtype_b="e5m2", out_dtype="e4m3", scaling="vector", fast_accum=True),
    ]
    same_kernel = replace(GENERATED, problem=replace(SMALL, batch=7), span=Span("batch", 7, 8))
    plan = plan_of(picked(LINEAR), GENERATED, same_kernel, *map(picked, others))
    explorer.export_plan(plan, "cpp", tmp_path / "plan.hpp")
    (tmp_path / "main.cpp").write_text(FIND + LOOKUP)
    (tmp_path / "other.cu").write_text(FIND + WITH_NVCC)
    gxx("-c", tmp_path / "main.cpp", "-o", tmp_path / "main.o")
    flags = ["-Werror=all-warnings", "-Xcompiler", ",".join(cxx.WARNINGS)]
    cxx.nvcc(*flags, tmp_path / "other.cu", tmp_path / "main.o", "-o", tmp_path / "main", *cxx.link_flags())
    assert cxx.run(tmp_path / "main") == f"11 00 00 00 12 00 01 00 1 1\n{HOSTILE}"
    symbols = re.findall(rb"\.text\.(_Z\w*explorer_small\w+)", (tmp_path / "main").read_bytes())
    assert {explorer.decode_kernel(each.decode()).name for each in symbols} == {
        launch(TARGET, SMALL, SMALL_KERNEL).kernel.name
    }


def test_an_empty_plan_compiles(plan_of, tmp_path):
    explorer.export_plan(plan_of(), "cpp", tmp_path / "plan.hpp")
    gxx("-fsyntax-only", "-x", "c++", tmp_path / "plan.hpp")


def test_a_program_for_the_first_releases_header_still_compiles(plan_of, tmp_path):
    explorer.export_plan(plan_of(picked(LINEAR), GENERATED), "cpp", tmp_path / "plan.hpp")
    assert header.build_use_plan(tmp_path, "sm_90").exists()


def test_a_pick_whose_code_has_changed_is_left_out(capsys):
    assert "explorer_small_f32_m5n5k5" not in explorer.export_plan(DATA / "plan-format-1.json", "cpp")
    assert "not used: this release generates other code, and " in capsys.readouterr().err


def test_python_and_the_header_choose_alike_near_a_plans_problems(fake, monkeypatch, tmp_path):
    monkeypatch.setitem(arrays._FRAMEWORKS, np.ndarray, NumPy())
    problems = [each for each in near.PROBLEMS if each.dtype != "bf16"]
    stored = stored_of(*(entry(each, Algo(100 + number), name=str(number)) for number, each in enumerate(problems)))
    plan, shim = explorer.Plan(stored, tmp_path), header.Shim(stored, tmp_path, fake=True)
    served = 0
    for problem in near.calls(problems, 300):
        operands = near.Operands(problem, aligned_copy)
        number = shim.run(problem, *(x.ctypes.data for x in operands.flat))
        assert operands.is_right(operands.flat[2]), problem
        assert fake.algos_run() == [0 if number is None else 100 + number]
        if not problem.beta:
            operands = near.Operands(replace(problem, alpha=1), aligned_copy)
            a, b, out = operands.views(lambda x, shape, steps: as_strided(x, shape, [s * x.itemsize for s in steps]))
            plan.matmul(b, a, out)
            assert operands.is_right(operands.flat[2]), problem
            assert fake.algos_run() == ([] if number is None else [100 + number]), problem
        served += number is not None
    assert 60 < served < 240


def aligned_copy(values, offset):
    made = aligned(len(values), values.dtype, offset)
    made[:] = values
    return made


@pytest.mark.parametrize(("alpha", "beta", "on_device"), [(0.5, 1, False), (-1, 0.25j, False), (2j, 0, True)])
def test_one_pick_serves_any_scalars_and_a_c_apart(fake, tmp_path_factory, alpha, beta, on_device):
    problem = Problem(3, 3, 3, dtype="c128", beta=1)
    shim = header.shim_for(stored_of(entry(problem, name="0")), tmp_path_factory.getbasetemp() / "scalars", fake=True)
    a, b, c, d = (aligned_copy(np.arange(9) * (1 + 1j * number), 0) for number in range(4))
    scalars = np.array([alpha, beta], complex)
    options = {"scalars": scalars.ctypes.data, "on_device": on_device, "c_in": c.ctypes.data}
    assert shim.run(problem, *(x.ctypes.data for x in (a, b, d)), **options) == 0
    np.testing.assert_array_equal(d, alpha * (b.reshape(3, 3) @ a.reshape(3, 3)).ravel() + beta * c)
    assert [line["on_device"] for line in fake.take_log()] == [on_device]
