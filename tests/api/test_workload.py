import io
import json
import re
import shlex
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import pytest

import explorer
from explorer.cli.main import run
from explorer.model.measurements import WRONG, Check
from explorer.report.page.run import results_section
from tests.fakes.worker import SMALL, TILED
from tests.made import FakeDevice, rows
from tests.readers.test_model_config import DENSE

# The fake GPU takes 4, 18 and 5 µs for these, so they come to 100, 180 and 120 µs.
TABLE = f"""name,m,n,k,batch,count,kernel
=often,64,32,16,100,25,{TILED}
slow,8,8,8,600,10,{TILED}
[red]third,9,9,9,200,24,
"""
SWEEP = "sweep workload shapes.csv --no-figures"


@pytest.fixture(autouse=True)
def _beside_a_table_on_the_fake_gpu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("explorer.api.devices.has_driver", lambda: True)
    monkeypatch.setattr("explorer.api.devices.LiveDevice", lambda *_, **__: nullcontext(FakeDevice()))
    Path("shapes.csv").write_text(TABLE)
    Path("config.json").write_text(json.dumps(DENSE))


@pytest.fixture
def cli(capsys):
    def cli(command, status=0):
        assert run(shlex.split(command)) == status
        return capsys.readouterr()

    return cli


def table(printed):
    return pd.read_csv(io.StringIO(printed.out))


def test_problems_are_ranked_by_count_times_time(cli):
    printed = cli(f"{SWEEP} --format csv")
    ranked = table(printed)
    assert rows(ranked, "batch", "count", "total_us", "share", "kernel") == [
        (600, 10, 180, 0.45, SMALL),
        (200, 24, 120, 0.3, TILED),
        (100, 25, 100, 0.25, TILED),
    ]
    assert list(ranked["same_kernel"].fillna("unknown")) == [False, "unknown", True]
    assert "shapes.csv: No column gives the data type" in printed.err


def test_the_summary_gives_shares_and_keeps_names_as_text(cli):
    out = cli(SWEEP).out
    assert all(words in out for words in ("45.0%", "[red]third", "400 µs", "for 70.0% of", "same for 25.0%"))


def test_a_logged_algo_is_compared_by_its_kernel():
    Path("algo.csv").write_text("m,n,k,algo\n8,8,8,55/11/1/0/0/0/31/0/0\n")
    assert rows(explorer.sweep_workload("algo.csv", figures=False).workload, "same_kernel") == [(True,)]


def test_an_option_overrides_the_files(cli):
    ranked = table(cli(f"{SWEEP} --dtype bf16 --layout TN --format csv"))
    assert set(rows(ranked, "dtype", "dtype_b", "out_dtype", "layout")) == {("bf16", "bf16", "bf16", "TN")}
    assert ranked["same_kernel"].isna().all()
    assert "takes one value" in cli(f"{SWEEP} --dtype f16,bf16", 2).err


def test_a_model_can_be_timed_in_fp8(cli):
    ranked = table(cli("sweep workload config.json --tokens 16 --dtype float8_e4m3fn --no-figures --format csv"))
    assert set(rows(ranked, "dtype", "out_dtype", "api")) == {("e4m3", "bf16", "lt")}


def test_a_run_resumes_and_replays(cli, monkeypatch):
    assert "The budget ran out" in cli(f"{SWEEP} --out run --budget 0").out
    first = table(cli(f"{SWEEP} --out run --format csv"))
    monkeypatch.setattr(FakeDevice, "us", lambda *_: 999)  # would show if anything were timed again
    assert table(cli(f"{SWEEP} --out run --format csv")).equals(first)
    replayed = table(cli(f"{SWEEP} --replay run --format csv"))
    assert replayed["replayed"].all()
    assert rows(replayed, "m", "total_us", "seen_kernel")[0] == (8, 180, TILED)


def test_a_wrong_result_is_shown_beside_its_share(cli, monkeypatch):
    monkeypatch.setattr(FakeDevice, "verify", lambda _, trials: [Check(status=WRONG, reason="off") for _ in trials])
    assert "45.0% wrong" in cli(SWEEP).out


def test_a_report_has_figures_and_a_page(cli):
    cli(f"{SWEEP} --out run")
    cli("report run")
    assert list(Path("run").glob("*.png"))
    assert "=often" in Path("run/report.html").read_text()


def test_shapes_adds_up_files_and_reads_back(cli):
    first = cli("shapes shapes.csv config.json shapes.csv --tokens 1,8 --format csv")
    assert list(table(first)["count"]) == [50, 20, 48, *[6, 6, 6, 3, 1] * 2]
    Path("again.csv").write_text(first.out)
    assert cli("shapes again.csv --format csv").out == first.out
    assert "13 distinct problems in 162 calls" in cli("shapes again.csv").out


@pytest.mark.parametrize("sweep", [SWEEP, "sweep batched --dim 8 --batch 498:501 --no-figures"])
def test_a_sweeps_csv_reads_as_shapes(cli, sweep):
    timed = cli(f"{sweep} --format csv")
    Path("timed.csv").write_text(timed.out)
    columns = ("m", "n", "k", "batch", "kernel")
    assert rows(explorer.read_shapes("timed.csv"), *columns) == rows(table(timed), *columns)


def test_the_column_option_that_a_refusal_shows_settles_it(cli):
    Path("doubt.csv").write_text("m,n,k,launches seen\n8,8,8,7\n")
    option = re.search("give (--column '.*?')", " ".join(cli("shapes doubt.csv", 2).err.split()))[1]
    for command in ("shapes", "sweep workload --no-figures"):
        assert list(table(cli(f"{command} doubt.csv {option} --format csv"))["count"]) == [7]
    assert "must be FIELD=TITLE" in cli("shapes doubt.csv --column count", 2).err


def test_a_config_without_tokens_is_bad_input(cli):
    assert "give --tokens" in cli("shapes config.json", 2).err


def test_the_page_ranks_by_share_as_the_terminal_does():
    table = results_section(explorer.sweep_workload("shapes.csv", figures=False)).table
    shown = {column.name: [cell.text for cell in column.cells] for column in table}
    assert (shown["% of time"], shown["count"]) == (["45.0", "30.0", "25.0"], ["10", "24", "25"])


def test_a_switch_tells_the_value_of_an_option_that_is_an_axis(cli):
    cli("sweep shape --dim 8 --batch 1:1000 --workspace 0,1MiB --no-figures --out run")
    switches = table(cli("cliffs run --all --format csv"))
    assert switches.groupby("batch")["workspace"].agg(list).tolist()[0] == [0, 1 << 20]
    assert "1048576" in cli("cliffs run --all").out
    assert set(explorer.open_run("run").regions["workspace"]) == {0, 1 << 20}


def test_csv_is_utf_8_whatever_the_locale(monkeypatch):
    Path("names.csv").write_text("name,m,n,k\nGröße×2,8,8,8\n", encoding="utf-8")
    monkeypatch.setattr("sys.stdout", out := io.TextIOWrapper(io.BytesIO(), "ascii", "replace", write_through=True))
    assert run(["shapes", "names.csv", "--format", "csv"]) == 0
    assert "Größe×2" in out.buffer.getvalue().decode()
