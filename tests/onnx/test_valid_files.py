"""Files that no exporter writes, but that protobuf and ONNX Runtime accept. Each must give what ONNX Runtime gives."""

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

import xruntime as xrt

from .models import Pair, floats, function, parse

X = floats(2, 3)


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, content):
    """An integer, a float32, or the bytes of a string, a message or a packed list."""
    if isinstance(content, int):
        return varint(number << 3) + varint(content)
    if isinstance(content, float):
        return varint(number << 3 | 5) + np.float32(content).tobytes()
    return varint(number << 3 | 2) + varint(len(content)) + content


def with_extra(message, extra):
    return message.SerializeToString() + extra


def leaky():
    return parse("(float[a, b] x) => (float[] y) <float[3] w = {1, 2, 3}> { t = Mul(x, w)  y = LeakyRelu(t) }")


def in_second_graph(model, extra):
    """The graph is given twice, and so `extra` is merged into it."""
    return with_extra(model, field(7, extra))


def with_attribute(attribute):
    model = leaky()
    node = model.graph.node.pop()
    return in_second_graph(model, field(1, with_extra(node, field(5, field(1, b"alpha") + attribute))))


def with_weight(tensor):
    model = leaky()
    model.graph.initializer.pop()
    return in_second_graph(model, field(5, field(8, b"w") + tensor))


def with_input_type(*types):
    model = leaky()
    model.graph.input.pop()
    return in_second_graph(model, field(11, field(1, b"x") + b"".join(field(2, part) for part in types)))


def tensor_type(*dims):
    return field(1, field(1, 1) + field(2, b"".join(field(1, dim) for dim in dims)))


FLOAT, HALF_SLOPE = field(20, 1), field(2, 0.5) + field(20, 1)
VECTOR, VALUES = field(1, 3) + field(2, 1), field(4, np.float32([4, 5, 6]).tobytes())
FILES = {
    "graph given twice": with_attribute(HALF_SLOPE),
    "last float wins": with_attribute(field(2, 0.25) + HALF_SLOPE),
    "absent float is 0": with_attribute(FLOAT),
    "scalar of another wire type": with_attribute(HALF_SLOPE + field(2, 7) + field(2, bytes(4)) + field(20, b"\x02")),
    "text of another wire type": with_attribute(HALF_SLOPE + field(1, 7) + field(1, 0.5)),
    "unknown enum value": with_attribute(HALF_SLOPE + field(20, 99)),
    "unknown group": with_attribute(HALF_SLOPE + varint(99 << 3 | 3) + field(2, 0.25) + varint(99 << 3 | 4)),
    "reference outside a function": with_attribute(HALF_SLOPE + field(21, b"slope")),
    "packed and unpacked": with_weight(field(1, b"\x03") + field(2, 1) + field(4, 4.0) + field(4, bytes(8))),
    "int32 with high bits": with_weight(field(1, 3) + field(2, 2**32 + 1) + VALUES),
    "last raw data wins": with_weight(VECTOR + field(9, bytes(4)) + field(9, np.float32([4, 5, 6]).tobytes())),
    "type given twice": with_input_type(tensor_type(field(1, 2)), tensor_type(field(1, 3))),
    "last of a oneof wins": with_input_type(tensor_type(field(1, 9) + field(2, b"n"), field(2, b"m") + field(1, 3))),
    "a oneof clears": with_input_type(tensor_type(field(1, 9)), field(4, b""), tensor_type(b"", b"")),
}


@pytest.mark.parametrize("name", FILES)
def test_protobuf_rules(name):
    (y,) = Pair(onnx.load_from_string(FILES[name])).check(x=X)
    np.testing.assert_array_equal(xrt.Runtime(xrt.load_onnx(FILES[name]))(X), y)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_weight(VECTOR + VALUES + varint(99 << 3 | 3)), "middle of a group"),
        (with_weight(VECTOR + field(4, bytes(6)) + field(4, bytes(6))), "middle of a number"),
        (with_weight(field(1, b"\x83") + field(2, 1) + VALUES), "middle of an integer"),
        (with_weight(VECTOR + VALUES + field(0, 1)), "impossible number or length"),
        (with_weight(VECTOR + VALUES + varint(50 << 3 | 2) + varint(-12)), "impossible number or length"),
    ],
)
def test_what_protobuf_refuses(content, message):
    with pytest.raises(DecodeError):
        onnx.load_from_string(content)
    with pytest.raises(xrt.GraphError, match=message):
        xrt.load_onnx(content)


def test_nodes_out_of_order():
    body = "y = local.F(u)  u = Add(t, k)  t = Relu(x)  k = Constant<value_float = 2.0>()"
    Pair(parse(f"(float[a, b] x) => (float[] y) {{ {body} }}", 18, function("F", "t = Neg(x)  y = Exp(t)"))).check(x=X)


def test_an_empty_reference_is_none():
    model = parse("(float[a, b] x) => (float[] y) { y = local.F(x) }", 18, function("F", "y = Elu<alpha = 3.0>(x)"))
    model.functions[0].node[0].attribute[0].ref_attr_name = ""
    (y,) = Pair(model).check(x=X)
    np.testing.assert_allclose(y, np.where(X < 0, 3 * np.expm1(X), X), rtol=1e-6)


def test_what_no_output_needs_may_be_unsupported():
    both = function("F", "y = Neg(x)  z = Det(x)", "(x) => (y, z)")
    body = "y, z = local.F(x)  d = Det(x)  h = Cast<to = 1>(b)  s = Identity(text)"
    stored = 'bfloat16 b = {0}, string text = {"a"}'
    Pair(parse(f"(float[a, a] x) => (float[] y) <{stored}> {{ {body} }}", 18, both)).check(x=floats(2, 2))


def test_what_only_a_branch_needs_is_listed_too():
    branch = "b () => (float[] u) { u = Neg(d) }"
    body = f"d = Det(x)  u = Conv(x, x)  y = If(c) <then_branch = {branch}, else_branch = {branch}>"
    with pytest.raises(xrt.UnsupportedError, match=r"support:\n  op Det$"):
        xrt.load_onnx(parse(f"(float[a, a] x, bool c) => (float[] y) {{ {body} }}"))


def test_a_function_does_not_replace_a_standard_operator():
    model = parse("(float[a, b] x) => (float[] y) { y = Relu(x) }", 18, function("Relu", "y = Neg(x)"))
    model.functions[0].domain = ""
    Pair(model).check(x=X)


def test_a_tools_own_attribute():
    model = leaky()
    model.graph.node[1].attribute.append(helper.make_attribute("__note", 1))
    Pair(model).check(x=X)


@pytest.mark.parametrize("imports", [[("ai.onnx.ml", 1)], [("", 13), ("ai.onnx", 11)]])
def test_the_standard_opset_left_out_or_named_twice(imports):
    model = parse("(float[a, b, c] x) => (float[] y) { y = Softmax(x) }")
    del model.opset_import[:]
    model.opset_import.extend(helper.make_opsetid(*entry) for entry in imports)
    Pair(model).check(x=floats(2, 3, 4))


def with_sparse_weight(indices, in_node=False):
    model = parse("(float[a, b] x) => (float[] y) { y = Add(x, w) }")
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])
    if in_node:
        model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], sparse_value=sparse))
    else:
        model.graph.sparse_initializer.append(sparse)
    return model


@pytest.mark.parametrize("in_node", [False, True])
@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_weight(indices, in_node):
    (y,) = Pair(with_sparse_weight(indices, in_node)).check(x=np.zeros((2, 3), np.float32))
    assert y.tolist() == [[0, 5, 0], [0, 0, 7]]


@pytest.mark.parametrize("indices", [[1, 6], [-1, 5], [1], [[0, 1], [0, 3]], [[1], [2]], [1.0, 2.0]])
def test_a_sparse_weight_with_bad_indices(indices):
    with pytest.raises(xrt.GraphError, match="indices of sparse tensor 'w'"):
        xrt.load_onnx(with_sparse_weight(indices))


def test_sparse_indices_of_no_dtype():
    model = with_sparse_weight([1, 5])
    model.graph.sparse_initializer[0].indices.data_type = 0
    with pytest.raises(xrt.GraphError, match="has the dtype undefined"):
        xrt.load_onnx(model)


def test_tied_external_weights_are_read_once(tmp_path):
    (tmp_path / "w.bin").write_bytes(X.tobytes())
    model = parse("(float[2, 3] x) => (float[] y) { y = Sum(x, v, w) }")
    for name, length in (("v", "0"), ("w", str(X.nbytes))):
        tensor = model.graph.initializer.add(name=name, dims=X.shape, data_type=1, data_location=TensorProto.EXTERNAL)
        tensor.external_data.add(key="location", value="w.bin")
        tensor.external_data.add(key="length", value=length)
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    Pair(tmp_path / "m.onnx").check(x=X)
    _, v, w = xrt.load_onnx(tmp_path / "m.onnx").nodes[0].inputs
    assert np.shares_memory(v.weight.array, w.weight.array)
