"""Opsets 7 to 10, and the operators that the standard has dropped, beside ONNX Runtime."""

import numpy as np
import pytest

from .nodes import agree, normal

X = normal(0, 2, 3, 5, 6)


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("Affine", {"alpha": 2.0, "beta": 0.5}),
        ("Scale", {"scale": 3.0}),
        ("ImageScaler", {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}),
        ("ScaledTanh", {"alpha": 2.0, "beta": 0.5}),
        ("ParametricSoftplus", {"alpha": 2.0, "beta": 0.5}),
        ("Crop", {"border": [1, 0, 2, 1]}),
        ("Crop", {"border": [1, 2, 0, 0], "scale": [2, 4]}),
        ("Upsample", {"scales": [1.0, 1.0, 2.0, 1.5], "mode": "linear"}),
        ("MaxPool", {"kernel_shape": [2, 3], "pads": [1, 1, 0, 0]}),
        ("Softmax", {"axis": 2}),
        ("Flatten", {"axis": 0}),
        ("ArgMax", {"axis": 1}),
    ],
)
def test_opset_7(op_type, attributes):
    agree(op_type, {"x": X}, opset=7, **attributes)


def test_dynamic_slice():
    agree(
        "DynamicSlice",
        {"x": X, "starts": np.array([1, -4]), "ends": np.array([9, -1]), "axes": np.array([1, 3])},
        opset=9,
    )


@pytest.mark.parametrize("stored", [(), ("gain", "bias", "mean", "variance")])
def test_a_batch_norm_with_parameters_for_each_pixel(stored):
    parameters = {name: abs(normal(seed, 3, 5, 6)) for seed, name in enumerate(("gain", "bias", "mean", "variance"))}
    agree("BatchNormalization", {"x": X} | parameters, stored=stored, opset=7, spatial=0)
