import csv
import gzip
import io
import os
import random
import sqlite3
import sys
from contextlib import closing, suppress

import numpy as np
import pandas as pd
import pytest

import explorer
from explorer.cli.main import run
from explorer.model.errors import InputError
from explorer.model.problem import Problem
from explorer.readers.nsys.export import LIMIT, REPORT_MAGIC
from explorer.readers.nsys.pairs import parse_pairs
from explorer.readers.nsys.ranges import NEVER, NO_RANGE, Nesting, Ranges
from tests.outside import ABSENT, SAMPLES
from tests.paths import DATA

FOLDER = DATA / "nsys"
SHARED = SAMPLES
HOSTILE = "=SUM(A1) [bold]x[/bold]"
SMALL, LARGE, OTHER = "ampere_sgemm_32x32_nn", "ampere_sgemm_128x128_nn", "fill"
KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL"


def shared(name):
    if not (SHARED / name).exists():
        pytest.skip(ABSENT)
    return SHARED / name


def unpacked(name, path):
    path.write_bytes(gzip.decompress((FOLDER / f"{name}.sqlite.gz").read_bytes()))
    return path


def edit(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)
    return path


def made(path, *processes):
    """Each process is a list of ranges, and a range a name and its launches: kernel, µs and optionally grid z.

    Processes overlap in time and use the same correlation IDs. A name may be a tuple, outermost first.
    """
    ids = {SMALL: 0, LARGE: 1, OTHER: 2}
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(f"""
            CREATE TABLE StringIds (id, value);
            CREATE TABLE {KERNELS} (start, end, globalPid, correlationId, demangledName, gridZ);
            CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, globalTid, correlationId);
            CREATE TABLE NVTX_EVENTS (start, end, eventType, globalTid, text);""")
        database.executemany("INSERT INTO StringIds VALUES (?, ?)", [(number, name) for name, number in ids.items()])
        for number, ranges in enumerate(processes, 1):
            process, time = number << 24, 0
            for names, launches in ranges:
                start, time = time + 1, time + 10
                for kernel, us, *z in launches:
                    time += 1
                    row = (10**6 + time, 10**6 + time + us * 1000, process, time, ids[kernel], *(z or [1]))
                    database.execute(f"INSERT INTO {KERNELS} VALUES (?, ?, ?, ?, ?, ?)", row)
                    database.execute("INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (?, ?, ?)", (time, process, time))
                for depth, name in enumerate([names] if isinstance(names, str) else names):
                    database.execute(
                        "INSERT INTO NVTX_EVENTS VALUES (?, ?, 59, ?, ?)", (start + depth, time, process, name)
                    )
    return path


def by_range(path, all=True):
    return explorer.read_kernels(path, all=all).groupby("range")["launches"].sum().to_dict()


def warnings(analysis):
    return " ".join(analysis.quality.warnings)


def test_the_recorded_batches_have_their_counts():
    path = shared("recorded/batched.sqlite")
    counts = {f"dim={dim} batch={10**power}": 6 if power == 5 else 3 for dim in (5, 10, 20) for power in range(1, 6)}
    assert by_range(path) == counts | {"": 7}
    table = explorer.read_kernels(path)
    assert set(table.loc[table["flag"] == "chunks", "range"]) == {f"dim={dim} batch=100000" for dim in (5, 10, 20)}


def test_the_recorded_model_has_its_counts():
    counts = by_range(shared("recorded/llama.sqlite"))
    assert (sum(counts.values()), counts["prefill 48"], counts["prefill 200"]) == (293, 132, 130)


def test_kernels_without_a_launch_call_are_kept():
    table = explorer.read_kernels(shared("public/nsys-ai_h100_2gpu_1s.sqlite"), all=True)
    ours = table[table["cublas"]]
    assert (table["launches"].sum(), ours["launches"].sum(), ours["kernel"].nunique()) == (3442, 640, 7)
    assert "1,810 of 3,442 launches have no launch call" in " ".join(table.attrs["notes"])


def test_graph_nodes_count_under_the_range_that_launched_the_graph():
    counts = by_range(FOLDER / "graph_nodes.sqlite.gz")
    assert (sum(counts.values()), counts["replay"], counts["outer"], counts[HOSTILE]) == (28, 9, 1, 2)
    assert counts["start-end"] == 1  # not the launches of the other thread


def test_a_profile_of_whole_graphs_names_the_flag():
    table = explorer.read_kernels(FOLDER / "graph_whole.sqlite.gz", all=True)
    assert table["launches"].sum() == 19
    assert any("3 CUDA graph launches" in note and "--cuda-graph-trace=node" in note for note in table.attrs["notes"])


def test_processes_that_share_correlation_ids_stay_apart(tmp_path):
    path = made(tmp_path / "p", [("one", [(SMALL, 1)])], [("two", [(LARGE, 2)])])
    table = explorer.read_kernels(path)
    assert table[["range", "kernel", "total_us"]].to_numpy().tolist() == [["two", LARGE, 2], ["one", SMALL, 1]]


@pytest.mark.parametrize(
    ("script", "replayed"),
    [
        ("DROP TABLE NVTX_EVENTS", None),
        ("DROP TABLE CUPTI_ACTIVITY_KIND_RUNTIME", None),
        ("DROP TABLE TARGET_INFO_GPU", 9),
        ("ALTER TABLE NVTX_EVENTS RENAME textId TO a; ALTER TABLE NVTX_EVENTS RENAME domainId TO b", 9),
        (f"ALTER TABLE {KERNELS} RENAME globalPid TO a; ALTER TABLE {KERNELS} RENAME demangledName TO b", 9),
        ("UPDATE NVTX_EVENTS SET end = NULL WHERE text = 'outer'", 9),
        ("DELETE FROM StringIds", 9),
    ],
)
def test_what_another_version_lacks_loses_no_launch(tmp_path, script, replayed):
    counts = by_range(edit(unpacked("graph_nodes", tmp_path / "p"), script))
    assert (sum(counts.values()), counts.get("replay")) == (28, replayed)


def test_an_odd_path_is_read_and_nothing_is_written(tmp_path):
    path = edit(unpacked("graph_nodes", tmp_path / "a b?mode=rw#%41é.db"), "PRAGMA journal_mode = WAL")
    before = path.read_bytes()
    assert sum(by_range(path).values()) == 28
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


@pytest.mark.parametrize(
    ("spoil", "why"),
    [
        (lambda path: os.truncate(path, 0), "it is empty"),
        (lambda path: os.truncate(path, 50), "cut off or damaged"),
        (lambda path: os.truncate(path, path.stat().st_size // 2), "cut off or damaged"),
        (lambda path: os.truncate(path, path.stat().st_size - 100), "cut off or damaged"),
        (lambda path: os.truncate(path, LIMIT + 1), "larger than 8 GiB"),
        (lambda path: edit(path, "DROP TABLE StringIds"), "no export of nsys"),
        (lambda path: edit(path, f"DELETE FROM {KERNELS}"), "--cuda-graph-trace=node"),
        (lambda path: edit(path, f"DROP TABLE {KERNELS}; DELETE FROM CUPTI_ACTIVITY_KIND_GRAPH_TRACE"), "--trace=cuda"),
    ],
)
def test_a_bad_export_gets_one_line(tmp_path, capsys, spoil, why):
    spoil(path := unpacked("graph_whole", tmp_path / "p.sqlite"))
    assert run(["kernels", str(path)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert why in line


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    (path := tmp_path / "my run.nsys-rep").write_bytes(REPORT_MAGIC + b" 1.\n")
    return path


def install_nsys(folder, body):
    (folder / "nsys").write_text(f"#!{sys.executable}\nimport gzip, sys\n{body}\n")
    (folder / "nsys").chmod(0o755)


def test_a_report_is_exported_elsewhere(report, tmp_path):
    packed = str(FOLDER / "graph_nodes.sqlite.gz")
    install_nsys(tmp_path, f"open(sys.argv[sys.argv.index('--output') + 1], 'wb').write(gzip.open({packed!r}).read())")
    assert sum(by_range(report).values()) == 28
    assert {path.name for path in tmp_path.iterdir()} == {"nsys", report.name}


def test_without_nsys_the_command_is_given(report):
    with pytest.raises(InputError, match=r"nsys export --type sqlite --output '.*my run.sqlite' '.*my run.nsys-rep'$"):
        explorer.read_kernels(report)


def test_the_complaint_of_nsys_is_passed_on(report, tmp_path):
    install_nsys(tmp_path, "sys.exit('Exportation error:\\n version too new')")
    with pytest.raises(InputError, match="Exportation error: version too new"):
        explorer.read_kernels(report)


def test_a_hostile_range_name_stays_text(tmp_path, capsys):
    path = made(tmp_path / "p", [(f"{HOSTILE}\x1b[2J", [(SMALL, 1)])])
    assert run(["kernels", str(path), "--format", "csv"]) == 0
    assert next(csv.DictReader(io.StringIO(capsys.readouterr().out)))["range"].startswith(f"'{HOSTILE}")
    assert run(["kernels", str(path)]) == 0
    assert rf"{HOSTILE}\x1b[2J" in capsys.readouterr().out


@pytest.mark.parametrize("seed", range(20))
def test_the_join_agrees_with_looking_at_every_range(seed):
    rng = np.random.default_rng(seed)
    start, length, thread = (
        rng.integers(-20, 100, 2 * seed),
        rng.integers(0, 40, 2 * seed),
        rng.integers(3, size=2 * seed),
    )
    end = np.where(length == 39, NEVER, start + length)
    threads, times = rng.integers(4, size=300), rng.integers(-30, 150, 300)

    def innermost(its, time):
        open_now = [row for row in range(len(start)) if thread[row] == its and start[row] <= time <= end[row]]
        return max(open_now, key=lambda row: (start[row], -end[row], row), default=NO_RANGE)

    found = Nesting(Ranges(start, end, thread, thread, thread)).innermost(threads, times)
    assert found.tolist() == list(map(innermost, threads, times))


def test_pairs_read_back_however_they_are_written():
    rng = random.Random(0)
    for _ in range(300):
        sizes = {name: rng.randint(1, 10**5) for name in ("m", "n", "k", "batch")}
        fields = sizes | {"dtype": rng.choice(["f32", "torch.bfloat16"]), "layout": rng.choice(["tn", "NT"])}
        written = fields | {name: format(size, rng.choice(["", ",", "_", ".1f"])) for name, size in sizes.items()}
        pairs = [rng.choice([name, name.upper()]) + rng.choice(["=", " = "]) + x for name, x in written.items()]
        rng.shuffle(pairs)
        parsed = parse_pairs(rng.choice(["fwd {}", "fwd({})", "[{}] fwd"]).format(rng.choice(" ,;|").join(pairs)))
        assert (parsed.problem(), parsed.words) == (Problem(**fields), "fwd")
        whole = Problem(**fields, lda=10**6, beta=rng.uniform(-1e-6, 1), stride_b=0, compute="fast-f16")
        assert parse_pairs(f"gemm {whole.as_pairs()}").problem() == whole


def test_any_name_gives_a_problem_or_a_reason():
    rng = random.Random(0)
    pieces = [
        "m=",
        "dim=",
        "beta=",
        "dtype=",
        "fast_accum=",
        "lda=",
        "=",
        " ",
        ",",
        "0",
        "7",
        "1e99",
        "²",
        ":",
        "-",
        "'",
    ]
    for _ in range(3000):
        with suppress(InputError):
            assert parse_pairs("".join(rng.choices(pieces, k=rng.randint(0, 8)))).problem().m >= 1


@pytest.mark.parametrize("name", ["sweep_line", "sweep_map"])
def test_a_profiled_sweep_gives_the_regions_of_its_probe(name):
    analysis = explorer.open_run(FOLDER / f"{name}.sqlite.gz")
    assert (
        analysis.regions.to_csv(index=False)
        == gzip.decompress((FOLDER / f"{name}_regions.csv.gz").read_bytes()).decode()
    )
    assert all((each >= 0).all() for each in analysis.run.maps)


def test_a_region_that_the_profile_lacks_is_not_painted_over(tmp_path):
    lost = "SELECT id FROM StringIds WHERE value GLOB 'gemm m=10 * batch=378[1-4] *'"
    path = edit(unpacked("sweep_line", tmp_path / "p"), f"DELETE FROM NVTX_EVENTS WHERE textId IN ({lost})")
    analysis = explorer.open_run(path)
    assert analysis.run.maps[1][3781] < 0
    assert "does not tell the kernel" in warnings(analysis)


def test_a_sweep_without_marks_gives_its_traced_points(tmp_path):
    path = edit(unpacked("sweep_map", tmp_path / "p"), "DELETE FROM NVTX_EVENTS WHERE eventType = 34")
    analysis = explorer.open_run(path)
    assert (len(analysis.points), analysis.quality.probed) == (417, 417)
    assert "--trace regions" in warnings(analysis)


def test_a_users_ranges_give_bracketed_switches_and_claim_no_type():
    analysis = explorer.open_run(shared("recorded/batched.sqlite"))
    points, switches = analysis.points, analysis.switches
    assert [grid.label for grid in analysis.run.spec.grids] == ["dim 5", "dim 10", "dim 20"]
    assert [len(timing.samples_us) for timing in analysis.run.timings.values()] == [3] * 15
    assert points["launches"].tolist() == [1, 1, 1, 1, 2] * 3
    assert points["us"][4] == pytest.approx(155.328 + 82.751)
    assert set(points["source"]) == {"trace"}
    assert points[["dtype", "layout", "floor_us", "gbps"]].isna().all(axis=None)
    assert len(switches)
    assert not switches["exact"].any()
    assert "hold 3 calls" in warnings(analysis)


def test_calls_are_told_from_chunks_and_from_other_kernels(tmp_path):
    ranges = [
        (("dim=4 dtype=f16", "batch=131070 step=1", "inner"), [(OTHER, 9), *[(SMALL, 5, 65535)] * 4]),
        ("dim=4 dtype=f16 batch=8", [(LARGE, 1), (SMALL, 2)] * 3),
        ("dim=4 dtype=f16 batch=8", [(SMALL, 50)]),
        ("dim=4 batch=many", [(SMALL, 1)]),
        ("dim=9", [(OTHER, 1)]),
    ]
    analysis = explorer.open_run(made(tmp_path / "p", ranges))
    assert analysis.points[["batch", "launches", "us"]].to_numpy().tolist() == [[8, 2, 3], [131070, 2, 10]]
    for told in ("not cuBLAS's (2)", "no cuBLAS kernel (1)", "problem's (1)", "'dim=4 batch=many'", "only in step"):
        assert told in warnings(analysis)


def test_unstated_sizes_are_blank(tmp_path, capsys):
    path = made(tmp_path / "p.sqlite", [("n=8", [(SMALL, 10)] * 3), ("n=16", [(LARGE, 90)] * 3)])
    assert run(["cliffs", str(path), "--format", "csv"]) == 0
    out, notes = capsys.readouterr()
    (row,) = pd.read_csv(io.StringIO(out), keep_default_na=False).to_dict("records")
    assert [row[name] for name in ("m", "n", "dtype", "exact", "verdict")] == ["", 16, "", False, "cliff"]
    assert not any(word in notes for word in ("f32", "cold", "Probed"))


@pytest.mark.parametrize(("name", "axis"), [("dim=4", "dim"), ("k=1", "k"), ("m=2 n=3 k=4 batch=5", "batch")])
def test_a_lone_point_lies_on_an_axis_that_it_states(tmp_path, name, axis):
    (grid,) = explorer.open_run(made(tmp_path / "p", [(name, [(SMALL, 1)])])).run.spec.grids
    assert [each.name for each in grid.axes] == [axis]


def test_the_report_goes_beside_the_export(tmp_path):
    path = made(tmp_path / "p.sqlite", [("m=4 n=8 k=2", [(SMALL, 10)] * 3), ("m=4 n=16 k=2", [(LARGE, 90)] * 3)])
    before = path.read_bytes()
    assert run(["report", str(path)]) == 0
    assert (tmp_path / "p-report" / "kernels.png").exists()
    assert path.read_bytes() == before


def test_ranges_without_sizes_are_no_run():
    with pytest.raises(InputError, match="none of its NVTX ranges states sizes"):
        explorer.open_run(FOLDER / "graph_nodes.sqlite.gz")
