"""NumPy's setting for floating-point errors. Native code notices none, so it may run only while NumPy is quiet."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy._core.umath import _extobj_contextvar

SETTING = _extobj_contextvar
DEFAULT = contextvars.Context().run(SETTING.get)


def are_quiet(modes: Iterable[Any]) -> bool:
    """Whether an error would at most be a warning."""
    return all(mode in (None, "ignore", "warn") for mode in modes)


@functools.lru_cache(maxsize=16)
def is_quiet(setting: object) -> bool:
    """`setting` is the present one. It is opaque, and serves only as the cache's key."""
    return are_quiet(np.geterr().values())
