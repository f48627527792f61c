"""Where a call gets its scratch, on the fakes."""

from pathlib import Path

import pytest

from explorer.model.algo import Algo
from explorer.plans.file import write_plan
from tests.fakes.arrays import entry, stored_of
from tests.native.programs import GRAPHS, PLAIN, client_of, fake_calls, under_plan

pytestmark = pytest.mark.usefixtures("in_tmp_path")

CALL = """
def call(stream):
    client.blas.cublasSetStream_v2(client.handle, c_void_p(stream))
    client.classic("cublasSgemm_v2")
    print(client.driver.fake_get(b"pooled"), client.driver.fake_get(b"buffers"))
    client.driver.fake_set(b"pooled", c_int64(0))
"""


def calls(scenario, kib=4):
    """Of each: whether it used the pool, and how many buffers were held after it."""
    write_plan(stored_of(entry(PLAIN, Algo(55, splitk=kib + 1, reduction=2))), Path("plan.json"))
    done, (row,) = under_plan(client_of(CALL + scenario))
    assert row["served"] == row["calls"]
    return [tuple(map(int, line.split())) for line in done.stdout.splitlines()]


def test_each_of_16_streams_keeps_a_buffer_and_later_ones_use_the_pool():
    held = calls("for stream in [*range(100, 118)] * 2: call(stream)")
    assert held == [*((0, count) for count in range(1, 17)), *[(1, 16)] * 2, *[(0, 16)] * 16, *[(1, 16)] * 2]
    places = [line["workspace"] for line in fake_calls()]
    assert len(set(places[:17])) == 17
    assert places[18:34] == places[:16]


def test_a_new_stream_under_an_old_handle_gets_another_buffer():
    assert calls("call(100); client.driver.fake_set(b'streams_made', c_int64(1)); call(100)") == [(0, 1), (0, 2)]


@pytest.mark.parametrize(("kib", "held"), [(2048, (0, 1)), (2049, (1, 0))])
def test_only_a_small_need_is_kept(kib, held):
    assert calls("call(100)", kib) == [held]


def test_the_programs_workspace_is_never_the_scratch():
    """The default call may leave it alone, and then other calls are free to use it meanwhile."""
    write_plan(stored_of(entry(PLAIN, Algo(55, splitk=2, reduction=2))), Path("plan.json"))
    scenario = """
room = client.place(np.zeros(4096, "u1"))
client.blas.cublasSetWorkspace_v2(client.handle, c_void_p(room.ctypes.data), c_int64(4096))
client.classic("cublasSgemm_v2")
assert not room.any()"""
    assert under_plan(client_of(scenario))[1][0]["served"] == 1


def test_contexts_that_come_and_go_leave_no_pool_or_handle_behind():
    scenario = """
for context in range(1, 6):
    client.driver.fake_set(b"context", c_int64(context))
    client.classic("cublasSgemm_v2")
client.blas.cublasDestroy_v2(client.handle)
client.lt.cublasLtDestroy(client.lt_handle)
print(*(client.driver.fake_get(name) for name in (b"pools", b"pooled", b"handles", b"buffers")))"""
    write_plan(stored_of(entry(PLAIN, Algo(55, splitk=5000, reduction=2))), Path("plan.json"))
    done, (row,) = under_plan(client_of(scenario))
    assert (row["served"], done.stdout.split()) == (5, ["1", "0", "0", "0"])


def in_graphs(scenario, mib=20):
    """What it showed, and its row of the statistics."""
    write_plan(stored_of(entry(PLAIN, Algo(55, splitk=1024 * mib + 1, reduction=2))), Path("plan.json"))
    done, (row,) = under_plan(client_of(GRAPHS + scenario))
    return [int(word) for word in done.stdout.split()], row


def test_calls_in_a_chain_share_a_buffer_and_each_node_is_visited_once_at_most():
    (buffers, visited), row = in_graphs("chain(*range(300)); show(); show(b'nodes_visited')")
    assert (buffers, row["served"]) == (1, 300)
    assert visited <= 300


def test_branches_share_a_buffer_only_once_they_are_joined_even_under_one_stream_handle():
    scenario = """
def work():
    for output in range(8):
        after(2, 1)
        multiply(2, output)
        after(3, 2)
        driver.cuStreamDestroy_v2(c_void_p(2))
    show()
    after(1, 3)
    multiply(1, 8)
captured(work); show()"""
    shown, row = in_graphs(scenario)
    assert (shown, row["served"]) == ([8, 8], 9)


def test_graphs_share_a_buffer_only_if_all_its_calls_write_one_output():
    shown, _ = in_graphs(
        "for outputs_of_one in [(0,), (0, 0), (1,), (2, 3), (2,), (0, 4)]: chain(*outputs_of_one); show()"
    )
    assert shown == [1, 1, 2, 3, 4, 5]


def test_live_graphs_hold_a_bounded_amount_and_destroyed_ones_make_room():
    scenario = """
graphs = [chain(each) for each in range(40)]
show(b"bytes")
for graph in graphs: driver.cuGraphDestroy(graph)
for each in range(40): driver.cuGraphDestroy(chain(each))
client.classic("cublasDgemm_v2", dtype="f64", out="f64", compute="f64")
show()"""
    write_plan(stored_of(entry(PLAIN, Algo(55, splitk=20 * 1024 + 1, reduction=2))), Path("plan.json"))
    done, (row, _) = under_plan(client_of(GRAPHS + scenario))
    assert done.stdout.split() == [str(6 * 20 << 20), "0"]
    assert (row["served"], row["reason"]) == (6 + 40, "other live graphs hold too much scratch")
