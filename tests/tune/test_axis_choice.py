"""The choice of sizes and ranges, on the times that an H100 gave along two axes.

`tokens` is 4096×n×4096 bf16 TN up to n 512, and `batch` is 10×10×10 f32 up to batch 10⁶. A way is its text, and the
default call's is empty. `tuned` has the ranges that were proven from them.
"""

import json
import math
import random
from itertools import pairwise

import pytest

from explorer.model.span import Span
from explorer.tune.axis.ranges import ranges_of
from explorer.tune.axis.sizes import MAX_TIMED, lattice, size_to_search, sizes_in_gaps, sizes_to_time, switch_sides
from explorer.tune.axis.times import AxisTimes
from tests.paths import ROOT

MIN_GAIN = 0.02


def recorded(name):
    data = json.loads((ROOT / "tests/data/axis-times" / f"{name}.json").read_text())
    us = {int(size): {choice or None: x or math.inf for choice, x in own.items()} for size, own in data["us"].items()}
    ideal_us = {int(size): each for size, each in data["ideal_us"].items()}
    times = AxisTimes(Span(**data["span"]), data["starts"], data["kernels"], us, ideal_us, {}, set(data["searched"]))
    return times, data["tuned"]


@pytest.mark.parametrize("name", ["tokens", "batch"])
def test_the_times_alone_give_the_ranges_that_were_tuned(name):
    times, tuned = recorded(name)
    ranges = ranges_of(times, MIN_GAIN)
    assert [[first, last, choice is not None] for first, last, choice in ranges] == tuned
    assert (ranges[0].first, ranges[-1].last) == (times.span.first, times.span.last)
    assert all(x.last + 1 == y.first for x, y in pairwise(ranges))
    assert (sizes_to_time(times, MIN_GAIN), len(times.us) < MAX_TIMED) == ([], True)
    times.us = dict(random.Random(0).sample(list(times.us.items()), len(times.us)))
    assert ranges_of(times, MIN_GAIN) == ranges


@pytest.mark.parametrize("name", ["tokens", "batch"])
def test_a_pick_is_timed_at_its_ends_and_loses_at_no_timed_size(name):
    times, _ = recorded(name)
    for first, last, choice in (each for each in ranges_of(times, MIN_GAIN) if each.choice):
        assert {first, last} <= times.us.keys()
        inside = [us for size, us in times.us.items() if first <= size <= last]
        assert all(us[choice] <= 1.01 * us[None] for us in inside)
        assert any(us[None] > (1 + MIN_GAIN) * us[choice] for us in inside)


def test_all_of_a_few_switches_are_timed_and_a_sample_of_a_burst():
    tokens, batch = (recorded(name)[0] for name in ("tokens", "batch"))
    assert set(switch_sides(tokens)) == {1, *(size for start in tokens.starts[1:] for size in (start - 1, start))}
    assert len(batch.starts) > 750
    assert {2097, 2098, 4884, 4885} <= set(switch_sides(batch))
    assert len(switch_sides(batch)) < 140


def test_with_the_lattice_alone_it_asks_for_more_sizes_and_takes_no_risk():
    times, _ = recorded("tokens")
    whole = dict(times.us)
    times.us = {size: whole[size] for size in lattice(times.span)}
    assert len(sizes_to_time(times, MIN_GAIN)) > 5
    for first, last, choice in (each for each in ranges_of(times, MIN_GAIN) if each.choice):
        assert all(
            us[choice] <= 1.03 * us[None] for size, us in whole.items() if first <= size <= last and choice in us
        )


def test_a_larger_least_gain_leaves_more_to_the_default():
    times, _ = recorded("tokens")
    served = [sum(x.last - x.first + 1 for x in ranges_of(times, gain) if x.choice) for gain in (0.02, 0.15, 0.6)]
    assert served[0] > served[1] > served[2] == 0


def test_the_first_search_is_where_the_card_is_full_and_the_next_where_its_winner_loses():
    times, _ = recorded("batch")
    assert size_to_search(times) is None
    times.searched = set()
    assert 100 <= times.us[size_to_search(times)][None] < 130
    times, _ = recorded("tokens")
    times.searched = {512}
    for us in times.us.values():
        for choice in [choice for choice in us if choice and choice not in times.us[512]]:
            del us[choice]
    assert 128 < size_to_search(times) < 512 / 1.1


def test_a_large_gain_is_not_passed_up_for_a_default_kernel_that_was_never_timed():
    def times_at(size):
        return {None: 2.0 * size, "ours": 0.5 * size}

    times = AxisTimes(Span("n", 1000, 2000), [1000, 1100, 1400, 1450], list("abab"))
    times.us |= {size: times_at(size) for size in (1000, 1280, 1536, 2000)}
    assert [each.choice for each in ranges_of(times, MIN_GAIN)] == ["ours", None, "ours"]
    assert sizes_in_gaps(times, MIN_GAIN, large_gain=5) == []
    assert sizes_in_gaps(times, MIN_GAIN, large_gain=1.3) == [1100]
    times.us[1100] = times_at(1100)
    assert ranges_of(times, MIN_GAIN) == [(1000, 2000, "ours")]
