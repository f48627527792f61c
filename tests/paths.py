"""Where the checkout and its recordings lie."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
RUNS = ROOT / "analysis" / "runs"
