"""Write each study's result and figure from its recorded run: python analysis/studies.py [--measure] [STUDY...]"""

import argparse
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from keep import keep

import explorer
from explorer import Analysis

HERE = Path(__file__).parent
MIN_X_FLOOR = 0.95  # a cold point further under its floor means that the timer or a ceiling is wrong
SIZES = ["m", "n", "k", "batch"]


def per_matrix(run: Analysis) -> pd.DataFrame:
    points = run.points[run.points["batch"].isin([10**power for power in range(1, 7)])]
    return points.assign(ns_per_matrix=1e3 * points["us"] / points["batch"])[[*SIZES, "us", "ns_per_matrix", "x_floor"]]


def bandwidths(run: Analysis) -> pd.DataFrame:
    return run.points.query("k >= 10_000")[["series", "k", "source", "us", "gbps", "eager_us"]]


def times(run: Analysis) -> pd.DataFrame:
    return run.points[["label", *SIZES, "us", "tflops"]].assign(kernel=run.points["kernel"].map(run.labels))


def cliffs(run: Analysis) -> pd.DataFrame:
    return run.cliffs[[*SIZES, "before", "us_before", "us_after", "factor", "verdict", "bits_changed"]]


def picks(run: Analysis) -> pd.DataFrame:
    kernels = {name: run.picks[name].map(run.labels) for name in ("default_kernel", "best_kernel")}
    return run.picks[["batch", "default_us", "best_us", "loss", "lost_us"]].assign(**kernels)


class Study(NamedTuple):
    result: Callable[[Analysis], pd.DataFrame]
    figure: str


STUDIES = {
    "batched-anomaly": Study(per_matrix, "time"),
    "dtypes": Study(lambda run: run.pivot.rename_axis(columns=None).reset_index(), "rates"),
    "f16-neighbourhood": Study(times, "time"),
    "dot": Study(bandwidths, "bandwidth"),
    "peaks": Study(lambda run: run.peaks, "peaks"),
    "llm-tokens": Study(cliffs, "time"),
    "small-algos": Study(picks, "algos"),
    "alignment": Study(times, "time"),
}


def measure(name: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / name
        sweep = explorer.measure_peaks if name == "peaks" else partial(explorer.sweep_spec, name)
        run = sweep(out=out, figures=False)
        if run.replayed:
            raise SystemExit("--measure needs a GPU")
        keep(out, HERE / "runs" / name)


def recorded(name: str) -> Analysis:
    """The batched anomaly is part of the bundled recording, until it is measured on its own."""
    folder = HERE / "runs" / name
    return explorer.open_run("bundled" if name == "batched-anomaly" and not folder.exists() else folder)


def write(name: str, run: Analysis) -> None:
    study, results = STUDIES[name], HERE / "results"
    study.result(run).to_csv(results / f"{name}.csv", index=False, float_format="%.5g")
    with tempfile.TemporaryDirectory() as folder:
        explorer.write_report(run, out=folder)
        shutil.copyfile(Path(folder) / f"{study.figure}.png", results / f"{name}.png")


def keeps_to_floor(name: str, run: Analysis) -> bool:
    """Every study is cold."""
    ratios = pd.concat([run.points["x_floor"], run.algos["x_floor"].astype(float)]).dropna()
    print(f"{name}: " + (f"least x_floor {ratios.min():.3f}" if len(ratios) else "no timed points"))
    return bool((ratios >= MIN_X_FLOOR).all())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=", ".join(STUDIES))
    parser.add_argument("--measure", action="store_true", help="first record each study again on this GPU")
    arguments, under = parser.parse_args(), []
    if unknown := set(arguments.studies) - set(STUDIES):
        parser.error(f"unknown study {min(unknown)}: choose from {', '.join(STUDIES)}")
    for name in arguments.studies or STUDIES:
        if arguments.measure:
            measure(name)
        write(name, run := recorded(name))
        if not keeps_to_floor(name, run):
            under.append(name)
    if under:
        raise SystemExit(f"under {MIN_X_FLOOR} of the floor: {', '.join(under)}")


if __name__ == "__main__":
    main()
