"""What a search may try, and what counts as a gain."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rules:
    """How a plan was searched for. One is resumed only under the same."""

    cache: str = "cold"
    min_gain: float = 0.02
    split_k: bool = True
    exhaustive: bool = False
    one_algo: bool = False
    only: str = ""  # "cublas" leaves generated kernels out
