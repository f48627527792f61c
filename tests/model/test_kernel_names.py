from dataclasses import astuple

import pytest

from explorer import Kernel, decode_kernel
from explorer.model.kernels import signature_labels
from explorer.model.names import kernel_name
from tests.fakes.worker import SMALL, TILED
from tests.outside import ABSENT, SAMPLES

HOPPER_NAMES = SAMPLES / "recorded" / "hopper_kernel_names.txt"
TENSORS = (
    "cublasGemvTensorStridedBatched<{0}>, cublasGemvTensorStridedBatched<{0}>, cublasGemvTensorStridedBatched<float>"
)
MANGLED = (
    "_Z16gemmSN_NN_kernelIfLi128ELi2ELi4ELi8ELi5ELi4ELb0E30cublasGemvTensorStridedBatchedIKfES2_S0_IfEE"
    "v22cublasGemmSmallNParamsIT7_T8_T9_T_E"
)
NSYS = (
    "void gemmSN_NN_kernel<float, (int)128, (int)2, (int)4, (int)8, (int)5, (int)4, (bool)0, "
    f"{TENSORS.format('const float')}>(cublasGemmSmallNParams<T9, T10, T11, T1>)"
)
PYTORCH = (
    f"void gemmSN_NN_kernel<float, 128, 2, 4, 8, 5, 4, false, {TENSORS.format('float const')} >"
    f"(cublasGemmSmallNParams<{TENSORS.format('float const')}, float>)"
)
PLAIN = f"gemmSN_NN_kernel<float, 128, 2, 4, 8, 5, 4, false, {TENSORS.format('const float')}>"


@pytest.mark.parametrize("raw", [MANGLED, NSYS, PYTORCH, PLAIN])
def test_a_kernel_has_one_spelling_whatever_the_source(raw):
    assert kernel_name(raw) == PLAIN


@pytest.mark.parametrize(
    ("name", "decoded"),
    [
        (TILED, ("xmma", (32, 32), 8, 3, None, False, 4, "bytes")),
        ("nvjet_sm90_hsh_192x144_64x5_1x2_h_bz_coopB_TNT", ("nvjet", (192, 144), 64, 5, (1, 2), False, None, "")),
        ("nvjet_tst_64x8_64x16_4x1_v_bz_splitK_TNT", ("nvjet", (64, 8), 64, 16, (4, 1), True, None, "")),
        (
            "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x256x64_cgasize2x1x1_warpgroupsize2x1x1_execute",
            ("xmma", (128, 256), 64, None, (2, 1), False, None, ""),
        ),
        (
            "_ZN7cutlass7Kernel2I43cutlass_80_simt_sgemm_128x256_8x4_tn_align1EEvNT_6ParamsE",
            ("cutlass simt", (128, 256), 8, 4, None, False, 1, "elements"),
        ),
        (MANGLED, ("gemmSN", None, None, None, None, False, None, "")),
    ],
)
def test_a_name_gives_family_tile_stages_cluster_split_k_and_alignment(name, decoded):
    assert astuple(decode_kernel(name))[1:] == decoded


@pytest.mark.parametrize("name", ["my_kernel_64x64", "_Znot mangled", "sm90_xmma_fprop_implicit_gemm_64x64", ""])
def test_an_unknown_name_passes_through(name):
    assert decode_kernel(name) == Kernel(name, "other")


def test_labels_grow_only_as_far_as_it_takes_to_tell_kernels_apart():
    labels = signature_labels([SMALL, TILED, TILED.replace("stage3", "stage4")])
    assert sorted(labels.values()) == ["", "gemmSN", "xmma 32×32 s3", "xmma 32×32 s4"]


@pytest.mark.skipif(not HOPPER_NAMES.exists(), reason=ABSENT)
def test_every_recorded_hopper_kernel_has_a_cublas_family_and_a_label_of_its_own():
    kernels = [decode_kernel(name) for name in HOPPER_NAMES.read_text(encoding="utf-8").splitlines()]
    assert [kernel.name for kernel in kernels if not kernel.is_cublas] == []
    names = {kernel.name for kernel in kernels}
    assert len(set(signature_labels(names).values()) - {""}) == len(names) > 400
