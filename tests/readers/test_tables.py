import csv
import gzip
import io
import zipfile
from contextlib import suppress

import pandas as pd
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


def workbook(merge=(), **contents):
    book, file = Workbook(), io.BytesIO()
    for name, rows in contents.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merge:
            sheet.merge_cells(cells)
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
        CLEAN.replace("4096", "4.096e+03"),
        CLEAN.replace("count\n", "count\n-,-,-,-,,,calls\n"),
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("m,n,k", '"m\n(rows)","n\n(tokens)","k\r\n(depth)"'),
        "Calls,K,transB,B,N,Data type,M (rows),trans_a\n3,1024,false,2,16,BF16,4096,True\n1,10,N,,9,fp32,8,0\n",
        "MxKxN,batch_size,dtype,layout,count\n4096x1024x16,2,bf16,tn,3\n8 × 10 × 9,1,f32,NN,1\n",
        "## Shapes\n\n- two\n\n| Shape (B, M, N, K) | dtype | layout | count |\n|---|---|---|--:|\n"
        "| **(2, 4096, 16, 1024)** | `bf16` | TN | 3 |\n| 1, 8, 9, 10 | f32 | NN | 1 |\n",
        "Shape (M, K, N)\tB\tdtype\tlayout\tcount\n4096, 1024, 16\t2\tbf16\tTN\t3\n8, 10, 9\t1\tf32\tNN\t1\n",
        "(M, N, K)         batch size  dtype  layout  count\n"
        "(4096, 16, 1024)  2           bf16   TN      3\n"
        "(8, 9, 10)\n",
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
        ('m,n,k,count,tile\n1,2,3,"12,000","128,64"\n', "count is '12,000', which may be 12000 or 12.000"),
        ("m;n;k;count;cuda;name\n1;2;3;12.000;12.4;1.5\n", "count is '12.000', which may be 12000"),
        ("m,n,k,workspace (MB)\n1,2,3,32\n", "row 1: the unit of workspace, MB, may count in 1000s or 1024s"),
        ("m,n (K),k\n1,2,3\n", "row 1: the unit of n, K, may count"),
        ("m (ms),n,k\n1,2,3\n", "row 1: the header has no column m"),
        ("m,n,k\n1,2,3\n#REF!,2,3\n", "row 3: m is '#REF!'"),
        ("m,n,k,A,B,C\n1,2,3,s8:nk32,s8:row,s8:row\n", "row 2: the layout of A is 'nk32'"),
        ("m,n,k,A,B,C\n1,2,3,s4:row,s4:row,s32:row\n", "row 2: unknown data type 's4'"),
        ("hipblaslt-bench --api_method c -m 64 -n 8 -k 32 --a_type f16_r\n", "hipblaslt-bench .*commands"),
        ("m,n,k\n4,096,2,3\n", "row 2: it has 4 cells, but the header has 3"),
        ("m,n,k,bias\n1,2,3,\n1,536,2,3,\n", "row 3: it has 5 cells"),
        ("m,n,k,B,batch\n1,2,3,4,5\n", r"row 1: columns 4 \(B\) and 5 \(batch\) both give batch"),
        ("m,n,k\n1,two,3\n", "row 2: n is 'two', which is not a number"),
        ("m,n,k\n1,2,3.5\n", "not a whole number"),
        ("m,n,k,batch\n1,2,3,NaN\n", "row 2: batch is 'NaN'"),
        ("kernel name m n k time\ngemm 512 16 64 12\n", "row 2: it has fewer cells than the header's 6 words"),
        ("batch size m n k time\n8 512 16 64 12\n", "row 2: it has fewer cells than the header's 6 words"),
        ("shape\n2x4x8x16\n", "row 2: .* must be the 3 sizes m x n x k"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0", "xls workbook.*save it as"),
        (b"PK\x03\x04mimetypeapplication/vnd.oasis.opendocument.spreadsheet", "ods or xls workbook"),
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


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("others", [[], ["ours FP8"], ["ours (TFLOPS)", "theirs (TFLOPS)", "a", "b", "c", "d"]])
def test_a_table_that_pandas_printed_is_read_by_position(read, index, others):
    columns = {"name": ["qkv", "out"], "M": [512.0, 64.0], "N": [32, 48], "K": [128, 256], "count": [3, 4]}
    text = pd.DataFrame(columns | dict.fromkeys(others, 7)).to_string(index=index)
    assert read(f"results:\n{text}\n").uses == [
        Use(Problem(512, 32, 128), 3, "qkv"),
        Use(Problem(64, 48, 256), 4, "out"),
    ]


def test_aligned_columns_may_hold_spaces_or_nothing(read):
    text = "name      batch    m   n   k\nq and kv         512  32  64\nout proj      4   16   8  24\n"
    assert read(text).uses == [
        Use(Problem(512, 32, 64), 1, "q and kv"),
        Use(Problem(16, 8, 24, 4), 1, "out proj"),
    ]


def test_an_index_is_no_size_where_the_decimals_are_not_flush(read):
    text = "     M    N    K    ours FP8\n1  512   32   64        7.5\n2  128   16    8        7.2\n"
    assert [use.problem.m for use in read(text).uses] == [512, 128]
    assert [use.problem.m for use in read(text + "3  256   16    8        7.25\n").uses] == [512, 128, 256]


@pytest.mark.parametrize("text", ["m n k batch time ms\n64 32 16 2 0.5\n", "name m n k batch remark\nq 64 32 16 2\n"])
def test_short_rows_are_read_where_no_title_can_have_moved_a_column_in_use(read, text):
    assert [use.problem for use in read(text).uses] == [Problem(64, 32, 16, 2)]


@pytest.mark.parametrize(
    ("cell", "n", "is_noted"), [("1.31E+05", 131_000, True), ("4.096e3", 4096, False), ("1e6", 10**6, False)]
)
def test_a_size_that_may_be_rounded_gets_a_note(read, cell, n, is_noted):
    shapes = read(f"m,n,k\n1,{cell},3\n")
    assert [use.problem.n for use in shapes.uses] == [n]
    assert any(f"{cell} were taken as exact" in note for note in shapes.notes) == is_noted


def test_the_next_table_of_a_markdown_page_is_not_taken_for_shapes(read):
    shapes = read("|name|m|n|k|\n|-|-|-|-|\n|q|1|2|3|\n\n|GPU|2023|2024|2025|\n|-|-|-|-|\n|H100|10|20|30|\n")
    assert shapes.uses == [Use(Problem(1, 2, 3), 1, "q")]
    assert shapes.notes[-1] == "Left out rows 5, 7: under a header without m, n and k in row 5."


def test_the_torch_convention_swaps_the_operands(read):
    shapes = read("M,K,N,transB,lda,Bias\n16,1024,4096,T,2048,4096\n", "torch")
    assert shapes.uses == [Use(Problem(4096, 16, 1024, layout="TN", ldb=2048, epilogue="bias"))]
    assert "torch convention" in shapes.notes[0]


def test_every_sheet_of_a_workbook_is_read(read):
    first, second = [["Title"], [], [None, "M", "N", "K", "beta"], [None, 1, 2.0, "3", 1.125]], [["shape"], ["4x5x6"]]
    shapes = read(workbook(one=first, about=[["Hello"]], two=second))
    assert shapes.uses == [Use(Problem(1, 2, 3, beta=1.125)), Use(Problem(4, 5, 6))]
    assert any("row 1 of sheet 'about'" in note for note in shapes.notes)


@pytest.mark.parametrize("separator", [",", ", ", ";", " | ", "  "])
@pytest.mark.parametrize(
    ("title", "cell", "use"),
    [
        ("workspace (MiB)", "4", Use(Problem(1, 2, 3, workspace=4 << 20))),
        ("Workspace [KiB]", "0.5", Use(Problem(1, 2, 3, workspace=512))),
        ("workspace_gib", "1", Use(Problem(1, 2, 3, workspace=1 << 30))),
        ("workspace (bytes)", "32", Use(Problem(1, 2, 3, workspace=32))),
        ("align (bytes)", "16", Use(Problem(1, 2, 3, align=16))),
        ("calls (thousands)", "1.5", Use(Problem(1, 2, 3), 1500)),
        ("count (M)", "2", Use(Problem(1, 2, 3), 2_000_000)),
        ("count (total)", "7", Use(Problem(1, 2, 3), 7)),
        ("batch (×1024)", "2", Use(Problem(1, 2, 3, 2048))),
        ("Batch (B)", "2", Use(Problem(1, 2, 3, 2))),
        ("lda (elements)", "8", Use(Problem(1, 2, 3, lda=8))),
    ],
)
def test_a_unit_in_a_title_counts(read, separator, title, cell, use):
    assert read(f"m,n,k,{title}\n1,2,3,{cell}\n".replace(",", separator)).uses == [use]


@pytest.mark.parametrize(
    "title", ["Frequency (MHz)", "freq [rpm]", "calls (%)", "calls (1/s)", "lda (bytes)", "align (elements)", "B (GB)"]
)
def test_a_unit_of_something_else_rules_its_column_out(read, title):
    shapes = read(f"m,n,k,{title},count\n1,2,3,16,5\n")
    assert shapes.uses == [Use(Problem(1, 2, 3), 5)]
    assert f"Columns not used: {title}." in shapes.notes


def test_a_column_in_use_shows_the_decimal_mark_whatever_the_others_hold(read):
    assert read("m;n;k;count;beta;cuda\n1;2;3;12.000;0,5;12.4\n").uses == [Use(Problem(1, 2, 3, beta=0.5), 12_000)]


def test_merged_cells_carry_their_value_and_titles_stay_titles(read):
    rows = [
        ["Attention"],
        ["Shape", None, None, "batch", "layout", "count"],
        ["m", "n", "k"],
        [8, 9, 10, 64, "TN", 36],
        [16, None, 10],
        ["Decode"],
        [1, 2, 3],
        [],
        [4, 5, 6],
    ]
    merge = ["A1:F1", "A2:C2", "D2:D3", "E2:E3", "F2:F3", "D4:D5", "E4:E5", "F4:F5", "A5:B5", "A6:F6"]
    assert read(workbook([*merge, "A7:A8", "B7:B8", "C7:C8"], one=rows)).uses == [
        Use(Problem(8, 9, 10, 64, layout="TN"), 36),
        Use(Problem(16, 16, 10, 64, layout="TN"), 36),
        Use(Problem(1, 2, 3)),
        Use(Problem(4, 5, 6)),
    ]


@pytest.mark.parametrize("convention", ["blas", "torch"])
@pytest.mark.parametrize(
    ("cells", "problem"),
    [
        ("f16:row,f16:column,f32:column,f32:column,f32", Problem(8, 16, 32, 1, "f16", "TN", out_dtype="f32")),
        ("f16:column,f16:row,void:column,f16:column,f16", Problem(8, 16, 32, 1, "f16", "NT", compute="f16")),
        ("bf16:row,bf16:row,bf16:row,bf16:row,f32", Problem(16, 8, 32, 1, "bf16", "NN")),
        ("fe4m3:row,e5m2:column,bf16:row,,f32", Problem(16, 8, 32, 1, "e5m2", "TN", dtype_b="e4m3")),
        ("tf32:column,tf32:column,tf32:column,,f32", Problem(8, 16, 32, compute="tf32")),
        ("s8:row,s8:column,s32:column,,s32", Problem(8, 16, 32, 1, "i8", "TN")),
        ("cf64:column,cf64:column,cf64:column,,cf64", Problem(8, 16, 32, 1, "c128")),
    ],
)
def test_the_operands_of_cutlass_give_types_and_layouts_in_either_convention(read, cells, problem, convention):
    assert read(f"m,n,k,A,B,C,D,accum\n8,16,32,{cells}\n", convention).uses == [Use(problem)]


def test_columns_a_and_b_that_hold_no_operands_are_not_used(read):
    shapes = read("m,n,k,A,B\n1,2,3,1x3,4\n")
    assert (shapes.uses, shapes.notes[-1]) == ([Use(Problem(1, 2, 3))], "Columns not used: A, B.")


def test_what_hipblaslt_prints_gives_types_layouts_and_epilogues(read):
    header = "[0]:transA,transB,batch_count,m,n,k,ldc,ldd,a_type,b_type,c_type,d_type,compute_type,"
    header += "activation_type,bias_vector,bias_type,us\n"
    rows = [
        "T,N,1,8,16,32,8,24,f8_r,bf8_r,f16_r,bf16_r,f32_r,none,0,non-supported type,1.5",
        "N,T,5,8,16,32,8,8,f16_r,f16_r,f16_r,f16_r,c_f32_r,gelu,1,f32_r,1.5",
        "N,N,1,8,16,32,8,8,f32_r,f32_r,f32_r,f32_r,xf32_r,none,0,f32_r,1.5",
    ]
    shapes = read("".join(f"Is supported 1\n{header}    {row}\n    --Solution index: 7\n" for row in rows))
    assert [use.problem for use in shapes.uses] == [
        Problem(8, 16, 32, 1, "e4m3", "TN", dtype_b="e5m2", ldc=24),
        Problem(8, 16, 32, 5, "f16", "NT", epilogue="gelu-bias", bias_dtype="f32"),
        Problem(8, 16, 32, compute="tf32"),
    ]


def test_an_older_hipblaslt_has_no_colon_and_one_type(read):
    text = "[0]transA,transB,m,n,k,d_type,activation_type,hipblaslt-Gflops\nT,N,8,16,32,f16_r,relu,1.5\n"
    assert read(text).uses == [Use(Problem(8, 16, 32, 1, "f16", "TN", epilogue="relu"))]


def test_fnuz_is_read_as_pytorch_spells_it_too(read):
    assert read("m,n,k,dtype\n16,16,32,torch.float8_e4m3fnuz\n").uses[0].problem.dtype == "e4m3"


@pytest.mark.parametrize(
    ("kernel", "compute"),
    [("simt_sgemm", "f32"), ("tensorop_s1688tf32gemm", "tf32"), ("tensorop_s1688bf16gemm", "fast-bf16")],
)
def test_a_kernel_of_cutlass_that_rounds_its_operands_gives_the_compute_type(read, kernel, compute):
    text = f"Operation,m,n,k,A,B,C,accum\ncutlass_{kernel}_64x64,8,16,32,f32:column,f32:column,f32:column,f32\n"
    assert read(text).uses[0].problem == Problem(8, 16, 32, compute=compute)


def test_a_quoted_line_break_is_text_and_no_formula_escapes_by_it(read):
    uses = read('m,name,n,k,count\n1,"a\r=1+1",2,3,4\n5,"b\r\nm,n,k",6,7,8\n').uses
    assert uses == [Use(Problem(1, 2, 3), 4, "a\n=1+1"), Use(Problem(5, 6, 7), 8, "b\nm,n,k")]
    assert [row["name"] for row in csv.DictReader(io.StringIO(as_csv(uses), None))] == ["a\n=1+1", "b\nm,n,k"]


def test_a_numbered_name_is_no_comment_and_a_total_is_known_in_any_column(read):
    assert read("name,m,n,k\n#1 qkv,1,2,3\n# old,4,5,6\n#2 is next\n").uses == [Use(Problem(1, 2, 3), 1, "#1 qkv")]
    shapes = read("m,n,k,name\n1,2,3,q\n#4,5,6,old\n1,2,3,Total\n")
    assert shapes.uses == [Use(Problem(1, 2, 3), 1, "q")]
    assert shapes.notes[-2:] == ["Left out row 3: a comment.", "Left out row 4: a total."]


@pytest.mark.parametrize(
    ("encoding", "name", "noted"), [("utf-8", "Größe", False), ("cp1252", "Gr\ufffd\ufffde", True)]
)
def test_a_name_that_was_not_utf_8_gets_a_note(read, encoding, name, noted):
    shapes = read("m,n,k,name\n1,2,3,Größe\n".encode(encoding))
    assert (shapes.uses[0].name, "not UTF-8" in shapes.notes[-1]) == (name, noted)


def test_a_broken_workbook_is_refused(read):
    data = workbook(one=[["m", "n", "k"], ["=1+1"] * 3])
    with pytest.raises(InputError, match=r"sheet 'one', row 2: .* formula with no saved value"):
        read(data)
    with pytest.raises(InputError, match="cut off or damaged"):
        read(data[:-100])


def test_the_size_limit_counts_what_is_unpacked(read):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/workbook.xml", bytes(sheets.MAX_BYTES + 1))
    with pytest.raises(InputError, match="larger unpacked than 32 MiB"):
        read(file.getvalue())
    with pytest.raises(InputError, match="200,000 rows"):
        read("m,n,k\n" + "1,2,3\n" * sheets.MAX_ROWS)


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
ALGOS = st.none() | st.builds(Algo, *[st.integers(0, 600)] * 9, st.integers(0, 2))


@SEEDED
@given(st.lists(st.builds(Use, PROBLEMS, SIZES, TEXTS, TEXTS, ALGOS), min_size=1, max_size=3))
def test_our_csv_reads_back_unchanged_in_either_convention(read, uses):
    assert read(as_csv(merged(uses)), "torch").uses == merged(uses)


@SEEDED
@given(st.integers(0, len(CLEAN)), st.integers(0, 20), st.text(',;"\n\r\0 .-e9x\ufeff', max_size=4))
def test_a_damaged_table_is_read_or_refused(read, at, lost, junk):
    with suppress(InputError):
        assert read(CLEAN[:at] + junk + CLEAN[at + lost :]).uses


def test_a_carriage_return_from_any_source_stays_in_its_cell():
    text = as_csv([Use(Problem(1, 2, 3), 1, "a\r=1+1")])
    assert [row["name"] for row in csv.DictReader(io.StringIO(text, None))] == ["a\n=1+1"]


def test_captured_calls_are_read_from_a_recording_with_other_titles_and_not_from_any_table(read):
    (use,) = read("M,N,K,Count,Lends Algo,Captured\n8,9,10,5,False,3\n").uses
    assert (use.count, use.captured) == (5, 3)
    assert read("m,n,k,captured\n8,9,10,last week\n").uses == USES[1:]
