"""The plan that a sweep runs under."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from explorer.api import devices
from explorer.api.settings import Settings
from explorer.apply.loading import loadable
from explorer.model.environment import Environment
from explorer.model.errors import InputError
from explorer.plans.file import read_plan
from explorer.plans.staleness import differences
from explorer.plans.values import StoredPlan


class Under(NamedTuple):
    path: Path
    stored: StoredPlan
    name: str
    serialized: bytes
    notes: list[str]

    def check(self, environment: Environment) -> None:
        if elsewhere := differences(self.stored, environment):
            raise InputError(f"{self.path} was tuned elsewhere (this is {elsewhere}): tune it again here")


def read_under(path: Path, kind: str, settings: Settings) -> Under:
    stored = read_plan(path)
    if kind in ("algos", "dot", "peaks"):
        raise InputError(f"--plan changes what a program's GEMMs run, so it does not go with {kind}")
    if settings.replay is not None or (settings.cluster is None and not devices.has_driver()):
        raise InputError(
            "--plan needs a GPU to measure on, and "
            + ("this is a replay" if settings.replay else "there is no NVIDIA driver")
        )
    words, _, notes = loadable(stored, is_measured=True)
    return Under(path, stored, f"{path.name} ({hashlib.sha256(words).hexdigest()[:8]})", words, notes)
