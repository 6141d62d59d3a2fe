"""Conversions that the user asks for. In a compiled function, a float becomes the integer that NumPy gives.

C leaves that undefined for a float beyond the integer's range. In practice the CPU converts to a signed integer of 32
or 64 bits, whose low bits are kept. x86 gives the lowest value for all that does not fit, where Arm saturates as we do.
"""

from __future__ import annotations

import numpy as np

from xruntime.graph.dtypes import FLOATS, INT32, INT64, UINT64, DType
from xruntime.graph.value import Input, SizeScalar, Value, current_node, in_order
from xruntime.primitives.maps import cast, constant, elementwise

with np.errstate(invalid="ignore"):
    _SATURATES = bool(np.array([1e30]).astype(INT32)[0] > 0)


def converted(x: Value, dtype: DType) -> Value:
    node = current_node.get()
    if not (node and node.is_traced and x.dtype in FLOATS and dtype.kind in "iu") or _is_scaled_size(x, dtype):
        return cast(x, dtype)
    if dtype.itemsize < 4:
        return cast(_signed(x, INT32), dtype)
    if _SATURATES:
        return cast(x, dtype)
    if dtype is UINT64:
        return _below(
            x, 2.0**63, cast(_signed(x, INT64), dtype), _below(x, 2.0**64, cast(x, dtype), constant(0, dtype))
        )
    return cast(_signed(x, INT32 if dtype is INT32 else INT64), dtype)


def _is_scaled_size(x: Value, dtype: DType) -> bool:
    """Such as `int(0.8 * n)`, which stays a symbolic size only as a plain cast."""
    kinds = set(map(type, in_order([x]))) if dtype is INT64 and not x.shape else set()
    return SizeScalar in kinds and Input not in kinds


def _signed(x: Value, dtype: DType) -> Value:
    if _SATURATES:
        return cast(x, dtype)
    lowest = np.iinfo(dtype).min
    return _below(x, -float(lowest), cast(x, dtype), constant(lowest, dtype))


def _below(x: Value, limit: float, if_below: Value, otherwise: Value) -> Value:
    bound = np.inf if limit > float(np.finfo(x.dtype).max) else limit
    return elementwise("where", x < bound, if_below, otherwise)
