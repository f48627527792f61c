"""The members of a grouped call, written as their sizes: 40+0+333."""

import re

from explorer.model.errors import InputError

MAX_MEMBERS = 4096


def parse_groups(given: object) -> tuple[int, ...]:
    words = [word.strip() for word in str(given).split("+")]
    if not all(re.fullmatch(r"[0-9]{1,10}", word) for word in words):
        raise InputError(f"groups is {given!r:.60}: give each member's n, joined by +, as in 40+0+333")
    if len(words) > MAX_MEMBERS:
        raise InputError(f"the group has {len(words):,} members, and the limit is {MAX_MEMBERS:,}")
    sizes = tuple(map(int, words))
    if not any(sizes):
        raise InputError("every member of the group is empty")
    return sizes


def groups_name(given: object) -> str:
    return "+".join(map(str, parse_groups(given)))


def groups_label(given: object) -> str:
    """Return a label for a group that is short enough for a legend."""
    sizes = parse_groups(given)
    if len(sizes) <= 6:
        return groups_name(given)
    return f"{sizes[0]}+{sizes[1]}+… ({len(sizes)} members, {min(sizes)} to {max(sizes)})"
