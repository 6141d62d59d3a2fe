"""What ONNX's node tests leave out: old opsets, changing sizes and bad indices."""

import itertools

import numpy as np
import pytest

import xruntime as xrt

from .models import Pair, floats, parse, step_kinds


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (9, "y = Clip<min = -0.5>(x)"),
        (9, "y = Slice<starts = [1], ends = [-1], axes = [2]>(x)"),
        (9, "y = Pad<pads = [0, 1, 2, 1, 0, -1], value = 3.0>(x)"),
        (11, "y = Softmax(x)"),
        (11, "y = LogSoftmax<axis = 0>(x)"),
        (11, "y = Hardmax(x)"),
        (11, "y = ReduceSum<axes = [-1, 0], keepdims = 0>(x)"),
        (11, "t = Unsqueeze<axes = [-1, 1]>(x)  y = Squeeze<axes = [1]>(t)"),
        (11, "t, y = Split<axis = 2, split = [1, 3]>(x)"),
        (11, "y = Dropout<ratio = 0.5>(x)"),
        (13, "t, y = Split<axis = -1>(x)"),
        (13, "y = Flatten<axis = -1>(x)"),
        (13, "y = ReduceLogSumExp<axes = [1]>(x)"),
        (13, "k = Constant<value_int = 1>()  y = CumSum<exclusive = 1, reverse = 1>(x, k)"),
        (13, "k = Constant<value_ints = [2, 1, 3]>()  y = Tile(x, k)"),
        (13, 'k = Constant<value_ints = [0, 2, -1, 1, 0, 2]>()  y = Pad<mode = "edge">(x, k)'),
        (13, "k = Constant<value_int = -1>()  y = Gather<axis = 1>(x, k)"),
        (13, "k = Constant<value = int64[2, 1, 1] {0, -1}>()  t = Transpose(x)  y = GatherND(t, k)"),
        (13, "k = Constant<value_float = 3.0>()  y = Pow(x, k)"),
        (13, "k = Constant<value = bool {0}>()  y = Dropout(x, , k)"),
        (13, "y = LRN<size = 3, alpha = 0.5>(t)  k = Constant<value_ints = [3]>()  t = Unsqueeze(x, k)"),
        (13, "y = ReduceMean<axes = [1, -2]>(x)"),
        (14, "y = Trilu<upper = 0>(x)"),
        (18, "y = LpNormalization<axis = 1>(x)"),
    ],
)
def test_on_changing_sizes(opset, body, lowerings):
    pair = Pair(parse(f"(float[a, b, 4] x) => (float[] y) {{ {body} }}", opset))
    for rows, columns in itertools.product((2, 1, 3, 6), (5, 1, 2, 19)):
        pair.check(x=floats(rows, columns, 4))
    assert len(lowerings) <= 2


def test_slice_clamps_as_onnx_does():
    ports = "float[n] x, int64[1] a, int64[1] b, int64[1] k"
    pair = Pair(parse(f"({ports}) => (float[] y) <int64[1] axes = {{0}}> {{ y = Slice(x, a, b, axes, k) }}"))
    for start, end, step in itertools.product((-9, -5, -1, 0, 2, 9), (-(2**63), -9, -2, 0, 3, 2**62), (1, 2, -1, -3)):
        pair.check(x=floats(5), a=np.array([start]), b=np.array([end]), k=np.array([step]))


@pytest.mark.parametrize("body", ["y = GatherND(x, k)", "y = ScatterND(x, k, u)"])
def test_each_coordinate_is_checked(body):
    model = parse(f"(float[a, b] x, int64[n, 2] k, float[n] u) => (float[] y) {{ {body} }}")
    runtime = xrt.Runtime(xrt.load_onnx(model))
    with pytest.raises(IndexError):
        runtime(floats(3, 3), np.array([[0, 4]]), floats(1))
    runtime(floats(3, 3), np.array([[0, 2]]), floats(1))


def test_gemm_refuses_an_addend_wider_than_the_product():
    model = parse("(float[m, k] a, float[k, n] b, float[p, q] c) => (float[] y) { y = Gemm(a, b, c) }")
    pair = Pair(model)
    for addend in [(1, 4), (2, 1), (2, 4), (1, 1)]:
        pair.check(a=floats(2, 3), b=floats(3, 4), c=floats(*addend))
    with pytest.raises(xrt.ShapeError, match="Gemm"):
        pair.runtime(floats(1, 3), floats(3, 4), floats(2, 4))


def test_the_attention_op_decodes_in_one_step(lowerings):
    ports = "float[b, 4, t, 8] q, float[b, 2, t, 8] k, float[b, 2, t, 8] v, float[b, 2, p, 8] pk, float[b, 2, p, 8] pv"
    body = "y, nk, nv = Attention<is_causal = 1>(q, k, v, , pk, pv)"
    pair = Pair(parse(f"({ports}) => (float[] y, float[] nk, float[] nv) {{ {body} }}", 23))
    pk = pv = floats(2, 2, 1, 8)
    for tokens in (5, 1, 1, 3, 1):
        feed = {"q": floats(2, 4, tokens, 8), "k": floats(2, 2, tokens, 8), "v": -floats(2, 2, tokens, 8)}
        _, pk, pv = pair.check(**feed, pk=pk, pv=pv)
    assert len(lowerings) <= 2
    assert step_kinds(pair.runtime, *feed.values(), pk, pv).count("attention") == 1


def test_float16_softmax_over_more_classes_than_float16_can_count():
    runtime = xrt.Runtime(xrt.load_onnx(parse("(float16[n] x) => (float16[n] y) { y = Softmax(x) }")))
    np.testing.assert_array_equal(runtime(np.zeros(2**17, np.float16)), np.full(2**17, 2**-17, np.float16), strict=True)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Tile(x, one)", "one repeat for each axis"),
        ("y = Slice(x, one, two)", "differ in length"),
        ("y = DepthToSpace<blocksize = 2>(x)", "rank 4"),
        ("y = SpaceToDepth<blocksize = 2>(x)", "rank 4"),
    ],
)
def test_operands_of_the_wrong_rank_or_length(body, message):
    model = parse(f"(float[a, b] x) => (float[] y) <int64[1] one = {{1}}, int64[2] two = {{2, 2}}> {{ {body} }}")
    with pytest.raises(xrt.ShapeError, match=message):
        xrt.Runtime(xrt.load_onnx(model))(floats(4, 4))


@pytest.mark.parametrize(("kind", "values"), [("float", "[7.0, 8.0]"), ("float", "[7.0]"), ("int64", "[7, 8]")])
def test_imputer_replaces_a_number(kind, values):
    x = np.array([[-1, 2], [0, -1]], np.float32 if kind == "float" else kind)
    node = f"ai.onnx.ml.Imputer<imputed_value_{kind}s = {values}, replaced_value_{kind} = {x[0, 0]}>(x)"
    Pair(parse(f"({kind}[n, 2] x) => ({kind}[n, 2] y) {{ y = {node} }}")).check(x=x)


@pytest.mark.parametrize("end", [2**31 - 1, 2**31, 2**63 - 1])
def test_a_backward_slice_takes_the_largest_integer_as_open(end):
    constants = f"int64[1] a = {{-2}}, int64[1] b = {{{end}}}, int64[1] axes = {{0}}, int64[1] k = {{-1}}"
    Pair(parse(f"(float[n] x) => (float[] y) <{constants}> {{ y = Slice(x, a, b, axes, k) }}")).check(x=floats(5))
