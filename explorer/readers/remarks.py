"""Counts of what a reader assumed or left out, and their sentences."""

from collections import Counter

MAX_REASONS = 12


class Remarks:
    def __init__(self, noun: str) -> None:
        self.noun = noun
        self.left_out: Counter[str] = Counter()
        self.assumed: Counter[str] = Counter()

    def notes(self) -> list[str]:
        reasons = self.left_out.most_common()
        if rest := sum(count for _, count in reasons[MAX_REASONS:]):
            reasons[MAX_REASONS:] = [(f"{len(reasons) - MAX_REASONS:,} rarer causes", rest)]
        return [
            *(f"Left out {self._counted(count)}: {reason}." for reason, count in reasons),
            *(f"For {self._counted(count)}, {what}." for what, count in self.assumed.items()),
        ]

    def _counted(self, count: int) -> str:
        return f"{count:,} {self.noun}{'s' if count != 1 else ''}"
