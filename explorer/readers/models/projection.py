"""A weight matrix, and the GEMMs that it makes of some number of tokens."""

from typing import Any, NamedTuple

from explorer.model.errors import InputError
from explorer.model.problem import Problem
from explorer.model.workload import Use

SAME_TOKENS = "The encoder and the decoder, cross-attention included, see the same number of tokens."


class Unreadable(Exception):
    """Why transformers cannot give a model's projections."""


class Projection(NamedTuple):
    name: str
    outputs: int
    inputs: int
    layers: int
    bias: bool = False
    experts: int = 1  # among which the tokens are routed,
    chosen: int = 1  # each to this many; without experts, the rows that a token makes
    layout: str = "TN"
    batch: int = 1
    rows: int = 0  # where they do not depend on the tokens
    call: tuple[tuple[str, Any], ...] = ()  # the further fields of the problem, as the model's own code calls it
    swapped: bool = False  # that call has the weight as B

    def use(self, tokens: int, dtype: str, as_run: bool = False) -> Use:
        """Return the GEMM x[T,I] @ W[O,I].T, which PyTorch hands to cuBLASLt if there is a bias."""
        routed = self.rows or tokens * self.chosen
        in_use = min(self.experts, routed)
        sizes = self.outputs, -(-routed // in_use)
        m, n = reversed(sizes) if as_run and self.swapped else sizes
        fields: dict[str, Any] = {"dtype": dtype, "layout": self.layout, "api": "strided" if self.batch > 1 else "gemm"}
        fields |= {"api": "lt", "epilogue": "bias"} if self.bias else {}
        fields |= dict(self.call if as_run else ())
        if n == self.batch == 1:  # PyTorch takes a lone row as packed, however it lies
            fields |= {"layout": f"{fields['layout'][0]}N", "ldb": None}
        return Use(Problem(m, n, self.inputs, self.batch, **fields), self.layers * in_use, self.name)


def joined(name: str, *parts: Projection) -> Projection:
    return parts[0]._replace(name=name, outputs=sum(x.outputs for x in parts), bias=any(x.bias for x in parts))


def share(name: str, size: int, tp: int) -> int:
    if size % tp:
        raise InputError(f"{name} is {size}, which --tp {tp} does not divide")
    return size // tp


def kv_share(heads: int, tp: int, notes: list[str]) -> int:
    if heads >= tp:
        return share("num_key_value_heads", heads, tp)
    if tp % heads:
        raise InputError(f"num_key_value_heads is {heads}, which cannot be spread evenly over --tp {tp}")
    notes.append(f"Each key-value head is replicated on {tp // heads} GPUs.")
    return 1
