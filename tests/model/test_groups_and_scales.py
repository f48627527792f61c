import pytest

import explorer
from explorer import InputError, Problem
from explorer.cli.main import run
from explorer.model.spec import Spec
from explorer.report.advice import advice
from explorer.sweep.specs import grids_of
from tests.made import FakeDevice, sweep

GROUP = Problem(64, 1373, 32, dtype="bf16", layout="TN", groups="40+0+333+1000")


def test_a_group_has_the_work_of_its_members_and_an_empty_one_reads_nothing():
    members = [Problem(64, n, 32, dtype="bf16") for n in (40, 333, 1000)]
    assert (GROUP.flops, GROUP.bytes) == (sum(x.flops for x in members), sum(x.bytes for x in members))
    assert (GROUP.api, GROUP.title) == ("grouped", "64×1373×32 bf16 TN in a group of 4")


def test_scales_by_blocks_and_gelus_input_count_as_traffic():
    plain = Problem(256, 64, 1024, dtype="e4m3", layout="TN")
    assert plain.with_options(scaling="block128", scaling_b="vec128").bytes - plain.bytes == 4 * (2 * 8 + 64 * 8)
    assert Problem(8, 4, 2, epilogue="dgelu").bytes - Problem(8, 4, 2).bytes == 4 * 8 * 4


@pytest.mark.parametrize(
    ("convention", "given"), [("blas", {"m": 64, "layout": "TN"}), ("torch", {"n": 64, "layout": "NT"})]
)
def test_groups_hook_place_of_the_tokens(convention, given):
    grids = grids_of("shape", given | {"k": 32, "dtype": "bf16", "groups": " 40 + 0+333+1000,7"}, convention)
    assert [grid.first for grid in grids] == [GROUP, GROUP.with_options(groups=7)]


def test_a_long_group_has_a_short_label():
    given = {"m": 8, "k": 8, "groups": ["+".join(map(str, range(128))), "4+4"]}
    assert [grid.label for grid in grids_of("shape", given, "blas")] == [
        "groups 0+1+… (128 members, 0 to 127)",
        "groups 4+4",
    ]


def test_the_gradient_of_torchs_first_operand_is_that_of_b():
    (grid,) = grids_of("shape", {"dim": 8, "epilogue": "bgrada"}, "torch")
    assert grid.first.epilogue == "bgradb"


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"groups": "40+"}, "joined by"),
        ({"groups": "4+-1"}, "joined by"),
        ({"groups": "0+0"}, "every member"),
        ({"groups": "+".join("1" * 5000)}, "the limit is 4,096"),
        ({"groups": "4+4", "n": 9}, "have 8 in all"),
        ({"groups": "4+4", "n": "8:9"}, "have 8 in all"),
        ({"groups": "4+4", "batch": 2}, "has no batch"),
        ({"groups": "4+4", "api": "lt"}, "grouped call alone"),
        ({"groups": "4+4", "layout": "NT"}, "untransposed B"),
        ({"groups": "4+4", "epilogue": "bias"}, "has no epilogue"),
        ({"n": 8, "api": "grouped"}, "needs them"),
        ({"n": 8, "batch": 2, "epilogue": "bgradb"}, "that of one GEMM"),
        ({"n": 8, "dtype": "e4m3", "scaling": "vec128", "api": "strided"}, "need the lt API"),
    ],
)
def test_what_makes_no_call_is_named(given, words):
    with pytest.raises(InputError, match=words):
        grids_of("shape", {"m": 8, "k": 8} | given, "blas")


def test_a_slow_group_is_to_be_explained_and_not_tuned(tmp_path):
    device = FakeDevice()
    device.us = lambda problem: 500.0
    found = sweep(
        tmp_path, Spec("shape", tuple(grids_of("shape", {"m": "8:9", "k": 8, "groups": "4+4"}, "blas"))), device
    )
    (command,) = advice(found).commands
    assert command.startswith("explorer explain")
    assert "--groups 4+4" in command


def test_a_group_is_stored_reported_and_read_back_from_its_table(tmp_path, capsys):
    grids = grids_of(
        "shape", {"m": 64, "k": 32, "dtype": "bf16", "layout": "TN", "groups": f"{GROUP.groups},7"}, "blas"
    )
    folder = sweep(tmp_path / "run", Spec("shape", tuple(grids))).folder
    points = explorer.open_run(folder).points
    assert list(points["groups"]) == [GROUP.groups, "7"]
    assert run(["report", str(folder)]) == 0
    capsys.readouterr()
    (tmp_path / "given.csv").write_text(f"m,n,k,dtype,layout,groups\n64,1373,32,bf16,TN,{GROUP.groups}\n")
    assert run(["shapes", str(tmp_path / "given.csv"), "--format", "csv"]) == 0
    (tmp_path / "own.csv").write_text(capsys.readouterr().out)
    (row,) = explorer.read_shapes(tmp_path / "own.csv").to_dict("records")
    assert (row["groups"], row["api"], row["n"]) == (GROUP.groups, "grouped", 1373)
