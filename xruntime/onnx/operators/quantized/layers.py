"""ONNX Runtime's other quantised operators. Each is its float operator between `dequantize` and `quantize`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from xruntime import ops
from xruntime.graph.sizes import require
from xruntime.graph.value import Value
from xruntime.onnx.operators.normalization import embed_layer_normalization
from xruntime.onnx.operators.pooling import average_pool, max_pool
from xruntime.onnx.operators.quantized.conversions import to_floats, to_levels
from xruntime.onnx.operators.reductions import global_average_pool
from xruntime.onnx.operators.sliding import AUTO_PADS
from xruntime.onnx.operators.table import OPERATORS, contrib, with_attributes_of


def _binary(name: str, function: Callable[..., Value]) -> None:
    @contrib(name)
    def rule(
        a: Value,
        a_scale: Value,
        a_zero: Value | None,
        b: Value,
        b_scale: Value,
        b_zero: Value | None,
        scale: Value,
        zero: Value | None = None,
    ) -> Value:
        return to_levels(function(to_floats(a, a_scale, a_zero), to_floats(b, b_scale, b_zero)), scale, zero, a.dtype)


_binary("QLinearAdd", ops.add)
_binary("QLinearMul", ops.multiply)


@contrib("QLinearSigmoid")
def qlinear_sigmoid(x: Value, x_scale: Value, x_zero: Value | None, scale: Value, zero: Value | None = None) -> Value:
    return to_levels(ops.sigmoid(to_floats(x, x_scale, x_zero)), scale, zero, x.dtype)


@contrib("QLinearLeakyRelu")
def qlinear_leaky_relu(
    x: Value, x_scale: Value, x_zero: Value | None, scale: Value, zero: Value | None = None, *, alpha: float = 0.01
) -> Value:
    return to_levels(ops.leaky_relu(to_floats(x, x_scale, x_zero), alpha), scale, zero, x.dtype)


@contrib("QLinearSoftmax", opset=range(1, 100))
def qlinear_softmax(
    x: Value, x_scale: Value, x_zero: Value | None, scale: Value, zero: Value, *, opset: int, axis: int = -1
) -> Value:
    weights = OPERATORS["Softmax"].rule(to_floats(x, x_scale, x_zero), opset=opset, axis=axis)
    return to_levels(weights, scale, zero, x.dtype)


@contrib("QLinearWhere")
def qlinear_where(
    condition: Value,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    scale: Value,
    zero: Value,
) -> Value:
    chosen = ops.where(condition, to_floats(a, a_scale, a_zero), to_floats(b, b_scale, b_zero))
    return to_levels(chosen, scale, zero, a.dtype)


@contrib("QLinearConcat")
def qlinear_concat(scale: Value, zero: Value, *triples: Value, axis: int) -> Value:
    require(len(triples) % 3 == 0, "each tensor comes with its scale and its zero point")
    pieces = map(to_floats, triples[::3], triples[1::3], triples[2::3])
    return ops.concatenate([to_levels(piece, scale, zero, zero.dtype) for piece in pieces], axis)


def _with_channels_first(function: Callable[[Value], Value], x: Value, channels_last: int) -> Value:
    return ops.moveaxis(function(ops.moveaxis(x, -1, 1)), 1, -1) if channels_last else function(x)


@contrib("QLinearGlobalAveragePool")
def qlinear_global_average_pool(
    x: Value, x_scale: Value, x_zero: Value, scale: Value, zero: Value, *, channels_last: int = 0
) -> Value:
    def pool(image: Value) -> Value:
        return to_levels(global_average_pool(to_floats(image, x_scale, x_zero)), scale, zero, x.dtype)

    return _with_channels_first(pool, x, channels_last)


@contrib("QLinearAveragePool", auto_pad=AUTO_PADS)
@with_attributes_of(average_pool)
def qlinear_average_pool(
    x: Value,
    x_scale: Value,
    x_zero: Value | None,
    scale: Value,
    zero: Value | None = None,
    *,
    channels_last: int = 0,
    **attributes: Any,
) -> Value:

    def pool(image: Value) -> Value:
        floats = to_floats(image, x_scale, x_zero)
        means = average_pool(floats, **attributes)
        return to_levels(means, scale, zero, x.dtype)

    return _with_channels_first(pool, x, channels_last)


@contrib("NhwcMaxPool", auto_pad=AUTO_PADS)
@with_attributes_of(max_pool)
def channels_last_max_pool(x: Value, **attributes: Any) -> Value:
    (maxima,) = max_pool(ops.moveaxis(x, -1, 1), outputs=1, **attributes)
    return ops.moveaxis(maxima, 1, -1)


@contrib("QEmbedLayerNormalization")
def quantized_embed_layer_normalization(
    ids: Value,
    segment_ids: Value | None,
    words: Value,
    places: Value,
    segments: Value | None,
    gain: Value,
    shift: Value,
    mask: Value | None,
    words_scale: Value,
    places_scale: Value,
    segments_scale: Value | None,
    gain_scale: Value,
    shift_scale: Value,
    words_zero: Value,
    places_zero: Value,
    segments_zero: Value | None,
    gain_zero: Value,
    shift_zero: Value,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Value]:
    words, places = to_floats(words, words_scale, words_zero), to_floats(places, places_scale, places_zero)
    gain, shift = to_floats(gain, gain_scale, gain_zero), to_floats(shift, shift_scale, shift_zero)
    if segments is not None and segments_scale is not None:
        segments = to_floats(segments, segments_scale, segments_zero)
    return embed_layer_normalization(ids, segment_ids, words, places, segments, gain, shift, mask, epsilon=epsilon)
