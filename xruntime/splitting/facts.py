"""What an expression was seen to give, without keeping its array alive."""

from __future__ import annotations

import enum
import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from xruntime.graph.dtypes import DTYPES
from xruntime.graph.value import MAX_RANK

_DTYPES = frozenset(DTYPES)
_SCALAR_TYPES = frozenset(kind for kind in np.sctypeDict.values() if np.dtype(kind) in _DTYPES)


class Category(enum.Enum):
    ARRAY = enum.auto()
    SCALAR = enum.auto()  # NumPy's
    NUMBER = enum.auto()  # Python's
    OPTION = enum.auto()  # None, a string, a dtype, or a tuple of ints such as a shape
    CONTAINER = enum.auto()  # a list, tuple or dict, whose items may be operands
    FOREIGN = enum.auto()


class Fact(NamedTuple):
    category: Category
    type: type
    dtype: np.dtype[Any] | None = None
    shape: tuple[int, ...] = ()
    value: Any = None  # of a scalar, a number or an option

    @property
    def is_data(self) -> bool:
        return self.category in (Category.ARRAY, Category.SCALAR, Category.NUMBER)

    @property
    def is_operand(self) -> bool:
        return self.is_data or self.category is Category.OPTION

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def signature(self) -> Hashable:
        """All that decides whether NumPy gives a view, a copy or a scalar."""
        return self.category, self.type, self.dtype, len(self.value if type(self.value) is tuple else self.shape)

    @property
    def description(self) -> str:
        return f"{self.dtype} array" if self.type is np.ndarray else self.type.__name__

    def example(self) -> Any:
        return np.zeros(self.shape, self.dtype) if self.category is Category.ARRAY else self.value


def fact_of(value: Any) -> Fact:
    """Runs none of the user's code."""
    kind = type(value)
    if kind is np.ndarray:
        is_plain = value.dtype in _DTYPES and value.ndim <= MAX_RANK
        return Fact(Category.ARRAY if is_plain else Category.FOREIGN, kind, value.dtype, value.shape)
    if kind is int or kind is float or kind is bool:
        return Fact(Category.NUMBER, kind, value=value)
    if type(kind) is type and kind in _SCALAR_TYPES:
        return Fact(Category.SCALAR, kind, value.dtype, value=value)
    if _is_option(value):
        return Fact(Category.OPTION, kind, value=value)
    return Fact(Category.CONTAINER if kind is list or kind is tuple or kind is dict else Category.FOREIGN, kind)


def _is_option(value: Any) -> bool:
    kind = type(value)
    if kind is tuple:
        return len(value) <= MAX_RANK and all(type(member) is int for member in value)
    if kind is type:
        return value in _SCALAR_TYPES or value in (bool, int, float)
    return value is None or value is Ellipsis or kind is str or issubclass(kind, np.dtype)
