import pytest
from hypothesis import given
from hypothesis import strategies as st

from explorer.gpu.measure.replays import MAX_CALLS, SHORT_TARGET_US, TARGET_US, Rotation
from explorer.model.environment import Environment

MB = 10**6
FAST = Environment("card", l2_bytes=50 * MB, memory_bus_bits=5120, max_memory_mhz=2500)  # 3.2 TB/s
SLOW = Environment("card", l2_bytes=50 * MB, memory_bus_bits=192, max_memory_mhz=6250)  # 0.3 TB/s


@pytest.mark.parametrize(
    ("card", "cache", "size", "us", "calls", "flush"),
    [
        (FAST, "cold", 12.5 * MB, 5, 80, False),
        (FAST, "cold", 12.5 * MB, 15, 30, False),
        (FAST, "cold", 12.5 * MB, 30, 10, False),
        (FAST, "cold", 12.5 * MB, 60, 5, True),
        (SLOW, "cold", 12.5 * MB, 60, 10, False),  # here the memory sets the pace
        (SLOW, "cold", 12.5 * MB, 205, 10, False),
        (Environment("card", l2_bytes=50 * MB), "cold", 12.5 * MB, 500, 4, True),
        (FAST, "cold", 1000, 3, 128, True),
        (FAST, "cold", 4000 * MB, 3000, 1, False),
        (FAST, "hot", 1000, 60, 7, False),
    ],
)
def test_only_a_call_far_below_the_memorys_rate_gets_part_of_a_turn(card, cache, size, us, calls, flush):
    rotation = Rotation.of(size, cache, card)
    assert (rotation.calls(us), rotation.needs_flush(calls)) == (calls, flush)


@given(st.sampled_from([FAST, SLOW]), st.integers(12, 10**10), st.floats(1, 1e5))
def test_a_replay_is_long_enough_and_no_cold_call_finds_its_operands_in_the_l2(card, size, us):
    rotation = Rotation.of(size, "cold", card)
    calls = rotation.calls(us)
    assert calls <= MAX_CALLS
    least_us = SHORT_TARGET_US if us > rotation.slow_us and not rotation.is_too_short else TARGET_US
    assert calls * us >= least_us - 1e-9 or calls + rotation.sets > MAX_CALLS
    stream, last_use = [], {}
    for _ in range(2):
        stream += ["flush"] * rotation.needs_flush(calls) + [i % rotation.sets for i in range(calls)]
    for now, used in enumerate(stream):
        if used == "flush":
            last_use.clear()
        else:
            assert used not in last_use or (now - last_use[used]) * size >= 2.5 * card.l2_bytes
            last_use[used] = now
