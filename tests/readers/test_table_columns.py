"""Which column gives which field: by the words of its title, by its values, or as --column says."""

import pytest

from explorer import read_shapes
from explorer.model.errors import InputError
from explorer.model.problem import Problem
from explorer.model.workload import ReadOptions, Use
from explorer.readers import formats
from explorer.readers.tables.titles import checked
from tests.outside import ABSENT, SAMPLES


@pytest.fixture
def read(tmp_path):
    def read(text, **columns):
        (tmp_path / "shapes").write_text(text)
        return formats.read_shapes(tmp_path / "shapes", ReadOptions(columns=checked(columns)))

    return read


def problem(**fields):
    return Problem(8, 16, 32, **fields)


@pytest.mark.parametrize("title", ["gemm_dtype", "Precision", "fmt", "T", "in", "Element", "Datentyp", "input type"])
@pytest.mark.parametrize("cell", ["bf16", "BFloat16", "torch.bfloat16", "CUDA_R_16BF", "at::kBFloat16", "bf16_r"])
def test_a_column_of_data_types_is_one_under_any_title(read, title, cell):
    assert read(f"m,n,k,{title}\n8,16,32,{cell}\n").uses == [Use(problem(dtype="bf16"))]


@pytest.mark.parametrize(
    ("titles", "cells", "fields"),
    [
        ("in,out", "bf16,fp32", {"dtype": "bf16", "out_dtype": "f32"}),
        ("result type,operand type", "fp32,half", {"dtype": "f16", "out_dtype": "f32"}),
        ("dtype,acc", "f16,f16", {"dtype": "f16", "compute": "f16"}),
        ("types", "bf16→fp32", {"dtype": "bf16", "out_dtype": "f32"}),
        ("types", "e4m3 × e5m2 -> bf16", {"dtype": "e4m3", "dtype_b": "e5m2", "out_dtype": "bf16"}),
        ("Atype,mode", "CUDA_R_32F,CUBLAS_COMPUTE_32F_FAST_TF32", {"compute": "tf32"}),
        ("weights", "bf16", {"dtype": "bf16"}),
        ("precision", "tf32", {"compute": "tf32"}),
        ("dtype,scale type", "bf16,f32", {"dtype": "bf16"}),
    ],
)
def test_the_words_of_a_title_tell_which_type_its_column_gives(read, titles, cells, fields):
    assert read(f"m,n,k,layout,{titles}\n8,16,32,TN,{cells}\n").uses == [Use(problem(layout="TN", **fields))]


@pytest.mark.parametrize(
    ("titles", "cells"),
    [
        ("Op(A),Op(B)", "CUBLAS_OP_T,CUBLAS_OP_N"),
        ("opB,opA", "n,t"),
        ("first,second", "T,N"),
        ("lhs,rhs", "HIPBLAS_OP_T,HIPBLAS_OP_N"),
        ("A transposed,B transposed", "yes,no"),
        ("A layout,B layout", "RowMajor,ColumnMajor"),
        ("variant", "TN"),
        ("trans", "T/N"),
    ],
)
def test_a_column_of_transposes_is_one_under_any_title(read, titles, cells):
    assert read(f"m,n,k,{titles}\n8,16,32,{cells}\n").uses == [Use(problem(layout="TN"))]


@pytest.mark.parametrize(
    "title", ["calls/step", "Calls per iteration", "# of Calls", "num_calls", "Count (per layer)", "totalCalls", "cnt"]
)
def test_a_count_is_known_by_its_words(read, title):
    assert read(f"m,n,k,{title}\n8,16,32,7\n").uses == [Use(problem(), 7)]


@pytest.mark.parametrize(
    "titles",
    [
        "param: M,param: N,param: K,param: B",
        "gemm_m,gemm_n,gemm_k,gemm_batch",
        "dimM,dimN,dimK,batchCount",
        "[M],[N],[K],[batch]",
        "cfg.m,cfg.n,cfg.k,cfg.batch",
    ],
)
def test_prefixes_and_brackets_do_not_hide_a_size(read, titles):
    assert read(f"{titles},tile_m,BLOCK_K\n8,16,32,4,128,64\n").uses == [Use(problem(batch=4))]


@pytest.mark.parametrize(
    ("title", "cell", "fields"),
    [
        ("shape [M,K]×[K,N]", "8×32×16", {}),
        ("Shape (M×K @ K×N)", "8×32 @ 32×16", {}),
        ("operands (M,K) @ (K,N)", "(8, 32) @ (32, 16)", {}),
        ("[M,K]×[N,K]", "[8,32]×[16,32]", {"layout": "NT"}),
        ("Size (MxKxN)", "8x32x16", {}),
        ("NxKxM", "16x32x8", {}),
        ("Shape (M×N×K)", "8×16×32 (both projections)", {}),
        ("B×M×N×K", "4×8×16×32", {"batch": 4}),
        ("shape", "K=32 N=16 M=8", {}),
        ("Problem", "m8n16k32", {}),
        ("m-n-k", "8-16-32", {}),
        ("shape", "[4, 8, 32] @ [4, 32, 16]", {"batch": 4}),
        ("shape", "8x32 @ 32x16", {}),
        ("shape", "8x16x32 bf16 TN", {"dtype": "bf16", "layout": "TN"}),
    ],
)
def test_a_shape_cell_is_read_in_the_order_of_its_title(read, title, cell, fields):
    assert read(f"| {title} | ms |\n|---|---|\n| {cell} | 0.5 |\n").uses == [Use(problem(**fields))]


def test_a_negative_size_in_a_shape_is_refused(read):
    with pytest.raises(InputError, match="m is -1"):
        read("| shape | ms |\n|-|-|\n| (-1, 16, 32) | 1 |\n")


def test_a_cube_is_three_sizes_and_a_title_without_an_order_gets_a_note(read):
    shapes = read("shape\n64³\n")
    assert shapes.uses == [Use(Problem(64, 64, 64))]
    assert any("gives no order" in note for note in shapes.notes)


@pytest.mark.parametrize("text", ["M×K @ K×N,ms\n8×32 @ 33×16,1\n", "A (M×K),B (K×N)\n8×32,33×16\n"])
def test_operands_that_disagree_on_k_are_refused(read, text):
    with pytest.raises(InputError, match=r"row 2: .* k as both 32 and 33"):
        read(text)


@pytest.mark.parametrize(
    ("title", "cell", "field", "use"),
    [
        ("launches seen", "7", "count", Use(problem(), 7)),
        ("x per token", "×7", "count", Use(problem(), 7)),
        ("micro batch", "4", "batch", Use(problem(batch=4))),
        ("fused bias add", "True", "bias", Use(problem(epilogue="bias"))),
    ],
)
def test_a_column_that_could_be_a_field_stops_the_reading_until_column_settles_it(read, title, cell, field, use):
    text = f"m,n,k,{title}\n8,16,32,{cell}\n"
    with pytest.raises(InputError, match=rf"column 4 \({title}\) could be the {field}: .*--column '{field}={title}'"):
        read(text)
    assert read(text, **{field: title.upper()}).uses == [use]
    assert read(text, **{field: ""}).uses == [Use(problem())]


def test_a_column_that_would_give_the_default_is_no_doubt(read):
    assert read("m,n,k,micro batch,launches seen\n8,16,32,1,1\n").uses == [Use(problem())]


def test_two_columns_of_types_without_a_role_are_refused(read):
    text = "m,n,k,before,after\n8,16,32,f32,bf16\n"
    with pytest.raises(InputError, match=r"columns 4 \(before\) and 5 \(after\) both give dtype: .*dtype=after"):
        read(text)
    assert read(text, dtype="after").uses == [Use(problem(dtype="bf16"))]


def test_column_names_the_sizes_of_a_table_that_has_none_by_its_titles(read):
    assert read("rows;cols;depth\n8;16;32\n", m="rows", n="cols", k="depth").uses == [Use(problem())]
    assert read("case,ms\n8x32x16,0.5\n", mkn="case").uses == [Use(problem())]


def test_a_mistaken_column_option_is_refused(read):
    with pytest.raises(InputError, match="no column has the title 'cals': it has m, n, k"):
        read("m,n,k\n8,16,32\n", count="cals")
    with pytest.raises(InputError, match=r"--column field 'cuont'.*count"):
        read("m,n,k\n8,16,32\n", cuont="m")


@pytest.mark.skipif(not SAMPLES.is_dir(), reason=ABSENT)
@pytest.mark.parametrize(
    ("name", "columns", "rows"),
    [
        ("shape-order.md", "m n k", [(48, 5120, 1280), (48, 1792, 5120), (700, 96, 640)]),
        ("op-titles.csv", "m n k layout", [(640, 224, 2816, x) for x in ("NN", "TN", "NT")]),
        ("dtype-titles.csv", "m dtype", [(24, "bf16"), (24, "f16"), (384, "bf16")]),
        ("calls-per.md", "count", [(840,), (420,), (2,)]),
        ("cublas-enums.csv", "m dtype layout compute", [(1792, "bf16", "TN", "f32"), (320, "f32", "NN", "tf32")]),
        ("type-words.md", "dtype out_dtype count", [("bf16", "bf16", 22), ("bf16", "f32", 1)]),
        ("size-titles.csv", "m batch epilogue count", [(616, 1, "bias", 48), (77, 64, "none", 12)]),
        ("shape-cells.md", "m n k", [(3, 1792, 448), (2900, 1792, 1792), (2560, 2560, 2560)]),
        ("operand-pairs.md", "m n k", [(2, 4480, 1792), (330, 1792, 4480)]),
        ("tuple-columns.txt", "m n k", [(1536, 2304, 768), (6144, 2304, 3072)]),
    ],
)
def test_tables_in_the_styles_of_public_ones(name, columns, rows):
    table = read_shapes(SAMPLES / "cases" / name)
    assert list(table[columns.split()].itertuples(index=False, name=None)) == rows
