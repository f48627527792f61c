"""A config's model as transformers builds it: on the meta device, offline, and from its own classes alone."""

import logging
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from itertools import count
from typing import Any
from unittest.mock import patch

import torch
import transformers
from transformers.models.auto import modeling_auto

MAX_MODULES = 200_000
_SIZE = re.compile(
    r"(size|dim|heads|layers?|experts|rank|groups|kernel|embeddings|topk|_id|indices|types|window)$|^(n|d|num)_"
)
_OURS = ("dtype", "torch_dtype", "return_dict")  # how to run it; many families fail without return_dict
_TORCH_TYPES = {"f16": torch.float16, "f32": torch.float32, "f64": torch.float64}
# For a config that names no class. BERT is among the causal models too, and so is the decoder of BART or Whisper.
_TASKS = ("SEQ_TO_SEQ_CAUSAL_LM", "SPEECH_SEQ_2_SEQ", "IMAGE_TEXT_TO_TEXT", "MASKED_LM", "CAUSAL_LM")


@contextmanager
def contained() -> Iterator[None]:
    """Keep transformers offline and quiet. Some configs fetch a backbone's config, and some layers a kernel."""
    made, level = count(), logging.root.manager.disable

    def limit(*_: object) -> None:
        if next(made) > MAX_MODULES:
            raise ValueError(f"it has more than {MAX_MODULES:,} modules")

    with (
        patch("huggingface_hub.constants.HF_HUB_OFFLINE", True),
        patch.dict(os.environ, USE_HUB_KERNELS="NO"),
        torch.nn.modules.module.register_module_module_registration_hook(limit),
        warnings.catch_warnings(action="ignore"),
    ):
        logging.disable(logging.ERROR)
        try:
            yield
        finally:
            logging.disable(level)


def build(values: dict[str, Any], dtype: str) -> Any:
    kind = values.get("model_type")
    if not isinstance(kind, str) or kind not in transformers.CONFIG_MAPPING:
        raise ValueError(f"it does not know the model_type {kind!r:.40}")
    family = transformers.CONFIG_MAPPING[kind]
    config = family.from_dict(_with_whole_sizes(family, family._decode_special_floats(values)))
    model = _model_class(config)
    with torch.device("meta"):
        built = model._from_config(config, dtype=_TORCH_TYPES.get(dtype, torch.bfloat16), attn_implementation="eager")
    return built.eval()


def _with_whole_sizes(family: Any, values: dict[str, Any]) -> dict[str, Any]:
    """Turn sizes such as 1536.0 into integers. Some tools write them so, and transformers refuses them."""
    declared = {field.name: str(field.type) for field in fields(family)}

    def read(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            kind = str(value.get("model_type"))
            known = transformers.CONFIG_MAPPING
            part = known[kind] if kind in known else family.sub_configs.get(key)
            return _with_whole_sizes(part if is_dataclass(part) else transformers.PreTrainedConfig, value)
        if isinstance(value, list):
            return [read(key, each) for each in value]
        hint = declared.get(family.attribute_map.get(key, key), "")
        is_size = "float" not in hint and ("int" in hint or _SIZE.search(key))
        return int(value) if is_size and type(value) is float and value.is_integer() else value

    return {key: read(key, value) for key, value in values.items() if key not in _OURS}


def _model_class(config: Any) -> Any:
    named = [getattr(transformers, name, None) for name in config.architectures or ()]
    if fitting := [each for each in named if getattr(each, "config_class", None) is type(config)]:
        return fitting[0]
    tasks = (getattr(modeling_auto, f"MODEL_FOR_{task}_MAPPING") for task in _TASKS)
    for mapping in (*tasks, modeling_auto.MODEL_MAPPING):
        if type(config) in mapping:
            found = mapping[type(config)]
            return found[0] if isinstance(found, tuple) else found
    raise ValueError("its architectures name none of that family's classes")
