"""Conversions between floats and the fewer bits that stand for them.

Each is a few elementwise ops, which `spelled_out` gives. It stays one value until the compiler has looked for the
products that can read those bits themselves.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from xruntime.graph.dtypes import FLOAT32, INT8, UINT8, UINT16, UINT32, DType, NDArray
from xruntime.graph.sizes import key
from xruntime.graph.value import Constant, Value, ValueOf
from xruntime.primitives.maps import bitcast, cast, constant, elementwise, saturating_cast
from xruntime.primitives.movement import Assemble, whole
from xruntime.primitives.views import base_of, narrow, stretch, with_shape


class Blocks(NamedTuple):
    """Each `size` neighbours along an axis share a scale and a zero point. The last block may be shorter."""

    axis: int
    size: int


class Conversion(Value):
    __slots__ = ()

    def spelled_out(self) -> Value:
        raise NotImplementedError


class Quantize(Conversion):
    """clip(rint(x / scale) + zero, *limits), with NaN as 0. `scale` and `zero` have the rank of `x`, and broadcast."""

    __slots__ = ("limits",)

    def __init__(self, x: Value, scale: Value, zero: Value, limits: tuple[int, int]) -> None:
        super().__init__(x.shape, zero.dtype, x, scale, zero)
        self.limits = limits

    def attributes(self) -> Hashable:
        return self.limits

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        x, scale, zero = operands
        return saturating_cast(np.clip(np.rint(x / scale) + zero.astype(x.dtype), *self.limits), self.dtype)

    def spelled_out(self) -> Value:
        x, scale, zero = self.operands
        level = elementwise("rint", x if is_all(scale, 1) else elementwise("divide", x, scale))
        if not is_all(zero, 0):
            level = elementwise("add", level, cast(zero, x.dtype))
        return cast(level if self.limits == range_of(self.dtype) else clamped(level, *self.limits), self.dtype)


class Dequantize(Conversion):
    """(q - zero) * scale. `scale` and `zero` have the rank of `q`, and broadcast, or have one element for each block.

    With `allows_bytes`, a product that reads it may round its other operand to 8 bits.
    """

    __slots__ = ("allows_bytes", "blocks")

    def __init__(
        self, q: Value, scale: Value, zero: Value, blocks: Blocks | None = None, allows_bytes: bool = False
    ) -> None:
        super().__init__(q.shape, scale.dtype, q, scale, zero)
        self.blocks, self.allows_bytes = blocks, allows_bytes

    def attributes(self) -> Hashable:
        return self.blocks, self.allows_bytes

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        q, scale, zero = operands
        if self.blocks:
            axis, size = self.blocks
            block = np.arange(q.shape[axis]) // size
            scale, zero = (x if x.shape[axis] == 1 else x.take(block, axis) for x in (scale, zero))
        return (q.astype(self.dtype) - zero.astype(self.dtype)) * scale

    def spelled_out(self) -> Value:
        q, scale, zero = self.operands
        if self.blocks:
            scale, zero = (repeated_by_block(x, self.blocks, q) for x in (scale, zero))
        level = centred(q, zero, self.dtype)
        return level if is_all(scale, 1) else elementwise("multiply", level, scale)


class Nibbles(Conversion):
    """Each byte of the last axis as two numbers of 4 bits, the low half first. They are signed if `dtype` is."""

    __slots__ = ()

    def __init__(self, packed: Value, dtype: DType) -> None:
        super().__init__((*packed.shape[:-1], 2 * packed.shape[-1]), dtype, packed)

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        pairs = operands[0].astype(UINT16, order="C")
        pairs |= pairs << 4
        pairs &= 0x0F0F
        return pairs.view(UINT8) if self.dtype is UINT8 else (pairs.view(INT8) ^ 8) - 8

    def spelled_out(self) -> Value:
        packed, four = bitcast(self.operands[0], self.dtype), constant(4, self.dtype)
        halves = [elementwise("right_shift", x, four) for x in (elementwise("left_shift", packed, four), packed)]
        leading = whole(self.shape[:-1])
        return Assemble(self.shape, [(half, (*leading, (first, 2))) for first, half in enumerate(halves)])


class FromBFloat16(Conversion):
    """The float32 whose upper half is a uint16."""

    __slots__ = ()

    def __init__(self, bits: Value) -> None:
        super().__init__(bits.shape, FLOAT32, bits)

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        return from_bfloat16_bits(operands[0])

    def spelled_out(self) -> Value:
        return bitcast(elementwise("left_shift", cast(self.operands[0], UINT32), constant(16, UINT32)), FLOAT32)


def from_bfloat16_bits(bits: NDArray) -> NDArray:
    return np.asarray(np.left_shift(bits, 16, dtype=UINT32)).view(FLOAT32)


def range_of(dtype: DType, bits: int | None = None) -> tuple[int, int]:
    """Of the integers that have that many bits, and the dtype's sign."""
    count = 1 << (bits or 8 * dtype.itemsize)
    return (0, count - 1) if dtype.kind == "u" else (-count // 2, count // 2 - 1)


def is_all(x: Value, number: int) -> bool:
    """Whether it plainly holds that number alone."""
    source = base_of(x)
    return isinstance(source, Constant) and bool((source.weight.peek() == number).all())


def clamped(x: Value, low: float, high: float) -> Value:
    return elementwise("minimum", elementwise("maximum", x, constant(low, x.dtype)), constant(high, x.dtype))


def centred(q: Value, zero: Value, dtype: DType) -> Value:
    return cast(q, dtype) if is_all(zero, 0) else elementwise("subtract", cast(q, dtype), cast(zero, dtype))


def repeated_by_block(x: Value, blocks: Blocks, like: Value) -> Value:
    """From one element for each block to one for each element of `like`."""
    axis, size = blocks
    before, count, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if key(count) == 1:
        return x
    repeated = stretch(with_shape(x, (*before, count, 1, *after)), (*before, count, size, *after))
    return narrow(with_shape(repeated, (*before, count * size, *after)), axis, 0, like.shape[axis])
