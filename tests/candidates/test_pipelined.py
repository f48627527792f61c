from dataclasses import replace

import pytest

import explorer
from explorer import Problem
from explorer.candidates.kinds import MisfitError, fits, kind_named, program_of
from explorer.candidates.pipelined.kinds import Emulated, Unaligned
from explorer.candidates.pruner import DryRun, Pruner
from explorer.candidates.spans import guards_over
from explorer.cli.main import run
from explorer.model.rules import Rules
from explorer.model.span import Span
from explorer.native.encoding import kernels_of
from tests.fakes.tuning import FakeTuningDevice
from tests.fakes.worker import FAKE, TARGET

LAYER, PACKED = Problem(768, 4096, 3072, layout="TN"), Emulated("B", 2, 192, 4, packs=True)
ODD = Problem(1829, 1892, 496, 16, "f16")


def first_round(name, problem, capability="9.0"):
    device = FakeTuningDevice()
    device.environment = replace(FAKE, compute_capability=capability)
    dry_run = DryRun(Pruner(device, problem, Rules(), default_us=1000))
    kind_named(name).search(dry_run)
    return [trial.candidate for trial in dry_run.trials]


@pytest.fixture
def at_the_f32_roofline(monkeypatch, in_tmp_path):
    device = FakeTuningDevice().install(monkeypatch)
    device.us = lambda problem: problem.flops / 6e7 - 0.01
    device.shares = dict.fromkeys(device.shares, 1)
    device.pipelined = 0.5


def test_a_search_begins_with_the_tile_that_fills_one_wave():
    assert first_round("emulated", LAYER)[0] == PACKED


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("emulated", replace(LAYER, compute="f32-pedantic")),
        ("emulated", replace(LAYER, compute="tf32")),
        ("emulated", Problem(768, 4096, 3072, dtype="f64")),
        ("unaligned", Problem(768, 4096, 3072, dtype="bf16")),
    ],
)
def test_what_the_library_does_well_or_must_do_itself_is_left_to_it(name, problem):
    assert first_round(name, problem) == []


def test_a_deep_k_is_also_split_into_short_waves_and_that_setting_is_carried_along_an_axis():
    tried = first_round("unaligned", Problem(896, 2776, 151_665, dtype="bf16"))
    coarse, fine = ([each for each in tried if (each.splits > 8) == is_fine] for is_fine in (False, True))
    finest = max(fine, key=lambda each: each.splits)
    assert kind_named("unaligned").carried([*coarse, *fine]) == [*coarse[:3], finest]


def test_no_plan_can_make_it_serve_a_pedantic_call():
    assert (fits(LAYER, PACKED), fits(replace(LAYER, compute="f32-pedantic"), PACKED)) == (True, False)


@pytest.mark.usefixtures("at_the_f32_roofline")
def test_a_call_at_its_f32_roofline_is_still_searched_unless_emulation_is_off():
    assert explorer.tune_plan(shape="4096x4096x4096").table["label"][0].startswith("f32 as bf16 parts")
    assert run(["tune", "--shape", "4096x4096x4096", "--no-emulation", "--out", "plain.json"]) == 0
    assert explorer.load_plan("plain.json").table["reason"].tolist() == ["the default call is at the ideal"]


def test_of_equal_finalists_the_one_without_scratch_wins(at_the_f32_roofline):
    assert not explorer.tune_plan(shape="4096x4096x4096").stored.entries[0].pick.candidate.packs


@pytest.mark.parametrize("axis", ["m", "n", "k", "batch"])
def test_one_binary_serves_every_aligned_size(axis):
    problems = [replace(LAYER, **{axis: size}) for size in (4, 768, 5000)]
    assert len({program_of(TARGET, each, PACKED).template for each in problems}) == 1


def test_odd_sizes_need_no_scratch_and_one_guard_for_a_range():
    setting = Unaligned("A", 2, 128, 3)
    guards = guards_over(TARGET, ODD, setting, Span("n", 1, 100_000))
    assert (len(guards), len(kernels_of(guards)), guards[0].program.scratch) == (1, 1, 0)


@pytest.mark.parametrize("capability", ["8.0", "8.6", "10.0"])
def test_other_gpus_get_mma_sync_for_odd_sizes_and_no_emulation(capability):
    target = replace(FAKE, compute_capability=capability).target
    kernel = program_of(target, ODD, first_round("unaligned", ODD, capability)[0]).launches[-1].kernel
    assert (kernel.is_architecture_specific, "Instruction = void" in kernel.definition) == (False, True)
    with pytest.raises(MisfitError, match="has no code for"):
        program_of(target, LAYER, PACKED)
