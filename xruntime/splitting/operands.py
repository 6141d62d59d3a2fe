"""Reads a region's operands ahead of their turn, which is safe only because none of the user's code runs."""

from __future__ import annotations

from collections import namedtuple
from types import MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

_PLAIN_LOOKUPS: tuple[object, ...] = tuple(
    kind.__getattribute__ for kind in (object, tuple, ModuleType, SimpleNamespace)
)
FIELD_TYPES = (MemberDescriptorType, type(namedtuple("Pair", "first").first))  # type: ignore[attr-defined]


class Unreadable:
    """Stands for an operand that only the user's own code can give, such as a property."""


def is_plain_attribute(kind: type, name: str) -> bool:
    if kind is Unreadable or kind.__getattribute__ not in _PLAIN_LOOKUPS:
        return False
    for base in kind.__mro__:
        if name in base.__dict__:
            found = type(base.__dict__[name])
            return found in FIELD_TYPES or not hasattr(found, "__get__")
    return True


def attribute(owner: Any, name: str) -> Any:
    if not is_plain_attribute(type(owner), name):
        return Unreadable()
    try:
        return object.__getattribute__(owner, name)
    except AttributeError:
        return Unreadable()


def item(container: Any, key: Any) -> Any:
    kind = type(container)
    if (kind is dict or kind is list or kind is tuple) and (type(key) is int or type(key) is str):
        return container[key]
    return Unreadable()


def number(value: Any) -> Any:
    kind = type(value)
    if kind is float or kind is int or kind is bool:
        return value
    raise TypeError("not one of Python's numbers")
