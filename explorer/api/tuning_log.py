"""The file of `tune --log`, and the notes on candidates that dropped out."""

import csv
import io
from collections import Counter
from pathlib import Path

from explorer.model.errors import InputError
from explorer.model.measurements import FAILED, REFUSED, Timing
from explorer.tune.attempts import OVER_LIMIT, Attempt

HEADER = b"problem,candidate,stage,status,us,reason\n"
_DROPPED = {FAILED: "failed", REFUSED: "were refused", OVER_LIMIT: "exceeded a limit"}


class TuningLog:
    """Appends rows to the log, so a resumed command goes on with the same file."""

    def __init__(self, path: Path | None) -> None:
        self._path, self._counts, self._first = path, Counter[str](), dict[str, Attempt]()
        self._append(b"")

    def take(self, attempts: list[Attempt]) -> None:
        """Log the attempts, and empty the list."""
        rows = csv.writer(text := io.StringIO(), lineterminator="\n")
        for attempt in attempts:
            (problem, candidate), stage, answer = attempt
            if self._path:
                us = f"{answer.us:.3f}" if isinstance(answer, Timing) and answer.samples_us else ""
                name = candidate.text if candidate else "default"
                rows.writerow([problem.as_pairs(), name, stage, answer.status, us, answer.reason])
            if candidate and answer.status in _DROPPED:
                self._counts[answer.status] += 1
                self._first.setdefault(answer.status, attempt)
        attempts.clear()
        self._append(text.getvalue().encode(errors="replace"))

    def notes(self) -> list[str]:
        return [
            f"Candidates that {_DROPPED[status]}: {self._counts[status]:,} ({self._path or '--log FILE'} lists them). "
            f"The first was {candidate.text} for {problem.shape} {problem.dtype}: {answer.reason}".splitlines()[0]
            for status, ((problem, candidate), _, answer) in self._first.items()
            if candidate
        ]

    def _append(self, data: bytes) -> None:
        if self._path is None:
            return
        with InputError.on_os_error(f"cannot write {self._path}"), self._path.open("a+b") as file:
            file.seek(0)
            if (head := file.read(len(HEADER))) not in (b"", HEADER):
                raise InputError(f"{self._path} exists, and is no log of explorer tune: give --log another name")
            file.write(data if head else HEADER + data)
