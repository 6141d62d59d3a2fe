"""Small models from ONNX's text form, and comparison with ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime

import xruntime as xrt


def parse(graph, opset=18, functions=""):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "ai.onnx.ml": 1, "local": 1]>'
    return onnx.parser.parse_model(f"{header} g {graph} {functions}")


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
