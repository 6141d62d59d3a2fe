"""Diagonals and triangles of matrices."""

from __future__ import annotations

from typing import Any

from xruntime.errors import ShapeError
from xruntime.graph import sizes
from xruntime.graph.dtypes import result_dtype
from xruntime.graph.op import op
from xruntime.graph.sizes import Dim
from xruntime.graph.value import Value
from xruntime.ops import reductions
from xruntime.ops.arguments import as_axes, as_dim, as_shape, as_value, as_whole, only_default
from xruntime.ops.layout import along, moveaxis
from xruntime.ops.numeric import where
from xruntime.ops.padding import pad
from xruntime.ops.ufuncs import equal
from xruntime.primitives.maps import Iota, cast, constant
from xruntime.primitives.views import narrow, with_shape


def _diagonal_and_columns(rows: Any, columns: Any, k: Any) -> tuple[Value, Value]:
    """The column at which each row meets diagonal `k`, and each column's number."""
    rows, columns = as_shape((rows, rows if columns is None else columns))
    offset = as_dim(as_whole(k))
    return along(Iota(rows) if sizes.key(offset) == 0 else Iota(rows) + offset, 0, 2), along(Iota(columns), 1, 2)


@op
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None, order: str = "C", *, device: str | None = None) -> Value:  # noqa: N803
    only_default("device", device, None, "cpu")
    diagonal, column = _diagonal_and_columns(N, M, k)
    return cast(equal(column, diagonal), result_dtype(dtype))


@op
def identity(n: Any, dtype: Any = None) -> Value:
    return eye(n, dtype=dtype)


@op
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Value:  # noqa: N803
    diagonal, column = _diagonal_and_columns(N, M, k)
    return cast(column <= diagonal, result_dtype(dtype))


def _up_to_diagonal(x: Value, k: Dim) -> Value:
    if not x.ndim:
        raise ShapeError("it needs a rank of 1 or more")
    return tri(*x.shape[-2:], k=k, dtype=bool)


@op
def tril(m: Any, k: Any = 0) -> Value:
    x = as_value(m)
    return where(_up_to_diagonal(x, as_dim(as_whole(k))), x, constant(0, x.dtype))


@op
def triu(m: Any, k: Any = 0) -> Value:
    x = as_value(m)
    return where(_up_to_diagonal(x, as_dim(as_whole(k)) - 1), constant(0, x.dtype), x)


@op
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Value:
    x, offset = as_value(a), as_dim(offset)
    x = moveaxis(x, as_axes((axis1, axis2), x.ndim), (-2, -1))
    *batch, rows, columns = x.shape
    row, column = sizes.maximum(-offset, 0), sizes.maximum(offset, 0)
    length = sizes.maximum(sizes.minimum(rows - row, columns - column), 0)
    return narrow(with_shape(x, (*batch, rows * columns)), len(batch), row * columns + column, length, columns + 1)


@op
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: None = None) -> Value:
    return reductions.sum(diagonal(a, offset, axis1, axis2), -1, dtype)


@op
def diag(v: Any, k: Any = 0) -> Value:
    x, offset = as_value(v), as_dim(k)
    if x.ndim not in (1, 2):
        raise ShapeError("it needs a rank of 1 or 2")
    if x.ndim == 2:
        return diagonal(x, offset)
    row = pad(x, (sizes.maximum(offset, 0), sizes.maximum(-offset, 0)))
    return where(eye(row.shape[0], k=offset, dtype=bool), row, constant(0, x.dtype))
