"""Arithmetic on shapes: right for every size, with no step at run time and no size frozen."""

import numpy as np
import pytest

import xruntime as xrt

from .models import Pair, floats, parse, step_kinds

PRELUDE = """<int64 i0 = {0}, int64 i1 = {1}, int64 i2 = {2}, int64[1] v0 = {0}, int64[1] v1 = {1}, int64[1] v2 = {2},
    int64[1] last = {-1}, int64[1] far = {9223372036854775807}, float two = {2}, float one = {1}> {
    s = Shape(x)  rows = Gather(s, v0)  columns = Gather(s, v1)"""
VIEWS = {
    "product": "n = ReduceProd(s)  t = Reshape(x, n)",
    "reversed": "n = Concat<axis = 0>(columns, rows)  t = Reshape(x, n)",
    "inferred": "n = Concat<axis = 0>(last, rows)  t = Reshape(x, n)",
    "half": "n = Div(columns, v2)  t = Slice(x, n, far, v1)",
    "odd": "n = Mod(columns, v2)  m = Max(n, v1)  t = Slice(x, v0, m, v1)",
    "int32": "a = Cast<to = 6>(columns)  b = Cast<to = 7>(a)  n = Sub(b, v1)  t = Slice(x, v0, n, v1)",
    "choice": "c = Less(rows, columns)  d = Not(c)  n = Where(d, columns, rows)  t = Slice(x, v0, n, v1)",
    "float": "a = Cast<to = 1>(columns)  b = Div(a, two)  c = Ceil(b)  n = Cast<to = 7>(c)  t = Slice(x, v0, n, v1)",
    "expand": """wanted = Concat<axis = 0>(rows, last, columns)  rank = Shape(wanted)
        ones = ConstantOfShape<value = int64[1] {1}>(rank)  open = Mul(ones, last)  kept = Equal(wanted, open)
        n = Where(kept, ones, wanted)  t = Expand(x, n)""",
}
SHAPES = [(rows, columns) for rows in (2, 3, 9) for columns in (2, 5, 6, 17)]


def matrix_model(body):
    return parse(f"(float[a, b] x) => (float[] y) {PRELUDE} {body} }}")


@pytest.mark.parametrize("name", VIEWS)
def test_shape_arithmetic_costs_no_step_and_no_variant(name, lowerings):
    pair = Pair(matrix_model(f"{VIEWS[name]}  y = Neg(t)"))
    for shape in SHAPES:
        pair.check(x=floats(*shape))
    assert len(lowerings) == 1
    assert len(step_kinds(pair.runtime, floats(3, 5))) == 1


@pytest.mark.parametrize(
    "body",
    [
        "n = Cast<to = 1>(columns)  r = Sqrt(n)  y = Div(x, r)",
        "n = Squeeze(columns)  r = Range(i0, n, i2)  y = Cast<to = 1>(r)",
        "n = Squeeze(columns)  f = Cast<to = 1>(n)  y = Range(one, f, two)",
        "n = Mul(s, s)  y = Cast<to = 1>(n)",
        "n = Size(x)  b = Greater(n, i2)  y = Where(b, x, two)",
        "y = ConstantOfShape(s)",
    ],
)
def test_sizes_as_data(body, lowerings):
    pair = Pair(matrix_model(body))
    for shape in SHAPES:
        pair.check(x=floats(*shape))
    assert len(lowerings) == 1


def test_a_fixed_size_becomes_a_constant():
    model = parse(f"(float[a, 16] x) => (float[] y) {PRELUDE} n = Cast<to = 1>(columns) r = Sqrt(n) y = Div(x, r) }}")
    pair = Pair(model)
    pair.check(x=floats(3, 16))
    assert len(step_kinds(pair.runtime, floats(3, 16))) == 1


def test_names_of_dimensions_are_only_labels():
    model = parse("(float[n] a, float[n] b, float[m] c) => (float[n] y, float[n] z) { y = Neg(a)  z = Add(b, c) }")
    runtime = xrt.Runtime(xrt.load_onnx(model))
    assert [y.shape for y in runtime(floats(2), floats(5), floats(5))] == [(2,), (5,)]


def test_inputs_that_decide_a_shape_and_an_axis():
    model = parse("(float[a, b] x, int64[2] s, int64[1] k) => (float[] y) { t = Reshape(x, s)  y = ReduceSum(t, k) }")
    pair = Pair(model)
    for shape, axis in [([4, 6], 0), ([-1, 3], 1), ([0, 4], -1), ([24, 1], 0), ([4, 6], 1)]:
        pair.check(x=floats(6, 4), s=np.array(shape), k=np.array([axis]))
    with pytest.raises(xrt.ShapeError, match="Reshape"):
        pair.runtime(floats(6, 4), np.array([5, 5]), np.array([0]))


def test_the_stepwise_lifecycle():
    runtime = xrt.Runtime(xrt.load_onnx(parse("(float[a, b] x, int64[2] s) => (float[] y) { y = Reshape(x, s) }")))
    x, shape = floats(4, 3), np.array([2, -1])
    runtime.reshape_input("x", x.shape)
    runtime.reshape_input("s", [2], value=shape)
    runtime.reshape_runtime()
    y = np.empty(runtime.shape("y"), np.float32)
    runtime.setup({"x": x, "s": shape, "y": y})
    runtime.invoke()
    np.testing.assert_array_equal(y, x.reshape(2, 6), strict=True)


def test_a_size_of_zero_in_reshape_copies_the_inputs_size():
    pair = Pair(parse("(float[a, b] x, float[c, d] z) => (float[] y) { s = Shape(z)  y = Reshape(x, s) }"))
    for shape in [(3, 2), (0, 3), (6, 1)]:
        pair.check(x=floats(2, 3), z=floats(*shape))
