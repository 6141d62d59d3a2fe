"""QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear."""

from __future__ import annotations

from xruntime import ops
from xruntime.errors import DTypeError
from xruntime.graph.dtypes import FLOATS, UINT8, DType
from xruntime.graph.sizes import assume, require
from xruntime.graph.value import Value
from xruntime.onnx.element_types import DTYPE_OF, STORED_TYPES
from xruntime.onnx.operators.float16 import as_given, computes, typed_as, wide_form
from xruntime.onnx.operators.table import checked_at_load, contrib, operator
from xruntime.ops.quantization import dequantized, quantized
from xruntime.primitives.maps import cast, constant


def zero_or(zero: Value | None, dtype: DType) -> Value:
    """A zero point for levels of `dtype`, which is 0 if it is left out."""
    require(dtype.kind in "iu", f"quantised values are integers, not {dtype}", DTypeError)
    if zero is None:
        return constant(0, dtype)
    require(zero.dtype is dtype, f"the zero point is {zero.dtype}, but the values are {dtype}", DTypeError)
    return zero


def is_single(*parameters: Value | None) -> bool:
    return all(x is None or assume(x.size == 1, True) for x in parameters)


def to_floats(q: Value, scale: Value, zero: Value | None, axis: int | None = None, block_size: int = 0) -> Value:
    """`axis` counts only if there are several scales or zero points."""
    require(scale.dtype in FLOATS, f"a scale is a float, not {scale.dtype}", DTypeError)
    require(block_size >= 0, f"block_size is {block_size}")
    axis, block_size = (None, 0) if is_single(scale, zero) else (axis, block_size)
    return dequantized(q, wide_form(scale), zero_or(zero, q.dtype), axis, block_size=block_size)


def to_levels(x: Value, scale: Value, zero: Value | None, dtype: DType) -> Value:
    """With one scale. `dtype` counts only if there is no zero point."""
    return quantized(x, scale, zero_or(zero, dtype if zero is None else zero.dtype), None)


def _check_pair(scale: Value, zero: Value | None) -> None:
    fits = zero is None or is_single(zero) or zero.shape == scale.shape
    require(fits, "the scale and the zero point differ in shape")


@checked_at_load(_check_pair)
@contrib("QuantizeLinear", float16=computes())
@operator("QuantizeLinear", 10, float16=computes())
def quantize_linear(
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,  # of the division, which is never narrower than float32
    saturate: int = 1,  # concerns only the 8-bit floats
) -> Value:
    require(block_size >= 0, f"block_size is {block_size}")
    dtype = DTYPE_OF.get(output_dtype, UINT8 if zero is None else zero.dtype)
    bits = STORED_TYPES[output_dtype].bits if output_dtype in STORED_TYPES else None
    along, block_size = (None, 0) if is_single(scale, zero) else (axis, block_size)
    return quantized(x, scale, zero_or(zero, dtype), along, block_size=block_size, bits=bits)


@checked_at_load(to_floats)
@contrib("DequantizeLinear", float16=as_given)
@operator("DequantizeLinear", 10, float16=as_given)
def dequantize_linear(
    q: Value, scale: Value, zero: Value | None = None, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Value:
    return typed_as(to_floats(q, scale, zero, axis, block_size), DTYPE_OF.get(output_dtype, scale.dtype))


@operator("DynamicQuantizeLinear", 11, float16=computes())
def dynamic_quantize_linear(x: Value) -> list[Value]:
    """The range includes 0. If that is all of it, the scale is 1, as in ONNX Runtime."""
    low, high = ops.min(x, initial=0), ops.max(x, initial=0)
    scale = ops.where(ops.equal(low, high), 1, (high - low) / 255)
    zero = cast(ops.rint(-low / scale), UINT8)
    return [quantized(x, scale, zero, None), scale, zero]
