"""bfloat16, and integers of 2 and 4 bits."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import xruntime as xrt

from .models import parse, run
from .nodes import normal

BFLOAT16 = ml_dtypes.bfloat16
SMALL_INTEGERS = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]


def with_weights(text, **arrays):
    model = parse(text, 21)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in arrays.items())
    return model


@pytest.mark.parametrize("dtype", [*SMALL_INTEGERS, BFLOAT16])
@pytest.mark.parametrize("shape", [(), (5,), (3, 3), (30, 8), (31, 5), (0, 4)])
@pytest.mark.parametrize("raw", [True, False])
def test_a_weight_keeps_its_values(dtype, shape, raw):
    weight = np.random.default_rng(0).integers(-8, 16, shape).astype(dtype)
    tensor = onnx.numpy_helper.from_array(weight, "w")
    if not raw:
        tensor = onnx.helper.make_tensor("w", tensor.data_type, shape, weight)
    model = parse("() => (float[] y, float[] z) { y = Cast<to = 1>(w)  c = Constant()  z = Cast<to = 1>(c) }", 25)
    model.graph.initializer.append(tensor)
    model.graph.node[1].attribute.append(onnx.helper.make_attribute("value", tensor))
    for result in xrt.Runtime(xrt.load_onnx(model))():
        np.testing.assert_array_equal(result, weight.astype(np.float32), strict=True)


@pytest.mark.parametrize("backend", xrt.backends())
def test_a_cast_rounds_to_bfloat16(backend):
    ends = np.uint32([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF])
    x = ((np.arange(1 << 16, dtype=np.uint32) << 16)[:, None] | ends).view(np.float32)
    model = parse("(float[n, 6] x) => (float[n, 6] y) { b = Cast<to = 16>(x)  y = Cast<to = 1>(b) }")
    with np.errstate(invalid="ignore"):
        expected = x.astype(BFLOAT16).astype(np.float32)
    np.testing.assert_array_equal(xrt.Runtime(xrt.load_onnx(model), backend=backend)(x), expected)


def test_only_an_output_and_a_cast_round():
    x, w = normal(0, 3, 16).astype(BFLOAT16), normal(1, 16, 16).astype(BFLOAT16)
    text = """(bfloat16[n, 16] x) => (bfloat16[n, 16] y, float[n, 16] z, float[n, 16] like) {
        a = MatMul(x, w)  y = Mul(a, a)  z = Cast<to = 1>(a)
        t = Transpose(w)  b = CastLike(z, t)  like = Cast<to = 1>(b) }"""
    runtime = xrt.Runtime(xrt.load_onnx(with_weights(text, w=w)))
    y, z, like = runtime(x)
    np.testing.assert_allclose(z, x.astype(float) @ w.astype(float), atol=1e-6)
    np.testing.assert_array_equal(y, (z * z).astype(BFLOAT16).astype(np.float32), strict=True)
    np.testing.assert_array_equal(like, z.astype(BFLOAT16).astype(np.float32), strict=True)
    np.testing.assert_array_equal(runtime(x.astype(np.float32))[0], y)


def test_weights_within_and_around_a_branch():
    text = """(bool c, float[n] x) => (float[n] y) <float s = {1}> { y = If(c) <
        then_branch = t () => (float[n] a) <bfloat16 w = {16320}> { f = Cast<to = 1>(w)  a = Mul(x, f) },
        else_branch = e () => (float[n] b) { q = QuantizeLinear(x, s, zero)  b = DequantizeLinear(q, s, zero) }> }"""
    runtime = xrt.Runtime(xrt.load_onnx(with_weights(text, zero=np.array(1, ml_dtypes.int4))))
    assert runtime(True, [2, 20]).tolist() == [3, 30]
    assert runtime(False, [2, 20]).tolist() == [2, 6]


def test_a_bfloat16_fill():
    body = "c = ConstantOfShape<value = bfloat16[1] {16320}>(shape)  y = Cast<to = 1>(c)"
    assert run(body, 21, shape=np.array([2, 1])).tolist() == [[1.5], [1.5]]


def test_a_zero_point_keeps_its_type_when_it_is_moved():
    text = "(float[n] x) => (int4[n] y) <float s = {1}> { z = Squeeze(zero)  y = QuantizeLinear(x, s, z) }"
    model = with_weights(text, zero=np.array([1], ml_dtypes.int4))
    assert xrt.Runtime(xrt.load_onnx(model))([-20, 0, 20]).tolist() == [-8, 1, 7]


@pytest.mark.parametrize(
    ("dtype", "bits", "body"),
    [
        (BFLOAT16, 16, "rows = Gather(table, ids)  y = Cast<to = 1>(rows)"),
        (np.int8, 8, "floats = DequantizeLinear(table, scale)  y = Gather(floats, ids)"),
        (ml_dtypes.int4, 4, "floats = DequantizeLinear(table, scale)  y = Gather(floats, ids)"),
    ],
)
def test_a_lookup_converts_only_its_rows(dtype, bits, body):
    table = np.random.default_rng(0).integers(-8, 8, (4096, 16)).astype(dtype)
    model = with_weights(f"(int64[n] ids) => (float[n, 16] y) <float scale = {{1}}> {{ {body} }}", table=table)
    runtime, ids = xrt.Runtime(xrt.load_onnx(model)), np.array([7, 4000])
    np.testing.assert_array_equal(runtime(ids), table[ids].astype(np.float32), strict=True)
    read = [place.weight for step in runtime._plan(ids).steps for place in step.reads if place.weight]
    assert max(weight.array.nbytes for weight in read) == table.size * bits // 8
