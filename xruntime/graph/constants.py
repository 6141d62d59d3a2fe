"""`constant`: arrays that can never change, and so may be folded and packed."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from xruntime.graph.dtypes import NDArray, as_dtype
from xruntime.graph.weight import plain_array

_constants: weakref.WeakValueDictionary[int, NDArray] = weakref.WeakValueDictionary()


def constant(array: Any) -> NDArray:
    """A C-contiguous copy that can never be made writable. A compiled function folds and packs only such arrays."""
    if is_constant(array):
        return array
    source = plain_array(array)
    as_dtype(source.dtype)  # raises for a dtype that no op takes
    # NumPy lets the owner of an array's memory make it writable again, unless that owner is a `bytes`.
    copy: NDArray = np.ndarray(source.shape, source.dtype, source.tobytes())
    _constants[id(copy)] = copy
    return copy


def is_constant(thing: Any) -> bool:
    return thing is not None and _constants.get(id(thing)) is thing
