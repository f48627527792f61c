"""Copy a run into the project without the measuring machine's paths: python analysis/keep.py RUN DESTINATION"""

import json
import shutil
import sys
from pathlib import Path


def keep(run: Path, destination: Path) -> None:
    header = json.loads((run / "run.json").read_text())
    for name in ("cublas_file", "cublaslt_file"):
        header["environment"][name] = Path(header["environment"][name]).name
    destination.mkdir(parents=True, exist_ok=True)
    (destination / "run.json").write_text(json.dumps(header, indent=1) + "\n")
    shutil.copyfile(run / "records.jsonl", destination / "records.jsonl")


if __name__ == "__main__":
    keep(*map(Path, sys.argv[1:]))
