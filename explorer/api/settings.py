"""What a sweep is told beside its problems."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from explorer.api.devices import PathArg
from explorer.cliffs.jumps import check_threshold
from explorer.cluster.choice import Gpus
from explorer.gpu.worker.live import TIMEOUT_S
from explorer.model.errors import InputError, unknown
from explorer.sweep.options import PROBLEM_OPTIONS, check_convention

if TYPE_CHECKING:
    from explorer.sweep.loop import Progress


def check_out(out: PathArg | None) -> None:
    """Refuse an empty --out, as from an unset shell variable, which would mean the current folder."""
    if out == "":
        raise InputError("--out is empty: name a folder")


@dataclass(frozen=True)
class Settings:
    """The keywords of every sweep that are not problem options. docs/sweeps.md describes them."""

    out: PathArg | None = None
    cache: str = "cold"
    budget: float | None = None
    convention: str = "blas"
    threshold: float = 10.0
    bits: bool = False
    host: bool = False
    trace: str = "auto"
    pivot: bool = False
    cap: int = 32
    figures: bool = True
    plan: PathArg | None = None
    replay: PathArg | None = None
    cublas: PathArg | None = None
    timeout: float = TIMEOUT_S
    gpus: Gpus | None = None
    cluster: str | None = None
    progress: "Progress | None" = None

    def __post_init__(self) -> None:
        check_convention(self.convention)
        check_threshold(self.threshold)
        if self.cap < 1:
            raise InputError(f"the cap is {self.cap}, but must be at least 1")
        check_out(self.out)
        if self.budget is not None and not self.budget >= 0:
            raise InputError(f"the budget is {self.budget:g} s, but must be 0 or more")

    @classmethod
    def split(cls, keywords: dict[str, Any]) -> tuple["Settings", dict[str, Any]]:
        """Split keywords into the settings and the problem options."""
        names = [field.name for field in fields(cls)]
        for name in keywords.keys() - {*names, *PROBLEM_OPTIONS}:
            raise unknown("option", name, [*names, *PROBLEM_OPTIONS])
        settings = cls(**{name: value for name, value in keywords.items() if name in names and value is not None})
        return settings, {name: value for name, value in keywords.items() if name not in names}
