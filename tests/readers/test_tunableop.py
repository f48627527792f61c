import random
from contextlib import suppress

import pytest

from explorer import InputError, Problem
from explorer.model.algo import Algo
from explorer.model.workload import ReadOptions, Use
from explorer.readers import formats
from tests.outside import ABSENT, SAMPLES
from tests.paths import DATA

RECORDED = SAMPLES / "recorded"
TYPES = {"f32": "float", "f64": "double", "f16": "Half", "bf16": "BFloat16", "c64": "c10::complex<float>"}
RESULTS = """Validator,PT_VERSION,2.14.0
Validator,CUBLASLT_VERSION,130100
GemmTunableOp_tf32_NT,nt_8_16_32,Default,0.01
GemmAndBiasTunableOp_Half_TN,tn_8_16_32_ld_32_64_8,\
Gemm_Cublaslt_id_66_tile_312_stages_35_splitk_2_red_4_swizzle_1_custom_3_inner_0_cluster_7,0.02
ScaledGemmTunableOp_Float8_e4m3fn_Float8_e5m2_Half_TN,tn_16_32_64_ld_64_64_16_rw_1_bias_Half,Default,0.1
ScaledGemmTunableOp_Float8_e4m3fn_Float8_e4m3fn_BFloat16_TN,tn_16_32_64_ld_64_64_16_rw_0_bias_None,Default,0.1
GemmStridedBatchedTunableOp_float_NN,nn_4_4_4_B_9_ld_4_4_4,Default,0.1,- { stride_a: 0, stride_b: 16, beta: 1.000, }
"""


@pytest.fixture
def read(tmp_path):
    def shapes_of(text):
        (tmp_path / "file").write_bytes(text if isinstance(text, bytes) else text.encode())
        return formats.read_shapes(tmp_path / "file", ReadOptions())

    return shapes_of


def row(p):
    op, batch = ("GemmStridedBatched", f"_B_{p.batch}") if p.api == "strided" else ("Gemm", "")
    sizes = f"{p.layout.lower()}_{p.m}_{p.n}_{p.k}{batch}_ld_" + "_".join(str(x.ld) for x in p.matrices)
    return f"{op}TunableOp_{TYPES[p.dtype]}_{p.layout},{sizes}\n"


def test_a_results_file_gives_every_kind_of_operation_and_the_algo(read):
    shapes = read(RESULTS)
    assert shapes.uses == [
        Use(Problem(8, 16, 32, layout="NT", api="gemm", compute="tf32")),
        Use(Problem(8, 16, 32, 1, "f16", "TN", ldb=64, epilogue="bias"), algo=Algo(66, 312, 2, 4, 1, 3, 35, 0, 7)),
        Use(Problem(16, 32, 64, 1, "e4m3", "TN", dtype_b="e5m2", out_dtype="f16", scaling="vector", epilogue="bias")),
        Use(Problem(16, 32, 64, 1, "e4m3", "TN")),
        Use(Problem(4, 4, 4, 9, stride_a=0, beta=1)),
    ]
    assert "no call counts" in shapes.notes[0]


def test_a_real_untuned_file():
    uses = formats.read_shapes(DATA / "logs/model_untuned0.csv.gz", ReadOptions()).uses
    assert len(uses) == 20
    assert uses[14] == Use(Problem(12, 12, 12, 1, "c64", "CN", "gemm"))


@pytest.mark.skipif(not RECORDED.exists(), reason=ABSENT)
def test_the_llama_file_has_the_problems_of_its_log():
    ours, logged = (
        {(p.shape, p.batch, p.dtype, p.layout, p.api, p.lda, p.ldb, p.epilogue) for p in (use.problem for use in uses)}
        for name in ("llama_tunableop_untuned.csv", "llama_cublaslt.log")
        for uses in [formats.read_shapes(RECORDED / name, ReadOptions()).uses]
    )
    assert len(ours) == 18
    assert ours == logged


def test_a_row_that_is_left_out_is_named(read):
    notes = read(RESULTS + "GemmTunableOp_Float8_e4m3fnuz_NN,nn_8_8_8\nGemmTunableOp_float_NN,nn_8_8\n").notes
    assert "float8_e4m3fnuz" in notes[1]
    assert notes[1].endswith("(line 8).")
    assert notes[2].endswith("(line 9).")


def test_validators_alone_are_refused(read):
    with pytest.raises(InputError, match="a TunableOp file without a GEMM"):
        read("Validator,PT_VERSION,2.14.0\n")


@pytest.mark.parametrize("separator", [",", ";", "\t", " , "])
def test_what_is_written_reads_back_once(read, separator):
    rng, problems = random.Random(separator), []
    for _ in range(100):
        m, n, k, batch = (rng.randrange(1, 5000) for _ in range(4))
        call = rng.choice([{"api": "gemm"}, {"batch": batch}]) | {"ldc": m + rng.choice([0, 8])}
        problems.append(Problem(m, n, k, dtype=rng.choice(list(TYPES)), layout=rng.choice(["NN", "TN", "NT"]), **call))
    text = "\ufeff" + "".join(map(row, problems * 2)).replace(",", separator).replace("\n", "\r\n\r\n")
    assert read(text).uses == [Use(p) for p in problems]


def test_a_file_cut_anywhere_gives_the_rest_and_a_warning(read):
    first, last = Problem(8, 8, 8, api="gemm"), row(Problem(100, 200, 300, api="gemm"))
    for length in range(1, len(last) - 1):
        shapes = read(row(first) + last[:length])
        assert shapes.uses == [Use(first)]
        assert "cut off" in shapes.notes[1]


def test_garbage_only_ever_raises_input_error(read):
    rng = random.Random(0)
    for _ in range(400):
        data = bytearray(RESULTS.encode())
        for _ in range(rng.randrange(1, 20)):
            at = rng.randrange(len(data))
            data[at : at + rng.randrange(4)] = rng.choice([b"", b"0", b"_", b",", b"9" * 30, b"\n", rng.randbytes(2)])
        with suppress(InputError):
            read(bytes(data))
