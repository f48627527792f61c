"""Sizes and offsets in whole units."""


def round_up(size: int, unit: int) -> int:
    return size + -size % unit
