"""`precision=`: rounds the constant weights of products and convolutions, and finds a range for their inputs."""

from __future__ import annotations

from functools import partial

import numpy as np

from xruntime._native import Encoding
from xruntime.compiler.narrowing.constants import fixed_matrix, is_fixed, prepared
from xruntime.compiler.narrowing.narrow_weights import encoded_matmul
from xruntime.compiler.narrowing.views import as_dequantized
from xruntime.compiler.rewriting import improve
from xruntime.graph.dtypes import FLOAT32, INT8, UINT8, UINT16, UINT32, NDArray
from xruntime.graph.value import Value, size_of
from xruntime.primitives.convolution import Conv, suits_narrow_kernels
from xruntime.primitives.maps import cast, constant, elementwise
from xruntime.primitives.matmul import MatMul
from xruntime.primitives.narrow_matmul import LONGEST_EXACT_K, IntegerMatMul, block_words, in_blocks
from xruntime.primitives.quantization import Dequantize, FromBFloat16
from xruntime.primitives.quantized_rows import SCALE_OF_ZEROS, QuantizeRows
from xruntime.primitives.reductions import Reduce
from xruntime.primitives.views import base_of, permute, stretch


def lower_precision(roots: list[Value], precision: str) -> list[Value]:
    return improve(roots, {MatMul: partial(_matmul, precision=precision), Conv: partial(_conv, precision=precision)})


def _matmul(product: MatMul, precision: str) -> Value | None:
    a, b = product.operands
    matrix = fixed_matrix(b)
    if matrix is None and (left := fixed_matrix(a)) is not None:
        swap = [*range(a.ndim - 2), a.ndim - 1, a.ndim - 2]
        transposed = _matmul(
            MatMul(permute(b, swap), stretch(permute(left, [1, 0]), [a.shape[axis] for axis in swap])), precision
        )
        return None if transposed is None else permute(transposed, swap)
    if matrix is None or not _may_round(product, matrix):
        return None
    by_column = permute(matrix, [1, 0])
    if precision == "int4":
        words = prepared(_in_int4, by_column)
        return encoded_matmul(a, permute(words[0], [1, 0]), Encoding.int4) if words else None
    weights = _rounded(by_column, precision)
    if weights is None:
        return None
    weights = permute(weights, [1, 0])
    if precision == "bfloat16":
        return MatMul(a, stretch(weights, b.shape))
    dequantized = as_dequantized(weights)
    assert dequantized is not None
    w, by_column, _ = dequantized.operands
    levels, by_row, zero = QuantizeRows(a).results
    sums = cast(IntegerMatMul(levels, stretch(w, b.shape), zero), FLOAT32)
    return elementwise("multiply", elementwise("multiply", sums, by_column), by_row)


def _conv(conv: Conv, precision: str) -> Value | None:
    x, weight = conv.operands[:2]
    if not is_fixed(weight) or not size_of(weight.size) or not _may_round(conv, weight):
        return None
    weights = _rounded(weight, precision) if suits_narrow_kernels(weight.shape, conv.groups) else None
    if weights is None:
        return None
    return conv.with_operands([x if precision == "bfloat16" else _in_bytes(x), weights])


def _may_round(product: Value, weights: Value) -> bool:
    """Weights that are quantised already stay as they are, and so does what will be folded."""
    return product.dtype is FLOAT32 and not isinstance(base_of(weights), Dequantize) and not is_fixed(product)


def _rounded(weights: Value, precision: str) -> Value | None:
    """The first axis is the output channel. None if they are not finite, or their sums could wrap."""
    if precision == "bfloat16":
        bits = prepared(_in_bfloat16, weights)
        return FromBFloat16(bits[0]) if bits else None
    parts = prepared(_in_int8, weights) if size_of(weights.size) <= LONGEST_EXACT_K * size_of(weights.shape[0]) else []
    return Dequantize(parts[0], parts[1], constant(np.zeros((1,) * weights.ndim, INT8))) if parts else None


def _in_bytes(x: Value) -> Value:
    """As `QuantizeRows`, for each image. These are loops, so that threads can share one image."""

    def extreme(combine: str, functor: str) -> Value:
        return elementwise(functor, Reduce(combine, x, range(1, x.ndim)), constant(0, FLOAT32))

    def number(functor: str, value: Value, other: float) -> Value:
        return elementwise(functor, value, constant(other, FLOAT32))

    below, above = (
        number("multiply", extreme("min", "minimum"), -1 / 255),
        number("multiply", extreme("max", "maximum"), 1 / 255),
    )
    scale = number("maximum", elementwise("add", below, above), SCALE_OF_ZEROS)
    zero = elementwise("rint", number("multiply", elementwise("divide", below, scale), 255))
    gain = elementwise("divide", constant(1, FLOAT32), scale)
    # The cast truncates, so a half is added.
    levels = elementwise("add", elementwise("multiply", x, gain), number("add", zero, 0.5))
    return Dequantize(cast(levels, UINT8), scale, cast(zero, UINT8))


def _in_bfloat16(weights: NDArray) -> list[NDArray]:
    bits = weights.view(UINT32)
    rounded = ((bits + (0x7FFF + (bits >> 16 & 1))) >> 16).astype(UINT16)
    return [rounded] if np.abs(weights).max() < 3.39e38 else []


def _in_int8(weights: NDArray) -> list[NDArray]:
    """The sum of two neighbours fits a byte too. For under half a bit, x86 without VNNI gains a fifth."""
    others, even = tuple(range(1, weights.ndim)), weights.shape[1] & ~1
    sums = weights[:, 0:even:2] + weights[:, 1:even:2]
    largest = np.maximum(*[np.abs(x).max(others, keepdims=True, initial=0) for x in (weights, sums)])
    scale = np.maximum(largest / 127, SCALE_OF_ZEROS)
    return [np.rint(weights / scale).astype(INT8), scale] if np.isfinite(scale).all() else []


def _in_int4(columns: NDArray) -> list[NDArray]:
    """The element of each block that is furthest from 0 gets the level -8, so that all 16 levels are used."""
    blocks = in_blocks(columns)
    low, high = blocks.min(-1), blocks.max(-1)
    scale = np.where(high > -low, high, low) / -8
    if not np.isfinite(low).all() or not np.isfinite(high).all():
        return []
    levels = blocks / np.where(scale == 0, 1, scale)[..., None]
    levels += 8.5
    return [block_words(np.minimum(levels, 15, out=levels).astype(UINT8), 4, scale)]
