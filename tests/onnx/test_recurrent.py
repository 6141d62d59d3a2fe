"""RNN, GRU and LSTM, beside ONNX Runtime."""

import numpy as np
import onnx
import pytest

import xruntime as xrt

from .models import Pair, floats, parse

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def layer(kind, attributes, *, full, width=3, size=5):
    """With `full`, it has every optional input."""
    ways, states = 1 + ("bidirectional" in attributes), "hc" if kind == "LSTM" else "h"
    weights = {"W": (ways, GATES[kind] * size, width), "R": (ways, GATES[kind] * size, size)}
    inputs, given = f"float[t, b, {width}] x", "x, W, R"
    if full:
        weights |= {"B": (ways, 2 * GATES[kind] * size)} | ({"P": (ways, 3 * size)} if kind == "LSTM" else {})
        inputs += ", int32[b] lengths" + "".join(f", float[{ways}, b, {size}] {name}" for name in states)
        given += f", B, lengths, {', '.join(states)}{', P' * (kind == 'LSTM')}"
    lasts = [f"last_{name}" for name in states]
    outputs = ", ".join(["float[?, ?, ?, ?] y", *[f"float[?, ?, ?] {name}" for name in lasts]])
    model = parse(
        f"({inputs}) => ({outputs}) {{ y, {', '.join(lasts)} = {kind}<hidden_size={size}, {attributes}>({given}) }}"
    )
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(floats(*shape) / 2, name) for name, shape in weights.items()
    )
    return model, ways, states


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("RNN", 'direction="reverse"'),
        (
            "RNN",
            'direction="bidirectional", activations=["LeakyRelu", "ScaledTanh"], '
            "activation_alpha=[0.2, 0.5], activation_beta=[1.5]",
        ),
        ("GRU", 'direction="bidirectional"'),
        ("GRU", 'direction="bidirectional", linear_before_reset=1, clip=0.7'),
        ("LSTM", 'direction="bidirectional"'),
        (
            "LSTM",
            'input_forget=1, clip=0.7, activations=["HardSigmoid", "Softsign", "Tanh"], '
            "activation_alpha=[0.3], activation_beta=[0.4]",
        ),
    ],
)
def test_rows_of_different_lengths(kind, attributes, full):
    model, ways, states = layer(kind, attributes, full=full)
    pair = Pair(model)
    for steps, lengths in [(4, [4, 2, 0, 1]), (1, [1]), (9, [3, 7])]:
        feed = {name: floats(ways, len(lengths), 5) + shift for shift, name in enumerate(states)}
        feed |= {"lengths": np.int32(lengths)}
        pair.check(x=floats(steps, len(lengths), 3), **(feed if full else {}))


def test_no_steps_and_what_is_refused():
    run = xrt.Runtime(xrt.load_onnx(layer("GRU", "layout=0", full=True)[0]))
    assert [y.shape for y in run(floats(0, 2, 3), [0, 0], floats(1, 2, 5))] == [(0, 1, 2, 5), (1, 2, 5)]
    with pytest.raises(ValueError, match="beyond the input"):
        run(floats(2, 2, 3), [3, 0], floats(1, 2, 5))
    with pytest.raises(xrt.ShapeError, match=r"sequence_lens has shape \(1,\), but \(2,\)"):
        run(floats(2, 2, 3), [1], floats(1, 2, 5))
    with pytest.raises(xrt.UnsupportedError, match="'Swish' in activations"):
        xrt.load_onnx(layer("RNN", 'activations=["Swish"]', full=False)[0])


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_quantised_lstm_is_as_close_to_the_original_as_onnx_runtimes(per_channel, tmp_path):
    from onnxruntime.quantization import quantize_dynamic

    model = layer("LSTM", 'direction="bidirectional"', full=False, width=16, size=8)[0]
    quantize_dynamic(model, tmp_path / "quantised.onnx", per_channel=per_channel)
    assert "DynamicQuantizeLSTM" in [node.op_type for node in onnx.load(tmp_path / "quantised.onnx").graph.node]
    pair, x = Pair(tmp_path / "quantised.onnx"), floats(6, 2, 16)
    exact = Pair(layer("LSTM", 'direction="bidirectional"', full=False, width=16, size=8)[0]).check(x=x)[0]
    ours, theirs = (np.linalg.norm(y[0] - exact) for y in (pair.runtime(x), pair.session.run(None, {"x": x})))
    assert ours <= theirs < 0.05 * np.linalg.norm(exact)
