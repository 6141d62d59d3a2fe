"""The part of `numpy.linalg` that needs no factorisation."""

from __future__ import annotations

from typing import Any

import numpy as np

from xruntime.errors import ShapeError, UnsupportedError
from xruntime.graph.dtypes import FLOATS
from xruntime.graph.op import define
from xruntime.graph.registry import OPS
from xruntime.graph.sizes import require
from xruntime.graph.value import Value
from xruntime.ops import matmuls, reductions, triangles
from xruntime.ops.arguments import as_axes, as_dim, as_number, as_operand, as_value, float_type, widened
from xruntime.ops.layout import matrix_transpose as matrix_transpose
from xruntime.ops.matmuls import cross as cross
from xruntime.ops.matmuls import matmul as matmul
from xruntime.ops.matmuls import tensordot as tensordot
from xruntime.ops.matmuls import vecdot as vecdot
from xruntime.ops.reductions import kept_or_dropped, reduce_over
from xruntime.ops.ufuncs import absolute, not_equal, sqrt, square
from xruntime.primitives.maps import cast
from xruntime.primitives.views import stretch


def _extreme(x: Value, axes: tuple[int, ...], order: float) -> Value:
    if order > 0:
        return reductions.max(x, axes, keepdims=True, initial=0)
    return reductions.min(x, axes, keepdims=True)


def _of_vectors(x: Value, axes: tuple[int, ...], order: Any) -> Value:
    if isinstance(order, str):
        raise ShapeError(f"{order!r} is not a norm of vectors")
    if order in (None, 2):
        return sqrt(reduce_over("sum", square(x), axes))
    if order == 0:
        return reduce_over("sum", cast(not_equal(x, 0), x.dtype), axes)
    if abs(order) == np.inf:
        return _extreme(absolute(x), axes, order)
    return reduce_over("sum", absolute(x) ** float(order), axes) ** (1 / float(order))


def _of_matrices(x: Value, axes: tuple[int, ...], order: Any) -> Value:
    if order in (None, "fro", "f"):
        return _of_vectors(x, axes, 2)
    if order in (2, -2, "nuc"):
        raise UnsupportedError(f"ord={order!r} needs singular values; use 'fro', 1 or inf")
    if order not in (1, -1, np.inf, -np.inf):
        raise ShapeError(f"{order!r} is not a norm of matrices")
    summed, compared = axes if abs(order) == 1 else axes[::-1]
    return _extreme(reduce_over("sum", absolute(x), [summed]), (compared,), order)


def _measured(x: Any, order: Any, axis: Any, keepdims: bool, *, of_vectors: bool) -> Value:
    value = as_operand(x, float_type(x))
    if isinstance(axis, (float, np.floating)) or (isinstance(axis, Value) and not axis.ndim and axis.dtype in FLOATS):
        axis = int(as_number(axis))  # NumPy's norms truncate it
    axes = as_axes(axis, value.ndim)
    if not of_vectors and len(axes) not in (1, 2):
        raise ShapeError(f"a norm is taken over one axis or two, not {len(axes)}")
    measure = _of_vectors if of_vectors or len(axes) == 1 else _of_matrices
    return kept_or_dropped(cast(measure(widened(value), axes, as_number(order)), value.dtype), axes, keepdims)


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Value:
    return _measured(x, ord, axis, keepdims, of_vectors=ord is None and axis is None)


def _vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Value:
    return _measured(x, ord, axis, keepdims, of_vectors=True)


def _matrix_norm(x: Any, *, keepdims: bool = False, ord: Any = "fro") -> Value:
    return _norm(x, ord, (-2, -1), keepdims)


def _matrix_power(a: Any, n: Any) -> Value:
    x, exponent = as_value(a), int(as_dim(n))
    require(x.ndim >= 2 and x.shape[-1] == x.shape[-2], "it needs square matrices")
    if exponent < 0:
        raise UnsupportedError("a negative power needs an inverse; invert the matrix with NumPy first")
    result = x if exponent else stretch(triangles.eye(x.shape[-1], dtype=x.dtype), x.shape)
    for bit in f"{exponent:b}"[1:]:
        result = result @ result @ x if bit == "1" else result @ result
    return result


def _outer(x1: Any, x2: Any) -> Value:
    require(as_value(x1).ndim == as_value(x2).ndim == 1, "it needs two tensors of rank 1")
    return matmuls.outer(x1, x2)


outer = define("linalg.outer", _outer)
matrix_power = define("linalg.matrix_power", _matrix_power)
diagonal = define("linalg.diagonal", lambda x, *, offset=0: triangles.diagonal(x, offset, -2, -1))
trace = define("linalg.trace", lambda x, *, offset=0, dtype=None: triangles.trace(x, offset, -2, -1, dtype))
norm = define("linalg.norm", _norm)
vector_norm = define("linalg.vector_norm", _vector_norm)
matrix_norm = define("linalg.matrix_norm", _matrix_norm)
OPS.update({f"linalg.{op.name}": op for op in (cross, matmul, matrix_transpose, tensordot, vecdot)})
