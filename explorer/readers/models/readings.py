"""A model's projections from its own code if transformers can build it, and else from the table of families."""

import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from explorer.model.errors import InputError
from explorer.model.workload import ReadOptions, Use, merged
from explorer.readers.models import forms
from explorer.readers.models.keys import MAX_LAYERS, Config
from explorer.readers.models.layers import NO_HEAD, Transformer
from explorer.readers.models.projection import Projection, Unreadable

if TYPE_CHECKING:
    from explorer.readers.models.own_code import OwnCode

Reading = tuple[list[Projection], list[str]]

_INSTALL = "pip install '.[models]'"
_RECORD = "explorer record gives the shapes of a program that runs it"
_GUESS = "Warning: the shapes of {:.60} are a guess from the config's keys, and may be wrong; {}."


def has_extra() -> bool:
    return all(map(find_spec, ("torch", "transformers")))


def projections_of(
    values: dict[str, Any], text: Config, left_out: list[str], dtype: str, options: ReadOptions
) -> Reading:
    """Read a model. `text` is its language model, and `left_out` tells what a reading of that alone lacks."""
    if not has_extra():
        advice = f"to read it from its own code, install the models extra, as in {_INSTALL}"
        return _by_table(text, left_out, options, advice, False)
    _check_depth(values)
    if "num_hidden_layers" in text.values and text.has("num_hidden_layers"):
        text.size("num_hidden_layers")  # transformers builds a model of none
    try:
        code = _own_code(values, text, left_out, dtype)
    except Unreadable as error:
        return _by_table(text, left_out, options, f"transformers cannot build it ({error}); {_RECORD}", True)
    try:
        return _by_code(code, text, dtype, options)
    except Unreadable as error:  # transformers has no plan for --tp
        return _by_table(text, left_out, options, str(error), False)


def _check_depth(values: dict[str, Any]) -> None:
    """Refuse an absurd count of layers, since transformers makes lists as long as a config says."""
    for key, value in values.items():
        if isinstance(value, dict):
            _check_depth(value)
        elif re.search("layers?$|depth$", key) and type(value) in (int, float) and value > MAX_LAYERS:
            Config({key: value}).size(key)


@contextmanager
def _uncollected() -> Iterator[None]:
    """Pause the garbage collector, which would walk the objects of PyTorch's imports for seconds."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_uncollected()
def _own_code(values: dict[str, Any], text: Config, left_out: list[str], dtype: str) -> "OwnCode":
    try:
        from explorer.readers.models.own_code import OwnCode  # takes seconds
    except ImportError as error:
        raise Unreadable(f"{error}; {_INSTALL} brings a version that fits") from error
    try:
        return OwnCode(values, dtype)
    except Unreadable as error:
        if text.word("model_type") == Config(values).word("model_type"):
            raise
        code = OwnCode(dict(text.values), dtype)
        code.notes += [f"transformers cannot build the whole model ({error}).", *left_out]
        return code


def _by_table(text: Config, left_out: list[str], options: ReadOptions, way_out: str, is_odd: bool) -> Reading:
    if options.as_run:
        raise InputError(f"--as-run needs transformers' reading of the model; {way_out}")
    try:
        table = Transformer(text, options.tp, options.fused)
        projections = table.projections()
    except InputError as error:
        raise InputError(f"{error}; {way_out}") from None
    warning = _GUESS.format(text.class_name or text.word("model_type") or "this model", way_out)
    notes = [*left_out, *table.notes, *([] if table.has_head else [NO_HEAD])]
    return projections, [warning, *notes] if table.family.is_guess or is_odd else notes


def _by_code(code: "OwnCode", text: Config, dtype: str, options: ReadOptions) -> Reading:
    built = type(code.model).__name__
    notes = [f"Read from the code of {built} in transformers.", *code.notes]
    if (named := code.model.config.architectures) and built not in named:
        notes.insert(0, _GUESS.format(named[0], f"its family has no such class, so {built} stands in; {_RECORD}"))
    parts = code.main if options.as_run else list(forms.routed(code.main, text))
    parts = sorted(parts, key=lambda each: bool(each.rows)) + code.towers
    parts = forms.split(parts, code.plan, text, options.tp, notes) if options.tp > 1 else parts
    parts = parts if options.as_run else forms.fused(parts) if options.fused else list(forms.apart(parts))
    projections = forms.counted(parts)
    if not (options.as_run or options.fused or options.tp > 1):
        called = {(use.problem, use.count) for use in _calls(forms.counted(code.main + code.towers), dtype, True)}
        differing = [use.name for use in _calls(projections, dtype, False) if (use.problem, use.count) not in called]
        if names := forms.some(name for each in differing for name in each.split(", ")):
            notes.append(f"Its code calls some of these in another form, which --as-run shows: {names}.")
    return projections, notes


def _calls(parts: list[Projection], dtype: str, as_run: bool) -> list[Use]:
    return merged(each.use(2, dtype, as_run) for each in parts)
