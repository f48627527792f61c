"""One logged call, as both logs give it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, wraps
from typing import Any, ParamSpec

from explorer.model.algo import Algo
from explorer.model.dtypes import DTYPES
from explorer.model.errors import InputError
from explorer.model.problem import FULL_ALIGNMENT, Problem

DAMAGED = "the record is damaged, as when several programs write to one file"
CACHED_RECORDS = 1 << 14
Arguments = ParamSpec("Arguments")


@dataclass(frozen=True)
class Call:
    problem: Problem
    algo: Algo | None = None
    assumed: tuple[str, ...] = ()

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """The hash is kept, since hashing a Problem for each line would take a quarter of the time."""
        return hash((self.problem, self.algo, self.assumed))

    def with_fields(self, **fields: Any) -> "Call":
        return replace(self, problem=replace(self.problem, **fields))


def alignment(a: int, b: int, c: int) -> int:
    """Return the pointers' alignment up to 16 bytes. More would split one problem by where it was allocated."""
    low = (a | b | c) & 15
    return low & -low or FULL_ALIGNMENT


def problem_of(align: int, **fields: Any) -> Problem:
    """Make a Problem. It has one alignment for all operands, which cannot be less than the widest element."""
    widest = max(DTYPES[fields[name]].size for name in ("dtype", "dtype_b", "out_dtype"))
    if not DTYPES[fields["dtype"]].is_complex:
        fields["layout"] = fields["layout"].replace("C", "T")
    if fields["batch"] == 1 or fields["api"] == "pointer-array":
        fields |= {"stride_a": None, "stride_b": None, "stride_c": None}
    return Problem(align=max(align, widest), **fields)


def decoder(decode: Callable[Arguments, Call]) -> Callable[Arguments, Call | str]:
    """Make a decoder return the reason for a call that it cannot read, and cache it, as logs repeat records."""

    @wraps(decode)
    def call_or_reason(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Call | str:
        try:
            return decode(*arguments, **keywords)
        except InputError as error:
            return str(error)
        except (KeyError, ValueError):
            return DAMAGED

    return lru_cache(CACHED_RECORDS)(call_or_reason)  # type: ignore[return-value]
