"""`xruntime.ort`, piece by piece against ONNX Runtime itself."""

import queue
import subprocess
import sys
import types

import numpy as np
import onnx
import onnxruntime
import pytest

import xruntime as xrt
import xruntime.ort as ort
from xruntime.ort import errors

from .models import floats, parse

GRAPH = """(float[n, 3] x, float[3] w, int64[?] out, float[] any) =>
    (float[n, ?] y, float[k] picked, float[] negated, float[n, 3] x) <float[3] w = {1, 2, 3}> {
    y = Add(x, w)
    picked = Gather(w, out)
    negated = Neg(any)
}"""


def make_model():
    model = parse(GRAPH)
    model.producer_name, model.domain, model.doc_string, model.graph.doc_string = "maker", "d", "about", "inner"
    onnx.helper.set_model_props(model, {"a": "b"})
    return model


def make_session(module, model=None, **settings):
    options = module.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    for label, size in settings.items():
        options.add_free_dimension_override_by_name(label, size)
    return module.InferenceSession((model or make_model()).SerializeToString(), options, ["CPUExecutionProvider"])


def make_feed(**changes):
    feed = {"x": floats(2, 3), "out": np.array([2, 0]), "any": floats(2, 2), **changes}
    return {name: array for name, array in feed.items() if array is not ...}


def outcome(action, module):
    try:
        return action(module)
    except Exception as error:
        return type(error).__name__


def agree(action):
    ours, theirs = outcome(action, ort), outcome(action, onnxruntime)
    np.testing.assert_equal(ours, theirs)
    assert type(ours) is type(theirs)
    return ours


@pytest.mark.parametrize("fixed", [{}, {"n": 2}])
@pytest.mark.parametrize("ir_version", [3, 10])
def test_descriptions(fixed, ir_version):
    model = make_model()
    model.ir_version = ir_version

    def describe(module):
        session = make_session(module, model, **fixed)
        lists = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
        about = [getattr(session.get_modelmeta(), field) for field in ort.ModelMetadata._fields]
        ports = [[(port.name, port.type, port.shape) for port in ports] for ports in lists]
        return [ports, about, session.get_providers(), session.get_provider_options(), module.get_device()]

    assert agree(describe)[0][1][0] == ("y", "tensor(float)", [fixed.get("n", "n"), 3])


@pytest.mark.parametrize(
    "names, changes, expected",
    [
        (None, {}, 4),
        ([], {}, 4),
        (["x"], {}, 1),
        (("negated", "y", "negated"), {}, 3),
        (["y", "picked"], {"w": floats(3)}, 2),
        (["y"], {"w": None, "x": [[1, 2, 3]]}, 1),
        (["y"], {"x": floats(3, 4).T}, 1),
        (["q"], {}, "InvalidArgument"),
        ("y", {}, "TypeError"),
        (["y"], {"any": ...}, "ValueError"),
        (["y"], {"q": floats(1)}, "InvalidArgument"),
        (["y"], {"x": np.ones((2, 3))}, "InvalidArgument"),
        (["negated"], {"x": floats(2, 4)}, "InvalidArgument"),
        (["y"], {"x": floats(3)}, "InvalidArgument"),
        (["y"], {"w": floats(1)}, "InvalidArgument"),
        (["picked"], {"out": np.array([3])}, "InvalidArgument"),
    ],
)
def test_run(names, changes, expected):
    found = agree(lambda module: make_session(module).run(names, make_feed(**changes)))
    assert (found if isinstance(expected, str) else len(found)) == expected


def test_an_override_lasts_for_one_run_and_inputs_stay_as_they_are():
    session, feed = make_session(ort), make_feed()
    session.run(None, {**feed, "w": floats(3)})
    y, x = session.run(["y", "x"], feed)
    np.testing.assert_array_equal(y, floats(2, 3) + np.float32([1, 2, 3]))
    assert not np.shares_memory(x, feed["x"])
    np.testing.assert_equal(feed, make_feed())


def test_outputs_that_are_not_chosen_are_not_computed():
    assert make_session(ort).run(["y"], make_feed(out=np.array([99])))[0].shape == (2, 3)


def test_shapes_that_fail_within_the_model():
    model = parse("(float[a] x, float[b] z) => (float[a] y) { y = Add(x, z) }")
    assert agree(lambda module: make_session(module, model).run(None, {"x": floats(2), "z": floats(3)})) == "Fail"


def test_a_fixed_size_refuses_others():
    assert agree(lambda module: make_session(module, n=5).run(None, make_feed())) == "InvalidArgument"


def test_terminate():
    def run(module):
        options = module.RunOptions()
        options.terminate = True
        return make_session(module).run(None, make_feed(), options)

    assert agree(run) == "Fail"


def test_loading_errors(tmp_path):
    assert agree(lambda module: module.InferenceSession(tmp_path / "none.onnx")) == "NoSuchFile"
    assert agree(lambda module: module.InferenceSession(b"junk")) == "InvalidProtobuf"
    assert agree(lambda module: module.InferenceSession(make_model())) == "TypeError"
    with pytest.raises(xrt.UnsupportedError, match="Riddle"):
        make_session(ort, parse("(float[1] x) => (float[1] y) { y = Riddle(x) }"))


def test_an_override_refuses_a_file_that_has_changed(tmp_path):
    onnx.save(make_model(), tmp_path / "m.onnx")
    session = xrt.InferenceSession(tmp_path / "m.onnx")
    onnx.save(make_model(), tmp_path / "m.onnx")
    with pytest.raises(xrt.StateError, match="has changed"):
        session.run(None, make_feed(w=floats(3)))


def test_values():
    def use(module):
        x = floats(2, 3)
        value = module.OrtValue.ortvalue_from_numpy(x)
        value.update_inplace(x * 2)
        facts = [value.shape(), value.data_type(), value.element_type(), value.device_name(), value.is_tensor()]
        feed = {name: module.OrtValue.ortvalue_from_numpy(array) for name, array in make_feed().items()}
        session = make_session(module)
        (y,) = session.run_with_ort_values(["y"], {**feed, "x": value})
        blank = module.OrtValue.ortvalue_from_shape_and_type([4], np.int64)
        return [x, facts, value.data_ptr() == x.ctypes.data, y.numpy(), session.run(None, feed), blank.data_type()]

    assert agree(use)[2] is True


def test_io_binding():
    def use(module):
        session, feed, y = make_session(module), make_feed(), np.zeros((2, 3), np.float32)
        binding, negated = session.io_binding(), module.OrtValue.ortvalue_from_shape_and_type([2, 2], np.float32)
        binding.bind_input("x", "cpu", 0, np.float32, [2, 3], feed["x"].ctypes.data)
        binding.bind_cpu_input("out", feed["out"])
        binding.bind_ortvalue_input("any", module.OrtValue.ortvalue_from_numpy(feed["any"]))
        binding.bind_output("picked")
        binding.bind_ortvalue_output("negated", negated)
        binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, [2, 3], y.ctypes.data)
        session.run_with_iobinding(binding)
        first = binding.copy_outputs_to_cpu()
        feed["x"] += 1
        session.run_with_iobinding(binding)
        second = [value.numpy().copy() for value in binding.get_outputs()]
        binding.bind_output("y", "cpu", 0, np.float32, [1, 3], y.ctypes.data)
        with pytest.raises(RuntimeError):
            session.run_with_iobinding(binding)
        binding.clear_binding_outputs()
        with pytest.raises(RuntimeError):
            session.run_with_iobinding(binding)
        return [first, second, y, negated.numpy().copy()]

    np.testing.assert_array_equal(agree(use)[2], floats(2, 3) + 1 + np.float32([1, 2, 3]))


def test_run_async():
    session, answers = make_session(ort), queue.Queue()
    session.run_async(["y"], make_feed(), lambda *answer: answers.put(answer), "mine")
    np.testing.assert_equal(answers.get(timeout=30), (session.run(["y"], make_feed()), "mine", ""))
    session.run_async(["picked"], make_feed(out=np.array([9])), lambda *answer: answers.put(answer), None)
    assert "out of bounds" in answers.get(timeout=30)[2]


@pytest.mark.parametrize("kind", ["SessionOptions", "RunOptions"])
def test_options_have_the_same_attributes(kind):
    ours, theirs = getattr(ort, kind)(), getattr(onnxruntime, kind)()
    for name in dir(theirs):
        if not name.startswith("_") and not isinstance(value := getattr(theirs, name), types.MethodType):
            assert getattr(ours, name) == getattr(value, "value", value)
    with pytest.raises(AttributeError):
        ours.misspelt = 1


def test_options_are_obeyed_or_refused(tmp_path):
    data, options = make_model().SerializeToString(), ort.SessionOptions()
    options.intra_op_num_threads = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("xruntime.precision", "int8")
    with pytest.warns(UserWarning, match="CUDA"):
        runtime = ort.InferenceSession(data, options, ["CUDAExecutionProvider", ("CPUExecutionProvider", {})]).runtime
    assert (runtime.threads, runtime.precision) == (3, "int8")
    with pytest.raises(errors.InvalidArgument, match="must include"):
        ort.InferenceSession(data, providers=["CUDAExecutionProvider"])
    with pytest.raises(xrt.UnsupportedError, match="subnormal"):
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
    with pytest.raises(xrt.UnsupportedError, match="weights"):
        options.add_initializer("w", ort.OrtValue.ortvalue_from_numpy(floats(3)))
    with pytest.raises(TypeError, match="SessionOptions"):
        ort.InferenceSession(data, onnxruntime.SessionOptions())
    options.optimized_model_filepath = str(tmp_path / "m.onnx")
    with pytest.raises(xrt.UnsupportedError, match="optimized_model_filepath"):
        ort.InferenceSession(data, options)


@pytest.mark.parametrize("is_installed", [True, False])
def test_install(is_installed):
    code = f"""
import sys, xruntime
if not {is_installed}:
    sys.path.clear(); sys.path += {[path for path in sys.path if "site-packages" not in path]!r}
xruntime.ort.install()
xruntime.ort.install()
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
assert onnxruntime.InferenceSession is xruntime.InferenceSession and issubclass(InvalidArgument, xruntime.Error)
assert onnxruntime.get_available_providers() == ["CPUExecutionProvider"] and onnxruntime.__version__
assert hasattr(onnxruntime, "OrtArenaCfg") is {is_installed}
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_runtime_takes_a_model_and_lists_its_ports(tmp_path):
    onnx.save(model := make_model(), path := tmp_path / "m.onnx")
    for source in (path, str(path), model, model.SerializeToString(), xrt.load_onnx(path)):
        runtime = xrt.Runtime(source)
        assert runtime.inputs == [("x", np.float32, ("n", 3)), ("out", np.int64, (None,)), ("any", np.float32, None)]
        assert [port.shape for port in runtime.outputs] == [("n", 3), ("k",), None, ("n", 3)]
    with pytest.raises(TypeError, match="Subgraph, or an ONNX model"):
        xrt.Runtime(3)


def test_the_outputs_of_a_subgraph_are_inferred():
    g = xrt.Subgraph()
    x, z = g.input("x", ["n", 4]), g.input("z", ["n", "m"], np.int8)
    g.mark_output(x @ np.ones((4, 5), np.float32) + z.sum(1, keepdims=True), "y")
    g.mark_output(xrt.concatenate([z, z]).T > 0, "twice")
    g.mark_output(xrt.nonzero(x)[0], "found")
    g.mark_output(g.input("free", [3]) * 2, "doubled")
    assert xrt.Runtime(g).outputs == [
        ("y", np.float64, ("n", 5)),
        ("twice", bool, ("m", None)),
        ("found", np.int64, (None,)),
        ("doubled", np.float32, None),
    ]


def test_the_runtimes_nan_check_holds_for_any_choice_of_outputs():
    model = parse("(float[n] x) => (float[n] y, float[n] z) { y = Log(x) z = Neg(x) }")
    session, feed = ort.InferenceSession(model.SerializeToString()), {"x": np.float32([-1])}
    assert np.isnan(session.run(["y"], feed)).all()
    session.runtime.nan_check = True
    with pytest.raises(errors.Fail, match="NaN in its result"):
        session.run(["y"], feed)
