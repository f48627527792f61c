"""One spelling for a kernel's name, whether it comes from the driver, CUPTI, nsys, nvprof or PyTorch."""

import re
from functools import lru_cache

import pycxxfilt

_CAST = re.compile(r"\((?:[\w:]+ )*[\w:]+\)(?=-?\d)")
_NVPROF_VALUE = re.compile(r"(?:(?<=<)|(?<=, ))((?:[\w:]+ )*[\w:]+)=(?=-?\d)")  # int=128, where others cast
_SUFFIXED_INTEGER = re.compile(r"\b(\d+)(?:ull|ul|ll|u|l)\b")
_TRAILING_CONST = re.compile(r"(?<=[<,] )((?:[\w:]+ )*[\w:]+) const\b|(?<=<)((?:[\w:]+ )*[\w:]+) const\b")


@lru_cache(maxsize=1 << 14)
def kernel_name(raw: str) -> str:
    """Return the name demangled, without return type, casts or arguments. What is not C++ passes through."""
    name = _demangled(" ".join(raw.split()))
    if not name.endswith(")") and "<" not in name:
        return name
    name = _NVPROF_VALUE.sub(r"(\1)", name)
    name = name.replace("(anonymous namespace)", "<unnamed>").replace("(bool)0", "false").replace("(bool)1", "true")
    name = _SUFFIXED_INTEGER.sub(r"\1", _CAST.sub("", name))
    name = _TRAILING_CONST.sub(lambda match: f"const {match[1] or match[2]}", name)
    return _bare(re.sub(r" (?=[>*])", "", name))


def _demangled(name: str) -> str:
    if not name.startswith("_Z"):
        return name
    try:
        return pycxxfilt.demangle(name) or name
    except ValueError:
        return name


def _bare(declaration: str) -> str:
    """Return the part between the return type and the argument list, both of which can hold brackets."""
    depth, start = 0, 0
    for position, character in enumerate(declaration):
        if character == "(" and depth == 0 and position > start:
            return declaration[start:position]
        depth += (character in "<({[") - (character in ">)}]")
        if character == " " and depth == 0 and declaration[start:position].endswith(("void", "::type")):
            start = position + 1
    return declaration[start:]
