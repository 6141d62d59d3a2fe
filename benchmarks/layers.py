"""Single convolutions and pools as ONNX models, beside ONNX Runtime. Images come and go with channels first."""

import math
import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper
from tables import summarise, table
from timing import seconds

import xruntime as xrt

# The operator, the input's shape, the weight's shape, and attributes.
LAYERS = {
    "3 x 3, 64 channels": ("Conv", (1, 64, 61, 45), (64, 64, 3, 3), {"pads": [1] * 4}),
    "3 x 3, odd channels": ("Conv", (2, 37, 33, 50), (53, 37, 3, 3), {"pads": [1] * 4}),
    "3 x 3, stride 2": ("Conv", (1, 96, 57, 43), (160, 96, 3, 3), {"pads": [1] * 4, "strides": [2, 2]}),
    "3 x 3, dilated": ("Conv", (1, 48, 47, 62), (48, 48, 3, 3), {"pads": [3] * 4, "dilations": [3, 3]}),
    "1 x 1": ("Conv", (1, 200, 27, 35), (120, 200, 1, 1), {}),
    "5 x 5": ("Conv", (1, 24, 70, 51), (40, 24, 5, 5), {"pads": [2] * 4}),
    "7 x 7 on colours": ("Conv", (1, 3, 190, 250), (48, 3, 7, 7), {"pads": [3] * 4, "strides": [2, 2]}),
    "groups of 4": ("Conv", (1, 128, 41, 37), (128, 4, 3, 3), {"pads": [1] * 4, "group": 32}),
    "groups of 16": ("Conv", (1, 128, 41, 37), (128, 16, 3, 3), {"pads": [1] * 4, "group": 8}),
    "depthwise 3 x 3": ("Conv", (1, 136, 53, 47), (136, 1, 3, 3), {"pads": [1] * 4, "group": 136}),
    "depthwise 5 x 5, stride 2": ("Conv", (1, 88, 53, 47), (88, 1, 5, 5), {"group": 88, "strides": [2, 2]}),
    "blur of colours": ("Conv", (1, 3, 300, 410), (3, 1, 5, 5), {"pads": [2] * 4, "group": 3}),
    "transposed": ("ConvTranspose", (1, 72, 29, 38), (72, 40, 4, 4), {"pads": [1] * 4, "strides": [2, 2]}),
    "1-D, 11 taps": ("Conv", (1, 80, 2100), (96, 80, 11), {"pads": [5, 5]}),
    "1-D, 251 taps on sound": ("Conv", (1, 1, 30000), (64, 1, 251), {"strides": [5]}),
    "3-D": ("Conv", (1, 16, 13, 30, 26), (24, 16, 3, 3, 3), {"pads": [1] * 6}),
    "max pool": ("MaxPool", (1, 72, 90, 110), None, {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}),
    "average pool": ("AveragePool", (1, 72, 45, 55), None, {"kernel_shape": [3, 3], "pads": [1] * 4}),
}


def model_of(operator, shape, weight_shape, attributes):
    rng = np.random.default_rng(0)
    weights = [numpy_helper.from_array(rng.standard_normal(weight_shape, np.float32), "w")] if weight_shape else []
    node = helper.make_node(operator, ["x", *[weight.name for weight in weights]], ["y"], **attributes)
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, shape[1], *[None] * (len(shape) - 2)])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph = helper.make_graph([node], "layer", [x], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)


def main():
    leads, rows = {}, []
    for name, (operator, shape, weight_shape, attributes) in LAYERS.items():
        model = model_of(operator, shape, weight_shape, attributes)
        x, rt = np.random.default_rng(1).standard_normal(shape, np.float32), xrt.Runtime(xrt.load_onnx(model))
        ours, y = seconds(lambda rt=rt, x=x: rt(x), 0.2), rt(x)
        session = ort.InferenceSession(model.SerializeToString())
        theirs = seconds(lambda session=session, x=x: session.run(None, {"x": x}), 0.2)
        np.testing.assert_allclose(y, session.run(None, {"x": x})[0], 1e-3, 1e-3)
        del session  # whose threads would go on spinning
        pixels = x if operator == "ConvTranspose" else y
        rate = 2 * pixels[:, 0].size * math.prod(weight_shape) / ours / 1e9 if weight_shape else None
        leads[name] = theirs / ours
        rows.append((name, ours * 1e6, rate, f"{leads[name]:.2f}x"))
    table(["Layer", "Time, us", "GFLOP/s", "Lead over ONNX Runtime"], rows)
    summarise("Lead over ONNX Runtime", leads)


if __name__ == "__main__":
    main()
