"""Sweep specs in TOML. docs/sweeps.md describes the keys."""

import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from explorer.model.errors import InputError, unknown
from explorer.model.grid import Grid
from explorer.model.spec import Spec
from explorer.sweep import specs
from explorer.sweep.options import PROBLEM_OPTIONS, check_convention

MAX_BYTES = 1 << 20
MAX_DEPTH = 16
SETTINGS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("cache", "convention", "trace"), (str,)),
    **dict.fromkeys(("host", "bits", "pivot"), (bool,)),
    **dict.fromkeys(("budget", "threshold"), (int, float)),
    "cap": (int,),
}
SIZES = {
    "batched": ("dim", "batch"),
    "shape": ("dim", "m", "n", "k", "shape", "batch"),
    "algos": ("shape", "batch"),
    "dot": ("n",),
}
_FLAG_DASHES = re.compile(r"(?<![^ ])--(?=[a-z])")  # in a file, an option is a key
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(rf"(?:\.{_KEY_PART}){{{4 * MAX_DEPTH}}}")  # tomllib's time grows with a key's parts squared
_TYPE_NAMES = {str: "a string", bool: "true or false", int: "a number"}


class SpecFile(NamedTuple):
    name: str
    kind: str
    grids: list[Grid]
    settings: dict[str, Any]


def ready_specs() -> dict[str, Path]:
    """Return the ready specs. In a wheel they lie inside the package, and in a checkout beside it."""
    places = (Path(__file__).with_name("ready"), Path(__file__).parents[2] / "sweeps")
    folder = next(place for place in places if place.is_dir())
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def read_spec(name: str | Path, convention: str | None = None) -> SpecFile:
    """Read a spec file, or a ready spec by its name. `convention` overrides the file's."""
    path = Path(name)
    if not path.is_file():
        if path.suffix or len(path.parts) != 1:
            raise InputError(f"{path} is not a file")
        if path.name not in ready_specs():
            raise unknown("spec", path.name, ready_specs())
        path = ready_specs()[path.name]
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError("it is larger than 1 MiB, so it is no sweep spec")
        return _parse(path.stem, _document(path.read_text(encoding="utf-8-sig")), convention)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be") from error
    except (InputError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path}: {_FLAG_DASHES.sub('', str(error))}") from error


def _document(text: str) -> dict[str, Any]:
    with suppress(RecursionError):
        if not _DEEP_KEY.search(text) and _depth(document := tomllib.loads(text)) <= MAX_DEPTH:
            return document
    raise InputError(f"its lists or tables are nested more than {MAX_DEPTH} deep: a value is one item or a flat list")


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


def _parse(name: str, document: dict[str, Any], convention: str | None) -> SpecFile:
    kind = str(document.get("kind", "shape"))
    if kind not in SIZES:
        raise unknown("kind", kind, SIZES)
    fields = (*SIZES[kind], *(("dtype",) if kind == "dot" else PROBLEM_OPTIONS))
    top = _keys(document, ("kind", *fields, *SETTINGS, "sizes", "options"), "")
    settings = {key: _setting(key, value) for key, value in top.items() if key in SETTINGS}
    Spec(kind, (), **{key: settings[key] for key in ("cache", "trace") if key in settings})  # so that the file is named
    convention = convention or settings.get("convention", "blas")
    check_convention(convention)
    common = {key: value for key, value in top.items() if key in fields}
    all_sizes, all_options = _tables(top, "sizes", fields), _tables(top, "options", (*fields, "label"))
    grids: list[Grid] = []
    for options, sizes in product(all_options, all_sizes):
        given = common | sizes | options
        label = given.pop("label", None) or (" ".join(map(_words, options.items())) if len(all_options) > 1 else "")
        for grid in specs.grids_of(kind, given, convention):
            series = " ".join(filter(None, [str(label), grid.series]))
            size = specs.size_label(grid) if len(all_sizes) > 1 else ""
            grids.append(replace(grid, label=" ".join(filter(None, [str(label), grid.label, size])), series=series))
        specs.check_size(sum(grid.size for grid in grids), len(grids))
    return SpecFile(name, kind, grids, settings)


def _tables(top: Mapping[str, Any], name: str, valid: tuple[str, ...]) -> list[dict[str, Any]]:
    tables = top.get(name, [{}])
    if not isinstance(tables, list) or not tables or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"{name} must be a list of tables: begin each with [[{name}]]")
    return [_keys(table, valid, f" in [[{name}]] number {number}") for number, table in enumerate(tables, 1)]


def _keys(table: Mapping[str, Any], valid: tuple[str, ...], where: str) -> dict[str, Any]:
    """Check a table's keys, which may be spelled as the flags are, with hyphens."""
    found: dict[str, Any] = {}
    for written, value in table.items():
        key = written.replace("-", "_")
        if key in SETTINGS and key not in valid:
            raise InputError(f"key {written!r}{where} is for the whole sweep: move it above the first table")
        if key not in valid:
            raise unknown(f"key{where}", written, valid)
        if key in found:
            raise InputError(f"key {written!r}{where} is given twice")
        if isinstance(value, dict) and key not in ("sizes", "options"):
            raise InputError(f"key {written!r}{where} must be a value or a list, not a table")
        found[key] = value
    return found


def _setting(key: str, value: Any) -> Any:
    if type(value) not in SETTINGS[key]:
        raise InputError(f"{key} must be {_TYPE_NAMES[SETTINGS[key][0]]}, not {value!r}")
    return value


def _words(pair: tuple[str, Any]) -> str:
    return str(pair[1]) if pair[0] in ("dtype", "layout", "api") else f"{pair[0].replace('_', '-')} {pair[1]}"
