"""Products and convolutions of two quantised operands."""

from __future__ import annotations

from typing import Any

from xruntime import ops
from xruntime.errors import DTypeError
from xruntime.graph.dtypes import FLOAT32, FLOATS
from xruntime.graph.sizes import require
from xruntime.graph.value import Value
from xruntime.onnx.operators.attention.multi_head import HIDDEN_SCORE, packed_attention
from xruntime.onnx.operators.convolution import check_kernel_shape, conv
from xruntime.onnx.operators.float16 import computes
from xruntime.onnx.operators.quantized.conversions import (
    dynamic_quantize_linear,
    is_single,
    to_floats,
    to_levels,
    zero_or,
)
from xruntime.onnx.operators.sliding import AUTO_PADS, window_slides
from xruntime.onnx.operators.table import Integers, checked_at_load, contrib, operator, with_attributes_of
from xruntime.ops.layout import with_rank
from xruntime.ops.quantization import integer_conv, integer_matmul
from xruntime.primitives.maps import cast
from xruntime.primitives.quantization import Dequantize
from xruntime.primitives.views import stretch, with_shape

_ROWS, _COLUMNS = -2, -1


def _beside(parameter: Value, x: Value, axis: int) -> Value:
    """A scale or a zero point with the rank of `x`: one for all, or one for each of its rows or columns."""
    if is_single(parameter):
        return with_shape(parameter, (1,) * x.ndim)
    laid_out = with_rank(parameter[:, None] if parameter.ndim == 1 and axis == _ROWS else parameter, x.ndim)
    message = f"a scale or a zero point of shape {parameter.shape} does not fit a matrix of shape {x.shape}"
    require(x.ndim >= 2 and laid_out.ndim == x.ndim and laid_out.shape[-3 - axis] == 1, message)
    for have, want in zip(laid_out.shape, x.shape, strict=True):
        require((have == want) | (have == 1), message)
    return laid_out


def _zero_of_bytes(x: Value, zero: Value | None) -> Value:
    require(x.itemsize == 1, f"it takes integers of 8 bits, not {x.dtype}", DTypeError)
    return zero_or(zero, x.dtype)


def _matrix(x: Value, scale: Value, zero: Value | None, axis: int) -> Value:
    require(scale.dtype in FLOATS, f"a scale is a float, not {scale.dtype}", DTypeError)
    return Dequantize(x, _beside(scale, x, axis), _beside(_zero_of_bytes(x, zero), x, axis))


def _column_zeros(b: Value, b_zero: Value | None) -> Value:
    return _beside(_zero_of_bytes(b, b_zero), b, _COLUMNS)


def _right_matrix(b: Value, b_scale: Value, b_zero: Value | None) -> Value:
    return _matrix(b, b_scale, b_zero, _COLUMNS)


@checked_at_load(_column_zeros)
@operator("MatMulInteger", 10)
def matmul_integer(a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None) -> Value:
    return integer_matmul(a, _beside(_zero_of_bytes(a, a_zero), a, _ROWS), b, _column_zeros(b, b_zero))


@checked_at_load(_right_matrix)
@contrib("MatMulIntegerToFloat", float16=computes(2))
def matmul_integer_to_float(
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero: Value | None = None,
    b_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    sums = cast(matmul_integer(a, b, a_zero, b_zero), FLOAT32)
    factor = _beside(a_scale, a, _ROWS) * _beside(b_scale, b, _COLUMNS)
    result = sums * ops.reshape(factor, factor.shape[factor.ndim - sums.ndim :])
    return result if bias is None else result + stretch(bias, result.shape)


@checked_at_load(_right_matrix)
@contrib("DynamicQuantizeMatMul")
def dynamic_quantize_matmul(
    a: Value, b: Value, b_scale: Value, b_zero: Value | None = None, bias: Value | None = None
) -> Value:
    levels, scale, zero = dynamic_quantize_linear(a)
    return matmul_integer_to_float(levels, b, scale, b_scale, zero, b_zero, bias)


@checked_at_load(_right_matrix)
@contrib("QAttention", float16=computes(2, 2), do_rotary=(0,), past_present_share_buffer=(0,))
def quantized_attention(
    x: Value,
    b: Value,
    bias: Value,
    x_scale: Value,
    b_scale: Value,
    mask: Value | None = None,
    x_zero: Value | None = None,
    b_zero: Value | None = None,
    past: Value | None = None,
    *,
    outputs: int,
    num_heads: int,
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = HIDDEN_SCORE,
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
) -> list[Value]:
    packed = matmul_integer_to_float(x, b, x_scale, b_scale, x_zero, b_zero, bias)
    options = {"scale": scale, "unidirectional": unidirectional, "mask_filter_value": mask_filter_value}
    return packed_attention(packed, (), mask, past, None, outputs, num_heads=num_heads, **options)


@checked_at_load(_right_matrix)
@operator("QLinearMatMul", 10, float16=computes())
def qlinear_matmul(
    a: Value, a_scale: Value, a_zero: Value, b: Value, b_scale: Value, b_zero: Value, scale: Value, zero: Value
) -> Value:
    product = ops.matmul(_matrix(a, a_scale, a_zero, _ROWS), _right_matrix(b, b_scale, b_zero))
    return to_levels(product, scale, zero, a.dtype)


def _gemm_weight(b: Value, b_scale: Value, b_zero: Value | None, transB: int) -> Value:  # noqa: N803
    require(b.ndim == 2, "B is not a matrix")
    weight = to_floats(b, b_scale, b_zero, 0 if transB else 1)
    return ops.matrix_transpose(weight) if transB else weight


@checked_at_load(_gemm_weight)
@contrib("QGemm", float16=computes())
def quantized_gemm(
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value | None = None,
    addend: Value | None = None,
    scale: Value | None = None,
    zero: Value | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,  # noqa: N803
    transB: int = 0,  # noqa: N803
) -> Value:
    require(a.ndim == 2, "A is not a matrix")
    a_scale = a_scale if alpha == 1 else a_scale * alpha
    left = to_floats(ops.matrix_transpose(a) if transA else a, a_scale, a_zero)
    result = ops.matmul(left, _gemm_weight(b, b_scale, b_zero, transB))
    if addend is not None:
        result = result + stretch(_bias(addend, a_scale, b_scale), result.shape)
    return result if scale is None else to_levels(result, scale, zero, a.dtype)


def _bias(levels: Value, x_scale: Value, weight_scale: Value) -> Value:
    """A bias is in the units of the sums that it joins."""
    return cast(levels, FLOAT32) * (with_shape(x_scale, ()) * weight_scale)


def _filter_zeros(weight: Value, weight_zero: Value | None) -> Value:
    zero = _zero_of_bytes(weight, weight_zero)
    fits = weight.ndim >= 3 and (is_single(zero) or (zero.ndim == 1 and zero.size == weight.shape[0]))
    require(fits, "the weight has rank 3 or more, and one zero point, or one for each output channel")
    return zero


@checked_at_load(_filter_zeros)
@operator("ConvInteger", 10, auto_pad=AUTO_PADS)
def conv_integer(
    x: Value,
    weight: Value,
    x_zero: Value | None = None,
    weight_zero: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Integers = (),
    group: int = 1,
    kernel_shape: Integers = (),
    pads: Integers = (),
    strides: Integers = (),
) -> Value:
    require(is_single(x_zero), "the input has one zero point")
    check_kernel_shape(x, weight, kernel_shape)
    slides = window_slides(x, weight.shape[2:], strides, dilations, pads, auto_pad)
    return integer_conv(x, _zero_of_bytes(x, x_zero), weight, _filter_zeros(weight, weight_zero), group, slides)


def _filter(weight: Value, weight_scale: Value, weight_zero: Value) -> Value:
    return to_floats(weight, weight_scale, weight_zero, 0)


@checked_at_load(_filter)
@contrib("QLinearConv", auto_pad=AUTO_PADS)
@operator("QLinearConv", 10, auto_pad=AUTO_PADS)
@with_attributes_of(conv)
def qlinear_conv(
    x: Value,
    x_scale: Value,
    x_zero: Value,
    weight: Value,
    weight_scale: Value,
    weight_zero: Value,
    scale: Value,
    zero: Value,
    bias: Value | None = None,
    *,
    channels_last: int = 0,
    **attributes: Any,
) -> Value:
    image = to_floats(ops.moveaxis(x, -1, 1) if channels_last else x, x_scale, x_zero)
    shift = None if bias is None else _bias(bias, x_scale, weight_scale)
    sums = conv(image, _filter(weight, weight_scale, weight_zero), shift, **attributes)
    result = to_levels(sums, scale, zero, x.dtype)
    return ops.moveaxis(result, 1, -1) if channels_last else result
