"""Products whose operands have fewer bits than their sums."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from xruntime._native import Encoding
from xruntime.graph.dtypes import FLOAT32, FLOAT64, INT32, INT64, UINT8, UINT32, NDArray
from xruntime.graph.value import Value, ValueOf
from xruntime.primitives.maps import cast
from xruntime.primitives.matmul import Product
from xruntime.primitives.quantization import from_bfloat16_bits, is_all, range_of
from xruntime.program.records import MatMulTypes

LONGEST_EXACT_K = (1 << 31) // 255**2  # beyond this, sums of bytes could wrap
FEWEST_NARROW_COLUMNS = 64  # panels of narrow weights are padded to as many
BLOCK = 32  # weights that share a scale
_WORDS_AT_ONCE = 1 << 15


class IntegerMatMul(Product):
    """(a - a_zero) @ (b - b_zero) in int32, for operands of 8 bits. See `kernel_zeros`."""

    __slots__ = ()

    def __init__(self, a: Value, b: Value, *zeros: Value) -> None:
        super().__init__(INT32, a, b, *zeros)

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        a, b, a_zero, *b_zero = (x.astype(FLOAT64) for x in operands)
        if not a_zero.size:
            return a_zero.astype(INT32)
        b -= b_zero[0][..., :1, :] if b_zero else middle_of(self.operands[1])
        return ((a - a_zero[..., :1]) @ b).astype(INT64).astype(INT32)


def middle_of(q: Value) -> int:
    return range_of(q.dtype)[0] + 128


def kernel_zeros(a_zero: Value, b: Value, b_zero: Value) -> list[Value]:
    """Zero points as kernels take them: in int32, and without b's if they are the middle of its range."""
    zeros = [a_zero] if is_all(b_zero, middle_of(b)) else [a_zero, b_zero]
    return [cast(zero, INT32) for zero in zeros]


class EncodedMatMul(Product):
    """a @ b in float32, for one matrix b that is float16, the bits of bfloat16, or what `block_words` gives."""

    __slots__ = ("encoding",)

    def __init__(self, a: Value, b: Value, encoding: Encoding) -> None:
        super().__init__(FLOAT32, a, b)
        self.encoding = encoding

    @property
    def types(self) -> MatMulTypes:
        return super().types._replace(encoding=self.encoding)

    def attributes(self) -> Hashable:
        return self.encoding

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        a, b = operands
        if not a.size:
            return np.zeros([value_of(dim) for dim in self.shape], FLOAT32)
        b = b[(0,) * (b.ndim - 2)]
        if self.encoding in (Encoding.int4, Encoding.int4_with_zeros):
            a = _rounded_by_block(a)
        if b.dtype == UINT32:
            b = _dequantized(b, self.encoding)
        elif self.encoding is Encoding.exact_bfloat16:
            b = from_bfloat16_bits(b)
        return a.astype(FLOAT64) @ b[: a.shape[-1]].astype(FLOAT64)


def block_words(levels: NDArray, bits: int, *factors: NDArray) -> NDArray:
    """The columns of a b as `native/matmul/kernels/blocks.h` takes them, one in each row.

    `levels` are unsigned, as (column, block, BLOCK). The scales and any zero points are (column, block).
    """
    quads = np.ascontiguousarray(levels, UINT8).view(UINT32)
    return _with_factors(quads if bits == 8 else quads[..., ::2] | quads[..., 1::2] << 4, factors)


def block_words_of_nibbles(packed: NDArray, *factors: NDArray) -> NDArray:
    """The same for unsigned levels of 4 bits that come two to a byte, as (column, block, BLOCK / 2)."""
    octets = np.array(packed, order="C").view(UINT32)
    flat = octets.reshape(-1)
    spare = np.empty(min(flat.size, _WORDS_AT_ONCE), UINT32)
    for start in range(0, flat.size, _WORDS_AT_ONCE):
        words = flat[start : start + _WORDS_AT_ONCE]
        moved = spare[: words.size]
        # Exchanging a word's middle bytes, and then each half's middle levels, gives the order 0 4 1 5 2 6 3 7.
        for shift, mask in (8, 0x0000FF00), (4, 0x00F000F0):
            np.right_shift(words, shift, out=moved)
            moved ^= words
            moved &= mask
            moved *= 1 + (1 << shift)
            words ^= moved
    return _with_factors(octets, factors)


def _with_factors(levels: NDArray, factors: Sequence[NDArray]) -> NDArray:
    count = levels.shape[2]
    words = np.empty((*levels.shape[:2], count + len(factors)), UINT32)
    block = f"V{4 * count}"  # as one element, since NumPy is slow on short rows
    words[..., :count].view(block)[...] = np.ascontiguousarray(levels).view(block)
    for position, factor in enumerate(factors, count):
        words.view(FLOAT32)[..., position] = factor
    return words.reshape(len(words), -1)


def _dequantized(b: NDArray, encoding: Encoding) -> NDArray:
    bits, has_zeros = 8 if encoding is Encoding.exact_int8 else 4, encoding is not Encoding.int4
    words = np.ascontiguousarray(b.T).reshape(b.shape[1], -1, bits + 1 + has_zeros)
    quads = words[..., :bits].copy() if bits == 8 else np.stack([words[..., :4], words[..., :4] >> 4], -1) & 0x0F0F0F0F
    levels, factors = quads.view(UINT8).reshape(*words.shape[:2], BLOCK), words[..., bits:].view(FLOAT32)
    centred = levels - (factors[..., 1:] if has_zeros else np.float32(8))
    return np.asarray((centred * factors[..., :1]).reshape(len(words), -1).T)


def _rounded_by_block(a: NDArray) -> NDArray:
    blocks = in_blocks(a)
    limit = np.maximum(np.abs(blocks).max(-1, keepdims=True), np.float32(2**-120))
    rounded = np.rint(blocks * (127 / limit)) * (limit.astype(FLOAT64) / 127)
    return np.asarray(rounded.reshape(*a.shape[:-1], -1)[..., : a.shape[-1]])


def in_blocks(x: NDArray) -> NDArray:
    """The last axis as (blocks, BLOCK), padded with zeros."""
    if missing := -x.shape[-1] % BLOCK:
        x = np.pad(x, [*[(0, 0)] * (x.ndim - 1), (0, missing)])
    return x.reshape(*x.shape[:-1], -1, BLOCK)
