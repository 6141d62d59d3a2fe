"""Weights of 4 and 8 bits that are wide enough for kernels of their own."""

import numpy as np
import pytest
from support import assert_same, before_guard_page, sample

import xruntime as xrt

from .nodes import node_model

COLUMNS = 75


def nbits(depth, block_size, bits, has_zeros, **attributes):
    """A MatMulNBits, and its weights in float32."""
    blocks = -(-depth // block_size)
    packed = sample((COLUMNS, blocks, block_size * bits // 8), np.uint8)
    scales = sample((COLUMNS, blocks), seed=1) / 2**bits
    zeros = np.float32(sample((COLUMNS, blocks), np.uint8) & (2**bits - 1)) if has_zeros else None
    levels = packed if bits == 8 else np.stack([packed & 15, packed >> 4], -1).reshape(COLUMNS, blocks, -1)
    centred = levels - (zeros[..., None] if has_zeros else np.float32(2 ** (bits - 1)))
    arrays = {"a": sample((1, depth)), "w": packed, "scales": scales, "zeros": zeros}
    sizes = {"K": depth, "N": COLUMNS, "bits": bits, "block_size": block_size}
    model = node_model(".MatMulNBits", arrays, stored=("w", "scales", "zeros"), **sizes, **attributes)
    return xrt.load_onnx(model), (centred * scales[..., None]).reshape(COLUMNS, -1)[:, :depth].T


@pytest.mark.parametrize(("depth", "block_size"), [(64, 32), (71, 32), (845, 128)])
@pytest.mark.parametrize(("bits", "has_zeros"), [(4, False), (4, True), (8, True)])
def test_blocks_give_the_bits_of_their_float32_weights(native_backend, depth, block_size, bits, has_zeros):
    graph, weights = nbits(depth, block_size, bits, has_zeros)
    rt, plain = xrt.Runtime(graph, backend=native_backend), xrt.compile(np.matmul, backend=native_backend)
    for rows in (1, 2, 3, 20):
        a = before_guard_page(sample((rows, depth)))
        assert_same(rt(a), plain(a, weights))
    assert f"in int{bits}" in rt.explain(a)
    np.testing.assert_allclose(xrt.Runtime(graph, backend="reference")(a), a @ weights, atol=1e-4)


@pytest.mark.parametrize(("depth", "block_size"), [(71, 32), (845, 128)])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_the_lowest_accuracy_level_rounds_each_block_of_a_to_bytes(backend, depth, block_size, has_zeros):
    graph, weights = nbits(depth, block_size, 4, has_zeros, accuracy_level=4)
    rt = xrt.Runtime(graph, backend=backend)
    whole = np.float32(sample((11, depth), np.int8)).clip(-127)
    whole[:, ::32], whole[0], whole[1] = 127, 127, -127
    gains = np.float32(2.0 ** (np.arange(depth) // 32 % 5 - 9))
    for rows in (1, 2, 3, 4, 11):
        a = whole[:rows] + np.float32(0.3) * (abs(whole[:rows]) < 127)
        expected = (whole[:rows] * gains).astype(float) @ weights
        np.testing.assert_allclose(rt(before_guard_page(a * gains)), expected, atol=1e-5 * abs(expected).max())


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_bytes_with_a_scale_for_each_column_stay_bytes(native_backend, dtype):
    q, scale, zero = sample((100, COLUMNS), dtype), sample(COLUMNS), sample(COLUMNS, dtype, 1)
    graph, a = xrt.Subgraph(), sample((5, 100))
    graph.mark_output(graph.input("a", ["n", 100]) @ xrt.dequantize(graph.constant(q), scale, zero, axis=1))
    rt = xrt.Runtime(graph, backend=native_backend)
    assert_same(rt(a), xrt.compile(np.matmul, backend=native_backend)(a, (q - np.float32(zero)) * scale))
    assert "in int8" in rt.explain(a)
