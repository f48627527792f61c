"""Where an eager call gets its scratch, on the fakes."""

from pathlib import Path

import pytest

from explorer.model.algo import Algo
from explorer.plans.file import write_plan
from tests.fakes.arrays import entry, stored_of
from tests.native.programs import PLAIN, client_of, fake_calls, under_plan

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


@pytest.mark.parametrize(("kib", "held"), [(4096, (0, 1)), (4097, (1, 0))])
def test_only_a_small_need_is_kept(kib, held):
    assert calls("call(100)", kib) == [held]
