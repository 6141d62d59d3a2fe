"""NumPy's functions that write to an argument, as item assignments. Only a compiled function's arrays take those."""

from __future__ import annotations

from typing import Any

import numpy as np

from xruntime.errors import BoundsError, ShapeError, UnsupportedError
from xruntime.graph.registry import OPS
from xruntime.graph.subgraph import Tensor
from xruntime.ops import grids
from xruntime.ops.arguments import as_axis, check_cast, check_mask


def copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    is_number = type(src) in (bool, int, float) or getattr(src, "weak", False)
    check_cast(grids.common_dtype([dst, src] if is_number else [src]), dst.dtype, casting)
    check_mask(where)
    dst[...] = src if where is True else OPS["where"](where, OPS["asarray"](src, dst.dtype), dst)


def putmask(a: Any, mask: Any, values: Any) -> None:
    if OPS["ndim"](values) and OPS["shape"](values) != a.shape:
        raise UnsupportedError("np.putmask needs one value, or one for each element; write np.where(mask, values, a)")
    casting = "safe" if isinstance(values, (Tensor, np.ndarray)) and values.ndim else "unsafe"
    copyto(a, values, casting, OPS["astype"](OPS["reshape"](mask, a.shape), bool))


def put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    a.flat[OPS["put.places"](ind, a.size, mode).ravel()] = v


def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    if a.ndim != 2:
        grids.require_cube(a)
    if a.ndim == 2 and not wrap and not OPS["ndim"](val):
        copyto(a, val, "unsafe", OPS["eye"](*a.shape, dtype=bool))
    else:
        width = a.shape[-1]
        a.flat[: None if wrap else width**a.ndim : sum(width**power for power in range(a.ndim))] = val


def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    if indices.dtype.kind not in "iu":
        raise BoundsError(f"indices are integers, not {indices.dtype}")
    if indices.ndim != (1 if axis is None else arr.ndim):
        raise ShapeError(f"indices of shape {indices.shape} do not fit shape {arr.shape} along axis {axis}")
    if axis is None:
        arr.flat[indices] = values
        return
    index = list(grids.indices(arr.shape, sparse=True))
    index[as_axis(axis, arr.ndim)] = indices
    arr[tuple(index)] = values
