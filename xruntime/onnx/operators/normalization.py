"""Normalisations."""

from __future__ import annotations

import functools

from xruntime import ops
from xruntime.graph.dtypes import FLOAT32, FLOAT64, INT32
from xruntime.graph.sizes import Dim, minimum, require
from xruntime.graph.value import Input, Value, in_order
from xruntime.onnx.batch_norms import FOLDED_BATCH_NORM
from xruntime.onnx.element_types import DTYPE_OF
from xruntime.onnx.operators.creation import positions
from xruntime.onnx.operators.float16 import computes
from xruntime.onnx.operators.layout import distinct_axes
from xruntime.onnx.operators.lookup import looked_up
from xruntime.onnx.operators.means import rescaled
from xruntime.onnx.operators.table import Integers, contrib, operator
from xruntime.ops.arguments import as_axis, widened
from xruntime.ops.convolution import check_groups
from xruntime.primitives.maps import cast
from xruntime.primitives.views import narrow, stretch, with_shape

_DIRECT_WINDOW = 16


def _from(axis: int, x: Value) -> Integers:
    return tuple(range(as_axis(axis, x.ndim), x.ndim))


def _by_channel(parameter: Value, x: Value) -> Value:
    """Before opset 9, a batch norm may also have a parameter for each place in an image."""
    if parameter.ndim == x.ndim - 1 > 1:
        return parameter
    return with_shape(parameter, (parameter.size, *[1] * (x.ndim - 2)))


def _standardized(x: Value, axes: Integers, epsilon: float) -> Value:
    return ops.layer_norm(x, None, None, axis=axes, eps=epsilon)


@operator("LayerNormalization")  # ONNX Runtime had it before opset 17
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
        scaled, scale = rescaled(x, axes)
        mean, deviation = (take(scaled, axes, keepdims=True) / scale for take in (ops.mean, ops.std))
        statistics = mean, 1 / ops.hypot(deviation, ops.sqrt(epsilon))
        results += [cast(statistic, DTYPE_OF.get(stash_type, FLOAT32)) for statistic in statistics]
    return results


@operator("RMSNormalization", 23, float16=computes(1))
def rms_normalization(x: Value, gain: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1) -> Value:
    return cast(ops.rms_norm(x, gain, axis=_from(axis, x), eps=epsilon), gain.dtype)


def _inverse_rms(x: Value, axes: Integers, epsilon: float) -> Value:
    return cast(ops.rsqrt(ops.mean(ops.square(x), axes, keepdims=True) + epsilon), FLOAT32)


@operator("SimplifiedLayerNormalization", float16=computes(1))
def simplified_layer_normalization(
    x: Value, gain: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> list[Value]:
    return [rms_normalization(x, gain, axis=axis, epsilon=epsilon), _inverse_rms(x, _from(axis, x), epsilon)]


def _with_skip(x: Value, skip: Value, bias: Value | None) -> Value:
    """`x` is a product as a rule, and takes its bias first, so that both sums are post-ops of that."""
    return (x if bias is None else x + stretch(bias, x.shape)) + stretch(skip, x.shape)


@contrib("SkipLayerNormalization", float16=computes(0, None, None, 0))
def skip_layer_normalization(
    x: Value, skip: Value, gain: Value, shift: Value | None = None, bias: Value | None = None, *, epsilon: float = 1e-12
) -> list[Value]:
    total = _with_skip(x, skip, bias)
    mean = ops.mean(total, -1, keepdims=True)
    statistics = cast(mean, FLOAT32), _inverse_rms(total - mean, (-1,), epsilon)
    return [ops.layer_norm(total, gain, shift, eps=epsilon), *statistics, total]


@contrib("SkipSimplifiedLayerNormalization", float16=computes(0, None, None, 0))
def skip_simplified_layer_normalization(
    x: Value, skip: Value, gain: Value, bias: Value | None = None, *, epsilon: float = 1e-12
) -> list[Value]:
    total = _with_skip(x, skip, bias)
    inverse = _inverse_rms(total, (-1,), epsilon)
    return [ops.rms_norm(total, gain, eps=epsilon), ops.zeros_like(inverse), inverse, total]


@contrib("EmbedLayerNormalization", float16=computes(2, None, 2, tables=(2, 3, 4)))
def embed_layer_normalization(
    ids: Value,
    segment_ids: Value | None,
    words: Value,
    places: Value,
    segments: Value | None,
    gain: Value,
    shift: Value,
    mask: Value | None = None,
    position_ids: Value | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Value]:
    """BERT's embedding, each sequence's length, and the embedding before its norm."""
    require(ids.ndim == 2, "the ids are (batch, tokens)")
    position_ids = positions(ids.shape, 1) if position_ids is None else position_ids
    total = widened(looked_up(words, ids, 0)) + widened(looked_up(places, position_ids, 0))
    if segments is not None and segment_ids is not None:
        total = total + widened(looked_up(segments, segment_ids, 0))
    lengths = ops.zeros(ids.shape[0], INT32) if mask is None else ops.sum(ops.equal(mask, 1), 1, INT32)
    return [ops.layer_norm(total, gain, shift, eps=epsilon), lengths, total]


@operator("InstanceNormalization", 6)
def instance_normalization(x: Value, gain: Value, bias: Value, *, epsilon: float = 1e-5) -> Value:
    return _standardized(x, _from(2, x), epsilon) * _by_channel(gain, x) + _by_channel(bias, x)


@operator("GroupNormalization", 21)
def group_normalization(
    x: Value, gain: Value, bias: Value, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    require(x.ndim >= 2 and num_groups > 0, "it takes rank 2 or more, and at least one group")
    groups = ops.reshape(x, (x.shape[0], num_groups, x.shape[1] // num_groups, *x.shape[2:]))
    standard = with_shape(_standardized(groups, _from(2, groups), epsilon), x.shape)
    return standard * _by_channel(gain, x) + _by_channel(bias, x)


def _factor_and_shift(gain: Value, bias: Value, mean: Value, variance: Value, epsilon: float) -> tuple[Value, Value]:
    """A batch norm as `x * factor + shift`, in float64."""
    factor = gain / ops.sqrt(cast(variance, FLOAT64) + epsilon)
    return factor, bias - mean * factor


@operator("BatchNormalization", 7, float16=computes(0, 3, 4))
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
    spatial: int = 1,
) -> list[Value]:
    running = []
    if training_mode:
        axes = (0, *range(2, x.ndim))
        seen = ops.mean(cast(x, FLOAT64), axes), ops.var(cast(x, FLOAT64), axes)
        pairs = zip((mean, variance), seen, strict=True)
        running = [cast(old * momentum + new * (1 - momentum), old.dtype) for old, new in pairs]
        mean, variance = seen
    elif not any(isinstance(value, Input) for value in in_order([gain, bias, mean, variance])):
        terms = _factor_and_shift(gain, bias, mean, variance, epsilon)
        factor, shift = (_by_channel(cast(term, x.dtype), x) for term in terms)
        return [x * factor + shift]
    factor = gain / ops.sqrt(variance + epsilon)
    result = (x - _by_channel(mean, x)) * _by_channel(factor, x) + _by_channel(bias, x)
    return [cast(result, x.dtype), *running]


@operator(FOLDED_BATCH_NORM, 0, float16=computes(0, 0))
def folded_batch_normalization(
    weight: Value,
    gain: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    own_bias: Value | None = None,
    *,
    epsilon: float = 1e-5,
    transposed: bool = False,
    group: int = 1,
) -> list[Value]:
    """The weight and bias of a convolution that takes in the batch norm after it."""
    require(weight.ndim >= 3, "the convolution's weight must have rank 3 or more")
    check_groups(weight, group)
    channels = weight.shape[1] * group if transposed else weight.shape[0]
    for vector in (gain, bias, mean, variance, *([] if own_bias is None else [own_bias])):
        require(vector.ndim == 1 and vector.shape[0] == channels, f"the convolution has {channels} output channels")
    factor, shift = _factor_and_shift(gain, bias, mean, variance, epsilon)
    shift = shift if own_bias is None else shift + own_bias * factor
    factor, taps = cast(factor, weight.dtype), [1] * (weight.ndim - 2)
    if transposed:  # its weight is (groups * inputs, outputs, *kernel)
        grouped = with_shape(weight, (group, weight.shape[0] // group, *weight.shape[1:]))
        scaled = with_shape(grouped * with_shape(factor, (group, 1, weight.shape[1], *taps)), weight.shape)
    else:
        scaled = weight * with_shape(factor, (channels, 1, *taps))
    return [scaled, cast(shift, weight.dtype)]


@operator("MeanVarianceNormalization", 9)
def mean_variance_normalization(x: Value, *, axes: Integers = (0, 2, 3), epsilon: float = 1e-9) -> Value:
    over = distinct_axes([axis for axis in axes if axis < x.ndim] or range(x.ndim), x.ndim)
    scaled, scale = rescaled(x, over)
    centred = scaled - ops.mean(scaled, over, keepdims=True)
    return cast(centred / (ops.std(scaled, over, keepdims=True) + epsilon * scale), x.dtype)


def divide_unless_zero(x: Value, norm: Value) -> Value:
    return x / ops.where(ops.equal(norm, 0), 1, norm)


@operator("LpNormalization", p=(1, 2))
def lp_normalization(x: Value, *, axis: int = -1, p: int = 2) -> Value:
    scaled, _ = rescaled(x, [as_axis(axis, x.ndim)])
    total = ops.sum(abs(scaled) if p == 1 else ops.square(scaled), axis, keepdims=True)
    return cast(divide_unless_zero(scaled, total if p == 1 else ops.sqrt(total)), x.dtype)


def _window_sums(x: Value, width: int, count: Dim) -> Value:
    """The sums of the first `count` windows along axis 1. A wide window is made of its two halves."""
    if width <= _DIRECT_WINDOW:
        return functools.reduce(ops.add, [narrow(x, 1, start, count) for start in range(width)])
    half = width // 2
    halves = _window_sums(x, half, count + half)
    total = narrow(halves, 1, 0, count) + narrow(halves, 1, half, count)
    return total + narrow(x, 1, width - 1, count) if width % 2 else total


@operator("LRN")
def local_response_normalization(
    x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Value:
    require(x.ndim >= 2 and size > 0, "it takes rank 2 or more, and a positive size")
    channels, before, after = x.shape[1], (size - 1) // 2, size // 2
    if size > _DIRECT_WINDOW:  # beyond the channels there are only zeros
        before, after = int(minimum(before, channels)), int(minimum(after, channels))
    squares = ops.pad(ops.square(cast(x, FLOAT64)), [(0, 0), (before, after), *[(0, 0)] * (x.ndim - 2)])
    return cast(x / (bias + alpha / size * _window_sums(squares, before + 1 + after, channels)) ** beta, x.dtype)
