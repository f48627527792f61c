"""Grouped calls under `run` and `record`, on the fakes."""

from pathlib import Path

import pytest

import explorer
from explorer import Problem
from explorer.candidates.groups.loop import Loop
from explorer.model.algo import Algo
from explorer.plans.file import write_plan
from tests.fakes.arrays import entry, stored_of
from tests.native.client import K, M
from tests.native.programs import EXPLORER, client_of, fake_calls, start, under_plan

GROUP = Problem(M, 18, K, dtype="f16", groups="3+0+5+5+4+1", beta=1)
NS = list(GROUP.members)
EX = "cublasGemmGroupedBatchedEx"


@pytest.fixture(autouse=True)
def _planned(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_plan(stored_of(entry(GROUP, Loop(tuple(map(Algo, (51, 52, 53, 54)))))), Path("plan.json"))


def recorded(scenario):
    done = start(*EXPLORER, "record", "--out", "rec", "--", *client_of(scenario))
    assert done.returncode == 0, done.stderr
    return explorer.read_shapes("rec/shapes.csv"), " ".join((done.stdout + done.stderr).split())


@pytest.mark.parametrize(
    ("major", "arguments"),
    [(13, f"{NS}"), (12, f"{NS}, '{EX}_64'"), (13, "[3, 0, 5, 9, 4, 1], sizes=[1, 1, 2, 0, 1, 1]")],
)
def test_a_loop_serves_the_members_however_they_are_grouped(major, arguments):
    _, (row,) = under_plan(client_of(f"client.grouped({arguments})", major))
    assert (row["served"], row["groups"]) == (1, GROUP.groups)
    assert [(x["algo"], x["n"], x["batch"]) for x in fake_calls()] == [(51, 3, 1), (52, 5, 2), (53, 4, 1), (54, 1, 1)]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("[3, 0, 5, 5, 1, 4]", "its members have other sizes than the plan's"),
        ("[3, 5, 5, 4, 1]", "its members have other sizes than the plan's"),
        (f"{NS}, beta=0", "beta is 0; the plan has not 0"),
        (f"{NS}, ks=[24] * 6", "k is 24; the plan has 16"),
        (f"{NS}, alphas=[2, 2, 2, 1, 2, 2]", "its members differ in more than n"),
        (f"{NS}, ks=[16, 16, 16, 16, 8, 16]", "its members differ in more than n"),
        (f"{NS}, ks=[12] * 6", "its members may lie at any address"),
        (f"{NS}, 'cublasSgemmGroupedBatched', 'f32'", "its members may lie at any address"),
        (f"{NS}, 'cublasDgemmGroupedBatched_64', 'f64'", "its members may lie at any address"),
        ("[1], sizes=[4097]", "it has too many members"),
        ("[0, 0]", "n is 0, but must be from 1 to 2,147,483,647"),
    ],
)
def test_a_call_that_differs_goes_on_to_the_library(arguments, reason):
    _, (row,) = under_plan(client_of(f"client.grouped({arguments})"))
    assert (row["served"], row["reason"]) == (0, reason)
    assert {line["call"] for line in fake_calls()} == {"classic"}


def test_an_invalid_call_gets_the_librarys_status():
    under_plan(client_of(f"assert client.blas.{EX}(client.handle, *[None] * 16, 3, None, 68) == 7"))


def test_a_plain_call_of_the_same_sizes_is_not_taken_for_the_group():
    _, (row,) = under_plan(client_of("client.classic('cublasGemmBatchedEx', 'ex', 'f16', 'f16', n=18, batch=1)"))
    assert (row["served"], row["reason"]) == (0, "it is not a grouped call; the plan's is")


def test_the_plans_group_is_served_after_any_number_of_others():
    _, rows = under_plan(client_of(f"for n in range(1, 101): client.grouped([n, 1])\nclient.grouped({NS})"))
    assert sorted((row["calls"], row["served"]) for row in rows) == [(1, 0)] * 32 + [(1, 1), (68, 0)]


def test_a_recording_has_the_members_of_each_group():
    many = [1 + n % 13 for n in range(700)]  # more than a row of the counts holds
    shapes, _ = recorded(
        f"client.grouped({many}); client.grouped({NS}); client.grouped({NS}); client.classic('cublasSgemm_v2')"
    )
    found = {
        row["groups"] if row["api"] == "grouped" else row["api"]: row["count"] for row in shapes.to_dict("records")
    }
    assert found == {"+".join(map(str, many)): 1, GROUP.groups: 2, "gemm": 1}


def test_a_recording_says_when_the_sizes_vary():
    shapes, said = recorded("for n in range(1, 41): client.grouped([n, 1])")
    assert len(shapes) == 32
    assert "its members' sizes vary from call to call" in said
