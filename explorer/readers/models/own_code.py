"""A model's projections as its own code in transformers makes them."""

import inspect
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import torch
import transformers
from transformers.pytorch_utils import Conv1D

from explorer.readers.models.build import build, contained
from explorer.readers.models.forms import some
from explorer.readers.models.keys import ALIASES, Config
from explorer.readers.models.projection import SAME_TOKENS, Projection, Unreadable
from explorer.readers.models.tracing import PROBE, Trace

_LINEAR = (torch.nn.Linear, Conv1D)
_NO_GEMM = re.compile(r"Embedding|Conv\w*\dd|Norm")
_SIZE = re.compile(r"(hidden|intermediate|vocab)_size|hidden_layers|heads$|head_dim|experts|^n_(embd|layer)$|d_model")
_ROUTED = re.compile(r"(?<!shared_)expert", re.IGNORECASE)


class OwnCode:
    """A model as transformers builds it. Projections are named by their weights' paths."""

    def __init__(self, values: dict[str, Any], dtype: str) -> None:
        self.notes: list[str] = []
        with contained(), torch.no_grad():
            try:
                self.model = build(values, dtype)
            except Exception as error:  # each family refuses a config in its own way
                raise Unreadable(_cause(error)) from error
            self._trace, self._made = Trace(self.model), list[Projection]()
            self.main = self._counted(self._main_pass())
            self.towers = self._counted(each for tower in self._towers() for each in self._image_pass(*tower))
        self.plan: dict[str, str] = self.model.tp_plan or {}
        if empty := [each.name for each in self.main if not each.inputs * each.outputs]:
            raise Unreadable(f"a size of {some(empty)} is 0")
        if not self.main and not self.towers:
            raise Unreadable(f"{type(self.model).__name__} has no linear layer")
        adds_experts = "auto_map" in values and Config(values).word("num_experts") not in ("", "1")
        if adds_experts and not _has_experts(self.model):
            raise Unreadable("it would ignore the experts")
        if shared := [name for name, calls in Counter(each.name for each in self._made).items() if calls > 1]:
            self.notes.append(f"These weights are used more than once in a pass, and each use counts: {some(shared)}.")
        if defaults := list(_defaults(self.model.config, values)):
            self.notes.append(f"The config leaves these to transformers' defaults: {', '.join(defaults)}.")
        if left := list(self._left_out()):
            self.notes.append(f"Left out, since the pass makes no GEMM with them: {some(left)}.")

    def _run(self, module: Any, **inputs: Any) -> list[Projection]:
        self._trace.made = []
        with torch.device("meta"), self._trace:
            module(**inputs)
        return self._trace.made

    def _main_pass(self) -> list[Projection]:
        model = self.model
        takes, tokens = inspect.signature(model.forward).parameters, torch.zeros(1, PROBE, dtype=int, device="meta")
        if "input_ids" not in takes:
            made = self._image_pass("", model)
            if len({each.rows for each in made} - {0, 1}) != 1:
                return made
            self.notes[-1] = "The tokens are an image's patches."
            return [each._replace(rows=int(each.rows == 1)) for each in made]
        inputs = {"input_ids": tokens} | ({"use_cache": False} if takes.keys() & {"use_cache", "kwargs"} else {})
        if "decoder_input_ids" in takes:
            inputs["decoder_input_ids"] = tokens
        try:
            made = self._run(model, **inputs)
        except Exception as error:  # noqa: BLE001 - it needs values, or more than text
            return self._listed("", model, f"does not run on text without weights ({_cause(error)})")
        if "decoder_input_ids" in inputs:
            self.notes.append(SAME_TOKENS)
        fixed = {each for each in made if each.rows == 1 or (each.rows % PROBE and each in self._trace.fixed)}
        if odd := [each.name for each in made if each.rows % PROBE and each not in fixed]:
            self.notes.append(
                f"A guess: these are given a row for each token, which the code does not do: {some(odd)}."
            )
        return [each if each in fixed else each._replace(rows=0, chosen=_per_token(each.rows)) for each in made]

    def _towers(self) -> Iterator[tuple[str, Any]]:
        """Yield the whole models inside it that no pass has reached so far."""
        for path, module in self.model.named_modules():
            if isinstance(module, transformers.PreTrainedModel) and module.config is not self.model.config:
                reached = any(each.name.startswith(f"{path}.") for each in self._made)
                if not reached and not _has_experts(module):
                    yield path, module

    def _image_pass(self, path: str, tower: Any) -> list[Projection]:
        try:
            side, channels = tower.config.image_size, getattr(tower.config, "num_channels", 3)
            made = self._run(tower, pixel_values=torch.empty(1, channels, side, side, dtype=tower.dtype, device="meta"))
        except Exception:  # noqa: BLE001 - it takes sound, or images of any size
            return self._listed(path, tower, "takes neither text alone nor an image of a fixed size")
        self.notes.append(f"{path or 'The model'} sees one image of {side}×{side} in each pass.")
        return made

    def _listed(self, path: str, part: Any, why: str) -> list[Projection]:
        name = path or type(part).__name__
        if _has_experts(part):
            raise Unreadable(f"{name} has experts and {why}")
        self.notes.append(
            f"{name} {why}, so each of its linear layers is taken to run once, on as many rows (patches or frames) "
            "as there are tokens."
        )
        self._trace.touched -= {each for each, _ in part.named_parameters(path)}
        return [_of_module(name, each) for name, each in part.named_modules(prefix=path) if isinstance(each, _LINEAR)]

    def _counted(self, made: Iterable[Projection]) -> list[Projection]:
        calls = Counter[Projection]()
        for each in made:
            self._made.append(each)
            calls[each._replace(name=each.name.removesuffix(".weight"))] += 1
        return [each._replace(layers=count) for each, count in calls.items()]

    def _left_out(self) -> Iterator[str]:
        multiplied = {each.name for each in self._made}
        tied = {id(x) for name, x in self.model.named_parameters(remove_duplicate=False) if name in multiplied}
        for path, module in self.model.named_modules():
            for name, weight in module.named_parameters(path, recurse=False):
                if id(weight) in tied or sum(size > 1 for size in weight.shape) < 2:
                    continue
                if isinstance(module, _LINEAR) or not (
                    name in self._trace.touched or _NO_GEMM.search(type(module).__name__)
                ):
                    yield name


def _has_experts(module: Any) -> bool:
    return any(_ROUTED.search(name) for name, _ in module.named_parameters())


def _per_token(rows: int) -> int:
    return 1 if rows % PROBE else rows // PROBE


def _of_module(path: str, module: Any) -> Projection:
    stored_by_input = isinstance(module, Conv1D)
    outputs, inputs = module.weight.T.shape if stored_by_input else module.weight.shape
    layout = "NN" if stored_by_input else "TN"
    return Projection(f"{path}.weight", outputs, inputs, 1, module.bias is not None, layout=layout)


def _defaults(config: Any, values: dict[str, Any], prefix: str = "", is_flat: bool = False) -> Iterator[str]:
    """Yield the sizes left to their defaults. If `is_flat`, the language model's stand at the config's top."""
    given = {config.attribute_map.get(key, key) for key in values} | set(values)
    for key, value in vars(config).items():
        if isinstance(value, transformers.PreTrainedConfig):
            if isinstance(values.get(key), dict):
                yield from _defaults(value, values[key], f"{prefix}{key}.")
            elif key == "text_config":
                yield from _defaults(value, values, f"{prefix}{key}.", True)
            else:
                yield f"all of {prefix}{key}"
            continue
        is_default = key not in given and value == getattr(type(config), key, None)
        if (is_default or is_flat) and _SIZE.search(key) and type(value) is int:
            synonyms = next(((name, *others) for name, others in ALIASES.items() if key in (name, *others)), (key,))
            if ignored := [name for name in synonyms if values.get(name) not in (None, value)]:
                raise Unreadable(f"it would ignore {ignored[0]}, and take {key} as {value}")
            if not any(map(values.get, synonyms)):
                yield f"{prefix}{key} {value}"


def _cause(error: Exception) -> str:
    if re.search("register_meta|Meta tensors", str(error)):
        return "it needs a tensor's values"
    text = f"it does not know {error}" if type(error) is KeyError else str(error)
    return " ".join(text.split())[:160].rstrip(".") or type(error).__name__
