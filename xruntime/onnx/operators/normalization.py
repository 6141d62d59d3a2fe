"""Normalisations."""

from __future__ import annotations

from xruntime import ops
from xruntime.graph.dtypes import FLOAT32
from xruntime.graph.value import Value
from xruntime.onnx.operators.layout import Integers
from xruntime.onnx.operators.table import operator
from xruntime.onnx.tensors import DTYPE_OF
from xruntime.ops.arguments import as_axis, widened
from xruntime.primitives.maps import cast
from xruntime.primitives.views import narrow, with_shape


def _from(axis: int, x: Value) -> Integers:
    return tuple(range(as_axis(axis, x.ndim), x.ndim))


def _by_channel(parameter: Value, x: Value) -> Value:
    return parameter.reshape(parameter.size, *[1] * (x.ndim - 2))


def _standardized(x: Value, axes: Integers, epsilon: float) -> Value:
    return ops.layer_norm(x, None, None, axis=axes, eps=epsilon)


@operator("LayerNormalization", 17)
def layer_normalization(
    x: Value,
    gain: Value,
    bias: Value | None = None,
    *,
    outputs: int,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Value]:
    axes = _from(axis, x)
    results = [ops.layer_norm(x, gain, bias, axis=axes, eps=epsilon)]
    if outputs > 1:
        stashed = cast(x, DTYPE_OF.get(stash_type, FLOAT32))
        results += [stashed.mean(axes, keepdims=True), 1 / ops.sqrt(stashed.var(axes, keepdims=True) + epsilon)]
    return results


@operator("RMSNormalization", 23)
def rms_normalization(x: Value, gain: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1) -> Value:
    return cast(ops.rms_norm(x, gain, axis=_from(axis, x), eps=epsilon), gain.dtype)


@operator("InstanceNormalization", 6)
def instance_normalization(x: Value, gain: Value, bias: Value, *, epsilon: float = 1e-5) -> Value:
    return _standardized(x, _from(2, x), epsilon) * _by_channel(gain, x) + _by_channel(bias, x)


@operator("GroupNormalization", 21)
def group_normalization(
    x: Value, gain: Value, bias: Value, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    groups = x.reshape(x.shape[0], num_groups, x.shape[1] // num_groups, *x.shape[2:])
    standard = with_shape(_standardized(groups, _from(2, groups), epsilon), x.shape)
    return standard * _by_channel(gain, x) + _by_channel(bias, x)


@operator("BatchNormalization", 9)
def batch_normalization(
    x: Value,
    gain: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> list[Value]:
    running = []
    if training_mode:
        axes = (0, *range(2, x.ndim))
        seen = widened(x).mean(axes), widened(x).var(axes)
        pairs = zip((mean, variance), seen, strict=True)
        running = [cast(old * momentum + new * (1 - momentum), old.dtype) for old, new in pairs]
        mean, variance = seen
    factor = gain / ops.sqrt(widened(variance) + epsilon)
    result = (widened(x) - _by_channel(mean, x)) * _by_channel(factor, x) + _by_channel(bias, x)
    return [cast(result, x.dtype), *running]


@operator("MeanVarianceNormalization", 9)
def mean_variance_normalization(x: Value, *, axes: Integers = (0, 2, 3), epsilon: float = 1e-9) -> Value:
    wide, over = widened(x), axes or None
    return cast((wide - wide.mean(over, keepdims=True)) / (wide.std(over, keepdims=True) + epsilon), x.dtype)


def divide_unless_zero(x: Value, norm: Value) -> Value:
    return x / ops.where(norm == 0, 1, norm)


@operator("LpNormalization", p=(1, 2))
def lp_normalization(x: Value, *, axis: int = -1, p: int = 2) -> Value:
    wide = widened(x)
    norm = abs(wide).sum(axis, keepdims=True) if p == 1 else ops.sqrt(ops.square(wide).sum(axis, keepdims=True))
    return cast(divide_unless_zero(wide, norm), x.dtype)


@operator("LRN")
def local_response_normalization(
    x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Value:
    squares = ops.pad(ops.square(widened(x)), [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)])
    total = sum(narrow(squares, 1, start, x.shape[1]) for start in range(size))
    return cast(x / (bias + alpha / size * total) ** beta, x.dtype)
