"""Lets products and lookups read weights of 4, 8 or 16 bits without a float32 copy of them."""

from __future__ import annotations

import numpy as np

from xruntime._native import Encoding
from xruntime.compiler.narrowing.constants import fixed_matrix, is_fixed, prepared
from xruntime.compiler.narrowing.views import as_dequantized
from xruntime.compiler.patterns.reading import operands_of
from xruntime.compiler.rewriting import improve
from xruntime.graph.dtypes import FLOAT16, FLOAT32, UINT8, UINT16, UINT32, NDArray
from xruntime.graph.sizes import key
from xruntime.graph.value import Value, size_of
from xruntime.primitives.maps import constant, elementwise
from xruntime.primitives.matmul import MatMul
from xruntime.primitives.movement import Gather
from xruntime.primitives.narrow_matmul import BLOCK, FEWEST_NARROW_COLUMNS, EncodedMatMul, in_blocks, int4_words
from xruntime.primitives.quantization import Dequantize, FromBFloat16, Nibbles
from xruntime.primitives.views import base_of, permute, split_views, stretch, viewed, with_shape

_INT4_ENCODINGS = {  # by whether a may be rounded to bytes, and whether there are zero points
    (True, False): Encoding.int4,
    (True, True): Encoding.int4_with_zeros,
    (False, False): Encoding.fine_int4,
    (False, True): Encoding.fine_int4_with_zeros,
}


def keep_weights_narrow(roots: list[Value]) -> list[Value]:
    return improve(improve(roots, {MatMul: _matmul, Gather: _lookup}), {Nibbles: _unpacked_once})


def encoded_matmul(a: Value, matrix: Value, encoding: Encoding) -> Value:
    return EncodedMatMul(a, stretch(matrix, (*a.shape[:-2], *matrix.shape)), encoding)


def int4_matmul(a: Value, words: Value, allows_bytes: bool) -> Value:
    """`words` are from `int4_words`."""
    has_zeros = size_of(words.shape[1]) > 5 * -(-size_of(a.shape[-1]) // BLOCK)
    return encoded_matmul(a, permute(words, [1, 0]), _INT4_ENCODINGS[allows_bytes, has_zeros])


def _matmul(product: MatMul) -> Value | None:
    a, b = product.operands
    matrix = fixed_matrix(b) if product.dtype is FLOAT32 else None
    if matrix is None:
        return None
    weights = as_dequantized(matrix)
    if weights is not None and _has_int4_blocks(weights):
        q, scale, zero = (permute(x, [1, 0]) for x in weights.operands)
        size = constant(weights.blocks.size if weights.blocks and weights.blocks.axis == 0 else BLOCK)
        return int4_matmul(a, prepared(_words_of_levels, q, scale, zero, size)[0], weights.allows_bytes)
    if size_of(matrix.shape[1]) < FEWEST_NARROW_COLUMNS:
        return None
    if weights is not None and _has_byte_columns(weights):
        q, scale, zero = weights.operands
        return elementwise(
            "multiply", encoded_matmul(a, prepared(_levels_as_bfloat16, q, zero)[0], Encoding.bfloat16), scale
        )
    base, views = split_views(matrix)
    if isinstance(base, FromBFloat16) or _widens_float16(base):
        encoding = Encoding.bfloat16 if isinstance(base, FromBFloat16) else Encoding.plain
        return encoded_matmul(a, viewed(base.operands[0], views), encoding)
    return None


def _widens_float16(value: Value) -> bool:
    return value.dtype is FLOAT32 and any(x.dtype is FLOAT16 for x in operands_of(value, "cast"))


def _has_int4_blocks(weights: Dequantize) -> bool:
    """Whether it has 4 bits, and each block of the kernel has one scale."""
    blocks = weights.blocks
    is_even = (blocks.axis == 0 and blocks.size % BLOCK == 0) if blocks else _is_shared_along_k(weights)
    return is_even and isinstance(base_of(weights.operands[0]), Nibbles)


def _has_byte_columns(weights: Dequantize) -> bool:
    q, _, zero = weights.operands
    return not weights.blocks and q.itemsize == 1 and zero.dtype is q.dtype and _is_shared_along_k(weights)


def _is_shared_along_k(weights: Dequantize) -> bool:
    return all(key(parameter.shape[0]) == 1 for parameter in weights.operands[1:])


def _words_of_levels(q: NDArray, scale: NDArray, zero: NDArray, block_size: NDArray) -> list[NDArray]:
    if q.dtype != UINT8:
        q, zero = (q + 8).view(UINT8), zero.astype(FLOAT32) + 8
    levels = in_blocks(q)
    block = np.arange(levels.shape[1]) // (block_size // BLOCK)
    scale, zero = (np.broadcast_to(x if x.shape[1] == 1 else x[:, block], levels.shape[:2]) for x in (scale, zero))
    return [int4_words(levels, scale, None if (zero == 8).all() else zero)]


def _levels_as_bfloat16(q: NDArray, zero: NDArray) -> list[NDArray]:
    """A difference of two bytes has no more digits than a bfloat16."""
    return [(np.subtract(q, zero, dtype=FLOAT32).view(UINT32) >> 16).astype(UINT16)]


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
