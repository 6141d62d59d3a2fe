"""Attributes that are computed on first use."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_Result = TypeVar("_Result")


class lazy_attribute(Generic[_Result]):  # noqa: N801
    """`functools.cached_property` without its lock, so two threads may both compute the attribute.

    On Python 3.11 that lock is shared by all instances. A child that is forked while another thread holds it hangs.
    """

    def __init__(self, compute: Callable[[Any], _Result]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> _Result:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))
