"""The projections of a model's own code in the form that --fused, --tp and --as-run ask for."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from explorer.readers.models.keys import Config
from explorer.readers.models.projection import Projection, Unreadable, joined, kv_share, share

_JOINED = {
    "qkv_proj": ("q_proj k_proj v_proj", "query key value", "q k v", "q_lin k_lin v_lin"),
    "gate_up_proj": ("gate_proj up_proj", "w1 w3", "wi_0 wi_1"),
    "fused_qkv_a_proj": ("q_a_proj kv_a_proj_with_mqa",),
}
_CROSS = re.compile(r"cross|encoder_attn|EncDec", re.IGNORECASE)  # where the queries have another input than the keys
_CONTAINERS = re.compile(r"\b(model|language_model|transformer|backbone|\w+\.\d+)\.")


def routed(parts: Iterable[Projection], config: Config) -> Iterator[Projection]:
    """Yield experts as if routed. Llama 4's code gives every token to every expert, in one batched call."""
    for each in parts:
        is_dense = each.batch > 1 and ".experts." in each.name and config.has("num_experts_per_tok")
        chosen = config.size("num_experts_per_tok") if is_dense else 0
        yield each._replace(batch=1, experts=each.batch, chosen=chosen) if chosen else each


def apart(parts: Iterable[Projection]) -> Iterator[Projection]:
    for each in parts:
        if each.name.endswith(".gate_up_proj"):
            names = (each.name.replace("gate_up", half) for half in ("gate", "up"))
            yield from (each._replace(name=name, outputs=each.outputs // 2) for name in names)
        else:
            yield each


def fused(parts: list[Projection]) -> list[Projection]:
    by_path = {each.name: each for each in parts}
    for parent in {path.rpartition(".")[0] for path in by_path if not _CROSS.search(path)}:
        for name, members in ((name, text.split()) for name, texts in _JOINED.items() for text in texts):
            group = [by_path[path] for member in members if (path := f"{parent}.{member}") in by_path]
            if len(group) == len(members) and len({(x.inputs, x.layers, x.rows, x.chosen) for x in group}) == 1:
                whole = joined(f"{parent}.{name}", *group)
                parts = [whole if each is group[0] else each for each in parts if not any(each is x for x in group[1:])]
    return parts


def split(
    parts: list[Projection], plan: Mapping[str, str], config: Config, tp: int, notes: list[str]
) -> list[Projection]:
    """Split by transformers' tensor-parallel plan, but with heads, experts and vocabulary as servers have them."""
    styles = [plan.get(re.sub(r"\.\d+\.", ".*.", each.name), "") for each in parts]
    if not any("rowwise" in style for style in styles):
        raise Unreadable("transformers has no plan for splitting it among GPUs, so leave --tp out to read its code")
    heads = config.size("num_attention_heads", tp)
    share("num_attention_heads", heads, tp)
    shares, whole = [], []
    for each, style in zip(parts, styles, strict=True):
        if each.experts > 1:
            style = "rowwise" if each.name.endswith("down_proj") else "colwise"
        if each.name.endswith("lm_head"):
            each = each._replace(outputs=math.ceil(each.outputs / tp))
        elif "colwise" in style and re.search(r"(self_attn|attention)\.[kv]_proj$", each.name):
            count = config.size("num_key_value_heads", heads)
            each = each._replace(outputs=each.outputs * kv_share(count, tp, notes) // count)
        elif "colwise" in style:
            each = each._replace(outputs=share(f"the width of {_short(each.name)}", each.outputs, tp))
        elif "rowwise" in style:
            each = each._replace(inputs=share(f"the width of {_short(each.name)}", each.inputs, tp))
        else:
            whole.append(each.name)
            shares.append(each)
            continue
        shares.append(each._replace(call=tuple(x for x in each.call if not x[0].startswith(("ld", "stride")))))
    if whole:
        notes.append(f"transformers' plan for --tp leaves these whole on each GPU: {some(whole)}.")
    return shares


def counted(parts: Iterable[Projection]) -> list[Projection]:
    """Merge equal projections into one that counts its layers."""
    calls = Counter[Projection]()
    for each in parts:
        calls[each._replace(name=_short(each.name), layers=1)] += each.layers
    return [each._replace(layers=count) for each, count in calls.items()]


def some(paths: Iterable[str]) -> str:
    names = list(dict.fromkeys(map(_short, paths)))
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")


def _short(path: str) -> str:
    return _CONTAINERS.sub("", path.removesuffix(".weight"))
