"""Random tensors. They are fresh on each call, unless the node has a seed; then each call draws the same."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from xruntime import ops
from xruntime.errors import DTypeError
from xruntime.graph.dtypes import FLOAT32, FLOAT64, FLOATS, INT32, INT64, TRAITS, DType, NDArray
from xruntime.graph.sizes import Dim, require
from xruntime.graph.value import Value
from xruntime.onnx.element_types import DTYPE_OF
from xruntime.onnx.operators.bounds import check_growth
from xruntime.onnx.operators.float16 import as_given
from xruntime.onnx.operators.table import Integers, operator
from xruntime.ops.arguments import as_shape, working_type
from xruntime.primitives.callback import call_numpy, task
from xruntime.primitives.maps import cast, size_value


def _drawn(method: str, shape: Sequence[Dim], dtype: DType, seed: float | None) -> Value:
    """From that method of NumPy's generator, in the dtype that `dtype` is computed in."""
    if dtype not in FLOATS:
        raise DTypeError(f"it draws floats, not {dtype}")
    dtype, bits = working_type(dtype), None if seed is None else int(np.float32(seed).view(np.uint32))
    check_growth([Value(shape, dtype)], [])
    draw = functools.partial(_draw, method, dtype.name, bits)
    return call_numpy(draw, [size_value(dim) for dim in shape], (shape, dtype), is_pure=False)[0]


@task
def _draw(method: str, dtype: str, seed: int | None, *shape: NDArray) -> list[NDArray]:
    # A generator for each call is safe among threads, and gives a forked child numbers of its own.
    return [getattr(np.random.default_rng(seed), method)(tuple(map(int, shape)), dtype)]


def _normal(shape: Sequence[Dim], dtype: DType, mean: float, scale: float, seed: float | None) -> Value:
    return cast(_drawn("standard_normal", shape, dtype, seed) * scale + mean, dtype)


def _uniform(shape: Sequence[Dim], dtype: DType, low: float, high: float, seed: float | None) -> Value:
    drawn = cast(_drawn("random", shape, dtype, seed) * (high - low) + low, dtype)
    # Rounding must not reach the upper end.
    return ops.minimum(drawn, np.nextafter(dtype.type(high), dtype.type(low))) if low < high else drawn


@operator("RandomNormal")
def random_normal(
    *, shape: Integers, dtype: int = 1, mean: float = 0.0, scale: float = 1.0, seed: float | None = None
) -> Value:
    return _normal(as_shape(shape), DTYPE_OF.get(dtype, FLOAT32), mean, scale, seed)


@operator("RandomNormalLike", float16=as_given)
def random_normal_like(
    x: Value, *, dtype: int = 0, mean: float = 0.0, scale: float = 1.0, seed: float | None = None
) -> Value:
    return _normal(x.shape, DTYPE_OF.get(dtype, x.dtype), mean, scale, seed)


@operator("RandomUniform")
def random_uniform(
    *, shape: Integers, dtype: int = 1, low: float = 0.0, high: float = 1.0, seed: float | None = None
) -> Value:
    return _uniform(as_shape(shape), DTYPE_OF.get(dtype, FLOAT32), low, high, seed)


@operator("RandomUniformLike", float16=as_given)
def random_uniform_like(
    x: Value, *, dtype: int = 0, low: float = 0.0, high: float = 1.0, seed: float | None = None
) -> Value:
    return _uniform(x.shape, DTYPE_OF.get(dtype, x.dtype), low, high, seed)


@operator("Bernoulli", 15, float16=as_given)
def bernoulli(x: Value, *, dtype: int = 0, seed: float | None = None) -> Value:
    return cast(_drawn("random", x.shape, x.dtype, seed) < x, DTYPE_OF.get(dtype, x.dtype))


@operator("Multinomial", 7, dtype=[TRAITS[INT32].onnx, TRAITS[INT64].onnx])
def multinomial(x: Value, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None) -> Value:
    """`x` holds the logarithms of each row's weights."""
    require(x.ndim == 2, "it takes a matrix")
    totals = ops.cumsum(ops.exp(cast(x - ops.max(x, 1, keepdims=True), FLOAT64)), 1)
    drawn = _drawn("random", as_shape([x.shape[0], sample_size]), FLOAT64, seed) * totals[:, -1:]
    return cast(ops.count_nonzero(totals[:, None, :-1] <= drawn[:, :, None], 2), DTYPE_OF[dtype])
