"""Lets products and lookups read weights of 4, 8 or 16 bits without a float32 copy of them."""

from __future__ import annotations

import numpy as np

from xruntime._native import Encoding
from xruntime.compiler.narrowing.constants import fixed_matrix, is_fixed, prepared
from xruntime.compiler.narrowing.views import as_dequantized
from xruntime.compiler.patterns.reading import operands_of
from xruntime.compiler.rewriting import improve
from xruntime.graph.dtypes import FLOAT16, FLOAT32, UINT8, NDArray
from xruntime.graph.sizes import key
from xruntime.graph.value import Value, size_of
from xruntime.primitives.maps import constant
from xruntime.primitives.matmul import MatMul
from xruntime.primitives.movement import Gather
from xruntime.primitives.narrow_matmul import (
    BLOCK,
    FEWEST_NARROW_COLUMNS,
    EncodedMatMul,
    block_words,
    block_words_of_nibbles,
    in_blocks,
)
from xruntime.primitives.quantization import Dequantize, FromBFloat16, Nibbles
from xruntime.primitives.views import Reshape, permute, split_views, stretch, viewed, with_shape


def keep_weights_narrow(roots: list[Value]) -> list[Value]:
    return improve(improve(roots, {MatMul: _matmul, Gather: _lookup}), {Nibbles: _unpacked_once})


def encoded_matmul(a: Value, matrix: Value, encoding: Encoding) -> Value:
    return EncodedMatMul(a, stretch(matrix, (*a.shape[:-2], *matrix.shape)), encoding)


def _matmul(product: MatMul) -> Value | None:
    a, b = product.operands
    matrix = fixed_matrix(b) if product.dtype is FLOAT32 else None
    if matrix is None or size_of(matrix.shape[1]) < FEWEST_NARROW_COLUMNS:
        return None
    weights = as_dequantized(matrix)
    if weights is not None:
        return _by_blocks(a, weights)
    base, views = split_views(matrix)
    if isinstance(base, FromBFloat16) or _widens_float16(base):
        encoding = Encoding.exact_bfloat16 if isinstance(base, FromBFloat16) else Encoding.plain
        return encoded_matmul(a, viewed(base.operands[0], views), encoding)
    return None


def _widens_float16(value: Value) -> bool:
    return value.dtype is FLOAT32 and any(x.dtype is FLOAT16 for x in operands_of(value, "cast"))


def _by_blocks(a: Value, weights: Dequantize) -> Value | None:
    """If each block of the kernel has one scale and one zero point."""
    q, scale, zero = (permute(x, [1, 0]) for x in weights.operands)
    is_shared = key(scale.shape[1]) == key(zero.shape[1]) == 1
    axis, size = weights.blocks or (0, BLOCK if is_shared else 1)
    if q.itemsize > 1 or axis != 0 or size % BLOCK:
        return None
    base, views = split_views(q)
    bits = 4 if isinstance(base, Nibbles) else 8
    rounds_a = bits == 4 and weights.allows_bytes
    columns, length = map(size_of, q.shape)
    is_packed = bits == 4 and q.dtype is UINT8 and length % BLOCK == 0 and all(type(x) is Reshape for x in views)
    levels = with_shape(base.operands[0], (columns, length // BLOCK, BLOCK // 2)) if is_packed else q
    (words,) = prepared(_words_of_levels, levels, scale, zero, constant([bits, size, rounds_a]))
    if rounds_a:
        has_zeros = size_of(words.shape[1]) > 5 * -(-length // BLOCK)
        encoding = Encoding.int4_with_zeros if has_zeros else Encoding.int4
    else:
        encoding = Encoding.exact_int4 if bits == 4 else Encoding.exact_int8
    return encoded_matmul(a, permute(words, [1, 0]), encoding)


def _words_of_levels(q: NDArray, scale: NDArray, zero: NDArray, options: NDArray) -> list[NDArray]:
    """`q` is a matrix of levels, or else blocks of them that are still two to a byte."""
    bits, block_size, may_omit_zeros = options.tolist()
    middle = 1 << (bits - 1)
    if q.dtype != UINT8:
        q, zero = q.view(UINT8) + middle, zero.astype(FLOAT32) + middle
    levels = q if q.ndim == 3 else in_blocks(q)
    factors = [scale] if may_omit_zeros and (zero == middle).all() else [scale, zero]
    count = levels.shape[1]
    blocks = slice(count) if block_size == BLOCK else np.arange(count) // (block_size // BLOCK)
    factors = [x if x.shape[1] == 1 else x[:, blocks] for x in factors]
    return [block_words_of_nibbles(levels, *factors) if q.ndim == 3 else block_words(levels, bits, *factors)]


def _lookup(gather: Gather) -> Value | None:
    """Converts the rows that are looked up, instead of the table."""
    table, index = gather.operands
    base, views = split_views(table)
    is_dequantized = isinstance(base, Dequantize) and not base.blocks
    if not (is_dequantized or isinstance(base, FromBFloat16) or _widens_float16(base)) or not is_fixed(base):
        return None

    def looked_up(x: Value) -> Value:
        if x is not base.operands[0] and key(x.size) == 1:
            return with_shape(x, (1,) * index.ndim)
        return Gather(viewed(stretch(x, base.shape), views), index, gather.axis)

    converted = base.with_operands(map(looked_up, base.operands))
    converted.shape = index.shape
    return converted


def _unpacked_once(value: Nibbles) -> Value | None:
    """Folding would not keep a result that has more elements than its source."""
    return prepared(_alone, value)[0] if is_fixed(value) else None


def _alone(array: NDArray) -> list[NDArray]:
    return [array]
