"""Conversions from and to bfloat16 and the integers of 2 and 4 bits."""

from __future__ import annotations

import math

from xruntime import ops
from xruntime.graph.dtypes import FLOAT32, FLOATS, INT8, UINT8, UINT16, UINT32
from xruntime.graph.sizes import require
from xruntime.graph.value import Value
from xruntime.onnx.element_types import BFLOAT16, STORED_TYPES
from xruntime.onnx.operators.float16 import converted
from xruntime.onnx.operators.table import Integers, operator
from xruntime.ops.quantization import from_bfloat16, unpacked_nibbles
from xruntime.primitives.maps import bitcast, cast, constant
from xruntime.primitives.quantization import range_of
from xruntime.primitives.views import with_shape

WIDEN = "xruntime.Widen"


@operator(WIDEN, 0, element_type=STORED_TYPES)
def widen(bits: Value, *, element_type: int, shape: Integers) -> Value:
    if element_type == BFLOAT16:
        require(bits.dtype is UINT16, f"the bits of bfloat16 are uint16, not {bits.dtype}", TypeError)
        return from_bfloat16(bits)
    width, carrier = STORED_TYPES[element_type]
    numbers = unpacked(bits, width, signed=carrier is INT8)
    return ops.reshape(numbers[: math.prod(shape)], shape) if numbers.ndim == 1 else numbers


def unpacked(packed: Value, bits: int, *, signed: bool = False) -> Value:
    """Each byte of the last axis as its numbers of 2, 4 or 8 bits, the lowest first."""
    require(packed.dtype is UINT8, f"packed numbers are uint8, not {packed.dtype}", TypeError)
    if bits == 8:
        return packed
    if bits == 4:
        return unpacked_nibbles(packed, signed=signed)
    dtype = INT8 if signed else UINT8
    fields = (bitcast(packed, dtype)[..., None] << constant([6, 4, 2, 0], dtype)) >> 6
    return with_shape(fields, (*packed.shape[:-1], 4 * packed.shape[-1]))


def narrowed(x: Value, element_type: int) -> Value:
    """`Cast`, with the result in the type's carrier. An integer wraps; a float beyond an integer type gives 0."""
    width, carrier = STORED_TYPES[element_type]
    if element_type == BFLOAT16:
        return _rounded_to_bfloat16(converted(x, carrier))
    if x.dtype not in FLOATS:
        return ops.right_shift(cast(x, carrier) << (8 - width), 8 - width)
    whole, (low, high) = converted(x, carrier), range_of(carrier, width)
    return ops.where((whole >= low) & (whole <= high), whole, 0)


def _rounded_to_bfloat16(x: Value) -> Value:
    """Ties go to even."""
    bits = bitcast(x, UINT32)
    rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000
    return ops.where(ops.isnan(x), x, bitcast(rounded, FLOAT32))
