"""float16 arithmetic runs in float32, and only a cast and an output round."""

import numpy as np
import pytest

import xruntime as xrt

from .models import floats, parse, run, step_kinds

X = np.float16([[300, -400], [1.001, 2]])
INDICES = {"first": np.array([0]), "both": np.array([0, 1]), "shape": np.array([2, 2]), "rows": np.array([[0], [1]])}


def test_a_spelled_out_rms_norm_is_one_kernel_that_does_not_overflow():
    model = parse(
        """(float16[n, 32] x) => (float16[n, 32] y) <float two = {2}, float tiny = {0.001}> {
            k = Cast<to = 10>(two)  e = Cast<to = 10>(tiny)
            p = Pow(x, k)  m = ReduceMean<axes = [-1]>(p)  v = Add(m, e)  r = Sqrt(v)  y = Div(x, r) }""",
        opset=17,
    )
    runtime, x = xrt.Runtime(xrt.load_onnx(model)), (floats(3, 32) * 300).astype(np.float16)
    wide = x.astype(float)
    expected = (wide / np.sqrt((wide * wide).mean(-1, keepdims=True) + 0.001)).astype(np.float16)
    np.testing.assert_array_max_ulp(runtime(x), expected, 1)
    assert len(step_kinds(runtime, x)) == 1


@pytest.mark.parametrize(
    "step",
    [
        "b = Identity(a)",
        "b = Dropout(a)",
        "b = Cast<to = 10>(a)",
        "b = Reshape(a, shape)",
        "t = Transpose(a)  b = Transpose(t)",
        "b = Gather(a, both)",
        "t = Concat<axis = 0>(x, a)  u, b = Split<num_outputs = 2>(t)",
        "t = IsNaN(x)  b = Where(t, x, a)",
        "b = ScatterND(x, rows, a)",
        't = Sub(x, x)  b = ScatterND<reduction = "add">(t, rows, a)',
        "t = EyeLike(a)  b = MatMul(a, t)",
        "b = Max(a, x)",
        "b = Clip(a, , most)  most = ReduceMax<keepdims = 0>(a)",
        "t = Sub(both, both)  b = Slice(a, t, shape, , ones)  ones = Div(shape, shape)",
    ],
)
def test_a_square_keeps_its_digits_on_its_way(step):
    y = run(f"a = Mul(x, x)  {step}  y = Div(b, x)", x=X, **INDICES, stored=INDICES)
    np.testing.assert_array_equal(y, X, strict=True)


def test_a_scatter_of_stored_values_adds_in_float32():
    x = np.full((2, 2), 60000, np.float16)
    y = run('t = ScatterND<reduction = "add">(x, rows, x)  y = Sub(t, x)', x=x, rows=INDICES["rows"])
    np.testing.assert_array_equal(y, x, strict=True)


def test_constants_are_computed_in_float32_too():
    np.testing.assert_array_equal(run("a = Mul(x, x)  y = Div(a, x)", x=X, stored=["x"]), X, strict=True)


def test_a_power_of_a_stored_2_is_a_square_that_the_norm_kernel_recognises(norm_kernels):
    body = "p = Pow(x, k)  m = ReduceMean<axes = [-1]>(p)  v = Add(m, k)  r = Sqrt(v)  y = Div(x, r)"
    run(body, 17, ["k"], x=np.ones((2, 32), np.float16), k=np.float16([2]))
    assert [kernel.centred for kernel in norm_kernels] == [False]


def test_what_rounds_and_what_does_not():
    squares = X.astype(np.float32) ** 2
    with np.errstate(over="ignore"):
        rounded = squares.astype(np.float16)
    y, z = run("y = Mul(x, x)  z = Cast<to = 1>(y)", x=X)
    np.testing.assert_array_equal(y, rounded, strict=True)
    np.testing.assert_array_equal(z, squares, strict=True)
    y = run("a = Cast<to = 10>(w)  y = Div(a, x)", x=X, w=squares)
    np.testing.assert_array_equal(y, rounded / X, strict=True)
    y = run("a = Mul(x, x)  y = BitCast<to = 5>(a)", 26, x=X)
    np.testing.assert_array_equal(y, rounded.view(np.int16), strict=True)


@pytest.mark.parametrize(
    ("body", "dtypes"),
    [
        ("y, z = LayerNormalization(h, h)", "ef"),
        ("y = RMSNormalization(f, h)  z = RMSNormalization(h, f)", "ef"),
        ("y = Pow(f, h)  z = Pow(h, f)", "fe"),
        ("y = EyeLike<dtype = 1>(h)  z = CastLike(f, h)", "fe"),
        ("y = Less(h, h)  z = ArgMax(h)", "?l"),
        (
            "k = ReduceMean<keepdims = 0>(f, first)  y, z, v = BatchNormalization<training_mode = 1>(h, k, k, k, k)",
            "ef",
        ),
    ],
)
def test_each_result_has_the_dtype_that_onnx_gives_it(body, dtypes):
    results = run(body, 23, h=X, f=X.astype(np.float32), first=INDICES["first"])
    assert [y.dtype for y in results] == [np.dtype(code) for code in dtypes]


@pytest.mark.parametrize(
    "body",
    [
        "t = Reshape(table, same)  r = Gather(t, ids)  y = Mul(r, x)",
        "a = Mul(x, x)  r = Reshape(a, same)  y = Concat<axis = 0>(table, r)",
        "y = RotaryEmbedding(x, table, table, ids)",
    ],
)
def test_no_table_is_widened(body):
    ports = "float16[4096, 8] table, int64[1, 2] ids, float16[1, 1, 2, 8] x"
    model = parse(f"({ports}) => (float16[] y) <int64[2] same = {{-1, 8}}> {{ {body} }}", 23)
    assert xrt.Runtime(xrt.load_onnx(model), backend=xrt.backends()[0], fuse=False).arena_bytes < 4096 * 8
