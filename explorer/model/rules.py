"""What a search may try, and what counts as a gain."""

from dataclasses import dataclass

DEFAULT_SCRATCH = 512 << 20


@dataclass(frozen=True)
class Rules:
    """The rules under which a plan was searched. It is resumed only under the same."""

    cache: str = "cold"
    min_gain: float = 0.02
    split_k: bool = True
    exhaustive: bool = False
    one_algo: bool = False
    only: str = ""  # "cublas" tries algos alone
    scratch: int = DEFAULT_SCRATCH  # the most bytes that a pick may need beside the library's workspace
    emulation: bool = True  # f32 may be multiplied as bf16 parts
