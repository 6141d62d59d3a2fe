"""Answers that fit though their steps might not, and rules in which ONNX differs from NumPy."""

import math

import numpy as np
import pytest

import xruntime as xrt

from .models import Pair, floats, parse, run

inf, nan = math.inf, math.nan


def check(result, expected, dtype):
    expected = np.array(expected, dtype)
    if expected.dtype.kind != "f":
        return np.testing.assert_array_equal(result, expected, strict=True)
    np.testing.assert_allclose(result, expected, rtol=4 * np.finfo(dtype).eps, strict=True)
    np.testing.assert_array_equal(np.signbit(result[expected == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint32, np.uint64])
def test_a_mean_of_integers_is_exact(dtype):
    limits = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(limits.min, limits.max, (50, 3), dtype, endpoint=True)
    x[:4] = [[2**30] * 3, [limits.max] * 3, [limits.min] * 3, [limits.min, limits.min, limits.min + 1]]
    totals = [sum(row) for row in x.tolist()]
    expected = [total // 3 if total >= 0 else -(-total // 3) for total in totals]
    check(run("y = ReduceMean<axes = [1], keepdims = 0>(x)", 13, x=x), expected, dtype)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = ReduceMean(x)", lambda unit: [3.5 * unit]),
        ("y = GlobalAveragePool(x)", lambda unit: [3.5 * unit]),
        ("y = ReduceL2(x)", lambda unit: [5 * unit]),
        ("y = ReduceLogSum(x)", lambda unit: [math.log(7) + math.log(unit)]),
        ("y = Mean(x, x, x, x)", lambda unit: [3 * unit, 4 * unit]),
        ("y = LpNormalization(x)", lambda unit: [0.6, 0.8]),
        ("y = LpNormalization<p = 1>(x)", lambda unit: [3 / 7, 4 / 7]),
        ("y = MeanVarianceNormalization<axes = [2]>(x)", lambda unit: [-1, 1]),
        ("y = Softplus(x)", lambda unit: [3 * unit, 4 * unit]),
        ("y = ReduceLogSumExp(x)", lambda unit: [4 * unit]),
        ('y = ScatterElements<axis = 2, reduction = "mean">(x, i, x)', lambda unit: [3.5 * unit, 3.5 * unit]),
    ],
)
def test_near_the_largest_float(body, expected, dtype):
    unit = 1.25 * 2.0 ** (np.finfo(dtype).maxexp - 3)
    y = run(body, x=np.array([[[3 * unit, 4 * unit]]], dtype), i=np.array([[[1, 0]]]))
    check(y.ravel(), expected(unit), dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_norm_of_tiny_floats(dtype):
    unit = np.finfo(dtype).tiny
    check(run("y = ReduceL2(x)", x=np.array([3, 4], dtype) * unit), [5 * unit], dtype)


def test_a_scattered_mean_of_large_integers():
    x = np.array([2**63 - 1, 2**63 - 3])
    y = run('y = ScatterElements<reduction = "mean">(x, i, x)', x=x, i=np.array([1, 0]))
    check(y, [2**63 - 2] * 2, np.int64)


@pytest.mark.parametrize(("dtype", "loss"), [(np.float16, 20), (np.float32, 1e36), (np.float64, 1e306)])
@pytest.mark.parametrize("op_type", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
def test_a_mean_loss_over_many_rows(op_type, dtype, loss):
    scores, labels = np.tile(np.array([0, -loss], dtype), (8192, 1)), np.ones(8192, np.int64)
    check(run(f"y = {op_type}(x, k, w)", x=scores, k=labels, w=np.full(2, 1024, dtype)), loss, dtype)


def test_statistics_of_large_floats():
    x, ones = np.float32([[-3e20, 3e20]]), np.ones(2, np.float32)
    check(run("t, m, y = LayerNormalization(x, g)", x=x, g=ones), [[1 / 3e20]], np.float32)
    y = run("y, m, v = BatchNormalization<training_mode = 1>(x, g, g, g, g)", x=x.T.copy(), g=ones[:1])
    np.testing.assert_allclose(y, [[0], [2]], atol=1e-6)
    check(run("y = LRN<size = 1, alpha = 1.0, beta = 0.5>(x)", x=x), [[-1, 1]], np.float32)


def test_attention_scales_before_it_multiplies():
    q, v = np.full((1, 1, 2, 1), 1e25, np.float32), np.float32([1, 3]).reshape(1, 1, 2, 1)
    y = run("y, a, b, z = Attention<scale = 1e-30>(q, q, v)", 23, q=q, v=v)[0]
    check(y.ravel(), [2, 2], np.float32)


def test_a_spelled_out_layer_norm_is_still_recognised(norm_kernels):
    body = """m = ReduceMean<axes = [-1]>(x)  d = Sub(x, m)  c = Cast<to = 1>(d)  p = Mul(c, c)
        v = ReduceMean<axes = [-1]>(p)  a = Add(v, e)  r = Sqrt(a)  y = Div(d, r)"""
    Pair(parse(f"(float[n, 32] x) => (float[] y) <float e = {{0.01}}> {{ {body} }}", 17)).check(x=floats(3, 32))
    assert [kernel.centred for kernel in norm_kernels] == [True]


@pytest.mark.parametrize("stored", [(), ("k",)])
@pytest.mark.parametrize(
    ("base", "exponent", "expected"),
    [
        (np.float16([-1]), np.int64(2049), [-1]),
        (np.float32([-1, -0.0]), np.int64(2**24 + 1), [-1, -0.0]),
        (np.float64([-1, -2]), np.int64(2**53 + 1), [-1, -inf]),
        (np.float32([-0.0, -inf, 4, -1]), np.float32(0.5), [0, inf, 2, nan]),
        (np.float16([-0.0, -inf]), np.float16(0.5), [0, inf]),
        (np.float32([-1]), np.float64(2**24 + 1), [-1]),
        (np.float32([1e30]), np.float64(1.1), [float(np.float32(1e30)) ** 1.1]),
        (np.int32([2, 1, -1, -2]), np.int32(-3), [0, 1, -1, 0]),
        (np.int64([3]), np.uint64(39), [3**39]),
        (np.int32([2, 9]), np.float32(0.5), [1, 3]),
        (np.float32([3]), np.float32([[2]]), [[9]]),
    ],
)
def test_pow(base, exponent, expected, stored):
    check(run("y = Pow(x, k)", x=base, k=exponent, stored=stored), expected, base.dtype)


@pytest.mark.parametrize("mask", [np.zeros((2, 1), np.float32), np.ones((2, 1), bool)])
@pytest.mark.parametrize(("opset", "expected"), [(23, 2), (24, 1)])
def test_a_mask_of_one_column_is_broadcast_until_opset_24_pads_it(mask, opset, expected):
    q, v = np.ones((1, 1, 2, 1), np.float32), np.float32([1, 3]).reshape(1, 1, 2, 1)
    check(run("y = Attention(q, q, v, m)", opset, q=q, v=v, m=mask).ravel(), [expected] * 2, np.float32)


def test_attention_with_unusual_attributes():
    q = floats(1, 1, 3, 4)
    plain = run("y = Attention(q, q, q)", 25, q=q)
    for attribute in ("softcap = -2.0", f"right_window_size = {2**63 - 1}"):
        np.testing.assert_allclose(run(f"y = Attention<{attribute}>(q, q, q)", 25, q=q), plain, atol=1e-6)


@pytest.mark.parametrize("size", [1, 2, 16, 17, 23, 70, 10**7])
def test_lrn_of_any_size(size):
    x = floats(2, 40, 3)
    windows = [x[:, max(c - (size - 1) // 2, 0) : c + size // 2 + 1].astype(float) for c in range(40)]
    expected = x / (1 + np.stack([(window**2).sum(1) for window in windows], 1)) ** 0.75
    check(run(f"y = LRN<size = {size}, alpha = {size}.0>(x)", x=x), expected, np.float32)


BIG = 2**60 + 1


@pytest.mark.parametrize(
    ("opset", "body", "arrays", "expected"),
    [
        (18, "y = Gemm<alpha = 2.0, beta = -1.0>(a, b, a)", {"a": [[BIG]], "b": [[1]]}, [[BIG]]),
        (18, "y = Shrink<bias = 1.0>(a)", {"a": [BIG + 1]}, [BIG]),
        (18, "y = Trilu(a, k)", {"a": [[1, 2], [3, 4]], "k": -(2**63)}, [[1, 2], [3, 4]]),
        (18, "y = Trilu<upper = 0>(a, k)", {"a": [[1, 2], [3, 4]], "k": 2**63 - 1}, [[1, 2], [3, 4]]),
        (18, "y = Slice(a, b, c, , b)", {"a": [1, 2], "b": [2**63 - 1], "c": [-(2**63)]}, []),
        (18, "y = Squeeze(a, b)", {"a": [[5]], "b": [0, -2]}, [5]),
        (18, "y = ReduceSum(a, b)", {"a": 5, "b": [-1]}, 5),
        (18, "y = Clip(a, b)", {"a": 5, "b": [7]}, 7),
        (18, "y = Concat<axis = 0>(a, b)", {"a": np.zeros((0, 0), int), "b": [[1, 2]]}, [[1, 2]]),
        (18, "y = Tile(a, b)", {"a": np.ones([2] * 9, int), "b": [2] * 9}, np.ones([4] * 9, int)),
        (9, "y = OneHot(a, b, c)", {"a": [-1, 1], "b": 2, "c": [0, 1]}, [[0, 0], [0, 1]]),
        (9, "t, y = Dropout(a)", {"a": [2.0]}, [1.0]),
        (18, "y = Hardmax(a)", {"a": np.zeros((2, 0))}, np.zeros((2, 0))),
        (18, "y = MeanVarianceNormalization(a)", {"a": [[-1e20], [1e20]]}, [[-1.0], [1.0]]),
        (18, "y = Range(a, b, c)", {"a": 0.0, "b": 3e30, "c": 2e30}, [0, 2e30]),
        (18, "y = Range(a, b, c)", {"a": -1.5e308, "b": 1.6e308, "c": 1.5e308}, [-1.5e308, 0, 1.5e308]),
    ],
)
def test_edges(opset, body, arrays, expected):
    arrays = {name: np.array(array) for name, array in arrays.items()}
    check(run(body, opset, **arrays), expected, arrays["a"].dtype)


@pytest.mark.parametrize(
    "body",
    [
        "y = DepthToSpace<blocksize = 0>(x)",
        "y = SpaceToDepth<blocksize = 0>(x)",
        "y = GroupNormalization<num_groups = 0>(x, x, x)",
        "y = LRN<size = 0>(x)",
        "y = Range(one, far, one)",
        "y, z = Relu(x)",
    ],
)
def test_an_impossible_argument_is_a_shape_error(body):
    with pytest.raises(xrt.ShapeError):
        run(body, 21, ["one", "far"], x=floats(1, 4, 2, 2), one=np.float32(1), far=np.float32(inf))
