"""What people have met with cuBLAS, on the real library. All of it shares one worker."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

import explorer

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def one_worker(device, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("explorer.api.devices.LiveDevice", lambda *_, **__: nullcontext(device))


def points_of(*sizes, **options):
    found = explorer.sweep_shape(*sizes, cache="hot", figures=False, **options)
    assert set(found.points["status"]) == {"ok"}, found.points["reason"].tolist()
    return found.points


def test_a_run_names_both_libraries_to_the_patch_and_the_card(device):
    explorer.sweep_shape(dim=64, out="run", figures=False)
    stored = explorer.open_run("run").environment
    assert stored == device.environment
    assert [version.count(".") for version in (stored.cublas_version, stored.cublaslt_version)] == [2, 2]
    assert Path(stored.cublas_file).is_file()
    assert Path(stored.cublaslt_file).is_file()
    assert stored.sm_count > 0


def test_a_million_tiny_products_are_right_in_each_layout_and_their_launches_are_counted():
    points = points_of(3, 3, 3, 1_000_000, layout="NN,NT")
    assert points["layout"].tolist() == ["NN", "NT"]
    assert (points["launches"] >= 1).all()


def test_the_workspace_is_an_axis():
    points = points_of(128, 16, 16_384, dtype="bf16", layout="TN", workspace="0,1MiB,32MiB")
    assert points["workspace"].tolist() == [0, 1 << 20, 32 << 20]


def test_no_candidate_needs_more_workspace_than_the_limit():
    limit = 4096
    plan = explorer.tune_plan(shape="128x16x16384", dtype="bf16", layout="TN", workspace=limit, scratch=0, cache="hot")
    (entry,) = plan.stored.entries
    assert entry.best is not None
    assert entry.best.workspace <= limit


def test_the_sm_count_target_is_an_axis(device):
    counts = [device.environment.sm_count // 4 * 2, device.environment.sm_count]
    assert points_of(2048, 2048, 2048, dtype="bf16", layout="TN", sm_count=counts)["sm_count"].tolist() == counts


def test_the_epilogue_is_an_axis():
    points = points_of(64, 100_000, 64, dtype="f16", layout="TN", epilogue="none,bias")
    assert points["epilogue"].tolist() == ["none", "bias"]


def test_a_batch_with_a_shared_operand_is_measured_folded():
    table = explorer.explain("1024x1x1024", 96, dtype="bf16", layout="TN", shared="a", cache="hot").table
    assert table.set_index("option").loc["fold the batch into n", "us"] > 0


@pytest.mark.exclusive
def test_tiny_complex_products_get_a_generated_kernel_that_stays_above_the_floor():
    found = explorer.explain("2x2x2", 10_000, dtype="c128")
    assert found.table.set_index("option").loc["generated kernel", "us"] > found.floor_us > 0


@pytest.mark.parametrize("skew", [0, 0.5, 1.5])
def test_128_experts_are_timed_grouped_in_a_loop_and_padded(skew):
    shares = np.random.default_rng(0).permutation(np.arange(1.0, 129)) ** -skew
    groups = "+".join(map(str, np.random.default_rng(0).multinomial(65_536, shares / shares.sum())))
    table = explorer.explain("1536x65536x2048", groups=groups, dtype="bf16", layout="TN").table
    print(table[["option", "us", "speedup"]])
    for way in ("default", "a loop of", "a batch, padded"):
        assert (table.loc[table["option"].str.startswith(way), "us"] > 0).tolist() == [True]


@pytest.mark.usefixtures("cublas_12_9")
def test_scales_by_blocks_are_timed_beside_one_scale_and_refused_sizes_have_a_reason():
    options = {"dtype": "e4m3", "layout": "TN", "figures": False}
    plain = explorer.sweep_shape(4096, "1:16", 4096, **options).points
    blocks = explorer.sweep_shape(4096, "1:16", 4096, scaling="block128", scaling_b="vec128", **options).points
    print(blocks[["n", "us", "status"]].assign(plain_us=plain["us"]))
    ran = blocks["status"] == "ok"
    assert ran.any()
    assert (blocks.loc[ran, "us"] > 0).all()
    assert (plain.loc[ran, "us"] > 0).all()
    assert all(row.status == "refused" and row.reason for row in blocks[~ran].itertuples())


def test_a_fused_gradient_of_the_bias_is_timed_against_the_unfused_pair():
    table = explorer.explain("768x3072x8192", dtype="bf16", layout="NT", epilogue="bgradb").table.set_index("option")
    print(table[["us", "speedup"]])
    assert (table.loc[["default", "epilogue unfused"], "us"] > 0).all()
