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
from explorer.export import validators
from explorer.model.algo import Algo
from explorer.model.dtypes import COMPUTES, DTYPES
from explorer.model.environment import Environment
from explorer.model.problem import EPILOGUES
from explorer.model.rules import Rules
from explorer.model.workload import ReadOptions
from explorer.plans.file import write_plan
from explorer.plans.values import FASTER, KEEP_DEFAULT, Entry, Pick, StoredPlan
from explorer.readers import formats
from tests import cxx
from tests.export import header, near
from tests.export.header import LINEAR, SMALL, SMALL_KERNEL
from tests.fakes.arrays import NumPy, aligned, entry, stored_of
from tests.paths import DATA

HOSTILE = '=1+1"; */ ??/\n#error $picks \\\u202eµ7\\'
ALGO = Algo(66, tile=312, splitk=2, reduction=4, swizzle=1, custom=3, stages=35, inner=0, cluster=7)
SOLUTION = "Gemm_Cublaslt_id_66_tile_312_stages_35_splitk_2_red_4_swizzle_1_custom_3_inner_0_cluster_7"
VALIDATORS = "Validator,PT_VERSION,2.14.1\nValidator,CUBLASLT_VERSION,130100\n"
PICK = Pick(ALGO, HOSTILE, 1 << 20, (12.5,), (25.0,))
GENERATED = Entry(
    SMALL, verdict=FASTER, best=replace(PICK, candidate=SMALL_KERNEL), best_cublas=PICK, batches=(1000, 1_000_000)
)


def picked(problem, **more):
    return Entry(problem, name=HOSTILE, verdict=FASTER, best=PICK, **more)


@pytest.fixture(autouse=True)
def _no_torch(monkeypatch):
    monkeypatch.setattr(validators, "find_spec", lambda name: None)


@pytest.fixture
def plan_of(tmp_path):
    def write(*entries):
        environment = Environment(HOSTILE, compute_capability="9.0", sm_count=132, cublaslt_version="13.1.0")
        write_plan(StoredPlan(environment, Rules(), entries), tmp_path / "plan.json")
        return tmp_path / "plan.json"

    return write


def test_tunableop_rows_are_exact_and_read_back(plan_of, tmp_path):
    problems = [
        replace(LINEAR, api="gemm"),
        Problem(8, 16, 32, dtype="f16", layout="TN", epilogue="bias", ldb=64),
        Problem(8, 16, 32, layout="NT", compute="tf32", api="gemm"),
        Problem(8, 16, 32, 3, dtype="c128"),
    ]
    (tmp_path / "theirs.csv").write_text(f"{VALIDATORS}GemmTunableOp_float_NN,nn_1_1_1_ld_1_1_1,Default,1\n")
    plan, out = plan_of(*map(picked, problems), GENERATED), tmp_path / "out.csv"
    keys = [
        "GemmTunableOp_BFloat16_TN,tn_4096_16_4096_ld_4096_4096_4096",
        "GemmAndBiasTunableOp_Half_TN,tn_8_16_32_ld_32_64_8",
        "GemmTunableOp_tf32_NT,nt_8_16_32_ld_8_16_8",
        "GemmStridedBatchedTunableOp_c10::complex<double>_NN,nn_8_16_32_B_3_ld_8_32_8",
        "GemmStridedBatchedTunableOp_float_NN,nn_5_5_5_B_100000_ld_5_5_5",
    ]
    text = explorer.export_plan(plan, "tunableop", out, validators=tmp_path / "theirs.csv")
    assert text == out.read_text() == VALIDATORS + "".join(f"{key},{SOLUTION},0.0125\n" for key in keys)
    uses = formats.read_shapes(out, ReadOptions()).uses
    assert {use.problem: use.algo for use in uses} == dict.fromkeys([*problems, SMALL], ALGO)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (picked(Problem(16, 16, 16, dtype="e4m3")), "types"),
        (picked(replace(LINEAR, out_dtype="f32")), "types"),
        (picked(replace(SMALL, compute="fast-bf16")), "compute type"),
        (picked(replace(SMALL, api="pointer-array")), "no such call"),
        (picked(Problem(8, 8, 8, dtype="c64", layout="CN")), "conjugated"),
        (picked(Problem(8, 8, 8, epilogue="gelu-bias")), "activation"),
        (picked(replace(SMALL, beta=1)), "alpha or beta"),
        (picked(replace(SMALL, stride_a=0)), "strides"),
        (picked(replace(SMALL, align=4)), "alignment"),
        (replace(GENERATED, best_cublas=replace(PICK, samples_us=(24.9,))), "only a generated kernel"),
        (replace(picked(SMALL), best=replace(PICK, workspace=(1 << 20) + 1)), "more workspace"),
        (Entry(SMALL, verdict=KEEP_DEFAULT, best=PICK), "no pick"),
    ],
)
def test_what_a_row_cannot_say_is_left_out_with_a_note(plan_of, capsys, entry, cause):
    assert explorer.export_plan(plan_of(entry), "tunableop") == ""
    assert cause in capsys.readouterr().err.splitlines()[0]


def test_of_two_problems_with_one_row_the_weightier_gets_it(plan_of, capsys):
    heavy = replace(picked(replace(LINEAR, api="lt"), count=9), best=replace(PICK, candidate=Algo(21)))
    (row,) = explorer.export_plan(plan_of(picked(LINEAR), heavy), "tunableop").splitlines()
    assert "_id_21_" in row
    assert "same row" in capsys.readouterr().err


def test_no_row_is_written_that_a_misaligned_call_of_the_plan_would_meet(plan_of, capsys):
    assert explorer.export_plan(plan_of(picked(LINEAR), Entry(replace(LINEAR, align=2))), "tunableop") == ""
    assert "misaligned pointers" in capsys.readouterr().err


def test_validators_are_not_guessed_and_the_notes_say_what_pytorch_needs(plan_of, capsys):
    assert "Validator" not in explorer.export_plan(plan_of(picked(LINEAR)), "tunableop")
    notes = capsys.readouterr().err
    assert all(words in notes for words in ("--validators", "1024 KiB", "unwritten", "split k"))


def test_the_installed_torch_is_asked_and_held_against_the_plan(plan_of, tmp_path, monkeypatch, capsys):
    rows = (("PT_VERSION", "2.11.0"), ("CUBLASLT_VERSION", "120900"))
    (tmp_path / "torch.py").write_text(f"class cuda:\n class tunable:\n  get_validators = lambda: {rows}\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(validators, "find_spec", lambda name: True)
    assert explorer.export_plan(plan_of(picked(LINEAR)), "tunableop").startswith("Validator,PT_VERSION,2.11.0\n")
    notes = capsys.readouterr().err
    assert "2.14 or later" in notes
    assert "120900, not the plan's 13.1.0" in notes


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
    plan = plan_of()
    with pytest.raises(InputError, match="did you mean tunableop"):
        explorer.export_plan(plan, "tunable")
    with pytest.raises(InputError, match="no row Validator,PT_VERSION"):
        explorer.export_plan(plan, "tunableop", validators=plan)


def test_names_cannot_leave_their_string_literals(plan_of):
    text = explorer.export_plan(plan_of(picked(LINEAR), GENERATED), "cpp")
    assert "\u202e" not in text
    assert "\n#error" not in text
    assert r'"=1+1\042; */ \077\077/\012#error $picks \134\342\200\256\302\2657\134"' in text


LOOKUP = r"""
#include "plan.hpp"
#include "plan.hpp"
using namespace explorer_plan;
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
WITH_NVCC = """
#include "plan.hpp"
std::size_t with_nvcc(const explorer_plan::Problem &problem) { return explorer_plan::find(problem).size(); }
"""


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
    same_kernel = replace(GENERATED, problem=replace(SMALL, batch=7), batches=(7, 8))
    plan = plan_of(picked(LINEAR), GENERATED, same_kernel, *map(picked, others))
    explorer.export_plan(plan, "cpp", tmp_path / "plan.hpp")
    (tmp_path / "main.cpp").write_text(LOOKUP)
    (tmp_path / "other.cu").write_text(WITH_NVCC)
    gxx("-c", tmp_path / "main.cpp", "-o", tmp_path / "main.o")
    flags = ["-Werror=all-warnings", "-Xcompiler", ",".join(cxx.WARNINGS)]
    cxx.nvcc(*flags, tmp_path / "other.cu", tmp_path / "main.o", "-o", tmp_path / "main", *cxx.link_flags())
    assert cxx.run(tmp_path / "main") == f"11 00 00 00 12 00 01 00 1 1\n{HOSTILE}"
    symbols = re.findall(rb"\.text\.(_Z\w*explorer_small\w+)", (tmp_path / "main").read_bytes())
    assert {explorer.decode_kernel(each.decode()).name for each in symbols} == {launch(SMALL, SMALL_KERNEL).kernel.name}


def test_an_empty_plan_compiles(plan_of, tmp_path):
    explorer.export_plan(plan_of(), "cpp", tmp_path / "plan.hpp")
    gxx("-fsyntax-only", "-x", "c++", tmp_path / "plan.hpp")


def test_a_program_for_the_first_releases_header_still_compiles(plan_of, tmp_path):
    explorer.export_plan(plan_of(picked(LINEAR), GENERATED), "cpp", tmp_path / "plan.hpp")
    assert header.build_use_plan(tmp_path, "sm_90").exists()


def test_a_pick_whose_code_has_changed_is_noted(capsys):
    assert "explorer_small_f32_m5n5k5" in explorer.export_plan(DATA / "plan-format-1.json", "cpp")
    assert "so that explorer check should run first: 1 of 6." in capsys.readouterr().err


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
