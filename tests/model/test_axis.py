import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from explorer import InputError, parse_axis
from explorer.model.axis import format_axis


@pytest.mark.parametrize(
    ("axis", "values"),
    [
        ("64", (64,)),
        ("20, 5,10,5", (5, 10, 20)),
        ("1:4", (1, 2, 3, 4)),
        ("8:33:8", (8, 16, 24, 32)),
        ("1:1e6:x10", (1, 10, 100, 1000, 10_000, 100_000, 1_000_000)),
        ("1:8:x1.5", (1, 2, 3, 5, 8)),
        ("1:3,2:16:x2,1.5e3", (1, 2, 3, 4, 8, 16, 1500)),
        (7, (7,)),
        ([3, "1:2"], (1, 2, 3)),
        (range(2, 9, 3), (2, 5, 8)),
    ],
)
def test_an_axis_gives_its_values_ascending_and_distinct(axis, values):
    assert parse_axis(axis) == values


@pytest.mark.parametrize(
    ("axis", "why"),
    [
        ("", "is not a size"),
        ("5,", "is not a size"),
        ("-1", "is not a size"),
        ("4k", "is not a size"),
        ([], "it is empty"),
        ("0", "values start at 1"),
        ("2.5", "not a whole number"),
        ("9:1", "runs backwards"),
        ("1:9:0", "step must be at least 1"),
        ("1:9:x1", "factor is at least"),
        ("1:2:3:4", "FIRST:LAST:STEP"),
        ("10,000", "write 10000 and not 10,000"),
        ("1e30", "too large"),
        ("1:1e15", "limit is 5,000,000"),
    ],
)
def test_a_bad_axis_is_refused_with_the_reason(axis, why):
    with pytest.raises(InputError, match=why):
        parse_axis(axis)


def test_sizes_in_bytes_take_binary_units_only():
    assert parse_axis("0,1.5KiB,32mib", least=0, units=True) == (0, 1536, 32 << 20)
    with pytest.raises(InputError, match="ambiguous"):
        parse_axis("32MB", units=True)


def test_even_stretches_are_written_as_ranges():
    assert format_axis([1, 2, 3, 4, 8, 16, 24, 32, 100]) == "1:4,8:32:8,100"


@settings(deadline=None)
@given(st.sets(st.integers(1, 40) | st.integers(1, 2**62), min_size=1).map(sorted))
def test_a_formatted_axis_reads_back_the_same(values):
    assert list(parse_axis(format_axis(values))) == values


@settings(deadline=None, max_examples=300)
@given(
    st.text(max_size=8) | st.lists(st.sampled_from([*"019:,x.-_ ×²", "e99", "1e18", "nan"]), max_size=7).map("".join)
)
def test_any_text_is_an_axis_or_an_input_error(text):
    try:
        values = parse_axis(text)
    except InputError:
        return
    assert values[0] >= 1
    assert list(values) == sorted(set(values))
