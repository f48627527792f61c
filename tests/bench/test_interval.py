"""The interval and the verdict on simulated runs, stopped as `bench` stops them."""

import numpy as np
import pytest

from explorer.bench.interval import interval, is_clear

TRIALS, RUNS = 1000, 10
NOISES = {
    "normal": lambda rng, count: np.exp(rng.normal(0, 1, count) / 3),
    "skewed": lambda rng, count: np.exp(rng.exponential(1, count) / 3),
    "drifting": lambda rng, count: np.exp(rng.normal(0, 1, count) / 3 + np.arange(count) / 10),
}


def stopped(rng, truth, noise, spread):
    factors, pairs = iter(NOISES[noise](rng, 2 * RUNS) ** (3 * spread)), []
    while len(pairs) < RUNS and not is_clear(pairs):
        without, planned = (next(factors), next(factors))[:: 1 if len(pairs) % 2 else -1]
        pairs.append((truth * without, planned))
    return interval(pairs), len(pairs)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("truth", "spread"), [(1, 0.004), (1, 0.19), (1.05, 0.02), (0.8, 0.1), (2, 0.05)])
def test_the_interval_holds_the_true_ratio_in_90_to_99_percent_of_trials(truth, spread, noise):
    rng = np.random.default_rng(0)
    found = [stopped(rng, truth, noise, spread)[0] for _ in range(TRIALS)]
    assert 0.90 <= sum(each.low <= truth <= each.high for each in found) / TRIALS <= 0.99
    if truth == 1:
        assert sum(each.verdict in ("faster", "slower") for each in found) / TRIALS < 0.05


def test_a_clear_gain_takes_three_pairs_and_noise_takes_all():
    rng = np.random.default_rng(0)
    (clear, few), (noisy, many) = stopped(rng, 2, "normal", 0.01), stopped(rng, 1, "normal", 0.19)
    assert (clear.verdict, few, noisy.verdict, many) == ("faster", 3, "unclear", RUNS)


def test_the_interval_is_students():
    found = interval([(np.exp(x), 1) for x in (0.1, 0.2, 0.3)], level=0.95)  # t is 4.303 at 2 degrees of freedom
    assert np.log(found) == pytest.approx([0.2, 0.2 - 0.4303 / 3**0.5, 0.2 + 0.4303 / 3**0.5], abs=1e-4)


@pytest.mark.parametrize(("ratio", "verdict"), [(1.1, "faster"), (1.005, "same"), (0.9, "slower")])
def test_equal_pairs_give_their_ratio(ratio, verdict):
    assert interval([(ratio, 1)] * 3).verdict == verdict


def test_runs_that_can_be_counted_in_two_ways_are_clear_only_if_both_agree():
    slower, faster = ([(1, planned * noise) for noise in (1, 1.001, 0.999)] for planned in (1.5, 0.6))
    assert (interval(slower).verdict, interval(slower, slower).verdict) == ("slower", "slower")
    assert (interval(slower, faster).verdict, is_clear(slower, faster)) == ("unclear", False)
