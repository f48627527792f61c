"""The table that torch.profiler prints."""

import pytest

from explorer.model.errors import InputError
from explorer.model.workload import ReadOptions
from explorer.readers import formats
from tests.outside import ABSENT, SAMPLES

TITLES = "Name|Self CPU %|Self CPU|CPU total %|CPU total|CPU time avg|Self CUDA|Self CUDA %|CUDA total|CUDA time avg"
KERNEL = "gemmSN_NN_kernel<float, 256, 4, 2, 8, 5, 4>"


def printed(rows, total="3.500ms", more=()):
    """Return the table of rows of a name, the time on the CPU, the time on the GPU and the calls."""
    lines = [[*TITLES.split("|"), *(title for title, _ in more), "# of Calls"]]
    for name, cpu, gpu, calls in rows:
        lines.append([name, "1.00%", cpu, "1.00%", cpu, cpu, gpu, "1.00%", gpu, gpu, *(x for _, x in more), str(calls)])
    head, *body = ("".join(cell.rjust(14 if at else 55) + "  " for at, cell in enumerate(line)) for line in lines)
    rule = "-" * 55 + "  " + ("-" * 14 + "  ") * (len(lines[0]) - 1)
    return "\n".join([rule, head, rule, *body, rule, "Self CPU time total: 1.000ms", f"Self CUDA time total: {total}"])


ROWS = [
    ("forward", "20.000us", "0.000us", 1),
    ("forward", "0.000us", "3.600ms", 1),
    ("aten::bmm", "300.000us", "3.000ms", 12),
    (KERNEL, "0.000us", "3.000ms", 12),
    ("Memcpy DtoH (Device -> Pageable)", "0.000us", "500.000us", 2),
    ("cudaLaunchKernel", "90.000us", "0.000us", 12),
]


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "profile").write_text(text)
        return formats.read_kernels(tmp_path / "profile")

    return read


@pytest.mark.parametrize("more", [(), (("CPU Mem", "0 B"), ("CUDA Mem", "-1.50 MB"))])
def test_operators_ranges_and_copies_are_no_kernels(read, more):
    kernels = read("step 1 done\n" + printed(ROWS, more=more) + "\nbye\n")
    assert [(each.kernel, each.launches, each.total_us) for each in kernels.totals] == [(KERNEL, 12, 3000)]
    assert not any("row_limit" in note for note in kernels.notes)


def test_a_table_that_was_copied_from_a_web_page_reads_the_same(read):
    assert read(printed(ROWS).replace(" ", "\xa0")) == read(printed(ROWS))


def test_a_table_of_the_first_rows_says_what_share_it_has(read):
    assert "The rows have 50% of the GPU's time: row_limit=-1 prints the rest." in read(printed(ROWS, "7.000ms")).notes


def test_a_table_without_kernels_or_asked_for_shapes_says_what_to_do(read, tmp_path):
    with pytest.raises(InputError, match=r"lists no kernel: profile with ProfilerActivity\.CUDA"):
        read(printed(ROWS[2:3]))
    with pytest.raises(InputError, match=r"a table of torch\.profiler, which names kernels but no GEMM's sizes"):
        formats.read_shapes(tmp_path / "profile", ReadOptions())


@pytest.mark.skipif(not SAMPLES.is_dir(), reason=ABSENT)
def test_a_table_in_the_style_of_public_ones():
    totals = formats.read_kernels(SAMPLES / "cases" / "profiler-table.txt").totals
    assert (sum(each.launches for each in totals), sum(each.total_us for each in totals)) == (55, 5000)
