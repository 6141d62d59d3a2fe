"""ONNX Runtime's products and lookups in which only the weight is quantised, in blocks."""

from __future__ import annotations

from xruntime import ops
from xruntime.graph.dtypes import FLOAT32, FLOATS, INT64, UINT8
from xruntime.graph.sizes import Dim, Shape, product, require
from xruntime.graph.value import Value
from xruntime.onnx.operators.float16 import computes
from xruntime.onnx.operators.lookup import looked_up
from xruntime.onnx.operators.quantized.conversions import zero_or
from xruntime.onnx.operators.stored_types import unpacked
from xruntime.onnx.operators.table import checked_at_load, contrib
from xruntime.ops.arguments import as_axis, widened
from xruntime.ops.layout import resized
from xruntime.ops.quantization import dequantized
from xruntime.primitives.maps import cast, constant
from xruntime.primitives.quantization import Blocks, Dequantize, repeated_by_block
from xruntime.primitives.views import narrow, stretch, with_shape

_BITS = (2, 4, 8)
_INT8_ACCURACY = 4  # the `accuracy_level` at which activations may be rounded to bytes
_FP4_MAGNITUDES = [0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4]
# The quantiles of a normal distribution that QLoRA's NormalFloat uses.
_NF4_BELOW_0 = [-1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036]
_NF4_ABOVE_0 = [0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1]
_CODEBOOKS = [[*_FP4_MAGNITUDES, *[-x for x in _FP4_MAGNITUDES]], [*_NF4_BELOW_0, 0, *_NF4_ABOVE_0]]


def _groups_of(count: Dim, size: int) -> Dim:
    require(size > 0, f"block_size is {size}")
    return -(-count // size)


def _shaped(name: str, x: Value, shape: Shape) -> Value:
    """Writers differ in which axes they merge."""
    require(x.size == product(shape), f"there are {x.size} elements in {name}, where shape {shape} is needed")
    return with_shape(x, shape)


def _unpacked_rows(name: str, packed: Value, shape: Shape, bits: int) -> Value:
    """Numbers of that shape, of which each row starts with a byte of its own."""
    rows = _shaped(name, packed, (*shape[:-1], _groups_of(shape[-1] * bits, 8)))
    return narrow(unpacked(rows, bits), len(shape) - 1, 0, shape[-1])


def _nbits_weight(
    packed: Value,
    scales: Value,
    zeros: Value | None,
    groups: Value | None,
    K: int,  # noqa: N803
    N: int,  # noqa: N803
    bits: int,
    block_size: int,
    accuracy_level: int,
) -> Value:
    """Of shape (N, K)."""
    require(min(K, N) >= 0 and block_size % 8 == 0, "K or N is negative, or block_size is not a multiple of 8")
    blocks = _groups_of(K, block_size)
    levels = narrow(_unpacked_rows("the packed weights", packed, (N, blocks * block_size), bits), 1, 0, K)
    scales = widened(_shaped("the scales", scales, (N, blocks)))
    require(scales.dtype in FLOATS, f"the scales are floats, not {scales.dtype}", TypeError)
    if zeros is None:
        zeros = constant([[1 << (bits - 1)]], UINT8)
    elif zeros.dtype in FLOATS:
        zeros = widened(_shaped("the zero points", zeros, (N, blocks)))
    else:
        zeros = _unpacked_rows("the zero points", zeros, (N, blocks), bits)
    if groups is None:
        allows_bytes = accuracy_level == _INT8_ACCURACY
        return dequantized(levels, scales, zeros, 1, block_size=block_size, allows_bytes=allows_bytes)
    require(groups.ndim == 1 and groups.size >= K, f"g_idx names a block for each of the {K} inputs")
    scales, zeros = (ops.take(stretch(x, (N, blocks)), groups[:K], 1) for x in (scales, zeros))
    return Dequantize(levels, scales, zeros)


@checked_at_load(_nbits_weight)
@contrib("MatMulNBits", bits=_BITS, weight_prepacked=(0,))
def matmul_nbits(
    a: Value,
    packed: Value,
    scales: Value,
    zeros: Value | None = None,
    groups: Value | None = None,
    bias: Value | None = None,
    *,
    K: int,  # noqa: N803
    N: int,  # noqa: N803
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> Value:
    weight = _nbits_weight(packed, scales, zeros, groups, K, N, bits, block_size, accuracy_level)
    result = ops.matmul(a, ops.matrix_transpose(weight))
    return result if bias is None else result + stretch(bias, result.shape)


def _bnb4_weight(packed: Value, scales: Value, K: int, N: int, block_size: int, quant_type: int) -> Value:  # noqa: N803
    """Of shape (N, K). The blocks run on from row to row, and a byte's high half comes first."""
    require(min(K, N) >= 0, "K or N is negative")
    count = N * K
    packed = _shaped("the packed weights", packed, (_groups_of(count, 2),))
    codes = narrow(unpacked((packed << 4) | (packed >> 4), 4), 0, 0, count)
    scales = widened(_shaped("absmax", scales, (_groups_of(count, block_size),)))
    units = ops.take(constant(_CODEBOOKS[quant_type], FLOAT32), codes)
    return with_shape(units * repeated_by_block(scales, Blocks(0, block_size), codes), (N, K))


@checked_at_load(_bnb4_weight)
@contrib("MatMulBnb4", quant_type=(0, 1))
def matmul_bnb4(
    a: Value,
    packed: Value,
    scales: Value,
    *,
    K: int,  # noqa: N803
    N: int,  # noqa: N803
    block_size: int,
    quant_type: int,
    transB: int = 1,  # noqa: N803
    training_mode: int = 0,
) -> Value:
    weight = _bnb4_weight(packed, scales, K, N, block_size, quant_type)
    return ops.matmul(a, ops.matrix_transpose(weight) if transB else weight)


def _block_table(
    table: Value, scales: Value, zeros: Value | None, bits: int, block_size: int, quantize_axis: int, is_packed: bool
) -> Value:
    """Unlike a table of ONNX's own 4-bit types, one of packed bytes has its default zero point in the middle."""
    axis = as_axis(quantize_axis, table.ndim)
    levels = unpacked(table, bits) if is_packed else table
    shape = resized(levels.shape, axis, _groups_of(levels.shape[axis], block_size))
    require(scales.shape == shape, f"the scales have shape {scales.shape}, where {shape} is needed")
    require(scales.dtype in FLOATS, f"the scales are floats, not {scales.dtype}", TypeError)
    if is_packed and zeros is None:
        zeros = constant(1 << (bits - 1), UINT8)
    elif is_packed and zeros is not None:
        zeros = _unpacked_rows("the zero points", zeros, shape, bits)
    return dequantized(levels, scales, zero_or(zeros, levels.dtype), axis, block_size=block_size)


@checked_at_load(_block_table)
@contrib("GatherBlockQuantized", float16=computes(2, tables=(2,)), bits=_BITS)
def gather_block_quantized(
    table: Value,
    indices: Value,
    scales: Value,
    zeros: Value | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
    is_packed: bool = True,  # set by the loader
) -> Value:
    weights = _block_table(table, scales, zeros, bits, block_size, quantize_axis, is_packed)
    axis, wide = as_axis(gather_axis, table.ndim), cast(indices, INT64)
    inside = (wide >= -weights.shape[axis]) & (wide < weights.shape[axis])  # any other index finds zeros
    found = looked_up(weights, ops.where(inside, wide, 0), axis)
    return ops.where(with_shape(inside, (*inside.shape, *[1] * (table.ndim - 1 - axis))), found, 0)
