"""Models of one node, on free shapes, beside ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper

import xruntime as xrt

from .models import as_tuple


def node_model(op_type, arrays, outputs=1, stored=(), opset=21, **attributes):
    """`arrays` are the inputs by name, in order, and None leaves one out. Those in `stored` are initializers.

    An `op_type` that starts with a dot is one of ONNX Runtime's own, and one that starts with "ml." is of
    ai.onnx.ml. `outputs` is a count, or the names.
    """
    names = [f"y{place}" for place in range(outputs)] if isinstance(outputs, int) else outputs
    given = [name if array is not None else "" for name, array in arrays.items()]
    prefix, dot, op_type = op_type.rpartition(".")
    domain = "ai.onnx.ml" if prefix else "com.microsoft" if dot else ""
    node = helper.make_node(op_type, given, names, domain=domain, **attributes)
    graph = helper.make_graph([node], "g", [], [onnx.ValueInfoProto(name=name) for name in names if name])
    for name in filter(None, given):
        array = np.asarray(arrays[name])
        if name in stored:
            graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        else:
            code = helper.np_dtype_to_tensor_dtype(array.dtype)
            graph.input.append(helper.make_tensor_value_info(name, code, [None] * array.ndim))
    opsets = [helper.make_opsetid(*entry) for entry in (("", opset), ("com.microsoft", 1), ("ai.onnx.ml", 4))]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def feed_of(arrays, stored=()):
    return {name: np.asarray(x) for name, x in arrays.items() if x is not None and name not in stored}


def reference_session(model):
    """ONNX Runtime without its optimiser, which changes the results of quantised models."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), settings)


def ours(op_type, arrays, outputs=1, stored=(), opset=21, backend=None, **attributes):
    model = node_model(op_type, arrays, outputs, stored, opset, **attributes)
    return as_tuple(xrt.Runtime(xrt.load_onnx(model), backend=backend)(**feed_of(arrays, stored)))


def agree(op_type, arrays, outputs=1, stored=(), opset=21, atol=1e-5, backend=None, **attributes):
    """Checks our results against ONNX Runtime's, and gives them."""
    model = node_model(op_type, arrays, outputs, stored, opset, **attributes)
    expected = reference_session(model).run(None, feed_of(arrays, stored))
    results = ours(op_type, arrays, outputs, stored, opset, backend, **attributes)
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=0, atol=atol, strict=True)
    return results


def normal(seed, *shape, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)
