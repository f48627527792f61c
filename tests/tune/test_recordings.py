"""Ranges, and the reasons for misses, on recordings of PyTorch programs on an H200.

finetune.csv and generate.csv are of a small language model whose lengths vary from step to step. zoo.csv is of the 15
programs of analysis/zoo.py, whose sizes are fixed.
"""

from dataclasses import replace
from pathlib import Path

import pytest

from explorer import tune_plan
from explorer.api.inputs import gather
from explorer.apply.outcome import NOT_REACHED, call_statistics
from explorer.cli.main import run
from explorer.cli.screen import console
from explorer.model.workload import ReadOptions
from explorer.native.calls import query_of
from explorer.native.counters import Row
from explorer.native.encoding import ANYWHERE, encode
from explorer.native.runtime import Route, Runtime
from explorer.plans.guards import served_by
from explorer.report.inputs import print_recording
from explorer.tune.axis.varying import grouped
from tests.fakes.libraries import FakeLibraries
from tests.fakes.tuning import FakeTuningDevice
from tests.fakes.worker import QUICK
from tests.paths import ROOT

RECORDINGS = ROOT / "tests" / "data" / "recordings"
VOCABULARY = 151665


def uses_of(name):
    return gather(RECORDINGS / f"{name}.csv", None, ReadOptions()).uses


def outcomes(plan, problems):
    """What `run` would say of one call of each problem."""
    served, fake = list(served_by(plan.stored)), FakeLibraries()
    runtime, rows = Runtime(encode([each.guarded for each in served], ANYWHERE, {}).tobytes()), []
    for problem in problems:
        route = Route(runtime, fake.api, query := query_of(problem))
        pick = -1 if route.pick is None else route.pick
        rows.append((Row(query, 1, 0, 0, pick, route.miss, 0, 1, int(pick >= 0), None, b"", b""), problem))
    found = call_statistics(rows, served, plan.stored.entries)
    return ["served" if x.served else "default" if x.keeps_default else x.reason for x in found]


def test_the_layers_of_programs_with_fixed_sizes_are_no_range():
    work = grouped(uses := uses_of("zoo"), ())
    assert (work.axes, work.uses) == ([], uses)


def test_in_training_the_tokens_are_n_of_two_gemms_of_a_layer_and_k_of_its_weight_gradient():
    work = grouped(uses := uses_of("finetune"), ())
    assert (len(uses), len(work.axes), work.uses) == (391, 17, [])
    assert sum(sum(axis.counts.values()) for axis in work.axes) == sum(use.count for use in uses)
    with_vocabulary = [x for x in work.axes if VOCABULARY in (x.problem.m, x.problem.n, x.problem.k)]
    assert sorted((x.problem.layout, x.span.axis) for x in with_vocabulary) == [("NN", "n"), ("NT", "k"), ("TN", "n")]
    assert all((x.span.first, x.span.last) == (min(x.counts) // 2, 2 * max(x.counts)) for x in work.axes)


def test_in_generation_decoding_and_prefill_are_on_one_axis():
    work = grouped(uses_of("generate"), ())
    layers = [x for x in work.axes if x.problem.dtype == "bf16" and x.problem.m != VOCABULARY]
    assert sorted({(x.problem.m, x.problem.k) for x in layers}) == [(128, 896), (896, 896), (896, 4864), (4864, 896)]
    assert all(x.span.axis == "n" and x.span.first == 1 and x.span.last > 10_000 for x in layers)


def test_record_shows_a_range_in_one_row(capsys):
    print_recording(console(), uses_of("finetune"))
    lines = capsys.readouterr().out.splitlines()
    assert (len(lines) <= 21, max(map(len, lines)) <= 120) == (True, True)


@pytest.fixture
def gpu(in_tmp_path, monkeypatch):
    """A GEMM with the vocabulary takes most of the time, and only from 16 tokens on is there a faster algo."""
    device = FakeTuningDevice().install(monkeypatch)
    device.us = lambda x: 5 + x.flops / 1e7 + 1000 * (x.m == VOCABULARY)
    device.shares = {QUICK: lambda x: 0.5 if x.n >= 16 else 1.5}
    return device


def test_a_call_is_served_keeps_the_default_was_not_reached_or_is_not_in_the_plan(gpu):
    uses = uses_of("generate")
    head, small = (next(x.problem for x in uses if x.problem.m == m and not x.problem.ldb) for m in (VOCABULARY, 128))
    calls = [replace(head, n=29), replace(head, n=5), replace(small, n=77), replace(head, n=33)]
    short = tune_plan(RECORDINGS / "generate.csv", only="cublas", budget=0)
    assert outcomes(short, calls[:3]) == [NOT_REACHED] * 3
    whole = tune_plan(RECORDINGS / "generate.csv", only="cublas")
    assert outcomes(whole, calls) == ["served", "default", "served", "n is 33; the plan has 32"]


def test_a_long_table_leaves_out_what_costs_little_and_tells_axes_apart_by_their_epilogue(gpu, capsys):
    gpu.us = lambda x: 300 if x.m == VOCABULARY else 20 + x.flops / 1e7
    assert run(["tune", str(RECORDINGS / "generate.csv"), "--only", "cublas"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[9] == "And 37 cheaper problems; --format csv gives all."
    titles = [line.partition(",")[0] for line in lines if line.startswith("896×n×896")]
    assert sorted(titles) == ["896×n×896 bf16 TN", "896×n×896 bf16 TN bias"]


def test_a_long_table_has_one_row_for_an_axis_among_those_of_single_problems(gpu, capsys):
    varying = [f"64,{n},256,9" for n in range(3, 40)]
    fixed = [f"{4096 + 32 * x},{64 * x},{32 * x},2" for x in range(1, 21)]
    Path("shapes.csv").write_text("\n".join(["m,n,k,count", *varying, *fixed]))
    gpu.us = lambda x: 100 if x.m == 64 else x.n * 13
    assert run(["tune", "shapes.csv", "--only", "cublas", "--stop-at", "0"]) == 0
    rows = [line.split()[0] for line in capsys.readouterr().out.splitlines()[3:6]]
    assert rows == ["64×(1–78)×256", "4736×1280×640", "4704×1216×608"]


def test_ranges_that_interleave_are_told_apart_by_their_step(gpu, capsys):
    Path("shapes.csv").write_text("m,n,k,dtype,count\n" + "".join(f"256,256,{k},f16,9\n" for k in range(100, 201)))
    assert run(["tune", "shapes.csv", "--only", "cublas"]) == 0
    header, _, *rows = (line.split() for line in capsys.readouterr().out.splitlines()[1:7])
    assert (header[2], sorted(row[3] for row in rows)) == ("step", ["2", "4", "8", "8"])
