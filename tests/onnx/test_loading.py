"""Files, refusals, and what a loaded model owns."""

import contextlib
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from google.protobuf.message import EncodeError
from onnx import TensorProto, helper, numpy_helper

import xruntime as xrt
from xruntime.onnx.operators import OPERATORS

from .models import Pair, floats, function, parse

WEIGHT = floats(300, 400)


def dense():
    model = parse("(float[n, 300] x) => (float[n, 400] y) { [project] p = MatMul(x, w)  y = Relu(p) }")
    model.graph.initializer.append(numpy_helper.from_array(WEIGHT, "w"))
    return model


def check_dense(runtime):
    x = floats(3, 300)
    np.testing.assert_allclose(runtime(x), np.maximum(x.astype(float) @ WEIGHT, 0), atol=1e-4)


def save_with_external_data(path, **entries):
    """The weight goes to w.bin beside the model, whatever the entries then say."""
    path.parent.mkdir(exist_ok=True)
    (path.parent / "w.bin").write_bytes(WEIGHT.tobytes())
    model = dense()
    (weight,) = model.graph.initializer
    weight.ClearField("raw_data")
    weight.data_location = TensorProto.EXTERNAL
    for key, value in {"location": "w.bin", **entries}.items():
        weight.external_data.add(key=key, value=str(value))
    path.write_bytes(model.SerializeToString())
    return path


def test_a_path_a_model_or_bytes(tmp_path):
    onnx.save(dense(), tmp_path / "m.onnx")
    for source in (tmp_path / "m.onnx", str(tmp_path / "m.onnx"), dense(), dense().SerializeToString()):
        check_dense(xrt.Runtime(xrt.load_onnx(source)))
    with pytest.raises(xrt.DTypeError, match="not int"):
        xrt.load_onnx(3)
    with pytest.raises(FileNotFoundError):
        xrt.load_onnx(tmp_path / "absent.onnx")


def test_a_model_too_large_for_protobuf_asks_for_its_path():
    class TooLarge:
        graph = opset_import = None

        def SerializeToString(self):  # noqa: N802
            raise EncodeError("Failed to serialize proto")

    with pytest.raises(xrt.GraphError, match="over 2 GB, give its path"):
        xrt.load_onnx(TooLarge())


def test_the_file_may_change_after_loading(tmp_path):
    onnx.save(dense(), path := tmp_path / "m.onnx")
    graph = xrt.load_onnx(path)
    with open(path, "r+b") as file:
        file.write(bytes(path.stat().st_size))
    path.unlink()
    check_dense(xrt.Runtime(graph))


def has_huge_pages():
    setting = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    return setting.exists() and "[never]" not in setting.read_text()


@pytest.mark.skipif(not has_huge_pages(), reason="needs Linux's transparent huge pages")
def test_weights_share_the_mappings_that_huge_pages_need():
    """Each is smaller than a huge page. Whether the system has any to spare is not ours to test."""
    weights = [numpy_helper.from_array(floats(400, 400), f"w{k}") for k in range(20)]
    model = parse(f"(float x) => (float[400, 400] y) {{ y = Sum(x, {', '.join(w.name for w in weights)}) }}")
    model.graph.initializer.extend(weights)
    graph = xrt.load_onnx(model)
    starts = [slot.weight.array.ctypes.data for slot in graph.nodes[0].inputs[1:]]
    eligible = re.findall(
        r"^(\w+)-(\w+) (?:(?!THPeligible).*\n)+THPeligible: +1", Path("/proc/self/smaps").read_text(), re.M
    )
    assert sum(any(int(low, 16) <= start < int(high, 16) for low, high in eligible) for start in starts) >= 10


def test_a_fresh_process_loads_and_unpickles_without_the_onnx_package(tmp_path):
    onnx.save(dense(), tmp_path / "m.onnx")
    runtime, x = xrt.Runtime(xrt.load_onnx(dense())), floats(2, 300)
    expected = runtime(x)
    script = """if True:
        import pickle, sys
        runtime, x, expected = pickle.load(sys.stdin.buffer)
        import xruntime
        assert (runtime(x) == expected).all()
        assert (xruntime.Runtime(xruntime.load_onnx(sys.argv[1]))(x) == expected).all()
        assert "onnx" not in sys.modules"""
    command = [sys.executable, "-c", script, tmp_path / "m.onnx"]
    subprocess.run(command, input=pickle.dumps((runtime, x, expected)), check=True)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("dtype", "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split())  # noqa: SIM905
def test_every_way_to_store_a_tensor(dtype, raw):
    array = np.array([[0, 1, 100], [-1, -100, 7]]).astype(dtype)
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    tensor = helper.make_tensor("c", code, array.shape, array.tobytes() if raw else array, raw=raw)
    graph = helper.make_graph([], "g", [], [helper.make_tensor_value_info("c", code, None)], [tensor])
    np.testing.assert_array_equal(xrt.Runtime(xrt.load_onnx(helper.make_model(graph)))(), array, strict=True)


def test_a_truncated_or_foreign_file_is_named(tmp_path):
    whole, path = dense().SerializeToString(), tmp_path / "m.onnx"
    pointer = b"version https://git-lfs.github.com/spec/v1\n"
    foreign = [b"", pointer, b"PK\x03\x04" + bytes(99), b'{"a": 1}', pickle.dumps(WEIGHT), b"\xff" * 64, bytes(64)]
    foreign.append(numpy_helper.from_array(WEIGHT).SerializeToString())
    for content in [*foreign, *[whole[:length] for length in (1, 2, 9, 100, len(whole) // 2, len(whole) - 1)]]:
        path.write_bytes(content)
        with pytest.raises(xrt.GraphError, match=r"m\.onnx.*truncated, damaged or not an ONNX model"):
            xrt.load_onnx(path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda model: model.ClearField("ir_version"), "holds no graph"),
        (lambda model: model.ClearField("opset_import"), "names no opset"),
        (lambda model: model.graph.ClearField("output"), "has no outputs"),
        (lambda model: model.graph.initializer[0].dims.extend([-1, -1]), r"has the shape \[300, 400, -1, -1\]"),
        (lambda model: model.graph.initializer[0].dims.extend([0, 2**62]), "has the shape"),
    ],
)
def test_an_incomplete_model(damage, message):
    damage(model := dense())
    with pytest.raises(xrt.GraphError, match=message):
        xrt.load_onnx(model)


def test_a_file_that_shrinks_while_it_is_read(tmp_path, monkeypatch):
    path = save_with_external_data(tmp_path / "m.onnx")
    (tmp_path / "w.bin").write_bytes(bytes(8))
    monkeypatch.setattr(os.path, "getsize", lambda path: WEIGHT.nbytes)
    with pytest.raises(xrt.GraphError, match="became shorter"):
        xrt.load_onnx(path)


def test_damaged_bytes_raise_only_our_errors():
    model = parse(
        """(float[n, 4] x) => (float[n, 2] y) <float[4, 2] w = {1, 2, 3, 4, 5, 6, 7, 8}> {
            k = Constant<value = int64[2] {-1, 2}>()  p = Gemm<alpha = 2.0>(x, w)  r = Reshape(p, k)
            t = Transpose<perm = [0, 1]>(r)  y = Softmax<axis = 1>(t) }"""
    )
    whole, rng = model.SerializeToString(), np.random.default_rng(0)
    for _ in range(3000):
        damaged = bytearray(whole)
        damaged[rng.integers(len(whole))] = rng.integers(256)
        with contextlib.suppress(xrt.Error):
            xrt.Runtime(xrt.load_onnx(damaged), backend="reference")(floats(3, 4))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Add(x, z)", "reads 'z'"),
        ("y = Add(x)", "lacks input 1"),
        ("y = Neg(x, x)", "has 2 inputs"),
        ("y = Concat(x, x)", "lacks the attribute axis"),
        ("y = Neg(x)  y = Abs(x)", "'y' is defined twice"),
        ("x = Neg(y)  y = Constant<value_int = 1>()", "'x' is defined twice"),
        ("t = Neg(y)  y = Abs(t)", "a cycle"),
        ("y = Sum()", "lacks an input"),
        ('y = Flatten<axis = "a">(x)', "attribute axis of the wrong type"),
        ("y = Einsum<equation = 1>(x)", "attribute equation of the wrong type"),
        ("y = Constant<value_int = 0.5>()", "attribute value_int of the wrong type"),
        ("y = Constant()", "does not have one value"),
    ],
)
def test_an_invalid_graph(body, message):
    with pytest.raises(xrt.GraphError, match=message):
        xrt.load_onnx(parse(f"(float[n] x) => (float[n] y) {{ {body} }}"))


def test_external_data(tmp_path):
    onnx.save(dense(), tmp_path / "m.onnx", save_as_external_data=True, location="weights.bin")
    check_dense(xrt.Runtime(xrt.load_onnx(tmp_path / "m.onnx")))
    with pytest.raises(xrt.GraphError, match="give load_onnx the model's path"):
        xrt.load_onnx(onnx.load(tmp_path / "m.onnx", load_external_data=False))


def test_external_data_in_a_cache_of_links(tmp_path):
    save_with_external_data(tmp_path / "blobs" / "m.onnx")
    (tmp_path / "snapshot").mkdir()
    for name in ("m.onnx", "w.bin"):
        (tmp_path / "snapshot" / name).symlink_to(tmp_path / "blobs" / name)
    check_dense(xrt.Runtime(xrt.load_onnx(tmp_path / "snapshot" / "m.onnx")))
    for location in ("../blobs/w.bin", tmp_path / "blobs" / "w.bin"):  # only a link may lead there
        save_with_external_data(tmp_path / "blobs" / "m.onnx", location=location)
        with pytest.raises(xrt.GraphError, match="outside the model's folder"):
            xrt.load_onnx(tmp_path / "snapshot" / "m.onnx")


@pytest.mark.parametrize("location", ["../other/w.bin", "{other}/w.bin", "link.bin", "linked/w.bin", "../model2/w.bin"])
def test_external_data_outside_the_folder_is_not_read(tmp_path, location):
    other = save_with_external_data(tmp_path / "other" / "m.onnx").parent
    save_with_external_data(tmp_path / "model2" / "m.onnx")
    path = save_with_external_data(tmp_path / "model" / "m.onnx", location=location.format(other=other))
    (path.parent / "link.bin").symlink_to(other / "w.bin")
    (path.parent / "linked").symlink_to(other)
    with pytest.raises(xrt.GraphError, match="outside the model's folder"):
        xrt.load_onnx(path)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "absent.bin"}, "no such file"),
        ({"offset": 4}, "which is truncated"),
        ({"offset": -4}, "at offset '-4'"),
        ({"length": 8}, "has 8 bytes"),
        ({"offset": "9" * 5000}, "at offset '999"),
    ],
)
def test_bad_external_data(tmp_path, entries, message):
    with pytest.raises(xrt.GraphError, match=message):
        xrt.load_onnx(save_with_external_data(tmp_path / "m.onnx", **entries))


def test_one_message_lists_all_that_is_missing():
    model = parse(
        """(float[n] x, string[n] s, bool c) => (float[n] y) {
            a = local.Twice(x)  b = local.Twice(a)  d = local.Mystery(b)  e = Cast<to = 14>(d)
            f = Gelu<approximate = "fast">(e)  h = Relu<slope = 1>(f)
            y = If(c) <then_branch = t () => (float[n] u) { u = Det(h) }, else_branch = e () => (float[n] h) {}> }""",
        opset=20,
    )
    with pytest.raises(xrt.UnsupportedError) as caught:
        xrt.load_onnx(model)
    assert sorted(str(caught.value).split("\n  ")[1:]) == [
        "dtype complex64 in op Cast",
        "dtype string, as in 's'",
        "op Det",
        "op Gelu with approximate='fast'",
        "op Relu with the attribute slope",
        "op local.Mystery",
        "op local.Twice (2 nodes)",
    ]


@pytest.mark.parametrize(
    ("opset", "body", "reason"),
    [
        (18, "y = Dropout(x, , c)", "training_mode"),
        (18, "t = Constant<value = bool {1}>()  y = Dropout(x, , t)", "training_mode"),
        (9, "y, m = BatchNormalization(x, x, x, x, x)", "training outputs"),
        (18, "y = ai.onnx.ml.LinearClassifier<coefficients = [1.0], intercepts = [1.0]>(x)", "two intercepts"),
        (18, 'y = Constant<value_string = "a">()', "Constant with value_string"),
        (18, "y = Softmax<opset = 11>(x)", "the attribute opset"),
        (18, "y = Constant<value = float8e5m2 {0}>()", "dtype float8e5m2 in op Constant"),
        (26, "y = BitCast<to = 16>(x)", "dtype bfloat16 in op BitCast"),
        (18, "y = Mul(x, w)", "dtype float8e5m2, as in 'w'"),
    ],
)
def test_forms_that_are_refused(opset, body, reason):
    with pytest.raises(xrt.UnsupportedError, match=reason):
        xrt.load_onnx(parse(f"(float[n] x, bool c) => (float[] y) <float8e5m2 w = {{0}}> {{ {body} }}", opset))


@pytest.mark.parametrize("field", ["op_type", "domain", "name", "attribute", "constant", "choice", "input", "output"])
def test_a_name_in_a_message_stays_text(field):
    forged = "a\nError: \x1b[2J\u202e\x9b"
    model = parse(
        '(float[n] x) => (float[n] y) { c = Constant<value_int = 1>()  y = Gelu<approximate = "tanh">(c, x) }', 20
    )
    constant, node = model.graph.node
    if field in ("op_type", "domain", "name"):
        setattr(node, field, forged)
    elif field in ("attribute", "constant"):
        (node if field == "attribute" else constant).attribute[0].name = forged
    elif field == "choice":
        node.attribute[0].s = forged.encode()
    elif field == "input":
        model.graph.input.append(helper.make_tensor_value_info(forged, TensorProto.STRING, []))
    else:
        model.graph.output[0].name = node.output[0] = forged
    with pytest.raises(xrt.Error) as caught:
        xrt.load_onnx(model)
    assert repr(forged)[1:-1] in str(caught.value)
    assert str(caught.value).replace("support:\n", "").isprintable()


def test_opsets():
    unchanged = "(float[n] x) => (float[n] y) { a = Tanh(x)  y = Add(a, x) }"
    Pair(parse(unchanged, opset=7)).check(x=floats(5))
    xrt.load_onnx(parse(unchanged, opset=29))
    with pytest.raises(xrt.UnsupportedError, match="opset 30"):
        xrt.load_onnx(parse(unchanged, opset=30))
    with pytest.raises(xrt.UnsupportedError, match="op Add of opset 6"):
        xrt.load_onnx(parse("(float[n] x) => (float[n] y) { y = Add(x, x) }", opset=6))


def test_every_attribute_of_a_supported_op_is_known():
    unknown = {
        (schema.name, attribute)
        for op_type, operator in OPERATORS.items()
        if "." not in op_type
        for opset in range(max(operator.since, 7), 30)
        if onnx.defs.has(op_type, opset)
        for schema in [onnx.defs.get_schema(op_type, opset)]
        for attribute in schema.attributes
        if attribute not in operator.attributes
    }
    assert not unknown


def test_the_models_own_functions():
    functions = """<domain: "local", opset_import: ["": 18]>
        Leaky <slope: float = 0.5> (x) => (y) { t = LeakyRelu<alpha: float = @slope>(x)  y = Neg(t) }
        <domain: "local", opset_import: ["": 18, "local": 1]>
        Twice <k> (x) => (y) { t = local.Leaky<slope: float = @k>(x)  y = local.Leaky(t) }"""
    model = parse("(float[n] x) => (float[n] y) { t = local.Twice<k = 0.25>(x)  y = local.Leaky(t) }", 18, functions)
    assert xrt.Runtime(xrt.load_onnx(model))(np.float32([-4, 4])).tolist() == [0.5, -2]
    without_k = parse("(float[n] x) => (float[n] y) { y = local.Twice(x) }", 18, functions)
    assert xrt.Runtime(xrt.load_onnx(without_k))(np.float32([-4, 4])).tolist() == [-2, 2]


def test_a_function_may_return_its_input_and_lack_an_argument():
    clip = function("F", "y = Clip(x, low, high)", "(x, low, high) => (y, x, y)")
    model = parse("(float[n] x, float k) => (float[n] a, float[n] b, float[n] c) { a, b, c = local.F(x, k) }", 18, clip)
    results = xrt.Runtime(xrt.load_onnx(model))(np.float32([-4, 4]), np.float32(0))
    assert [y.tolist() for y in results] == [[0, 4], [-4, 4], [0, 4]]


def test_a_function_passes_on_a_false_training_mode():
    functions = function("Same", "", "(x) => (x)")
    model = parse(
        "(float[n] x) => (float[n] y) <bool k = {0}> { t = local.Same(k)  y = Dropout(x, , t) }", 18, functions
    )
    assert xrt.Runtime(xrt.load_onnx(model))(np.float32([3])).tolist() == [3]


def test_a_graph_that_is_passed_to_a_function_is_refused_unread():
    choose = function("F", "y = If<then_branch: graph = @g, else_branch: graph = @g>(x)", "<g> (x) => (y)")
    model = parse("(bool x) => (float[] y) { y = local.F<g = b () => (float[] u) { u = Det(x) }>(x) }", 18, choose)
    with pytest.raises(xrt.UnsupportedError, match=r"support:\n  op If with the attribute else_branch\n.*then_branch$"):
        xrt.load_onnx(model)


def test_an_input_that_is_not_a_tensor():
    with pytest.raises(xrt.UnsupportedError, match="type sequence, as in 's'"):
        xrt.load_onnx(parse("(seq(float[n]) s) => (float[] y) { y = Identity(s) }"))


def test_overloads_of_a_function():
    functions = function("F", "y = Neg(x)") + function("F", "y = Abs(x)")
    model = parse("(float[n] x) => (float[n] y, float[n] z) { y = local.F(x)  z = local.F(x) }", 18, functions)
    model.functions[1].overload = model.graph.node[1].overload = "other"
    assert [y.tolist() for y in xrt.Runtime(xrt.load_onnx(model))(np.float32([3]))] == [[-3], [3]]


def test_calls_of_a_function_share_its_constant():
    scale = function("F", "k = Constant<value_floats = [2.0, 3.0]>()  y = Mul(x, k)")
    graph = xrt.load_onnx(parse("(float[2] x) => (float[2] y) { t = local.F(x)  y = local.F(t) }", 18, scale))
    assert xrt.Runtime(graph)(np.float32([1, 1])).tolist() == [4, 9]
    assert graph.nodes[0].inputs[1] is graph.nodes[1].inputs[1]


def test_outputs_that_are_inputs_constants_or_repeated():
    model = parse("(float[n] x) => (float[n] x, float c, float[n] y, float[n] y) <float c = {2}> { y = Mul(x, c) }")
    assert [a.tolist() for a in xrt.Runtime(xrt.load_onnx(model))(np.float32([3]))] == [[3], 2, [6], [6]]
    model = parse("(float x) => (float x, float x, float x_out) { x_out = Neg(x) }")
    assert list(xrt.load_onnx(model).outputs) == ["x_out2", "x_out3", "x_out"]


def test_an_input_with_an_initializer_is_a_constant():
    model = parse("(float[n] x, float c = {2}) => (float[n] y) { y = Mul(x, c) }")
    assert xrt.Runtime(xrt.load_onnx(model))(np.float32([3])).tolist() == [6]


def test_an_input_of_unknown_rank():
    runtime = xrt.Runtime(xrt.load_onnx(parse("(float[] x) => (float[] y) { y = Softmax<axis = 1>(x) }")))
    for shape in [(2, 4), (3, 4, 5)]:
        np.testing.assert_array_equal(runtime(np.ones(shape, np.float32)), np.full(shape, 0.25))


def test_an_error_names_the_node_and_its_tensors():
    model = parse("(float[a, b] x, float[c, d] w) => (float[a, d] y) { [project] y = MatMul(x, w) }")
    runtime = xrt.Runtime(xrt.load_onnx(model))
    with pytest.raises(xrt.ShapeError, match=r"MatMul\('x': float32 \(2, 3\), 'w': float32 \(4, 5\)\).*node 'project'"):
        runtime(floats(2, 3), floats(4, 5))
    with pytest.raises(xrt.ShapeError, match="input 'x'"):
        xrt.Runtime(xrt.load_onnx(dense()))(floats(2, 299))


def test_nan_check_names_the_node():
    model = parse("(float[n] x) => (bool[n] y) { [root] r = Sqrt(x)  y = IsNaN(r) }")
    with pytest.raises(xrt.NaNError, match="node 'root'"):
        xrt.Runtime(xrt.load_onnx(model), nan_check=True)(np.float32([1, -1]))
