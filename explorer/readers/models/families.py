"""What a model's code fixes and its config leaves unsaid. A test holds all but the guesses equal to transformers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from explorer.readers.models.keys import Config


@dataclass(frozen=True)
class Family:
    gated: bool = True
    qkv_bias: bool = False
    key_bias: bool = True  # if the queries have one
    out_bias: bool = False
    mlp_bias: bool = False
    head_bias: bool = False
    expansion: int = 0  # of the MLP, where the config need not give its size
    encoder: bool = False
    layout: str = "TN"
    defaults: Mapping[str, Any] = field(default_factory=dict)
    needs: str = ""  # keys whose defaults in transformers the rules do not have
    assumes: Mapping[str, Any] = field(default_factory=dict)  # values without which the rules do not hold
    is_guess: bool = False


_PLAIN = Family(gated=False, qkv_bias=True, out_bias=True, mlp_bias=True)
_GPT = replace(_PLAIN, expansion=4)
_BERT = replace(_PLAIN, head_bias=True, encoder=True)
_KV, _WIDTH = "num_key_value_heads", "intermediate_size"
_MOE = f"{_KV} num_experts moe_intermediate_size"
_LATENT = "num_experts moe_intermediate_size n_shared_experts first_k_dense_replace kv_lora_rank q_lora_rank"
_BART = replace(_PLAIN, needs="is_encoder_decoder num_decoder_layers", assumes={"is_encoder_decoder": True})
_FALCON = replace(_GPT, qkv_bias=False, out_bias=False, mlp_bias=False)
_MODERN_BERT = {"classifier_bias": False, "decoder_bias": True, "mlp_bias": False}
_BY_TYPES = {
    "llama phi3": Family(),
    "mistral": Family(needs=_KV),
    "mixtral": Family(needs=f"{_KV} num_experts"),
    "gemma gemma2 qwen3": Family(needs=f"{_KV} head_dim"),
    # Gemma 3's published configs leave these out.
    "gemma3_text": Family(defaults={"num_attention_heads": 8, _KV: 4, "head_dim": 256, "vocab_size": 262_208}),
    "qwen3_moe": Family(needs=_MOE),
    "deepseek_v2 deepseek_v3": Family(needs=_LATENT, assumes={"mlp_bias": False}),
    "qwen2 qwen2_vl qwen2_vl_text qwen2_5_vl qwen2_5_vl_text": Family(qkv_bias=True, needs=_KV),
    "qwen2_moe": Family(qkv_bias=True, needs=f"{_MOE} shared_expert_intermediate_size"),
    "gpt_oss": Family(qkv_bias=True, out_bias=True, mlp_bias=True, needs=f"{_KV} head_dim num_experts"),
    "gpt2": replace(_GPT, layout="NN"),
    "gpt_bigcode": replace(_GPT, needs="multi_query"),
    "starcoder2": replace(_GPT, needs=f"{_KV} {_WIDTH}"),
    "gpt_neo": replace(_GPT, qkv_bias=False),
    "gptj codegen": replace(_GPT, qkv_bias=False, out_bias=False, head_bias=True),
    "bloom": _GPT,
    "gpt_neox persimmon": replace(_GPT, needs=_WIDTH),
    "falcon": replace(_FALCON, needs="multi_query", assumes={"bias": False}),
    "RefinedWeb RefinedWebModel": replace(_FALCON, is_guess=True),
    "mpt": Family(gated=False, expansion=4, assumes={"expansion_ratio": 4, "no_bias": True}),
    "nemotron arcee apertus": Family(gated=False, expansion=4, needs=_WIDTH),
    "opt": _PLAIN,
    "bart mbart marian pegasus": _BART,
    "whisper": replace(_BART, key_bias=False),
    "phi": replace(_PLAIN, head_bias=True),
    "bert roberta xlm-roberta camembert distilbert mpnet": replace(_BERT, needs="vocab_size"),
    "deberta-v2": replace(_BERT, needs="vocab_size", assumes={"legacy": True, "relative_attention": False}),
    "electra albert deberta": replace(_BERT, is_guess=True),
    "vit deit": _BERT,
    "modernbert": Family(encoder=True, head_bias=True, needs="vocab_size", assumes=_MODERN_BERT),
}
FAMILIES = {name: family for names, family in _BY_TYPES.items() for name in names.split()}
_TAKEN_AS = {"decoder_ffn_dim": _WIDTH, "word_embed_proj_dim": "hidden_size", "embedding_size": "hidden_size"}
# The other families' code ignores the keys that turn biases on or off.
_CHOSEN_BIASES = re.compile(
    "llama|gemma|qwen3|deepseek|gpt_oss|gpt_neox|starcoder2|opt|nemotron|arcee|apertus|vit|deit|modernbert"
)
_CLASSES = (
    "(Text|LMHead|MT)?Model|For((Causal|Masked)LM|ConditionalGeneration|PreTraining|QuestionAnswering|MultipleChoice"
    "|(Sequence|Token|Image)Classification)"
)


def family_of(config: Config) -> Family:
    kind = config.word("model_type")
    family = FAMILIES.get(kind) or _guessed(config)
    assumed = {**family.assumes, **{key: config.size(name, 0) for key, name in _TAKEN_AS.items() if config.has(key)}}
    assumed["add_cross_attention"] = False
    lacks = any(key not in config.values and not config.has(key) for key in family.needs.split())
    chosen = replace(
        family,
        qkv_bias=config.flag("qkv_bias", config.flag("attention_bias", family.qkv_bias)),
        out_bias=config.flag("attention_bias", family.out_bias) and not kind.startswith("glm4"),
        mlp_bias=config.flag("mlp_bias", family.mlp_bias),
    )
    departs = any(config.values.get(key, x) != x for key, x in assumed.items())
    departs |= chosen != family and not _CHOSEN_BIASES.match(kind)
    return replace(chosen, is_guess=family.is_guess or lacks or departs or not _has_known_class(config))


def _has_known_class(config: Config) -> bool:
    """Return whether the config's class is its family's. Models with their own code often keep a model_type."""
    family, name = (re.sub("_text$|[-_]", "", text) for text in (config.word("model_type"), config.class_name))
    is_known = re.fullmatch(f"{re.escape(family)}({_CLASSES})", name, re.IGNORECASE)
    return not name or bool(is_known and not (name.endswith("CausalLM") and config.flag("is_encoder_decoder")))


def _guessed(config: Config) -> Family:
    activation = config.word("hidden_act").lower()
    gated = any(word in activation for word in ("silu", "swish", "glu", "gated")) or config.has("rms_norm_eps")
    gated |= not activation and (config.has("num_key_value_heads") or config.has("num_experts"))
    return Family(gated=gated, expansion=4 * config.has("n_embd"), is_guess=True)
