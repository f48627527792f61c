from tests.made import analysis, line, rows


def bursts(batch):
    return "slow" if (201 <= batch <= 280 or 601 <= batch <= 680) and (batch - 1) % 8 < 4 else "fast"


def test_bursts_with_one_period_and_the_same_kernels_are_one_finding():
    found = analysis(line("1:1000"), bursts, lambda x: 20 if bursts(x) == "slow" else 10)
    assert rows(found.bands, "first", "last", "period", "switches") == [(201, 277, 8, 20), (601, 677, 8, 20)]
    [finding] = found.findings
    assert (finding.kind, finding.spans, finding.repeats) == ("band", ((201, 277), (601, 677)), 40)


def test_odd_and_even_sizes_are_one_band_of_period_2_though_the_kernels_change_along_it():
    def kernel(n):
        return "align1" if n % 2 else "tiny" if n == 2 else "narrow" if n <= 8 else "wide" if n <= 16 else "wider"

    found = analysis(line("2:20", "n"), kernel, lambda n: 27 if n % 2 else 19)
    assert [(each.kind, each.period, each.spans, each.repeats) for each in found.findings] == [
        ("band", 2, ((2, 20),), 18)
    ]


def test_the_period_is_in_the_unit_of_the_axis():
    found = analysis(line("8:256:8", "m"), lambda m: "ab"[m % 16 == 0], lambda m: 5)
    assert list(found.bands["period"]) == [16]


def test_short_regions_that_never_come_back_are_no_band():
    found = analysis(line("1:40"), lambda x: f"kernel{x // 3}", lambda x: 5)
    assert (len(found.switches), len(found.bands)) == (13, 0)


def test_a_far_deeper_cliff_inside_a_band_is_told_on_its_own():
    found = analysis(line("1:400"), bursts, lambda x: 10 if bursts(x) == "fast" else 90 if 241 <= x <= 244 else 20)
    assert [each.kind for each in found.findings] == ["cliff", "cliff", "band"]
    assert {each.worst["after"] for each in found.findings[:2]} == {241, 245}
