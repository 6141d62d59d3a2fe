"""Quantised products of enough rows and columns to reach each tile of each instruction set's kernels."""

import itertools

import numpy as np
import pytest
from support import assert_equal, before_guard_page, sample

import xruntime as xrt

from .nodes import node_model

COLUMNS = [64, 67, 80, 93, 104, 197]  # with fewer, weights of 4 bits are widened at load
ROWS = range(1, 14)


def runtime(op_type, arrays, backend, **attributes):
    model = node_model(op_type, arrays, stored=arrays.keys() - {"a"}, **attributes)
    return xrt.Runtime(xrt.load_onnx(model), backend=backend)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("n", COLUMNS)
def test_bytes(native_backend, n, has_zeros):
    """Without VNNI, small, medium and large weights each have a loop of their own."""
    k = 403
    b = sample((k, n), np.int8) >> np.int8(np.arange(k) // 12 % 3)[:, None]
    a, b_zero = sample((max(ROWS), k), np.uint8), sample(n, np.int8, 1) * has_zeros
    a[1] = 255
    rt = runtime("MatMulInteger", {"a": a, "b": b, "a_zero": np.uint8(7), "b_zero": b_zero}, native_backend)
    expected = (np.int32(a) - 7) @ (np.int32(b) - b_zero)
    for m in ROWS:
        assert_equal(rt(before_guard_page(a[:m])), expected[:m])


@pytest.mark.parametrize(("has_zeros", "accuracy_level"), list(itertools.product([False, True], [0, 4])))
@pytest.mark.parametrize("n", COLUMNS)
def test_nibbles(native_backend, n, has_zeros, accuracy_level):
    """Each block of a reaches 127, so rounding it to bytes changes nothing, and every sum is exact."""
    k, blocks = 403, 13
    packed, scales = sample((n, blocks, 16), np.uint8), np.float32(2.0 ** (sample((n, blocks), np.uint8) % 3))
    packed[0], packed[1] = 0xFF, 0
    zeros = np.float32(sample((n, blocks), np.uint8, 1) % 16) if has_zeros else None
    a = np.float32(np.maximum(sample((max(ROWS), k), np.int8), -127))
    a[:, ::32], a[1], a[2] = 127, 127, -127
    arrays = {"a": a, "b": packed, "scales": scales, "zeros": zeros}
    rt = runtime(".MatMulNBits", arrays, native_backend, K=k, N=n, bits=4, block_size=32, accuracy_level=accuracy_level)
    levels = np.stack([packed & 15, packed >> 4], -1).reshape(n, blocks, 32).astype(float)
    weight = (levels - (zeros[..., None] if has_zeros else 8)) * scales[..., None]
    expected = np.float32(a @ weight.reshape(n, -1)[:, :k].T)
    for m in ROWS:
        assert_equal(rt(before_guard_page(a[:m])), expected[:m])
    assert "int4" in rt.explain(a)
