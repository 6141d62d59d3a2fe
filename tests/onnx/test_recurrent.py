"""RNN, GRU and LSTM, beside ONNX Runtime."""

import numpy as np
import onnx
import pytest

import xruntime as xrt
from xruntime.onnx.operators.recurrent import ACTIVATIONS

from .models import Pair, floats, parse, step_kinds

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
        onnx.numpy_helper.from_array(floats(*shape) / max(2, size**0.5), name) for name, shape in weights.items()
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


def sequences(steps, batch, size, states):
    lengths = np.random.default_rng(batch).integers(steps // 2, steps + 1, batch, np.int32)
    firsts = {name: floats(2, batch, size) + shift for shift, name in enumerate(states)}
    return {"x": floats(steps, batch, 3), "lengths": lengths, **firsts}


@pytest.mark.parametrize(("kind", "size"), [("LSTM", 40), ("LSTM", 256), ("GRU", 100), ("GRU", 390), ("RNN", 600)])
def test_bits_depend_on_neither_threads_nor_batch(kind, size, backend):
    """Threads share the sequences of small layers, and the units of large ones."""
    model, _, states = layer(kind, 'direction="bidirectional"', full=True, size=size)
    feed = sequences(4, 101 if size < 200 else 7, size, states)
    whole = Pair(model, backend=backend, threads=1).check(**feed)
    for threads in [] if backend == "reference" else [1, 2, 5]:
        run = xrt.Runtime(model, backend=backend, threads=threads)
        for rows in np.s_[:, 2:3, 1:4]:
            part = run(**{name: x[rows] if x.ndim == 1 else x[:, rows] for name, x in feed.items()})
            for found, wanted in zip(part, whole, strict=True):
                np.testing.assert_array_equal(found, wanted[..., rows, :])


@pytest.mark.parametrize("size", [70, 192])
def test_weights_that_fit_16_bits(size, backend):
    model, _, states = layer("GRU", 'direction="bidirectional"', full=True, size=size)
    for weight in model.graph.initializer:
        weight.raw_data = onnx.numpy_helper.to_array(weight).astype(np.float16).astype(np.float32).tobytes()
    for batch in (1, 9):
        Pair(model, backend=backend, threads=2).check(**sequences(3, batch, size, states))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_each_activation_is_as_in_the_reference(name):
    model, x = layer("RNN", f'activations=["{name}"]', full=False)[0], floats(3, 2, 3)
    for ours, exact in zip(xrt.Runtime(model)(x), xrt.Runtime(model, backend="reference")(x), strict=True):
        np.testing.assert_allclose(ours, exact, rtol=0, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("batch", [0, 1, 3])
def test_weights_that_are_inputs_and_arrays_with_gaps(dtype, batch):
    model, _, states = layer("LSTM", 'direction="bidirectional"', full=True, size=70)
    feed = sequences(3, batch, 70, states)
    expected = xrt.Runtime(model, backend="reference")(**feed)
    for weight in model.graph.initializer:
        feed[weight.name] = onnx.numpy_helper.to_array(weight)
        model.graph.input.append(onnx.helper.make_tensor_value_info(weight.name, 1, [None] * len(weight.dims)))
    model.graph.ClearField("initializer")
    for port in (*model.graph.input, *model.graph.output):
        if port.name != "lengths":
            port.type.tensor_type.elem_type = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    feed |= {name: np.asfortranarray(x, dtype) for name, x in feed.items() if name != "lengths"}
    out = [np.empty(y.shape, dtype, order="F") for y in expected]
    for found, wanted in zip(xrt.Runtime(model)(**feed, out=out), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-5)


def test_a_layer_is_two_steps_of_one_plan_that_can_be_cached(tmp_path, lowerings):
    onnx.save(layer("GRU", 'direction="bidirectional"', full=False)[0], path := tmp_path / "gru.onnx")
    x = floats(4, 2, 3)
    assert step_kinds(xrt.Runtime(path), x) == ["matmul", "recurrence"]
    first, _ = xrt.Runtime(path, cache=tmp_path / "cache")(x)
    lowerings.clear()
    np.testing.assert_array_equal(xrt.Runtime(path, cache=tmp_path / "cache")(x)[0], first)
    assert not lowerings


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


@pytest.mark.parametrize("kind", GATES)
def test_a_small_layer_whose_input_is_a_constant(kind):
    model, _, _ = layer(kind, 'direction="reverse"', full=False, width=2, size=2)
    del model.graph.input[:]
    model.graph.initializer.append(onnx.numpy_helper.from_array(floats(3, 1, 2), "x"))
    Pair(model).check()
