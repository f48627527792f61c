"""The values of a Hugging Face config, under whichever names its model uses."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from explorer.model.errors import InputError
from explorer.model.problem import MAX_SIZE

MAX_LAYERS = 10_000
ALIASES = {
    "hidden_size": ("n_embd", "n_embed", "d_model", "dim"),
    "num_hidden_layers": ("n_layer", "n_layers", "num_layers", "encoder_layers"),
    "num_decoder_layers": ("decoder_layers",),
    "num_attention_heads": ("n_head", "n_heads", "num_heads", "attention_heads", "encoder_attention_heads"),
    "num_key_value_heads": ("num_kv_heads", "n_head_kv", "n_kv_heads", "kv_n_heads", "multi_query_group_num"),
    "head_dim": ("attention_head_dim", "kv_channels", "d_kv"),
    "intermediate_size": ("n_inner", "ffn_dim", "ffn_hidden_size", "d_ff", "encoder_ffn_dim", "hidden_dim"),
    "vocab_size": ("padded_vocab_size",),
    "num_experts": ("n_routed_experts", "num_routed_experts", "num_local_experts", "moe_num_experts"),
    "num_experts_per_tok": ("experts_per_token", "num_experts_per_token", "moe_top_k", "moe_topk", "moe_k"),
    "moe_intermediate_size": ("expert_intermediate_size",),
    "n_shared_experts": ("num_shared_experts", "moe_num_shared_experts"),
    "shared_expert_intermediate_size": ("shared_intermediate_size",),
    "first_k_dense_replace": ("num_dense_layers", "moe_layer_start_index"),
    "decoder_sparse_step": ("interleave_moe_layer_step",),
    "attention_bias": ("use_bias", "enable_bias", "add_bias_linear", "bias"),
    "qkv_bias": ("use_qkv_bias", "add_qkv_bias"),
    "mlp_bias": ("use_bias", "enable_bias", "add_bias_linear"),
    "hidden_act": ("hidden_activation", "feed_forward_proj", "activation_function", "activation"),
    "dtype": ("torch_dtype",),
}


@dataclass(frozen=True)
class Config:
    values: Mapping[str, Any]

    @property
    def class_name(self) -> str:
        return "".join(map(str, self.items("architectures")[:1]))

    def has(self, name: str) -> bool:
        return self._find(name)[1] is not None

    def size(self, name: str, default: int | None = None) -> int:
        """Return a size, which is required unless it has a default. With one, 0 also means that it is not set."""
        key, value = self._find(name)
        if default is not None and value in (None, 0):
            return default
        if value is None:
            others = f" (nor {', '.join(ALIASES[name])})" if name in ALIASES else ""
            raise InputError(f"the config has no {name}{others}")
        most = MAX_LAYERS if name.endswith(("layers", "layer", "depth")) else MAX_SIZE
        if type(value) not in (int, float) or not 1 <= value <= most or value != int(value):
            raise InputError(f"{key} is {value!r:.40}, but must be a whole number from 1 to {most:,}")
        return int(value)

    def flag(self, name: str, default: bool = False) -> bool:
        key, value = self._find(name)
        if value not in (None, True, False):
            raise InputError(f"{key} is {value!r:.40}, but must be true or false")
        return default if value is None else bool(value)

    def word(self, name: str) -> str:
        return str(self._find(name)[1] or "").strip()

    def items(self, name: str) -> list[Any]:
        key, value = self._find(name)
        if not isinstance(value, list | None):
            raise InputError(f"{key} is {value!r:.40}, but must be a list")
        return value or []

    def _find(self, name: str) -> tuple[str, Any]:
        keys = (name, *ALIASES.get(name, ()))
        return next(((key, self.values[key]) for key in keys if self.values.get(key) is not None), (name, None))
