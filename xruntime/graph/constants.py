"""`constant`: arrays that can never change, and so may be folded and packed."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from xruntime.graph.dtypes import NDArray, as_dtype
from xruntime.graph.weight import plain_array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_constants: weakref.WeakValueDictionary[int, NDArray] = weakref.WeakValueDictionary()


def constant(array: ArrayLike) -> NDArray:
    """A copy of an array that can never be made writable. Use it for the weights of a compiled function.

    What depends only on such arrays is computed once, and they are laid out ahead of time for matrix products.
    """
    if isinstance(array, np.ndarray) and is_constant(array):
        return array
    source = plain_array(array)
    as_dtype(source.dtype)  # raises for a dtype that no op takes
    # NumPy lets the owner of an array's memory make it writable again, unless that owner is a `bytes`.
    copy: NDArray = np.ndarray(source.shape, source.dtype, source.tobytes())
    _constants[id(copy)] = copy
    return copy


def is_constant(thing: Any) -> bool:
    return thing is not None and _constants.get(id(thing)) is thing
