"""NumPy's index helpers, such as `np.ix_`, `np.r_` and `np.mgrid`, written with ops for compiled functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from xruntime.errors import ShapeError, UnsupportedError
from xruntime.graph.dtypes import DType
from xruntime.graph.registry import OPS
from xruntime.graph.sizes import Size, key
from xruntime.graph.subgraph import Tensor


def require_cube(a: Any) -> None:
    if a.ndim < 2 or any(dim != a.shape[0] for dim in a.shape):
        raise ShapeError(f"a diagonal needs two or more axes of one size, not shape {a.shape}")


def diag_indices_from(arr: Any) -> tuple[Any, ...]:
    require_cube(arr)
    return (OPS["arange"](arr.shape[0]),) * arr.ndim


def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    grids = OPS["meshgrid"](*[OPS["arange"](dim, dtype=dtype) for dim in dimensions], indexing="ij", sparse=sparse)
    return grids if sparse else OPS["stack"](grids)


def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if copy or indexing not in ("xy", "ij"):
        return OPS["meshgrid"](*xi, sparse=sparse, indexing=indexing)
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    shapes = [[-1 if axis == own else 1 for axis in range(len(xi))] for own in axes]
    lines = [OPS["asarray"](x).reshape(shape) for x, shape in zip(xi, shapes, strict=True)]
    kind: Any = type(np.meshgrid(copy=False, sparse=True))  # a list or a tuple, by NumPy's release
    return kind(lines) if sparse else OPS["broadcast_arrays"](*lines)


def open_mesh(*lines: Any) -> tuple[Any, ...]:
    """`np.ix_`, for which a mask stands for the places where it holds."""
    grids = []
    for axis, line in enumerate(map(OPS["asarray"], lines)):
        if line.ndim != 1:
            raise ValueError("Cross index must be 1 dimensional")
        places = np.flatnonzero(line) if line.dtype.kind == "b" else line
        places = places.astype(np.intp) if key(places.size) == 0 else places
        grids.append(places[(*[None] * axis, slice(None), *[None] * (len(lines) - axis - 1))])
    return tuple(grids)


class _Indexer:
    def __init__(self, build: Callable[[list[Any], bool], Any]) -> None:
        self._build = build

    def __getitem__(self, index: Any) -> Any:
        items = index if isinstance(index, tuple) else (index,)
        if any(isinstance(item, str) for item in items):
            raise UnsupportedError("np.r_ and np.c_ take no strings here; write np.concatenate or np.stack")
        return self._build([_line(item) if isinstance(item, slice) else item for item in items], items is index)


def _line(span: slice) -> Any:
    start = 0 if span.start is None else span.start
    if isinstance(span.step, complex):
        return OPS["linspace"](start, span.stop, int(abs(span.step)))
    return OPS["arange"](start, span.stop, span.step)


def _for_promotion(item: Any) -> Any:
    if isinstance(item, Tensor):
        return item.dtype.type(0).item() if item.weak else item.dtype
    return item.hint if isinstance(item, Size) else item


def common_dtype(items: list[Any]) -> DType:
    arrays = [OPS["asarray"](item) if isinstance(item, (list, tuple)) else item for item in items]
    return np.result_type(*map(_for_promotion, arrays))


def _in_one_dtype(items: list[Any]) -> list[Any]:
    dtype = common_dtype(items)
    return [OPS["array"](item, dtype) for item in items]


def _grid(lines: list[Any], several: bool, *, sparse: bool) -> Any:
    grids = OPS["meshgrid"](*_in_one_dtype(lines), indexing="ij", sparse=sparse)
    return grids[0] if not several else grids if sparse else OPS["stack"](grids)


GRIDS = {
    id(np.r_): _Indexer(lambda items, _: OPS["concatenate"]([OPS["atleast_1d"](x) for x in _in_one_dtype(items)])),
    id(np.c_): _Indexer(lambda items, _: OPS["column_stack"](_in_one_dtype(items))),
    id(np.mgrid): _Indexer(lambda lines, several: _grid(lines, several, sparse=False)),
    id(np.ogrid): _Indexer(lambda lines, several: _grid(lines, several, sparse=True)),
}
