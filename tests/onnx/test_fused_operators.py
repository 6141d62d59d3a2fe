"""The operators that ONNX Runtime's optimiser and model builder write, beside ONNX Runtime."""

import numpy as np
import pytest

from .nodes import agree, normal

X = normal(0, 2, 5, 32)


@pytest.mark.parametrize("skip", [(2, 5, 32), (1, 5, 32), (5, 32)])
@pytest.mark.parametrize("bias", [None, normal(1, 32)])
def test_skip_norms(skip, bias):
    arrays = {"x": X, "skip": normal(2, *skip), "gain": normal(3, 32)}
    agree(".SkipLayerNormalization", arrays | {"shift": normal(4, 32), "bias": bias}, 4, epsilon=0.1)
    agree(".SkipSimplifiedLayerNormalization", arrays | {"bias": bias}, 4, epsilon=0.1)


def test_a_float16_skip_norm_keeps_float32_statistics():
    arrays = {"x": np.float16(X), "skip": np.float16(X[::-1]), "gain": np.ones(32, np.float16)}
    agree(".SkipLayerNormalization", arrays, 4, atol=4e-3)


@pytest.mark.parametrize("axis", [-1, 1])
def test_norms_from_before_the_standard_had_them(axis):
    arrays = {"x": X, "gain": normal(1, *X.shape[axis:])}
    agree("SimplifiedLayerNormalization", arrays, 2, opset=14, axis=axis)
    agree("LayerNormalization", arrays | {"bias": normal(2, *X.shape[axis:])}, opset=12, axis=axis)


@pytest.mark.parametrize("places", [np.array([3]), np.array([[4, 2, 0, 1, 9], [0, 1, 2, 3, 4]])])
@pytest.mark.parametrize(
    ("x", "pairs", "attributes"),
    [
        (X, 4, {}),
        (X, 4, {"interleaved": 1, "num_heads": 2, "rotary_embedding_dim": 8}),
        (normal(0, 2, 3, 5, 8), 4, {"scale": 2.0}),
    ],
)
def test_rotary_embedding(places, x, pairs, attributes):
    angles = normal(1, 10, pairs)
    agree(".RotaryEmbedding", {"x": x, "places": places, "cos": np.cos(angles), "sin": np.sin(angles)}, **attributes)
