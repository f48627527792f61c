from dataclasses import replace

import pytest

from explorer import Problem
from explorer.candidates.algos.configurations import MAX_REFUSALS_IN_A_ROW, bases, listing
from explorer.candidates.algos.faults import known_fault
from explorer.candidates.algos.tiles import tiling
from explorer.model.algo import Algo, Family
from tests.fakes.worker import FAKE

TILES = ((15, (64, 64)), (20, (128, 128)), (23, (128, 256)))
BF16 = Problem(4096, 128, 4096, dtype="bf16", layout="TN")


def version(text, **more):
    return replace(FAKE, cublaslt_version=text, **more)


def test_tiles_and_waves_are_counted():
    assert tiling(Problem(130, 64, 8, 70), (128, 64), 132) == (140, 2, 130 / 256, 140 / 264)


def test_the_tile_that_fills_one_wave_comes_first():
    assert bases(BF16, Family(66, TILES), 132)[0][1].tile == 15
    assert bases(replace(BF16, n=4096), Family(66, TILES), 132)[0][1].tile == 23


def test_k_is_split_only_where_sms_are_idle_and_always_in_the_compute_type():
    family = Family(66, TILES, split_k=True, reductions=7)
    assert {algo.splitk for _, algo in bases(replace(BF16, n=8192), family, 132)} == {1}
    best = bases(Problem(48, 8, 5120, dtype="bf16"), family, 132)[0][1]
    assert (best.splitk > 4, best.reduction) == (True, 2)


def test_a_small_family_is_listed_whole_and_once():
    found = listing(BF16, Family(55, TILES, (31,), swizzles=2), FAKE, lambda algo: True, cap=32)
    assert sorted(found.algos) == [Algo(55, tile, swizzle=x, stages=31) for tile in (15, 20, 23) for x in (0, 1)]
    assert not found.capped


def test_a_cap_is_spread_over_tiles_and_stated():
    found = listing(BF16, Family(66, TILES, custom_options=8), FAKE, lambda algo: algo.cluster > 0, cap=3)
    assert (sorted(algo.tile for algo in found.algos), found.capped) == ([15, 20, 23], True)


def test_a_family_with_nothing_valid_is_given_up():
    asked = []
    family = Family(67, tuple((tile, (64, 64)) for tile in range(600)), custom_options=152)
    assert listing(BF16, family, FAKE, asked.append, cap=8) == ([], False)
    assert len(asked) == MAX_REFUSALS_IN_A_ROW + 1


@pytest.mark.parametrize(
    ("k", "split", "library", "faulty"),
    [
        (4097, 4, "13.1.0", True),
        (4096, 4, "13.1.0", False),
        (4100, 3, "13.1.0", False),
        (4097, 4, "12.6.2", False),
        (4097, 4, "13.11.0", False),
    ],
)
def test_the_split_k_fault_is_known_by_its_condition_and_version(k, split, library, faulty):
    assert bool(known_fault(replace(BF16, k=k), Algo(66, splitk=split), version(library))) == faulty
    assert not known_fault(replace(BF16, k=k), Algo(21, splitk=split), version(library))


@pytest.mark.parametrize(
    ("library", "faulty"),
    [("12.8.4", True), ("12.8.5", False), ("13.1.0", True), ("13.1.1", False), ("13.2.1", True), ("13.11.0", False)],
)
def test_a_fault_is_gone_from_the_patch_that_mends_it(library, faulty):
    assert bool(known_fault(replace(BF16, lda=2**30 + 8), Algo(66), version(library))) == faulty


@pytest.mark.parametrize(
    ("problem", "algo", "faulty", "sound"),
    [
        (BF16, Algo(66), ("10.0", "13.1.0"), [("9.0", "13.1.0"), ("10.0", "13.1.1"), ("12.0", "12.8.4")]),
        (Problem(64, 8, 64, 9, stride_a=0), None, ("12.1", "13.11.0"), [("9.0", "13.1.0"), ("12.0", "12.9.1")]),
        (Problem(64, 8, 64, 9, stride_b=64), Algo(21), ("12.0", "13.1.0"), [("10.0", "13.4.0")]),
        (replace(BF16, out_dtype="f32", compute="tf32"), None, ("8.0", "13.5.1"), [("8.0", "13.6.0")]),
        (Problem(8, 8, 8, dtype="i8", epilogue="relu"), Algo(21), ("10.3", "13.5.1"), [("9.0", "13.1.0")]),
    ],
)
def test_a_fault_is_known_on_its_own_gpus_and_releases(problem, algo, faulty, sound):
    found = [known_fault(problem, algo, version(x, compute_capability=gpu)) for gpu, x in (faulty, *sound)]
    assert [bool(each) for each in found] == [True] + [False] * len(sound)


def test_ordinary_problems_meet_none_of_the_faults_of_every_algo():
    gpus = [version("13.1.0", compute_capability=each) for each in ("10.0", "12.0")]
    problems = [Problem(64, 8, 64, 9), replace(BF16, out_dtype="f32"), Problem(4096, 8, 4096, 9, stride_a=0)]
    assert not any(known_fault(problem, None, gpu) for problem in problems for gpu in gpus)
    assert not known_fault(BF16, Algo(66, cluster=6), version("13.11.0", mps=True, compute_capability="10.0"))


def test_large_clusters_are_avoided_under_mps_only():
    four, two = Algo(66, cluster=6), Algo(66, cluster=3)
    shared = version("13.1.0", mps=True)
    assert [bool(known_fault(BF16, *each)) for each in [(four, shared), (two, shared), (four, FAKE)]] == [
        True,
        False,
        False,
    ]
