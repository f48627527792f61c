import statistics

import pytest

from explorer.candidates.algos.search import AlgoSearch
from explorer.candidates.pruner import Pruner
from explorer.model.algo import Algo
from explorer.model.rules import Rules
from explorer.tune.choose import finalists
from tests.outside import ABSENT
from tests.spaces import FOLDER, RecordedSpace

pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason=ABSENT)


def search(space, **rules):
    pruner = Pruner(space, space.problem, Rules(**rules), space.retimed[space.suggested[0]])
    AlgoSearch(pruner).run()
    return pruner


def test_the_search_comes_within_1_5_percent_of_the_best_with_300_candidates():
    gaps = []
    for path in sorted(FOLDER.glob("*.csv.gz")):
        space = RecordedSpace(path)
        retimed = finalists(pruner := search(space), pruner.ranked(Algo))
        assert space.screened <= 300
        assert len(retimed) <= 16
        gaps.append(min(space.retimed.get(algo, float("inf")) for algo in retimed) / min(space.retimed.values()) - 1)
    assert len(gaps) == 13
    assert statistics.mean(gaps) < 0.015


def test_without_split_k_none_is_tried():
    pruner = search(RecordedSpace(FOLDER / "bf16_tn_4096x16x4096_b1.csv.gz"), split_k=False)
    assert {algo.splitk for algo in pruner.times} == {1}


def test_an_exhaustive_search_tries_all_that_is_recorded():
    space = RecordedSpace(FOLDER / "f32_nn_10x10x10_b11849.csv.gz")
    assert set(search(space, exhaustive=True).times) == set(space.retimed)
