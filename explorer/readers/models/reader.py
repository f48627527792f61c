"""A Hugging Face config.json as the GEMMs of one forward pass."""

import json
import re
from collections.abc import Iterator
from typing import Any

from explorer.model.dtypes import dtype_name
from explorer.model.errors import InputError
from explorer.model.workload import ReadOptions, Shapes
from explorer.readers.models.keys import ALIASES, Config
from explorer.readers.models.projection import Projection
from explorer.readers.models.readings import projections_of
from explorer.readers.source import MIB, Source

MAX_BYTES = 16 * MIB
MAX_TOKEN_COUNTS = 20_000
_JSON = re.compile(r'\s*(\[\s*)?\{\s*("|\}|$)')
_MARKS = ("model_type", "architectures", "hidden_size", "num_hidden_layers", *ALIASES["hidden_size"])
_TEXT_PARTS = ("text_config", "llm_config", "language_config", "thinker_config", "decoder")
_SECTIONS = ("attn_config", "ffn_config")  # MPT and DBRX keep some of their sizes in these
_FOREIGN = "it is JSON, but neither a PyTorch trace nor a model's config: it has no hidden_size or model_type"


def recognises(source: Source) -> bool:
    """Return whether the file is a config. No later format is JSON, so other JSON is refused here."""
    if not _JSON.match(source.head_text):
        return '"model_type":' in source.head_text  # behind a comment or a fence, which reading then names
    if not any(f'"{key}"' in source.head_text for key in _MARKS):
        raise source.error(_FOREIGN)
    return True


def read_shapes(source: Source, options: ReadOptions) -> Shapes:
    values = _load(source)
    try:
        return _shapes(values, options)
    except InputError as error:
        raise source.error(str(error)) from None


def _load(source: Source) -> dict[str, Any]:
    with source.open(MAX_BYTES, "a model's config") as file:
        data = file.read()
    try:
        values = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise source.error(f"its JSON is cut off or malformed ({error})") from error
    if not isinstance(values, dict):
        raise source.error("it is a JSON list, but a model's config is one object")
    return values


def _shapes(values: dict[str, Any], options: ReadOptions) -> Shapes:
    config, left_out = _language_model(values)
    if not options.tokens:
        raise InputError("a model's config does not say how many tokens a call has: give --tokens, as in 1,256,4096")
    if len(options.tokens) > MAX_TOKEN_COUNTS:
        raise InputError(f"--tokens has {len(options.tokens):,} values, and the limit is {MAX_TOKEN_COUNTS:,}")
    dtype = dtype_name(config.word("dtype") or "f32")
    projections, notes = projections_of(values, config, left_out, dtype, options)
    uses = [each.use(tokens, dtype, options.as_run) for tokens in options.tokens for each in projections]
    notes = [*notes, *_general_notes(config, options, dtype), *_assumptions(projections)]
    return Shapes(uses, list(dict.fromkeys(notes)), follow_tokens=True)


def _language_model(values: dict[str, Any]) -> tuple[Config, list[str]]:
    """Return the language model's config, and notes. A nested one inherits only what holds for the whole."""
    others = [key for key, part in values.items() if isinstance(part, dict) and re.search("vis|audio|encoder", key)]
    notes = [f"Only the language model is read; left out: {', '.join(others)}."] if others else []
    if key := next((key for key in _TEXT_PARTS if isinstance(values.get(key), dict)), None):
        inherited = {name: values[name] for name in ("vocab_size", "quantization_config") if values.get(name)}
        own = {name: value for name, value in values[key].items() if value is not None}
        own["dtype"] = Config(values).word("dtype") or Config(own).word("dtype")  # as transformers loads it
        if "Classification" in Config(values).word("architectures"):
            own["architectures"] = values["architectures"]
        config, inner = _language_model(inherited | own)
        return config, [*notes, *inner] or [f"Only the language model in {key} is read."]
    sections = (values[key] for key in _SECTIONS if isinstance(values.get(key), dict))
    return Config({key: value for part in (*sections, values) for key, value in part.items()}), notes


def _assumptions(projections: list[Projection]) -> Iterator[str]:
    for each in projections:
        if each.experts > 1:
            yield (
                f"Routing is taken to be even: T tokens use min({each.experts}, {each.chosen}×T) experts of a layer, "
                f"and each is one GEMM of {each.chosen}×T/{each.experts} tokens, rounded up."
            )
        if each.batch > 1:
            yield f"{each.name} has {each.batch} blocks, which are one batched GEMM and no linear layer."
        if each.name.endswith("kv_b_proj"):
            yield "Latent attention is taken as in prefill: kv_b_proj is not absorbed into the queries."
        if each.name.endswith("lm_head"):
            yield "lm_head is applied to every token, although generation needs only each sequence's last."


def _general_notes(config: Config, options: ReadOptions, dtype: str) -> Iterator[str]:
    where = f", on one of {options.tp} GPUs" if options.tp > 1 else ""
    yield f"Counts are for one forward pass at each token count{where}."
    yield "Attention's own GEMMs (scores and their weighted sum) are left out: fused kernels run them, not cuBLAS."
    if not config.word("dtype"):
        yield "The config gives no dtype, so it is f32."
    if config.has("auto_map"):
        yield "The code that its auto_map names is not run, and may differ from the family's."
    if isinstance(quantization := config.values.get("quantization_config"), dict):
        method = quantization.get("quant_method", "unnamed")
        hint = "; sweep workload --dtype e4m3 times them in FP8 with a scale for each tensor" if method == "fp8" else ""
        yield f"Its quantization_config ({method}) is not applied, and the problems are {dtype}{hint}."
    if config.size("num_nextn_predict_layers", 0):
        yield "The layers for multi-token prediction are left out."
