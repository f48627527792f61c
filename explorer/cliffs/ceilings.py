"""The GPU's measured ceilings beside what its design allows."""

import math

import pandas as pd

from explorer.model.environment import Environment
from explorer.model.measurements import NOT_RECORDED, OK, Peak
from explorer.model.run import Run

NAMES = ("memory", "sfu", "f32", "f64", "tf32", "f16", "bf16", "e4m3", "i8")

# Dense operations of one SM in one clock, by compute capability, from NVIDIA's programming guide and data sheets.
# Where GeForce and workstation GPUs of one capability differ, there is no figure.
OPERATIONS_A_CLOCK = {
    "7.0": {"sfu": 16, "f32": 128, "f64": 64, "f16": 1024},
    "7.5": {"sfu": 16, "f32": 128, "f64": 4},
    "8.0": {"sfu": 16, "f32": 128, "f64": 128, "tf32": 1024, "f16": 2048, "bf16": 2048, "i8": 4096},
    "8.6": {"sfu": 16, "f32": 256, "f64": 4},
    "8.9": {"sfu": 16, "f32": 256, "f64": 4},
    "9.0": {"sfu": 16, "f32": 256, "f64": 256, "tf32": 2048, "f16": 4096, "bf16": 4096, "e4m3": 8192, "i8": 8192},
    "10.0": {"sfu": 16, "f32": 256, "f64": 128, "tf32": 4096, "f16": 8192, "bf16": 8192, "e4m3": 16384, "i8": 16384},
    "10.3": {"f32": 256, "tf32": 4096, "f16": 8192, "bf16": 8192, "e4m3": 16384},
    "12.0": {"sfu": 16, "f32": 256, "f64": 4},
}
# Models that share a capability with others and have slower units, by a word of their name.
CUT_DOWN = {"H20": ("f64", "tf32", "f16", "bf16", "e4m3", "i8"), "H800": ("f64",)}


def unit(name: str) -> str:
    return {"memory": "TB/s", "sfu": "Top/s", "i8": "Top/s"}.get(name, "TFLOP/s")


def theoretical(peak: Peak, environment: Environment) -> float:
    """Return the ceiling in bytes or operations a second, at the clock seen while measuring it, or NaN."""
    if peak.name == "memory":
        return environment.memory_bytes_a_second or math.nan
    if any(peak.name in CUT_DOWN.get(word, ()) for word in environment.gpu.replace("-", " ").split()):
        return math.nan
    each_clock = OPERATIONS_A_CLOCK.get(environment.compute_capability, {}).get(peak.name, 0)
    return 1e6 * (peak.sm_mhz or environment.max_sm_mhz) * environment.sm_count * each_clock or math.nan


def peaks_table(run: Run) -> pd.DataFrame:
    """Return a row for each ceiling: all of them for `explorer peaks`, and for a sweep those that it needed."""
    rows = []
    for name in NAMES:
        if name in run.peaks or not run.spec.grids:
            peak = run.peaks.get(name, Peak(name, status=NOT_RECORDED))
            measured = peak.measured / 1e12 if peak.status == OK else math.nan
            ideal = theoretical(peak, run.environment) / 1e12
            rows.append((name, measured, ideal, unit(name), measured / ideal, peak.sm_mhz, peak.method, peak.status))
    return pd.DataFrame(
        rows, columns=["name", "measured", "theoretical", "unit", "share", "sm_mhz", "method", "status"]
    )


def curves_table(run: Run) -> pd.DataFrame:
    """Return rate against the length of a run, on warm clocks and after idling."""
    rows = [
        (peak.name, clocks, us, rate / 1e12, unit(peak.name), rate / peak.measured)
        for peak in run.peaks.values()
        for clocks, us, rate in peak.curve
    ]
    return pd.DataFrame(rows, columns=["name", "clocks", "run_us", "rate", "unit", "share_of_peak"])
