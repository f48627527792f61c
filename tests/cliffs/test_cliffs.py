import pytest

from explorer.model.grid import Axis, Grid
from explorer.model.measurements import WRONG, Check, Launch, Peak, Trace
from explorer.model.run import Key
from explorer.model.spec import Spec
from tests.made import analysis, line, rows


def two_kernels(batch):
    return "a" if batch <= 100 else "b"


def test_regions_are_consecutive_points_with_one_signature():
    found = analysis(line("1:9"), lambda x: "aaabbaaac"[x - 1], lambda x: 5)
    assert rows(found.regions, "first", "last", "kernel") == [(1, 3, "a"), (4, 5, "b"), (6, 8, "a"), (9, 9, "c")]
    assert rows(found.switches, "batch", "kernel_before", "kernel_after", "exact") == [
        (4, "a", "b", True),
        (6, "b", "a", True),
        (9, "a", "c", True),
    ]


def test_a_switch_on_a_sparse_axis_is_bracketed():
    found = analysis(line("64,128"), two_kernels, lambda x: x)
    assert rows(found.switches, "before", "after", "exact", "verdict") == [(64, 128, False, "harmless")]


def test_a_gap_is_no_switch_and_a_switch_across_one_is_bracketed():
    found = analysis(line("1:6"), lambda x: ["a", None, "a", None, "b", "b"][x - 1], lambda x: 5)
    assert rows(found.switches, "before", "after", "exact") == [(3, 5, False)]
    assert found.quality.warnings == ("No kernel at 2 points (refused).",)


def test_a_run_without_any_kernel_has_empty_tables():
    found = analysis(line("1:6"), lambda x: None, lambda x: None)
    assert [len(each) for each in (found.regions, found.switches, found.bands, found.findings)] == [0, 0, 0, 0]


@pytest.mark.parametrize(
    ("us_after", "noise", "verdict"),
    [
        (20, 0.001, "cliff"),
        (11.2, 0.001, "cliff"),
        (11.05, 0.001, "harmless"),  # 10.5% more time, but for 1% more work
        (9.5, 0.001, "harmless"),
        (9, 0.001, "cliff"),
        (12, 0.05, "unclear"),
        (None, 0.001, "not timed"),
    ],
)
def test_a_cliff_is_a_jump_beyond_work_threshold_and_noise(us_after, noise, verdict):
    found = analysis(line("100,101"), two_kernels, {100: 10, 101: us_after}.get, noise)
    assert list(found.switches["verdict"]) == [verdict]


def test_the_threshold_can_be_raised():
    found = analysis(line("100,101"), two_kernels, {100: 10, 101: 14}.get, threshold=50)
    assert rows(found.switches, "verdict", "ratio") == [("harmless", 1.4)]


def test_flat_time_at_small_sizes_is_no_cliff():
    found = analysis(line("1:4"), lambda x: "abbc"[x - 1], lambda x: 2.3)
    assert list(found.switches["verdict"]) == ["harmless", "harmless"]
    assert found.findings == []


def test_a_jump_without_a_switch_is_a_step():
    found = analysis(line("130:135"), lambda x: "nvjet_tst_64x8_64x16_1x1_v_bz_TNT", lambda x: 10 if x <= 132 else 20)
    assert rows(found.switches, "batch", "verdict", "ratio", "cause") == [(133, "step", 2, "new wave")]


def test_cliffs_come_worst_first():
    found = analysis(line("100:103"), lambda x: "abcd"[x - 100], lambda x: [10, 15, 5, 10][x - 100])
    assert list(found.cliffs["batch"]) == [102, 103, 101]


def test_a_map_has_switches_along_each_axis_but_not_from_one_line_to_the_next():
    spec = Spec("shape", (Grid({"k": 8}, (Axis("m", (1, 2)), Axis("n", (1, 2, 3)))),))
    found = analysis(spec, lambda m, n: "b" if (m, n) == (1, 3) else "a", lambda m, n: 5)
    assert rows(found.switches, "axis", "m", "n") == [("m", 2, 3), ("n", 1, 3)]


def test_the_floor_is_the_slower_of_memory_and_arithmetic():
    found = analysis(line("1,1000", "k", m=1000, n=1000), lambda k: "a", lambda k: 400)
    found.run.peaks = {"memory": Peak("memory", 1e12), "f32": Peak("f32", 1e13)}
    assert list(found.points["floor_us"]) == pytest.approx([4.008, 200])
    assert list(found.points["bound"]) == ["memory", "f32"]


def test_a_wrong_result_marks_every_point_of_its_signature():
    found = analysis(line("99:102"), two_kernels, lambda x: 5)
    found.run.checks[Key(0, 3)] = Check(status=WRONG, reason="not written")
    assert list(found.points["status"]) == ["ok", "ok", "wrong", "wrong"]
    assert found.quality.faults == ("Wrong result at 8×8×8 f32 NN batch 102: not written.",)


def test_a_trace_that_differs_from_the_probe_or_is_empty_is_a_fault():
    found = analysis(line("1:3"), lambda x: "a", lambda x: 5)
    a, b = ((Launch(name, (1, 1, 1), (32, 1, 1), 0, 0),) for name in "ab")
    found.run.traces = {Key(0, 0): Trace(a, a), Key(0, 1): Trace(b, a), Key(0, 2): Trace((), ())}
    assert (found.quality.traced, found.quality.confirmed, len(found.quality.faults)) == (3, 1, 2)
