"""Named tuples as C structs. tests/native/test_interface.py checks each against the runtime's struct of that name.

An int is a 64-bit word, a float is a double, `Annotated[bytes, N]` is N characters, and a tuple is its members.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from struct import Struct
from typing import Any, TypeVar, get_args, get_type_hints

R = TypeVar("R")


@cache
def members_of(kind: Any) -> tuple[Any, ...]:
    """Return the types of a tuple's members, or nothing for a scalar."""
    if hasattr(kind, "_fields"):
        return tuple(get_type_hints(kind, include_extras=True).values())
    return () if hasattr(kind, "__metadata__") else get_args(kind)


@cache
def struct_of(kind: Any) -> Struct:
    if members := members_of(kind):
        return Struct("=" + "".join(struct_of(member).format[1:] for member in members))
    return Struct(f"={kind.__metadata__[0]}s" if hasattr(kind, "__metadata__") else "=d" if kind is float else "=q")


def flat(record: Iterable[Any]) -> list[Any]:
    """Return the scalars of a nested tuple, in order."""
    return [each for member in record for each in (flat(member) if isinstance(member, tuple) else (member,))]


def unpack(kind: Callable[..., R], data: bytes) -> R:
    def build(part: Any, values: Iterator[Any]) -> Any:
        members = [build(x, values) if members_of(x) else next(values) for x in members_of(part)]
        return part(*members) if hasattr(part, "_fields") else tuple(members)

    made: R = build(kind, iter(struct_of(kind).unpack(data)))
    return made
