"""Quantised tensors, and products of integers.

A product or a convolution between `dequantize` and `quantize` needs no op of its own: the compiler finds it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from xruntime.errors import DTypeError
from xruntime.graph.dtypes import FLOAT32, FLOATS, INT8, INT32, UINT8, UINT16, DType, result_dtype
from xruntime.graph.op import op
from xruntime.graph.sizes import Size, key, require
from xruntime.graph.value import Constant, Value
from xruntime.ops.arguments import as_axis, as_operand, as_value, is_weak, widened, working_type
from xruntime.ops.convolution import Filter, checked_axes
from xruntime.ops.layout import along
from xruntime.ops.matmuls import matmul, matmul_of_bytes
from xruntime.ops.sliding import Slide
from xruntime.primitives.convolution import conv_of_bytes
from xruntime.primitives.maps import cast
from xruntime.primitives.quantization import (
    Blocks,
    Dequantize,
    FromBFloat16,
    Nibbles,
    Quantize,
    centred,
    range_of,
    repeated_by_block,
)
from xruntime.primitives.views import with_shape
from xruntime.program.layout import long_axes


@op
def quantize(x: Any, scale: Any, zero_point: Any = 0, *, dtype: Any = np.int8, axis: Any = None) -> Value:
    x, dtype = as_value(x), result_dtype(dtype)
    require(
        dtype.kind in "iu" and dtype.itemsize <= 2, f"dtype must be an integer of 8 or 16 bits, not {dtype}", DTypeError
    )
    require(x.dtype.kind == "f", f"it takes floats, not {x.dtype}", DTypeError)
    return quantized(x, as_operand(scale, working_type(x.dtype)), _zero_point(zero_point, dtype), axis)


@op
def dequantize(q: Any, scale: Any, zero_point: Any = 0, *, axis: Any = None) -> Value:
    q = as_value(q)
    require(q.dtype.kind in "iu", f"it takes integers, not {q.dtype}", DTypeError)
    is_plain = is_weak(scale) or isinstance(scale, (list, tuple))
    scale = as_operand(scale, FLOAT32) if is_plain else as_value(scale)
    require(scale.dtype.kind == "f", f"the scale must be a float, not {scale.dtype}", DTypeError)
    return cast(dequantized(q, widened(scale), _zero_point(zero_point, q.dtype), axis), scale.dtype)


def _zero_point(zero_point: Any, dtype: DType) -> Value:
    """A constant one may have any integer type, so long as its values fit."""
    zero = as_operand(zero_point, dtype) if isinstance(zero_point, Size) else as_value(zero_point)
    if isinstance(zero, Constant) and zero.dtype.kind in "iu":
        low, high = range_of(dtype)
        require(
            bool(((zero.array >= low) & (zero.array <= high)).all()), f"the zero point does not fit {dtype}", DTypeError
        )
    else:
        require(
            np.can_cast(zero.dtype, dtype), f"the zero point is {zero.dtype}, but the values are {dtype}", DTypeError
        )
    return cast(zero, dtype)


def quantized(x: Value, scale: Value, zero: Value, axis: Any, *, block_size: int = 0, bits: int | None = None) -> Value:
    """To the dtype of `zero`, of which it uses the range of `bits`. With a `block_size`, see `dequantized`."""
    x = widened(x) if x.dtype.kind == "f" else cast(x, FLOAT32)
    scale, zero, blocks = _parameters(x, cast(scale, x.dtype), zero, axis, block_size)
    if blocks:
        scale, zero = (repeated_by_block(parameter, blocks, x) for parameter in (scale, zero))
    return Quantize(x, scale, zero, range_of(zero.dtype, bits))


def dequantized(
    q: Value, scale: Value, zero: Value, axis: Any, *, block_size: int = 0, allows_bytes: bool = False
) -> Value:
    """With a `block_size`, `scale` has the shape of `q`, but one element for each block along `axis`.

    `zero` has the shape of `scale`, or one element, and may be a float. With `allows_bytes`, a product with these
    weights may round its other operand to 8 bits.
    """
    assert scale.dtype in FLOATS
    return Dequantize(q, *_parameters(q, scale, zero, axis, block_size), allows_bytes)


def _parameters(x: Value, scale: Value, zero: Value, axis: Any, block_size: int) -> tuple[Value, Value, Blocks | None]:
    """Checked, and with the rank of `x`."""

    def laid_out(name: str, given: Value) -> Value:
        if all(key(dim) == 1 for dim in given.shape) or (axis is None and given.size == 1):
            return with_shape(given, (1,) * x.ndim)
        require(axis is not None, f"the {name} has shape {given.shape}, so it needs an axis")
        at = as_axis(axis, x.ndim)
        count = -(-x.shape[at] // block_size) if block_size else x.shape[at]
        wanted = (*x.shape[:at], count, *x.shape[at + 1 :]) if block_size else (count,)
        blocks = f" in blocks of {block_size}" if block_size else ""
        message = f"the {name} has shape {given.shape}, but axis {at} of {x.shape}{blocks} needs {wanted}"
        require(given.ndim == len(wanted), message)
        for have, want in zip(given.shape, wanted, strict=True):
            require(have == want, message)
        return given if block_size else along(given, at, x.ndim)

    blocks = Blocks(as_axis(axis, x.ndim), block_size) if block_size else None
    return laid_out("scale", scale), laid_out("zero point", zero), blocks


def unpacked_nibbles(packed: Value, *, signed: bool = False) -> Value:
    """Each uint8 of the last axis as two numbers of 4 bits, the low half first, in uint8 or int8."""
    assert packed.dtype is UINT8
    return Nibbles(packed, INT8 if signed else UINT8)


def from_bfloat16(bits: Value) -> Value:
    """The float32 that a bfloat16 stands for, given as uint16."""
    assert bits.dtype is UINT16
    return FromBFloat16(bits)


def integer_matmul(a: Value, a_zero: Value, b: Value, b_zero: Value) -> Value:
    """`(a - a_zero) @ (b - b_zero)` in int32, for operands of 8 bits.

    Each zero point has its operand's dtype and broadcasts to it, with a size of 1 along the axis that is summed.
    """
    if a.ndim < 2 or b.ndim < 2 or long_axes(b_zero.shape[:-1]):
        result: Value = matmul(centred(a, a_zero, INT32), centred(b, b_zero, INT32))
        return result
    return matmul_of_bytes(a, a_zero, b, b_zero)


def integer_conv(
    x: Value, x_zero: Value, weight: Value, weight_zero: Value, groups: int, slides: Sequence[Slide]
) -> Value:
    """`convolved`, of `x - x_zero` and `weight - weight_zero`, in int32, for operands of 8 bits.

    `x_zero` has one element. `weight_zero` has one too, or is a vector with one for each output channel.
    """
    ones = (1,) * (x.ndim - 1)
    axes = checked_axes(x, Filter(weight, None, groups), slides)
    zeros = with_shape(x_zero, (1, *ones)), with_shape(weight_zero, (weight_zero.size, *ones))
    return cast(conv_of_bytes(x, zeros[0], weight, zeros[1], axes, groups), INT32)
