"""A run that was read from a profile, and so knows less than a sweep."""

from dataclasses import dataclass, field

from explorer.model.run import Run

TRACE = "trace"  # the source of its times


@dataclass(kw_only=True)
class ImportedRun(Run):
    file: str
    unstated: tuple[frozenset[str], ...]  # for each grid, the fields whose values are placeholders
    notes: list[str] = field(default_factory=list)  # what was assumed or left out

    @property
    def ever_unstated(self) -> frozenset[str]:
        return frozenset().union(*self.unstated)

    @property
    def source(self) -> str:
        return f"{self.environment}, from the profile {self.file}"
