"""If, Loop and Scan, beside ONNX Runtime."""

import pickle

import numpy as np
import onnx
import pytest

import xruntime as xrt

from .models import Pair, floats, function, parse, step_kinds

YES, NO = np.array(True), np.array(False)


def untyped(model):
    for port in model.graph.output:
        port.type.tensor_type.ClearField("shape")
    return model


def test_branches_of_different_ranks_and_an_error_in_the_one_not_taken(backend):
    model = parse("""(float[n] x) => (float[] y) {
        zero = Constant<value_float=0.0>()  total = ReduceSum<keepdims=0>(x)  positive = Greater(total, zero)
        chosen = If(positive) <
            then_branch = t () => (float[] a) <int64[2] square = {2, 2}> { a = Reshape(x, square) },
            else_branch = e () => (float[] b) { b = Neg(total) }>
        y = Add(chosen, chosen) }""")
    pair = Pair(untyped(model), backend=backend)
    for x in ([1, 2, 3, 4], [-1, -2, -3], []):
        pair.check(x=np.float32(x))
    with pytest.raises(xrt.ShapeError, match=r"Reshape\('x': float32 \(3,\).*makes 'a'"):
        pair.runtime(np.float32([1, 2, 3]))


def test_an_if_on_sizes_is_only_a_guard():
    """As PyTorch exports `squeeze`."""
    model = parse("""(float[n, m] x) => (float[] y) <int64[1] one = {1}> {
        shape = Shape(x)  size = Gather(shape, one)  is_one = Equal(size, one)
        chosen = If(is_one) <
            then_branch = t () => (float[] a) { a = Squeeze(x, one) },
            else_branch = e () => (float[] b) { b = Identity(x) }>
        y = Exp(chosen) }""")
    pair = Pair(untyped(model))
    for shape in [(3, 1), (3, 2), (4, 1), (4, 5)]:
        pair.check(x=floats(*shape))
        assert step_kinds(pair.runtime, floats(*shape)) == ["elementwise"]
    assert pair.runtime._variant_count == 2


GROWING = """(int64 most, bool goes, float[n] x, float[k] start) => (float[] last, float[] rows, int64[] counts) {
    last, rows, counts = Loop(most, goes, start) <body = b (int64 i, bool c, float[] held) =>
            (bool more, float[] next, float[] row, int64 count) <float limit = {20.0}> {
        number = Cast<to=1>(i)  row = Add(x, number)  next = Concat<axis=0>(held, row)  count = Size(next)
        size = Cast<to=1>(count)  more = Less(size, limit) }> }"""


def test_a_carried_value_that_grows(backend):
    pair = Pair(untyped(parse(GROWING)), backend=backend)
    for most, n, k in [(3, 2, 1), (100, 3, 0), (1, 0, 2), (100, 1, 1)]:
        pair.check(most=np.array(most), goes=YES, x=floats(n), start=floats(k))
    pickle.loads(pickle.dumps(pair.runtime))(2, True, floats(2), floats(1))


@pytest.mark.parametrize(("most", "goes"), [(0, True), (5, False), (-1, True)])
def test_a_loop_of_no_passes(most, goes):
    start = floats(2)
    last, rows, counts = xrt.Runtime(xrt.load_onnx(parse(GROWING)))(most, goes, floats(3), start)
    assert last is not start and last.tolist() == start.tolist()
    assert (rows.shape, rows.dtype, counts.shape, counts.dtype) == ((0, 3), np.float32, (0,), np.int64)


@pytest.mark.parametrize(
    ("row", "declared"),
    [
        ("s = SequenceConstruct(x)  row = SequenceAt(s, i)", "int32[k, 4]"),
        ("row = Reshape(x, wrong)", "int32[5, 5]"),
    ],
)
def test_after_no_pass_a_stack_that_only_a_pass_could_size_is_as_declared(row, declared):
    model = parse(f"""(int64 most, int32[n, 4] x) => (int32[?, ?, ?] rows) <int64[2] wrong = {{5, 5}}> {{
        rows = Loop(most) <body = b (int64 i, bool c) => (bool d, {declared} row) {{ d = Identity(c)  {row} }}> }}""")
    model.graph.node[0].input[:] = ["most", ""]
    Pair(model).check(most=np.array(0), x=np.ones((2, 4), np.int32))


@pytest.mark.parametrize("condition", ["d = Identity(c)", "d = Identity(yes)"])
def test_a_for_loop_carries_no_condition(condition):
    model = parse(f"""(int64 most, bool goes, float[n] x) => (float[] rows) <bool yes = {{1}}> {{
        rows = Loop(most, goes) <body = b (int64 i, bool c) => (bool d, float[n] row) {{
            {condition}  number = Cast<to=1>(i)  row = Where(c, number, x) }}> }}""")
    pair, x = Pair(untyped(model)), floats(2)
    pair.check(most=np.array(3), goes=YES, x=x)
    assert pair.runtime(3, False, x).shape == pair.runtime(-1, True, x).shape == (0, 2)
    assert "for a later part" in (text := pair.runtime.explain(3, True, x))
    assert "bool (), for a later part" not in text


def test_a_bodys_input_hides_an_outer_name_and_bodies_nest():
    model = parse("""(float[n] x, float[n] w) => (float[] y) <int64[1] three = {3}> {
        looped = Loop(three, , w) <body = b (int64[1] i, bool[1] c, float[] x) => (bool[1] d, float[] next) {
            d = Identity(c)  two = Constant<value_ints=[2]>()  is_early = Less(i, two)
            next = If(is_early) <
                then_branch = t () => (float[] a) { a = Mul(x, w) },
                else_branch = e () => (float[] s) { s = Sin(x) }> }>
        y = Sub(looped, x) }""")
    pair = Pair(untyped(model))
    for n in (3, 5):
        pair.check(x=floats(n), w=floats(n) + 1)


def test_scan_along_any_axis_in_either_direction():
    model = parse("""(float[m] start, float[m, n] x, float[n] w) => (float[] total, float[] y, float[] z) {
        total, y, z = Scan(start, x, w) <num_scan_inputs=2, scan_input_axes=[-1, 0], scan_input_directions=[1, 0],
                scan_output_axes=[1, 0], scan_output_directions=[0, 1],
                body = b (float[] sum, float[] row, float weight) => (float[] next, float[] a, float[] c) {
            c = Mul(row, weight)  next = Add(sum, c)  a = Tanh(next) }> }""")
    pair = Pair(untyped(model))
    for m, n in [(2, 3), (4, 1), (3, 6)]:
        pair.check(start=floats(m), x=floats(m, n), w=floats(n))


def test_a_functions_branches_see_its_inputs_and_attributes():
    branches = """y = If(c) <then_branch = t () => (float[] a) { a = LeakyRelu<alpha: float = @slope>(x) },
        else_branch = e () => (float[] a) { a = Neg(x) }>"""
    model = parse(
        "(float[n] a, bool c) => (float[n] y) { x = local.F<slope=0.5>(a, c)  y = local.F<slope=3.0>(x, c) }",
        functions=function("F <slope>", branches, "(x, c) => (y)"),
    )
    run, x = xrt.Runtime(xrt.load_onnx(model)), np.float32([-2, 1])
    assert (run(x, True).tolist(), run(x, False).tolist()) == ([-3, 1], [-2, 1])


def test_float16_is_not_rounded_where_the_graph_is_cut():
    model = parse("""(float16[n] x) => (float16[n] y, int64[1, k] z) <float16 big = {26624}> {
        raised = Add(x, big)  z = NonZero(x)  y = Sub(raised, big) }""")
    assert onnx.numpy_helper.to_array(model.graph.initializer[0]) == 2048
    assert xrt.Runtime(xrt.load_onnx(model))(np.float16([0.25, 0]))[0].tolist() == [0.25, 0]


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("y = If(c) <then_branch = t () => (float[] a) { a = Neg(x) }>", xrt.GraphError, "attribute else_branch"),
        ("y = Loop(, c, x) <body = b (int64 i) => (bool d) { d = Not(c) }>", xrt.GraphError, "with 3 inputs and 2"),
        ("y = Scan(x) <num_scan_inputs=2, body = b (float r) => (float s) { s = Neg(r) }>", xrt.GraphError, "scan 2"),
        ("y = Scan(x) <num_scan_inputs=1, body = b (float r) => (float s) { s = Neg(q) }>", xrt.GraphError, "'q'"),
        (
            "y = Scan(x) <num_scan_inputs=1, body = b (float r) => (float s) { s = No(r) }>",
            xrt.UnsupportedError,
            "op No",
        ),
    ],
)
def test_what_is_refused_at_load(body, error, message):
    with pytest.raises(error, match=message):
        xrt.load_onnx(parse(f"(float[n] x, bool c) => (float[n] y) {{ {body} }}"))


def test_a_body_that_never_runs_cannot_fail():
    model = parse("""(int64 most, float[3] x) => (float[] y) <int64[2] square = {2, 2}> {
        y = Loop(most, , x) <body = b (int64 i, bool c, float[] held) => (bool d, float[] next) {
            d = Identity(c)  next = Reshape(held, square) }> }""")
    run = xrt.Runtime(xrt.load_onnx(model))
    assert run(0, [1, 2, 3]).tolist() == [1, 2, 3]
    with pytest.raises(xrt.ShapeError, match="Reshape"):
        run(1, [1, 2, 3])
