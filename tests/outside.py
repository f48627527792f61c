"""Where the samples lie that are too large to commit, or are other people's. Tests that need them skip without."""

import os
from pathlib import Path

ABSENT = "the samples are not beside the checkout"
SAMPLES = Path(os.environ.get("EXPLORER_SAMPLES", Path(__file__).parents[2] / "shared" / "data"))
