"""What a model's code fixes and its config leaves unsaid."""

from dataclasses import dataclass, replace

from explorer.readers.models.keys import Config


@dataclass(frozen=True)
class Family:
    attention: tuple[str, str, str, str] = ("q_proj", "k_proj", "v_proj", "o_proj")
    mlp: tuple[str, str] = ("up_proj", "down_proj")
    gated: bool = True
    qkv_bias: bool = False
    out_bias: bool = False
    mlp_bias: bool = False
    head_bias: bool = False
    expansion: int = 0  # of the MLP, where the config need not give its size
    encoder: bool = False
    note: str = ""


_PLAIN = Family(mlp=("fc1", "fc2"), gated=False, qkv_bias=True, out_bias=True, mlp_bias=True)
_GPT = replace(_PLAIN, mlp=("mlp.c_fc", "mlp.c_proj"), expansion=4)
_NEOX = replace(_GPT, mlp=("dense_h_to_4h", "dense_4h_to_h"))
_BERT = replace(
    _PLAIN,
    attention=("query", "key", "value", "attention.output.dense"),
    mlp=("intermediate.dense", "output.dense"),
    head_bias=True,
    encoder=True,
)
_CONV1D = "Weights are taken as [out, in] (TN); Transformers' own GPT-2 stores them [in, out], which is NN."
_BY_TYPES = {
    "llama mistral mixtral gemma gemma2 gemma3_text phi3 qwen3 qwen3_moe deepseek_v2 deepseek_v3": Family(),
    "qwen2 qwen2_moe qwen2_vl qwen2_vl_text qwen2_5_vl qwen2_5_vl_text": Family(qkv_bias=True),
    "gpt_oss": Family(qkv_bias=True, out_bias=True, mlp_bias=True),
    "gpt2": replace(_GPT, note=_CONV1D),
    "gpt_bigcode starcoder2": _GPT,
    "gpt_neo": replace(_GPT, qkv_bias=False),
    "gptj codegen": replace(_GPT, mlp=("fc_in", "fc_out"), qkv_bias=False, out_bias=False, head_bias=True),
    "gpt_neox bloom persimmon": _NEOX,
    "falcon RefinedWeb RefinedWebModel": replace(_NEOX, qkv_bias=False, out_bias=False, mlp_bias=False),
    "mpt nemotron arcee apertus": Family(gated=False, expansion=4),
    "opt bart mbart marian pegasus whisper": _PLAIN,
    "phi": replace(_PLAIN, head_bias=True),
    "bert roberta xlm-roberta camembert electra albert distilbert deberta deberta-v2 mpnet vit deit": _BERT,
    "modernbert": Family(encoder=True, head_bias=True),
}
_FAMILIES = {name: family for names, family in _BY_TYPES.items() for name in names.split()}


def family_of(config: Config) -> Family:
    family = _FAMILIES.get(config.word("model_type")) or _guessed(config)
    return replace(
        family,
        qkv_bias=config.flag("qkv_bias", config.flag("attention_bias", family.qkv_bias)),
        out_bias=config.flag("attention_bias", family.out_bias),
        mlp_bias=config.flag("mlp_bias", family.mlp_bias),
    )


def _guessed(config: Config) -> Family:
    activation = config.word("hidden_act").lower()
    gated = any(word in activation for word in ("silu", "swish", "glu", "gated")) or config.has("rms_norm_eps")
    gated |= not activation and (config.has("num_key_value_heads") or config.has("num_experts"))
    kind = "gated (gate, up and down)" if gated else "plain (up and down)"
    note = f"The MLP is taken to be {kind}, judging by the config's activation and norm."
    return Family(gated=gated, expansion=4 * config.has("n_embd"), note=note)
