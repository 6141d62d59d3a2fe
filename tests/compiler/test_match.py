"""Spelled-out composites: where they are recognised, where they must not be, and that the numbers hold."""

import math

import numpy as np
import pytest

import xruntime as xrt
from xruntime.compiler.match import match
from xruntime.graph.definition import Replay
from xruntime.graph.value import in_order
from xruntime.primitives.attention import Attention
from xruntime.primitives.views import Broadcast, Reshape

SLOPE = math.sqrt(2 / math.pi)
SPECIALS = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e30, -1e30, 30.0, -30.0]


def floats(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def graph_of(function, arrays):
    g = xrt.Subgraph()
    results = function(*[g.input(f"x{i}", a.shape, a.dtype) for i, a in enumerate(arrays)])
    for result in results if isinstance(results, tuple) else [results]:
        g.mark_output(result)
    return g


def matched(function, *arrays):
    """The values that are left after matching."""
    definition = graph_of(function, arrays).freeze()
    replay = Replay(definition, [a.shape for a in arrays])
    replay.run()
    return in_order(match([replay.bind(slot) for slot in definition.outputs.values()]))


def names(function, *arrays):
    return [getattr(value, "functor", type(value).__name__) for value in matched(function, *arrays)]


def check_numbers(function, *arrays):
    """Against the function on plain arrays in float64, NaN and infinity included."""
    with np.errstate(all="ignore"):
        expected = function(*[a.astype(np.float64) if a.dtype.kind == "f" else a for a in arrays])
    for backend in xrt.backends():
        result = xrt.Runtime(graph_of(function, arrays), backend=backend)(*arrays)
        pairs = zip(result, expected, strict=True) if isinstance(result, tuple) else [(result, expected)]
        for ours, theirs in pairs:
            np.testing.assert_allclose(ours, theirs, rtol=2e-6, atol=2e-6, err_msg=backend)


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_softmax(axis):
    x = floats(4, 5, 9) * 5
    x[0, 0, 0], x[1, 1, 1], x[2, 2, 2], x[3, 3] = np.nan, np.inf, -np.inf, -np.inf
    assert names(lambda x: softmax(x, axis), x) == ["Input", "Softmax"]
    check_numbers(lambda x: softmax(x, axis), x)


def shares_its_powers(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True), powers


@pytest.mark.parametrize(
    "function",
    [
        shares_its_powers,
        lambda x: (p := np.exp(x - x.max(0, keepdims=True))) / p.sum(1, keepdims=True),
        lambda x: (p := np.exp(x - x.min(1, keepdims=True))) / p.sum(1, keepdims=True),
        lambda x: (p := np.exp(x - x.max(1))) / p.sum(1),
        lambda x: (p := np.exp(x - (2 * x).max(1, keepdims=True))) / p.sum(1, keepdims=True),
        lambda x: (p := np.exp(x)) / p.sum(1, keepdims=True),
    ],
)
def test_not_softmax(function):
    assert "Softmax" not in names(function, floats(4, 4))


ACTIVATIONS = [
    ("gelu", lambda x: x * (xrt.erf(x / math.sqrt(2)) + 1) * 0.5),
    ("gelu", lambda x: 0.5 * x * (1 + xrt.erf(x * math.sqrt(0.5)))),
    ("gelu", lambda x: x * ((1 + xrt.erf(x / math.sqrt(2))) / 2)),
    ("gelu", lambda x: x * (0.5 + 0.5 * xrt.erf(x / math.sqrt(2)))),
    ("gelu_tanh", lambda x: x * 0.5 * (1 + np.tanh(SLOPE * (x + 0.044715 * x * x * x)))),
    ("gelu_tanh", lambda x: 0.5 * x * (1 + np.tanh(SLOPE * (x + 0.044715 * x**3)))),
    ("gelu_tanh", lambda x: 0.5 * x * (1 + np.tanh(x * SLOPE * (1 + 0.044715 * x * x)))),
    ("gelu_tanh", lambda x: x * (0.5 * (np.tanh((x**2 * (SLOPE * 0.044715) + SLOPE) * x) + 1))),
    ("silu", lambda x: x * xrt.sigmoid(x)),
    ("silu", lambda x: xrt.sigmoid(x) * x),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("name", "function"), ACTIVATIONS)
def test_activations(name, function, dtype):
    x = np.concatenate([floats(200) * 4, SPECIALS]).astype(dtype)
    assert names(function, x) == ["Input", name]
    assert names(lambda x: function(x * 3) + x, x)[-3:] == ["multiply", name, "add"]
    assert names(lambda x: function(function(x)), x) == ["Input", name, name]
    check_numbers(function, x)


def test_constants_must_be_right_to_the_dtypes_precision():
    def gelu(slope):
        return lambda h: h * 0.5 * (1 + np.tanh(slope * (h + 0.044715 * h * h * h)))

    assert "gelu_tanh" in names(gelu(0.7978845608), floats(3))
    assert "gelu_tanh" not in names(gelu(0.7978845608), floats(3, dtype=np.float64))
    assert "gelu_tanh" not in names(gelu(0.7979), floats(3))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: 0.5 * y * (1 + xrt.erf(x / math.sqrt(2))),
        lambda x, y: 0.5 * x * (1 + xrt.erf(x / 1.41421)),
        lambda x, y: 0.5 * x * (1 - xrt.erf(x / math.sqrt(2))),
        lambda x, y: 0.5 * x * (2 + xrt.erf(x / math.sqrt(2))),
        lambda x, y: 0.5 * (2 * x - x) * (1 + xrt.erf(x / math.sqrt(2))),
        lambda x, y: 0.5 * x * (1 + np.tanh(SLOPE * (x + 0.044715 * x * x * y))),
        lambda x, y: (0.5 * x * (1 + (gate := xrt.erf(x / math.sqrt(2)))), gate),
        lambda x, y: (half := 0.5 * x) * (1 + xrt.erf(x / math.sqrt(2))) + np.sin(half),
        lambda x, y: y * xrt.sigmoid(x),
        lambda x, y: (x * (gate := xrt.sigmoid(x)), gate),
    ],
)
def test_not_an_activation(function):
    assert not {"gelu", "gelu_tanh", "silu"} & set(names(function, floats(5), floats(5)))


def through_reshapes(k):
    batch, heads, tokens, depth = k.shape
    return k.reshape(batch * heads, tokens, depth).mT.reshape(batch, heads, depth, tokens)


def repeated(x):
    batch, heads, tokens, depth = x.shape
    return np.broadcast_to(x[:, :, None], (batch, heads, 2, tokens, depth)).reshape(batch, heads * 2, tokens, depth)


def zero_nan(weights):
    return np.where(np.isnan(weights), 0, weights)


ATTENTIONS = {
    "plain": lambda q, k, v, b: softmax(q @ k.mT) @ v,
    "divided": lambda q, k, v, b: xrt.softmax(q @ k.mT / 3 + b) @ v,
    "bias first": lambda q, k, v, b: softmax(b + 0.3 * (q @ k.mT)) @ v,
    "two biases": lambda q, k, v, b: softmax(q @ k.mT + b + q[..., :1]) @ v,
    "scaled apart": lambda q, k, v, b: softmax((q * 0.5) @ (k.mT * 0.5) + b) @ v,
    "reshapes": lambda q, k, v, b: softmax((q * 0.5) @ (through_reshapes(k) * 0.5) + b) @ v,
    "nan as zero": lambda q, k, v, b: zero_nan(softmax(q @ k.mT * 0.3 + b)) @ v,
    "scale is data": lambda q, k, v, b: softmax(q @ k.mT / (2 + abs(q).max()) + b) @ v,
    "repeated heads": lambda q, k, v, b: softmax(q @ through_reshapes(repeated(k[:, :2])) + b) @ repeated(v[:, :2]),
    "bias by head": lambda q, k, v, b: softmax(q @ repeated(k[:, :2]).mT + q[..., :7]) @ repeated(v[:, :2]),
    "one shared head": lambda q, k, v, b: softmax(q @ k[:, :1].mT + b) @ v[:, :1],
    "matrices": lambda q, k, v, b: softmax(q[0, 0] @ k[0, 0].T) @ v[0, 0],
}


def attention_operands():
    bias = floats(3, 1, 5, 7)
    bias[0, 0, 0], bias[1, 0, 1], bias[2, 0, :, :3] = -np.inf, np.finfo(np.float32).min, -np.inf
    return floats(3, 4, 5, 8), floats(3, 4, 7, 8) / 2, floats(3, 4, 7, 6), bias


@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention(name):
    found = names(ATTENTIONS[name], *attention_operands())
    assert found.count("Attention") == 1
    assert not {"MatMul", "Softmax", "exp", "multiply", "where"} & set(found)
    check_numbers(ATTENTIONS[name], *attention_operands())


@pytest.mark.parametrize("name", ["divided", "nan as zero"])
@pytest.mark.parametrize("operand", range(4))
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_attention_with_a_special_value(name, operand, special):
    operands = attention_operands()
    operands[operand][2, 0, 1, 2] = special
    check_numbers(ATTENTIONS[name], *operands)


REPLACED = {
    "kept": lambda s, b: np.where(b > 0, s, -np.inf),
    "filled": lambda s, b: np.where(b < 0, -2, s * 3),
    "then added": lambda s, b: np.where(b[:1] > 0, s / 3, np.finfo("f4").min) + b,
    "twice": lambda s, b: np.where(b > 1, b, np.where(b[..., :1] > -1, s + b, -1e4)),
}


@pytest.mark.parametrize("name", REPLACED)
@pytest.mark.parametrize("special", [0, np.nan, np.inf])
def test_attention_whose_mask_replaces_scores(name, special):
    operands = attention_operands()
    operands[1][:, 0, 1, 2] = special

    def function(q, k, v, b):
        return softmax(REPLACED[name](q @ k.mT, b)) @ v

    assert not {"MatMul", "Softmax"} & set(names(function, *operands))
    check_numbers(function, *operands)


def test_a_factor_that_prevents_overflow_stays_on_its_operand():
    q, k, v, _ = attention_operands()
    check_numbers(lambda q, k, v: softmax((q * 2.0**-64) @ (k.mT * 2.0**-62) / 4) @ v, q * 2.0**64, k * 2.0**64, v)


# The sizes of q and k, two numbers, and the scores as a function of q, k.mT and those numbers.
EXTREME_SCALES = {
    "tiny temperature": (1e10, 1e-10, 1e-30, 1, lambda q, k, s, t: q @ k / s),
    "huge factor": (1e30, 1e-37, 1e10, 1, lambda q, k, s, t: q @ k * s),
    "tiny factor": (1e-10, 1e37, 1e-27, 1, lambda q, k, s, t: q @ k * s),
    "reciprocal overflows": (2.0**-60, 2.0**-60, 2.0**-130, 1, lambda q, k, s, t: q @ k / s),
    "product overflows": (1e-15, 1e-15, 1e20, 1e20, lambda q, k, s, t: q @ k * s * t),
    "quotient underflows": (1e18, 1e18, 1e-30, 1e30, lambda q, k, s, t: q @ k * s / t),
    "factor on k": (2e37, 1e-37, 32, 1, lambda q, k, s, t: q @ (k * s)),
    "factors on all": (2e37, 1e-37, 1 / 32, 1024, lambda q, k, s, t: (q * s) @ (k / s) * t),
}


@pytest.mark.parametrize("is_data", [False, True])
@pytest.mark.parametrize("name", EXTREME_SCALES)
def test_extreme_scales_stay_in_range(name, is_data):
    q_size, k_size, *numbers, scores = EXTREME_SCALES[name]
    q, k, v, _ = attention_operands()
    numbers = [np.array(number, np.float32) for number in numbers]
    arrays = [q * np.float32(q_size), k * np.float32(k_size), v, *(numbers if is_data else [])]

    def function(q, k, v, s=numbers[0], t=numbers[1]):
        return softmax(scores(q, k.mT, s, t)) @ v

    assert np.isfinite(function(*arrays)).all()
    assert "Attention" in names(function, *arrays)
    check_numbers(function, *arrays)


def test_terms_that_cancel_are_not_enlarged():
    q, k, v = np.full((3, 2), 2.0**65, np.float32), np.float32([[1, -1], [-1, 1]]) * 2.0**65, floats(2, 3)
    check_numbers(lambda q, k, v: softmax((q / 64) @ k.mT * 64) @ v, q, k, v)


def test_a_divisor_whose_reciprocal_overflows_in_float64():
    q, k, v, _ = (x.astype(np.float64) for x in attention_operands())
    check_numbers(lambda q, k, v, s: softmax(q @ k.mT / s) @ v, q * 1e-150, k * 1e-150, v, np.array(1e-310))


def test_keys_are_read_where_they_lie():
    assert names(ATTENTIONS["reshapes"], *attention_operands())[:3] == ["Input"] * 3


def test_repeated_heads_stay_views():
    (fused,) = [v for v in matched(ATTENTIONS["repeated heads"], *attention_operands()) if isinstance(v, Attention)]
    for operand in fused.operands[1:3]:
        assert isinstance(operand, Broadcast)
        assert isinstance(operand.operands[0], Reshape)


@pytest.mark.parametrize(
    "function",
    [
        lambda q, k, v, b: ((weights := softmax(q @ k.mT)) @ v, weights),
        lambda q, k, v, b: (softmax((scores := q @ k.mT) / 3) @ v, scores),
        lambda q, k, v, b: (softmax(biased := q @ k.mT + b) @ v, biased),
        lambda q, k, v, b: softmax(q @ k.mT, -2) @ v,
        lambda q, k, v, b: softmax(q @ k.mT * q[..., :1]) @ v,
        lambda q, k, v, b: softmax(np.where((scores := q @ k.mT) > 0, scores, -9)) @ v,
        lambda q, k, v, b: np.where(np.isnan(weights := softmax(q @ k.mT + b)), 1, weights) @ v,
        lambda q, k, v, b: softmax(q[:1] @ k[:1].mT + b) @ v,
    ],
)
def test_not_attention(function):
    assert "Attention" not in names(function, *attention_operands())
    check_numbers(function, *attention_operands())


def test_a_deep_graph():
    def deep(x):
        for _ in range(2000):
            x = softmax(x) * 0.5
        return x

    assert names(deep, floats(2, 3)).count("Softmax") == 2000


def test_a_replacement_keeps_the_place_of_its_origin():
    assert matched(softmax, floats(2, 3))[-1].origin.where.startswith(__file__)


@pytest.mark.parametrize(("depth", "is_fused"), [(4096, True), (4097, False)])
def test_attention_is_fused_up_to_a_depth(depth, is_fused):
    x = np.ones((3, depth), np.float32)
    assert ("Attention" in names(lambda q, k, v: xrt.softmax(q @ k.mT) @ v, x, x, x)) == is_fused


@pytest.mark.parametrize("norm", [xrt.rms_norm, xrt.layer_norm])
def test_a_norm_is_found_when_a_constant_gain_fixes_the_length_of_its_rows(norm):
    x, gain = floats(50, 768), floats(768)
    compiled = xrt.compile(lambda x, gain: norm(x, gain), strict=True)
    np.testing.assert_array_equal(compiled(x, xrt.constant(gain)), compiled(x, gain))
