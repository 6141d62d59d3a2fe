"""A tiny file gets an answer, or a quick refusal that names a limit."""

import itertools
import resource
import string
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from isolated import in_new_process, linux_only, status, unsanitized
from onnx import TensorProto, helper, numpy_helper

import xruntime as xrt

STORED = """int64[1] first = {0}, int64[1] second = {1}, int64 zero = {0}, int64 one = {1}, float[2] pair = {0, 1},
    int64[1] large = {100000000}, int64[1] huge = {1000000000000}, int64 far = {1000000000000},
    int64[2] pads = {0, 1000000000000}, int64[2] square = {1000000, 1}, int64[2] small = {30, 30}"""
IMPORTS = 'opset_import: ["": 18, "local": 1]'


def model_of(body, functions=()):
    """This file also runs as a script, and so cannot import its neighbours."""
    definitions = [f'<domain: "local", {IMPORTS}> F{k} (x) => (y) {{ {text} }}' for k, text in enumerate(functions)]
    graph = f"g (float[n] x) => (float[] y) <{STORED}> {{ {body} }}"
    return onnx.parser.parse_model(" ".join([f"<ir_version: 10, {IMPORTS}>", graph, *definitions]))


def calls(levels, leaf="y = Neg(x)", body="y = local.F{levels}(x)", step="t = local.F{k}(x)  y = local.F{k}(t)"):
    return model_of(body.format(levels=levels), [leaf, *[step.format(k=k) for k in range(levels)]])


def doubled(first, times):
    steps = " ".join(f"t{k + 1} = Concat<axis = 0>(t{k}, t{k})" for k in range(times))
    return model_of(f"t0 = {first}  {steps}  y = ReduceMax(t{times})")


def nested_graphs(levels):
    """In bytes, since protobuf itself does not nest so deep."""

    def field(number, content):
        length = len(content)
        return bytes([number << 3 | 2, length & 127 | 128, length >> 7 & 127 | 128, length >> 14]) + content

    graph, is_graph = b"", onnx.AttributeProto(name="then_branch", type=onnx.AttributeProto.GRAPH).SerializeToString()
    for _ in range(levels):
        graph = field(1, field(4, b"If") + field(5, is_graph + field(6, graph)))
    return model_of("y = Neg(x)").SerializeToString() + field(7, graph)


def long_attribute():
    step = "t = local.F{k}<p: ints = @p>(x)  y = local.F{k}<p: ints = @p>(t)"
    call = f"y = local.F{{levels}}<p = {[0] * 20000}>(x)"
    return calls(12, "y = Transpose<perm: ints = @p>(x)", call, step)


def sparse_weight():
    model = model_of("y = Add(x, w)")
    values, indices = numpy_helper.from_array(np.float32([1]), "w"), numpy_helper.from_array(np.array([0]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2**20, 2**20]))
    return model


def overlapping_weights(folder):
    (folder / "w.bin").write_bytes(bytes(2**22))
    model = model_of(f"y = Sum({', '.join(f'w{k}' for k in range(1000))})")
    for k in range(1000):
        tensor = model.graph.initializer.add(name=f"w{k}", dims=[2**19], data_type=TensorProto.FLOAT)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="w.bin")
        tensor.external_data.add(key="offset", value=str(k))
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return folder / "m.onnx"


def einsum(subscripts, operand):
    node = f'Einsum<equation = "{",".join(subscripts)}->">({", ".join([operand] * len(subscripts))})'
    return model_of(f"m = ConstantOfShape(small)  y = {node}")


def on_signal(node):
    weight = "s = Constant<value_ints = [1, 1, 60000]>()  w = ConstantOfShape(s)"
    return model_of(f"k = Constant<value_ints = [0, 1]>()  t = Unsqueeze(pair, k)  {weight}  y = {node}")


def refused_models(folder):
    nodes, levels = "250,000 nodes", "100 levels"
    elements, shape = "2,147,483,648 elements", "65,536 elements"
    yield calls(30), nodes
    yield calls(30, leaf=""), nodes
    yield calls(15, leaf=f"y = Sum({', '.join('x' * 5000)})"), nodes
    yield long_attribute(), nodes
    yield calls(2000, step="y = local.F{k}(x)"), levels
    # Each call is measured before the next, which is one level deeper.
    each = " ".join(f"t{k} = local.F{k}(x)" for k in range(400))
    yield calls(400, body=f"{each} y = Sum({', '.join(f't{k}' for k in range(400))})", step="y = local.F{k}(x)"), levels
    yield nested_graphs(2000), levels
    yield sparse_weight(), "1,073,741,824 bytes"
    yield overlapping_weights(folder), "1,073,741,824 bytes"
    for step in (
        "ConstantOfShape(huge)",
        "Range(zero, far, one)",
        "Tile(x, huge)",
        "Pad(x, pads)",
        "OneHot(x, far, pair)",
        "HannWindow(far)",
    ):
        yield model_of(f"t = {step}  y = ReduceSum(t)"), elements
    yield model_of("c = Expand(one, square)  r = Transpose(c)  t = Add(c, r)  y = ReduceSum(t)"), elements
    yield doubled("Neg(x)", 50), elements
    yield doubled("Shape(x)", 50), elements
    yield einsum(list(map("".join, itertools.combinations(string.ascii_letters[:12], 2))), "m"), elements
    yield einsum(["a"] * 5000, "x"), "256 operands"
    yield on_signal(f"MaxPool<kernel_shape = [{10**9}], pads = [{10**9}, 0], strides = [{10**9}]>(t)"), "65,536 taps"
    yield on_signal(f'Conv<dilations = [{10**12}], auto_pad = "SAME_UPPER">(t, t)'), elements
    yield on_signal(f"ConvTranspose<strides = [{10**12}]>(t, t)"), elements
    yield on_signal("ConvTranspose<strides = [60000]>(t, w)"), "1,024 phases"
    for use in ("Reshape(x, t)", "Expand(x, t)", "Split(x, t)", "CumSum(x, t)", "Pad(x, t)"):
        yield model_of(f"t = Expand(second, large)  y = {use}"), shape
    tiled = "p = Concat<axis = 0>(first, second)  t = Tile(p, large)  k = Slice(t, first, second)"
    yield model_of(f"{tiled}  y = Unsqueeze(x, k)"), shape


def answer(model):
    return xrt.Runtime(xrt.load_onnx(model), threads=1)(np.float32([1, 2]))


def cap_memory():
    limit = status("VmSize") * 1024 + 2**29
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


@linux_only
@unsanitized
@in_new_process
def test_past_a_limit_comes_a_quick_refusal():
    cap_memory()
    with tempfile.TemporaryDirectory() as folder:
        for model, limit in refused_models(Path(folder)):
            start = time.process_time()
            with pytest.raises(xrt.UnsupportedError, match=f"past the limit of {limit}"):
                answer(model)
            assert time.process_time() - start < 1, limit


@linux_only
@unsanitized
@in_new_process
def test_within_the_limits_comes_an_answer():
    cap_memory()
    name = "a" * 2**21
    for model, expected in [
        (calls(10, leaf=f"[{name}] {name} = Neg(x)  y = Neg({name})"), [1, 2]),
        (calls(8, leaf=f"k = Constant<value_ints = {[0] * 20000}>()  s = Shape(k)  y = CastLike(s, x)"), [20000]),
        (calls(30, body="unread = local.F{levels}(x)  y = Neg(x)"), [-1, -2]),
        (calls(99, step="y = local.F{k}(x)"), [-1, -2]),
        (doubled("Shape(x)", 20), [2]),
        (model_of(f"t = Unsqueeze(x, first)  y = LRN<size = {2**62}>(t)"), [[1, 2]]),
    ]:
        start = time.process_time()
        assert answer(model).tolist() == expected
        assert time.process_time() - start < 3


@linux_only
@unsanitized
@in_new_process
def test_a_size_that_is_squared_over_and_over():
    cap_memory()
    squares = " ".join(f"s{k + 1} = Mul(s{k}, s{k})" for k in range(40))
    start = time.process_time()
    runtime = xrt.Runtime(xrt.load_onnx(model_of(f"s0 = Shape(x)  {squares}  y = Reshape(x, s40)")), threads=1)
    assert runtime(np.float32([5])).tolist() == [5]
    assert time.process_time() - start < 1


def test_a_function_that_calls_itself():
    with pytest.raises(xrt.GraphError, match=r"'local\.F1' calls itself"):
        xrt.load_onnx(calls(1, leaf="y = local.F1(x)"))


def test_a_huge_shape_with_tiny_data():
    model = model_of("y = Add(x, w)")
    model.graph.initializer.add(name="w", dims=[2**20, 2**20], data_type=TensorProto.FLOAT, raw_data=bytes(4))
    with pytest.raises(xrt.GraphError, match="'w' has 4 bytes"):
        xrt.load_onnx(model)


@pytest.mark.parametrize(("declared", "length"), [("n", 2**20), (2**33, 2**33)])
def test_the_callers_own_sizes_have_no_limit(declared, length):
    body = "c = Unsqueeze(x, k)  t = Add(c, x)" if declared == "n" else "t = Neg(x)"
    text = f"g (int8[{declared}] x) => (int64[] y) <int64[1] k = {{1}}> {{ {body}  y = Size(t) }}"
    runtime = xrt.Runtime(xrt.load_onnx(onnx.parser.parse_model(f"<ir_version: 10, {IMPORTS}> {text}")))
    assert runtime(np.broadcast_to(np.int8(0), length)) == (length**2 if declared == "n" else length)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("MaxPool<kernel_shape = [1, 1, 1, 1]>(t)", "op MaxPool with more than 3 spatial axes"),
        ("ConvTranspose<strides = [1, 1, 1, 1]>(t, t)", "op ConvTranspose with more than 3"),
        ("Conv(t, x)", "op Conv with more than 3"),
        ("Conv(t, w)", "op Conv with more than 3"),
        (f'Einsum<equation = "{"...," * 256}...">({"t, " * 256}t)', "256 operands"),
    ],
    ids=lambda text: text[:12],
)
def test_what_needs_no_sizes_is_refused_at_load(node, message):
    inputs, weight = "float[n, 1, 1, 1, 1, 1] x", "float[1, 1, 1, 1, 1, 1] w = {1}"
    text = f"<ir_version: 10, {IMPORTS}> g ({inputs}) => (float[] y) <{weight}> {{ t = Neg(x)  y = {node} }}"
    with pytest.raises(xrt.UnsupportedError, match=message):
        xrt.load_onnx(onnx.parser.parse_model(text))
