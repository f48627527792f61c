"""From each earlier format of the plan file to the next, on its JSON."""

import re
from collections.abc import Callable
from typing import Any

from explorer.model.algo import Algo

Json = dict[str, Any]


def _from_1(plan: Json) -> Json:
    """Name each pick's kind. A generated one has no template, so it is verified again before it is used."""
    for entry in plan["entries"]:
        for pick in filter(None, (entry["best"], entry["best_cublas"])):
            if "generated" not in pick:
                pick |= {"kind": "algo", "settings": [pick["algo"][name] for name in Algo._fields[:9]]}
                continue
            settings = pick.pop("generated")
            rows, cols = settings.pop("tile_m"), settings.pop("tile_n")
            settings |= {"tile": [rows, cols]} if rows else {"tile": None, "spread": cols}
            pick |= {"kind": "small", "settings": settings}
    return plan


def _from_2(plan: Json) -> Json:
    """Move `batches` into `span`, turn four reasons into codes, and file the notes under their axes."""
    codes = {
        "the default call is at the ideal": "at_ideal",
        "the program runs other sizes with its algo, and their bits must agree": "lends_algo",
        "the budget ended the search along its axis": "cut_short",
        "no one algo serves its whole axis": "no_one_algo",
    }
    for entry in plan["entries"]:
        entry |= {"ranged": bool(entry.get("span")), "reason": codes.get(text := entry.get("reason", ""), text)}
        if batches := entry.pop("batches", None):
            entry["span"] = {"axis": "batch"} | dict(zip(("first", "last"), batches, strict=True))
    titles = (re.search(r"(?:for|all of) (.+?)(?::|, so)", note) or ["", note] for note in plan.get("notes", []))
    return plan | {"notes": {title[1]: note for title, note in zip(titles, plan.get("notes", []), strict=True)}}


# Format 4 only adds fields. A reader of format 3 would overlook a span's `step` and `ties`, and serve other sizes.
MIGRATIONS: dict[int, Callable[[Json], Json]] = {1: _from_1, 2: _from_2, 3: lambda plan: plan}
