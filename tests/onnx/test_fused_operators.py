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


def test_gelus():
    agree(".Gelu", {"x": X})
    agree(".QuickGelu", {"x": X})
    agree(".QuickGelu", {"x": X}, alpha=1.0)
    agree(".FastGelu", {"x": X})
    for op_type in (".BiasGelu", ".FastGelu"):
        agree(op_type, {"x": X, "bias": normal(1, 32)})


@pytest.mark.parametrize("flag", ["transA", "transB", "transBatchA", "transBatchB"])
def test_fused_matmul(flag):
    arrays = {"a": normal(0, 3, 3, 3, 3), "b": normal(1, 3, 3, 3, 3)}
    agree(".FusedMatMul", arrays, alpha=0.5, **{flag: 1})
    agree(".FusedMatMul", arrays, **{"transA": 1, "transBatchB": 1, flag: 1})


def test_merged_activations():
    arrays = {"a": X[0], "b": normal(1, 7, 32), "c": normal(2, 7)}
    agree(".FusedGemm", arrays, transB=1, activation="Relu")
    agree(".FusedGemm", arrays, transB=1, activation="HardSigmoid", activation_alpha=0.3, activation_beta=0.1)
    arrays = {"x": normal(0, 1, 3, 5, 5), "w": normal(1, 4, 3, 3, 3), "b": normal(2, 4), "z": normal(3, 1, 4, 5, 5)}
    for name, numbers in [("Tanh", None), ("Clip", [0.0, 6.0]), ("LeakyRelu", [0.2]), ("HardSigmoid", [0.3, 0.1])]:
        agree(".FusedConv", arrays, pads=[1] * 4, activation=name, activation_params=numbers)


def test_embed_layer_normalization():
    ids, ones = np.int32([[3, 1, 4], [1, 5, 9]]), np.int32([[1, 1, 1], [1, 1, 0]])
    arrays = {"ids": ids, "segment_ids": ids % 2, "words": normal(0, 10, 32), "places": normal(1, 10, 32)}
    arrays |= {"segments": normal(2, 2, 32), "gain": normal(3, 32), "shift": normal(4, 32), "mask": ones}
    tables = "words", "places", "segments", "gain", "shift"
    agree(".EmbedLayerNormalization", arrays, 3, tables)
    agree(
        ".EmbedLayerNormalization",
        arrays | {"segment_ids": None, "segments": None, "mask": None, "at": ids[:1]},
        2,
        tables,
    )


MASKS = {
    "none": lambda keys: None,
    "lengths": lambda keys: np.int32([keys, 2]),
    "flags": lambda keys: np.int32(np.arange(keys) != [[1], [3]]),
    "flags for each query": lambda keys: np.int32(normal(0, 2, 5, keys) > -1) | (np.arange(keys) == 0),
}


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_multi_head_attention(mask, unidirectional):
    arrays = {"q": X, "k": normal(1, 2, 5, 32), "v": normal(2, 2, 5, 32), "bias": normal(3, 96)}
    arrays |= {"mask": MASKS[mask](8), "scores": normal(4, 1, 4, 5, 8)}
    arrays |= {"past_k": normal(5, 2, 4, 3, 8), "past_v": normal(6, 2, 4, 3, 8)}
    agree(".MultiHeadAttention", arrays, 3, num_heads=4, unidirectional=unidirectional, mask_filter_value=-3.0)


def test_cross_attention():
    arrays = {"q": X, "k": normal(1, 2, 7, 32), "v": normal(2, 2, 7, 16), "bias": normal(3, 80)}
    agree(".MultiHeadAttention", arrays, num_heads=4, scale=0.2)
    cached = {"q": X, "k": normal(1, 2, 4, 7, 8), "v": normal(2, 2, 4, 7, 8), "bias": normal(3, 96)}
    agree(".MultiHeadAttention", cached, num_heads=4)


@pytest.mark.parametrize("mask", [*[make(8) for make in MASKS.values()], np.int32([8, 7, 2, 0])])
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_attention_with_its_projection(mask, unidirectional):
    arrays = {"x": X, "w": normal(1, 32, 48) / 4, "bias": normal(2, 48), "mask": mask, "past": normal(3, 2, 2, 2, 3, 8)}
    agree(".Attention", arrays, 2, stored=("w", "bias"), num_heads=2, unidirectional=unidirectional)


def test_attention_with_narrower_values():
    arrays = {"x": X, "w": normal(1, 32, 40) / 4, "bias": normal(2, 40), "mask": None, "past": None}
    agree(".Attention", arrays | {"scores": normal(3, 2, 2, 5, 5)}, num_heads=2, qkv_hidden_sizes=[16, 16, 8])
