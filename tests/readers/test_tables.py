import gzip
import io
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from explorer.cliffs.workload import shapes_table
from explorer.model.algo import Algo
from explorer.model.errors import InputError
from explorer.model.problem import LAYOUTS, Problem
from explorer.model.workload import ReadOptions, Use, merged
from explorer.readers import formats
from explorer.readers.tables import sheets
from explorer.report.tables import write_csv
from tests.outside import ABSENT, SAMPLES

PUBLIC = SAMPLES / "public"
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=60)
CLEAN = "m,n,k,batch,dtype,layout,count\n4096,16,1024,2,bf16,TN,3\n8,9,10,1,f32,NN,1\n"
USES = [Use(Problem(4096, 16, 1024, 2, "bf16", "TN"), 3), Use(Problem(8, 9, 10))]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "shapes"

    def read(data, convention="blas"):
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return formats.read_shapes(path, ReadOptions(convention))

    return read


def workbook(**contents):
    book, file = Workbook(), io.BytesIO()
    for name, rows in contents.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def as_csv(uses):
    write_csv(shapes_table(uses), file := io.StringIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        *(CLEAN.replace(",", separator) for separator in (",", ";", "\t", " , ", "   ", " | ")),
        "\ufeff" + CLEAN.upper().replace("\n", "\r\n"),
        "Shapes, v2; final\n\n" + CLEAN.replace("\n", "\n,,,\n\n") + "Total,25,1034,3,,,4\n",
        CLEAN.replace("4096", "4096.0").replace("bf16", "torch.bfloat16").rstrip(),
        CLEAN.replace(",", ";").replace("4096", "4.096").replace("1024", "1.024,0"),
        CLEAN.replace("4096", "4\u00a0096"),
        "Calls,K,transB,B,N,Data type,M (rows),trans_a\n3,1024,false,2,16,BF16,4096,True\n1,10,N,,9,fp32,8,0\n",
        "MxKxN,batch_size,dtype,layout,count\n4096x1024x16,2,bf16,tn,3\n8 × 10 × 9,1,f32,NN,1\n",
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
    ids=lambda _: "",
)
def test_tables_as_people_save_them_give_the_same_problems(read, data):
    assert read(data).uses == USES


@pytest.mark.parametrize(
    ("data", "why"),
    [
        ("m;n;k\n1;2;3\n\n4.096;2;3\n", "row 4: m is '4.096', which may be 4096 or 4.096"),
        ('m,n,k\n"4,096",2,3\n', "row 2: m is '4,096', which may be"),
        ("m,n,k\n4,096,2,3\n", "row 2: it has 4 cells, but the header has 3"),
        ("m,n,k,bias\n1,2,3,\n1,536,2,3,\n", "row 3: it has 5 cells"),
        ("m,n,k,B,batch\n1,2,3,4,5\n", r"row 1: columns 4 \(B\) and 5 \(batch\) both give batch"),
        ("m,n,k\n1,two,3\n", "row 2: n is 'two', which is not a number"),
        ("m,n,k\n1,2,3.5\n", "not a whole number"),
        ("m,n,k,batch\n1,2,3,NaN\n", "row 2: batch is 'NaN'"),
        ("m,n,k\n1,0,3\n", "row 2: n is 0"),
        ("m,n,k\n1,,3\n", "row 2: n is missing"),
        ("m,n,k,dtype\n1,2,3,f23\n", "row 2: unknown data type"),
        ("m,n,k,layout,transa\n1,2,3,NN,T\n", "the transposes say TN"),
        ("m,n,depth\n1,2,3\n", "row 1: the header has no column k"),
        ("m,n,k\n", "no shapes"),
        (CLEAN[:-12], "row 3: the file is cut off"),
        ('m,n,k,name\n1,2,3,"a', "cut off"),
        (CLEAN.encode("utf-16"), "save it as CSV UTF-8"),
        ("city,size\nOslo,3\n", "none of the kinds"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_row_and_cause(read, data, why):
    with pytest.raises(InputError, match=f"shapes: .*{why}"):
        read(data)


def test_every_row_left_out_is_in_a_note(read):
    shapes = read("Title\nm,n,k,count\n1,2,3,1\n# old,2,3,1\n4,5,6,0\nDecode\n1,2,3,2\n\nW,H,C\n7,7,3\n")
    assert shapes.uses == [Use(Problem(1, 2, 3), 3)]
    left_out = {note.removeprefix("Left out ").partition(":")[0] for note in shapes.notes if "Left out" in note}
    assert left_out == {"row 1", "row 4", "row 5", "row 6", "rows 9 to 10"}


def test_the_torch_convention_swaps_the_operands(read):
    shapes = read("M,K,N,transB,lda,Bias\n16,1024,4096,T,2048,4096\n", "torch")
    assert shapes.uses == [Use(Problem(4096, 16, 1024, layout="TN", ldb=2048, epilogue="bias"))]
    assert "torch convention" in shapes.notes[0]


def test_every_sheet_of_a_workbook_is_read(read):
    first, second = [["Title"], [], [None, "M", "N", "K", "beta"], [None, 1, 2.0, "3", 1.125]], [["shape"], ["4x5x6"]]
    shapes = read(workbook(one=first, about=[["Hello"]], two=second))
    assert shapes.uses == [Use(Problem(1, 2, 3, beta=1.125)), Use(Problem(4, 5, 6))]
    assert any("row 1 of sheet 'about'" in note for note in shapes.notes)


def test_a_broken_workbook_is_refused(read):
    data = workbook(one=[["m", "n", "k"], ["=1+1"] * 3])
    with pytest.raises(InputError, match=r"sheet 'one', row 2: .* formula with no saved value"):
        read(data)
    with pytest.raises(InputError, match="cut off or damaged"):
        read(data[:-100])


def test_the_size_limit_counts_what_is_unpacked(read):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/workbook.xml", bytes(sheets.MOST_BYTES + 1))
    with pytest.raises(InputError, match="larger unpacked than 32 MiB"):
        read(file.getvalue())
    with pytest.raises(InputError, match="200,000 rows"):
        read("m,n,k\n" + "1,2,3\n" * sheets.MOST_ROWS)


@pytest.mark.skipif(not PUBLIC.is_dir(), reason=ABSENT)
@pytest.mark.parametrize(
    ("name", "count", "first"),
    [
        ("aiter_bf16_batched.csv", 26, Problem(1, 1280, 8192, 16)),
        ("tritonbench_amd.csv", 58, Problem(152710, 2048, 512, epilogue="bias")),
        ("DeepBenchKernels_train.xlsx", 160, Problem(2560, 16, 2560)),
    ],
)
def test_public_tables(name, count, first):
    uses = formats.read_shapes(PUBLIC / name, ReadOptions()).uses
    assert (len(uses), sum(use.count for use in uses), uses[0].problem) == (count, count, first)


SIZES, REALS = st.integers(1, 10**6), st.floats(allow_nan=False, allow_infinity=False) | st.just(1.125)
TEXTS = st.text("ab1=+-@'\";,<é#", max_size=6)
PROBLEMS = st.builds(
    Problem,
    *[SIZES] * 4,
    st.sampled_from(["f32", "bf16", "c64", "e4m3"]),
    st.sampled_from(LAYOUTS),
    lda=st.none() | st.integers(10**6, 10**7),
    stride_b=st.none() | st.integers(0, 1 << 62),
    alpha=REALS,
    beta=REALS,
    epilogue=st.sampled_from(["none", "gelu-bias"]),
    workspace=st.integers(0, 1 << 30),
)
ALGOS = st.none() | st.builds(Algo, *[st.integers(0, 600)] * 9)


@SEEDED
@given(st.lists(st.builds(Use, PROBLEMS, SIZES, TEXTS, TEXTS, ALGOS), min_size=1, max_size=3))
def test_our_csv_reads_back_unchanged_in_either_convention(read, uses):
    assert read(as_csv(merged(uses)), "torch").uses == merged(uses)


@SEEDED
@given(st.integers(0, len(CLEAN)), st.integers(0, 20), st.text(',;"\n\r\0 .-e9x\ufeff', max_size=4))
def test_a_damaged_table_is_read_or_refused(read, at, lost, junk):
    with suppress(InputError):
        assert read(CLEAN[:at] + junk + CLEAN[at + lost :]).uses
