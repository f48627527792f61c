"""A transformer's weight matrices by the table of families, as one GPU of a tensor-parallel group holds them."""

import math
import re
from collections.abc import Iterator

from explorer.model.errors import InputError
from explorer.readers.models.families import family_of
from explorer.readers.models.keys import Config
from explorer.readers.models.projection import SAME_TOKENS, Projection, joined, kv_share, share

NO_HEAD = "The model has no lm_head; its pooler or classifier is left out."
# ChatGLM's configs name its bare class, but load the one with a head.
_OTHER_HEAD = re.compile(r"Classification|QuestionAnswering|MultipleChoice|^(?!.*(Head|MTModel|ChatGLM)).*Model$")
_HYBRID_KEY = re.compile(r"mamba|ssm_|hybrid|linear_(key|value|conv|att)|full_attention_interval|attn_layer_")
_MORE_WEIGHTS = re.compile(r"(?!q_|kv_)\w+_lora_rank|index_(n_heads|head_dim)")
_HYBRID_LAYER = re.compile("linear|mamba|conv|recurrent|hybrid")


def _foreign_key(config: Config) -> str:
    """Return a key that shows layers which the table lacks: a scan, a convolution, an indexer or a low-rank output."""
    lists = ("layer_types", "layers_block_type", "block_types")
    keys = [key for key in lists if any(_HYBRID_LAYER.search(str(kind)) for kind in config.items(key))]
    keys += [key for key, x in config.values.items() if x and (_HYBRID_KEY.match(key) or _MORE_WEIGHTS.match(key))]
    return keys[0] if keys else "model_type" if config.word("model_type") == "qwen3_next" else ""


class Transformer:
    """A model as the table of families reads it. `notes` is complete once `projections` has run."""

    def __init__(self, config: Config, tp: int, fused: bool) -> None:
        if key := _foreign_key(config):
            raise InputError(f"by its {key:.40}, this model has layers that the table of families cannot read")
        self.family, self.tp, self.fused = family_of(config), tp, fused
        defaults = {key: size for key, size in self.family.defaults.items() if not config.has(key)}
        self.config = config = Config({**config.values, **defaults})
        self.hidden, self.layers = config.size("hidden_size"), config.size("num_hidden_layers")
        self.decoders = config.size("num_decoder_layers", self.layers) if config.flag("is_encoder_decoder") else 0
        self.notes: list[str] = []
        is_bare_encoder = self.family.encoder and not config.has("vocab_size")
        self.has_head = not (is_bare_encoder or _OTHER_HEAD.search(config.class_name))

    def projections(self) -> list[Projection]:
        layers = (each._replace(layout=self.family.layout) for each in self._layers() if each.layers)
        return [*layers, *self._head()]

    def _layers(self) -> Iterator[Projection]:
        attention = self._latent_attention if self.config.size("kv_lora_rank", 0) else self._attention
        yield from attention(self._attention_layers())
        sparse = self._sparse_layers()
        if dense := self.layers + self.decoders - sparse:
            yield from self._mlp("", "intermediate_size", self._dense_width(), dense)
        if sparse:
            yield from self._experts(sparse)

    def _joined(self, name: str, *parts: Projection) -> tuple[Projection, ...]:
        return (joined(name, *parts),) if self.fused else parts

    def _attention_layers(self) -> int:
        if self.decoders:
            self.notes.append(SAME_TOKENS)
        return self.layers + 2 * self.decoders

    def _attention(self, layers: int) -> Iterator[Projection]:
        heads = self.config.size("num_attention_heads")
        if self.hidden % heads and not self.config.size("head_dim", 0):
            raise InputError(f"the config has no head_dim, and {heads} heads do not divide hidden_size {self.hidden}")
        width = self.config.size("head_dim", self.hidden // heads)
        queries, keys = width * share("num_attention_heads", heads, self.tp), width * self._kv_heads(heads)
        gate = self.config.flag("attn_output_gate")
        sizes = (("q_proj", queries * (1 + gate)), ("k_proj", keys), ("v_proj", keys))
        q, k, v = (Projection(name, size, self.hidden, layers, self.family.qkv_bias) for name, size in sizes)
        yield from self._joined("qkv_proj", q, k._replace(bias=k.bias and self.family.key_bias), v)
        yield Projection("o_proj", self.hidden, queries, layers, self.family.out_bias)

    def _kv_heads(self, heads: int) -> int:
        single = self.config.flag("multi_query") and not self.config.flag("new_decoder_architecture")
        count = 1 if single else self.config.size("num_key_value_heads", heads)
        return kv_share(count, self.tp, self.notes)

    def _latent_attention(self, layers: int) -> Iterator[Projection]:
        size, bias = self.config.size, self.family.qkv_bias
        heads = share("num_attention_heads", size("num_attention_heads"), self.tp)
        plain, rotary, value = size("qk_nope_head_dim"), size("qk_rope_head_dim"), size("v_head_dim")
        down = Projection("kv_a_proj_with_mqa", size("kv_lora_rank") + rotary, self.hidden, layers, bias)
        if rank := size("q_lora_rank", 0):
            yield from self._joined("fused_qkv_a_proj", Projection("q_a_proj", rank, self.hidden, layers, bias), down)
            yield Projection("q_b_proj", heads * (plain + rotary), rank, layers)
        else:
            yield from (Projection("q_proj", heads * (plain + rotary), self.hidden, layers), down)
        yield Projection("kv_b_proj", heads * (plain + value), size("kv_lora_rank"), layers)
        yield Projection("o_proj", self.hidden, heads * value, layers, self.family.out_bias)

    def _dense_width(self) -> int:
        usual = self.config.size("expansion_ratio", self.family.expansion) * self.hidden
        return self.config.size("intermediate_size_mlp", 0) or self.config.size("intermediate_size", usual or None)

    def _mlp(self, prefix: str, key: str, width: int, layers: int) -> Iterator[Projection]:
        own = share(key, width, self.tp)
        up = Projection(prefix + "up_proj", own, self.hidden, layers, self.family.mlp_bias)
        gate = up._replace(name=prefix + "gate_proj")
        yield from self._joined(prefix + "gate_up_proj", gate, up) if self.family.gated else (up,)
        yield up._replace(name=prefix + "down_proj", outputs=self.hidden, inputs=own)

    def _sparse_layers(self) -> int:
        config = self.config
        if config.size("num_experts", 0) < 2:
            return 0
        if config.has("moe_layers"):
            return sum(layer in config.items("moe_layers") for layer in range(self.layers))
        if isinstance(marks := config.values.get("moe_layer_freq"), list):
            return sum(map(bool, marks[: self.layers]))
        period = config.size("moe_layer_freq", config.size("expert_layer_period", 1))
        step, dense = config.size("decoder_sparse_step", 1), config.items("mlp_only_layers")
        later = range(config.size("first_k_dense_replace", 0), self.layers)
        return sum(layer % period == 0 and (layer + 1) % step == 0 and layer not in dense for layer in later)

    def _experts(self, layers: int) -> Iterator[Projection]:
        size, kind = self.config.size, self.config.word("model_type")
        experts, chosen = size("num_experts"), size("num_experts_per_tok")
        if chosen > experts:
            raise InputError(f"num_experts_per_tok is {chosen}, but there are only {experts} experts")
        key = "moe_intermediate_size" if self.config.has("moe_intermediate_size") else "intermediate_size"
        yield Projection("router", experts, self.hidden, layers, self.family.mlp_bias)
        for part in self._mlp("experts.", key, size(key), layers):
            yield part._replace(experts=experts, chosen=chosen)
        shared = size("n_shared_experts", int(kind.startswith("llama4"))) * size(key)
        if shared := size("shared_expert_intermediate_size", shared):
            yield from self._mlp("shared_experts.", "the shared experts' size", shared, layers)
            if kind.startswith("qwen"):
                yield Projection("shared_expert_gate", 1, self.hidden, layers)

    def _head(self) -> Iterator[Projection]:
        if not self.has_head:
            return
        words = self.config.size("vocab_size")
        if words % self.tp:  # servers pad the vocabulary, so it never stands in the way of a split
            self.notes.append(f"The vocabulary of {words} is padded to a multiple of {self.tp}.")
        if self.family.encoder:
            yield Projection("lm_head.dense", self.hidden, self.hidden, 1, self.family.mlp_bias)
        yield Projection("lm_head", math.ceil(words / self.tp), self.hidden, 1, self.family.head_bias)
