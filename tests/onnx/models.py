"""Small models from ONNX's text form, and comparison with ONNX Runtime."""

import re

import numpy as np
import onnx
import onnxruntime

import xruntime as xrt


def parse(graph, opset=18, functions=""):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "ai.onnx.ml": 1, "local": 1]>'
    return onnx.parser.parse_model(f"{header} g {graph} {functions}")


def run(body, opset=18, stored=(), **arrays):
    """The results of `body`, which are `y` and perhaps `z`. The arrays named in `stored` are initializers."""
    outputs = "float[] y, float[] z" if re.search(r"\bz\b", body) else "float[] y"
    model = parse(f"() => ({outputs}) {{ {body} }}", opset)
    for port in model.graph.output:
        port.ClearField("type")
    for name, array in arrays.items():
        if name in stored:
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
        else:
            code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            model.graph.input.append(onnx.helper.make_tensor_value_info(name, code, [None] * array.ndim))
    return xrt.Runtime(xrt.load_onnx(model))(**{name: x for name, x in arrays.items() if name not in stored})


def function(name, body, signature="(x) => (y)"):
    return f'<domain: "local", opset_import: ["": 18, "local": 1]> {name} {signature} {{ {body} }} '


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def step_kinds(runtime, *arrays):
    return [step.kind for step in runtime._plan(*arrays).steps]


class Pair:
    """One model in xruntime and in ONNX Runtime."""

    def __init__(self, model, **options):
        self.runtime = xrt.Runtime(xrt.load_onnx(model), **options)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = 1, 3
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
        self.session = onnxruntime.InferenceSession(source, settings)

    def check(self, **feed):
        results = as_tuple(self.runtime(**feed))
        for ours, theirs in zip(results, self.session.run(None, feed), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4, strict=True)
        return results


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)
