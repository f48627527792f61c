"""What is remembered of cuBLASLt's descriptors and of its heuristic, on the fakes."""

from pathlib import Path

import pytest

from explorer.plans.file import write_plan
from tests.fakes.arrays import stored_of
from tests.native.programs import EXPLORER, PLAIN, client_of, start, under_plan

# The fake numbers its answers in their count of waves.
ANSWER = """
def answer(**options):
    status, found = client.ask(**options)
    print(f"status{status}" if status else int(found[0][2]) if found else "none")
"""


@pytest.fixture(autouse=True)
def _planned(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_plan(stored_of(PLAIN), Path("plan.json"))


def printed(scenario, major=13):
    return under_plan(client_of(ANSWER + scenario, major))[0].stdout.split()


@pytest.mark.parametrize("major", [12, 13])
def test_the_library_is_asked_a_question_once_whatever_the_layer(major):
    assert printed("for layer in range(1, 5): answer(bias=layer << 12), answer(sizes=(8, 8, 8))", major) == [*"12"] * 4


@pytest.mark.parametrize(
    "other",
    [
        "answer(sizes=(M, N + 1, K))",
        "answer(bias=(1 << 40) + 128)",
        "answer(bias=0)",
        "answer(workspace=0)",
        "answer(alignment=2)",
        "answer(wanted=2)",
        "answer(attributes={15: c_int(16)})",
        "client.driver.fake_set(b'context', c_int64(7)); answer()",
        "client.lt_handle = client.handle; answer()",
    ],
)
def test_another_question_gets_its_own_answer(other):
    assert printed(f"answer(); answer(); {other}") == ["1", "1", "2"]


def test_a_question_that_is_not_understood_is_always_passed_on():
    assert printed("for _ in range(2): answer(attributes={40: c_int64(1)})") == ["1", "2"]


@pytest.mark.parametrize(("knob", "first"), [("heuristic_status", "status15"), ("no_algo", "none")])
def test_only_an_algo_is_remembered(knob, first):
    scenario = f"for value in (15, 15, 0): client.driver.fake_set(b'{knob}', c_int64(value)); answer()"
    assert printed(scenario) == [first, first, "3"]


def test_more_questions_than_are_remembered_keep_their_answers_apart():
    answers = printed("for n in [*range(1, 3001)] * 2: answer(sizes=(M, n, K))")
    pairs = list(zip(map(int, answers[:3000]), map(int, answers[3000:]), strict=True))
    assert [first for first, _ in pairs] == list(range(1, 3001))
    assert all(second == first or second > 3000 for first, second in pairs)


def test_a_recorded_program_asks_the_library_every_time():
    done = start(*EXPLORER, "record", "--out", "rec", *client_of(ANSWER + "answer(); answer(); client.direct()"))
    assert done.stdout.split()[:2] == ["1", "2"]


def test_descriptors_that_differ_in_their_padding_are_read_once():
    scenario = "for _ in range(4): client.direct(); print(client.driver.fake_get(b'attributes_read'))"
    first, *later = map(int, printed(scenario))
    assert first > 0
    assert later == [first] * 3
