"""A kind that needs one GPU's instructions, and what tuning says of candidates that drop out."""

import csv
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import explorer
from explorer import InputError, Problem
from explorer.candidates import kinds
from explorer.candidates.kinds import MisfitError, program_of
from explorer.candidates.tiled.kinds import Medium
from explorer.cli.main import run
from explorer.gpu.compiler import compiled
from explorer.gpu.worker.operations import Operations
from explorer.model.cache import cache_folder
from explorer.model.measurements import Timing
from tests.candidates.warpgroup.kind import PROBLEM, Warpgroup, WarpgroupKind
from tests.fakes.tuning import FakeTuningDevice
from tests.fakes.worker import FAKE, TARGET

TUNE = ["tune", "--shape", "64x8x16", "--dtype", "bf16", "--layout", "TN", "--out-dtype", "f32", "--log", "log.csv"]


@pytest.fixture
def kind():
    kinds.KINDS.append(added := WarpgroupKind())
    yield added
    kinds.KINDS.remove(added)


@pytest.fixture
def gpu(monkeypatch, in_tmp_path):
    """The new kind's candidates go through the worker's own handling, as far as the compiler."""
    device = FakeTuningDevice().install(monkeypatch)
    device.others = lambda problem, candidate: 0.1 if candidate == Warpgroup() else 2
    timed = device.time_roughly

    def compile_and_time(trial, *_):
        compiled(program_of(TARGET, *trial).launches[0].kernel, TARGET)
        return Timing((0.1 * device.us(trial.problem),))

    worker = object.__new__(Operations)
    worker._environment, worker._beat, worker._exit_if_broken = FAKE, lambda _: None, lambda: None
    worker._benchmarks = SimpleNamespace(time_roughly=compile_and_time)
    device.time_roughly = lambda trials, *x: (worker.time_roughly if trials == [(PROBLEM, Warpgroup())] else timed)(
        trials, *x
    )
    return device


def logged(candidate):
    rows = csv.DictReader(Path("log.csv").read_text().splitlines(keepends=True))
    return [row for row in rows if row["candidate"].startswith(candidate)]


def test_a_wgmma_kernel_compiles_for_sm_90a_alone_and_its_source_is_cached(kind):
    kernel = program_of(TARGET, PROBLEM, Warpgroup()).launches[0].kernel
    assert b"sm_90a" in compiled(kernel, TARGET)
    assert "wgmma.mma_async" in (cache_folder("kernels") / f"{kernel.name}.cu").read_text()
    stub = compiled(replace(kernel, is_architecture_specific=False), TARGET)
    assert kernel.name.encode() in stub
    assert len(stub) < len(compiled(kernel, TARGET))


def test_it_is_picked_on_hopper_and_the_header_says_what_it_needs(kind, gpu, capsys):
    assert run(TUNE) == 0
    assert explorer.load_plan("plan.json").stored.entries[0].pick.candidate == Warpgroup()
    assert {(row["stage"], row["status"], row["us"]) for row in logged("warpgroup")} == {
        ("rough", "ok", "0.800"),
        ("interleaved", "ok", "0.800"),
        ("verify", "ok", ""),
    }
    explorer.export_plan("plan.json", "cpp")
    assert "nvcc -arch=sm_90a: 1 of 1" in capsys.readouterr().err


@pytest.mark.parametrize("capability", ["8.0", "10.0"])
def test_it_declines_other_gpus(kind, gpu, capability):
    gpu.environment = replace(FAKE, compute_capability=capability)
    assert run(TUNE) == 0
    assert (logged("warpgroup"), bool(logged("default"))) == ([], True)
    with pytest.raises(MisfitError, match=f"has no code for sm_{capability.replace('.', '')}"):
        program_of(gpu.environment.target, PROBLEM, Warpgroup())


def test_tune_tells_of_a_syntax_error(kind, gpu, capsys):
    broken = Path("warpgroup.cuh").resolve()
    broken.write_text(kind.template.read_text().replace("__syncthreads();", "__syncthreads()"))
    kind.template = broken
    assert run(TUNE) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert "Candidates that failed: 1 (log.csv lists them). The first was warpgroup for 64×8×16 bf16" in said
    assert 'error: expected a ";"' in said
    assert [(row["status"], "does not compile" in row["reason"]) for row in logged("warpgroup")] == [("failed", True)]


def test_a_candidate_over_the_scratch_limit_names_the_flag_that_would_admit_it(gpu):
    plan = explorer.tune_plan(shape="4097x4097x4097", dtype="bf16", scratch="1MiB", log="log.csv")
    assert [note for note in plan.notes if "exceeded a limit" in note and "it needs --scratch" in note]
    assert {row["status"] for row in logged("pad")} == {"over a limit"}


def test_a_kernel_is_held_to_its_targets_shared_memory():
    problem, large = Problem(128, 128, 128, 64), Medium((128, 128, 128), (4, 4, 1), True, 1)
    assert program_of(TARGET, problem, large).launches[0].shared_bytes > 100 << 10
    with pytest.raises(MisfitError, match="a block has 101,376"):
        program_of(replace(FAKE, compute_capability="8.6").target, problem, large)


def test_a_log_is_appended_to_and_no_other_file_is(gpu):
    Path("notes.txt").write_text("mine")
    for name in ("notes.txt", "plan.json"):
        with pytest.raises(InputError, match="give --log another name"):
            explorer.tune_plan(shape="80x6x72", log=name)
    for shape in ("80x6x72", "80x6x73"):
        explorer.tune_plan(shape=shape, log="log.csv")
    assert {row["problem"].split()[2] for row in logged("default")} == {"k=72", "k=73"}
    assert Path("notes.txt").read_text() == "mine"
