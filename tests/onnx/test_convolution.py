"""ONNX's convolutions and pools over changing sizes, and the batch norms that follow them."""

import numpy as np
import onnx
import pytest
from support import assert_close, assert_equal, whole_numbers

import xruntime as xrt

from .models import Pair, floats, parse, run, step_kinds

SIZES = [(2, 11, 14), (1, 12, 13), (3, 13, 18), (2, 16, 15)]
CONV = "Conv<group = 2>"
TRANSPOSED = "ConvTranspose<group = 2, strides = [2, 2]>"


def model_of(body, outputs="float[] y", **weights):
    model = parse(f"(float[n, 4, height, width] x) => ({outputs}) {{ {body} }}", 19)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def check_sizes(model):
    pair = Pair(model)
    for batch, height, width in SIZES:
        pair.check(x=floats(batch, 4, height, width))
    return pair.runtime


@pytest.mark.parametrize(
    "node",
    [
        'Conv<auto_pad = "SAME_UPPER", strides = [2, 3]>(x, w, b)',
        'Conv<auto_pad = "SAME_LOWER", strides = [3, 2]>(x, w)',
        'Conv<auto_pad = "VALID", dilations = [2, 1], kernel_shape = [3, 4]>(x, w)',
        "Conv<pads = [0, 1, 2, 3], strides = [2, 1]>(x, w, b)",
        'ConvTranspose<auto_pad = "SAME_UPPER", strides = [2, 3]>(x, w, b)',
        'ConvTranspose<auto_pad = "SAME_LOWER", strides = [2, 3], output_padding = [0, 2]>(x, w)',
        "ConvTranspose<pads = [0, 1, 2, 3], strides = [4, 2], dilations = [1, 2], group = 2>(x, w)",
        'MaxPool<kernel_shape = [3, 4], auto_pad = "SAME_LOWER", strides = [2, 3]>(x)',
        "MaxPool<kernel_shape = [2, 3], pads = [1, 0, 1, 2], strides = [3, 2], ceil_mode = 1>(x)",
        'MaxPool<kernel_shape = [2, 3], auto_pad = "VALID", strides = [3, 2], ceil_mode = 1>(x)',
        'AveragePool<kernel_shape = [3, 4], auto_pad = "SAME_UPPER", strides = [2, 3]>(x)',
        'AveragePool<kernel_shape = [3, 4], auto_pad = "SAME_LOWER", strides = [2, 3], count_include_pad = 1>(x)',
        "AveragePool<kernel_shape = [3, 2], pads = [1, 0, 0, 1], strides = [2, 3], dilations = [2, 2]>(x)",
        "AveragePool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1, count_include_pad = 1>(x)",
        "LpPool<kernel_shape = [3, 2], p = 3, pads = [1, 1, 0, 0], strides = [2, 2]>(x)",
        "GlobalLpPool<p = 3>(x)",
    ],
)
def test_one_plan_follows_each_calls_size(node, lowerings):
    check_sizes(model_of(f"y = {node}", w=floats(4, 4, 3, 4), b=floats(4)))
    assert len(lowerings) == 1


@pytest.mark.parametrize("auto_pad", ["NOTSET", "SAME_UPPER", "SAME_LOWER"])
def test_output_shape_decides_the_cropping(auto_pad):
    node = f'y = ConvTranspose<strides = [2, 2], output_shape = [12, 10], auto_pad = "{auto_pad}">(x, w)'
    pair = Pair(model_of(node, w=floats(4, 2, 3, 4)))
    for height, width in [(6, 4), (6, 5)]:
        pair.check(x=floats(2, 4, height, width))


@pytest.mark.parametrize("storage_order", [0, 1])
def test_indices_are_of_the_first_maximum(storage_order):
    options = f"kernel_shape = [3, 2], pads = [1, 1, 1, 0], strides = [2, 3], storage_order = {storage_order}"
    pair = Pair(model_of(f"y, z = MaxPool<{options}, dilations = [1, 2], ceil_mode = 1>(x)", "float[] y, int64[] z"))
    for batch, height, width in SIZES:
        pair.check(x=np.minimum(whole_numbers((batch, 4, height, width)), 0))


def test_a_maximum_keeps_nan_and_finds_it():
    x = np.float32([[[-np.inf, 1, np.nan, np.nan, 2, 3, np.nan]]])
    y, z = run("y, z = MaxPool<kernel_shape = [2], strides = [2], pads = [1, 0]>(x)", x=x)
    assert_equal(y, np.float32([[[-np.inf, np.nan, np.nan, np.nan]]]))
    assert z.tolist() == [[[0, 2, 3, 6]]]


def test_a_pad_is_not_merged_into_a_pool():
    body = "t = Pad(x, pads)  y = MaxPool<kernel_shape = [2]>(t)  z = AveragePool<kernel_shape = [2]>(t)"
    y, z = run(body, stored=["pads"], x=np.float32([[[-2, -4]]]), pads=np.array([0, 0, 1, 0, 0, 1]))
    assert (y.tolist(), z.tolist()) == ([[[0, -2, 0]]], [[[-1, -3, -2]]])


def test_unpooling_puts_each_maximum_back():
    window = "<kernel_shape = [2, 2], strides = [2, 2]>"
    check_sizes(model_of(f"m, i = MaxPool{window}(x)  s = Shape(x)  y = MaxUnpool{window}(m, i, s)"))


@pytest.mark.parametrize("index", [-1, 4])
def test_unpooling_refuses_an_index_out_of_range(index):
    with pytest.raises(IndexError, match="MaxUnpool"):
        run("y = MaxUnpool<kernel_shape = [2], strides = [2]>(x, i)", x=floats(1, 1, 2), i=np.array([[[0, index]]]))


def test_col2im_follows_the_image_shape(lowerings):
    node = "Col2Im<strides = [2, 1], pads = [1, 0, 1, 2], dilations = [1, 2]>(x, image, block)"
    pair = Pair(
        parse(f"(float[n, 12, l] x, int64[2] image) => (float[] y) <int64[2] block = {{3, 2}}> {{ y = {node} }}")
    )
    for height, width in [(5, 4), (8, 7), (6, 9)]:
        pair.check(x=floats(2, 12, (height + 1) // 2 * width), image=np.array([height, width]))
    assert len(lowerings) == 1


def statistics(channels, dtype=np.float32):
    gain, bias, mean, deviation = floats(4, channels).astype(dtype)
    return {"gain": gain, "bias": bias, "mean": mean, "variance": deviation**2 + 1}


NORM = "BatchNormalization<epsilon = 0.25>(t, gain, bias, mean, variance)"


def op_types(model):
    return [node.name for node in xrt.load_onnx(model).freeze().nodes]


@pytest.mark.parametrize("inputs", ["x, w", "x, w, b"])
@pytest.mark.parametrize("convolution", [CONV, TRANSPOSED, "ConvTranspose"])
def test_a_batch_norm_is_folded_along_the_output_channels(convolution, inputs):
    """Inputs and outputs are as many, so that the wrong axis would fit too."""
    weights = {"w": floats(4, 2 if "group" in convolution else 4, 3, 3), "b": floats(4), **statistics(4)}
    model = model_of(f"t = {convolution}({inputs})  y = {NORM}", **weights)
    runtime = check_sizes(model)
    assert "BatchNormalization" not in op_types(model)
    alone, x = xrt.Runtime(xrt.load_onnx(model_of(f"y = {convolution}(x, w, b)", **weights))), floats(2, 4, 9, 9)
    assert step_kinds(runtime, x) == step_kinds(alone, x)


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        (f"t = {CONV}(x, w)  y = {NORM}", "float[] y, float[] t"),
        (f"t = {CONV}(x, w)  u = {NORM}  y = Add(t, u)", "float[] y"),
        (f"k = ReduceMax(x)  v = Div(w, k)  t = {CONV}(x, v)  y = {NORM}", "float[] y"),
    ],
)
def test_a_batch_norm_stays_if_the_result_has_another_reader_or_the_weight_changes(body, outputs):
    model = model_of(body, outputs, w=floats(4, 2, 3, 3), **statistics(4))
    check_sizes(model)
    assert "BatchNormalization" in op_types(model)


def test_convolutions_that_share_a_weight_fold_their_own_norms():
    body = f"t = {CONV}(x, w)  u = {NORM}  v = {CONV}(x, w)  s = BatchNormalization(v, bias, gain, mean, variance)"
    check_sizes(model_of(f"{body}  y = Sub(u, s)", w=floats(4, 2, 3, 3), **statistics(4)))


def test_a_batch_norm_of_constants_is_one_multiply_and_one_add():
    x, given = floats(2, 70, 5), statistics(70)
    gain, bias, mean, variance = (array.astype(np.float64)[:, None] for array in given.values())
    factor = gain / np.sqrt(variance + 0.25)
    expected = x * np.float32(factor) + np.float32(bias - mean * factor)
    assert_equal(run(f"y = {NORM}", stored=given, t=x, **given), expected)


def test_float16_is_not_rounded_between_layers():
    given = {"w": np.full((1, 1, 2), 300, np.float16), **statistics(1, np.float16), "gain": np.float16([1])}
    body = f"t = Conv(x, w)  u = {NORM}  v = MaxPool<kernel_shape = [2]>(u)  d = Mul(w, w)  y = Div(v, d)"
    x = np.float16([[[300, 200, 400]]])
    wide = run(body, stored=given, **{name: np.float32(array) for name, array in (given | {"x": x}).items()})
    assert_close(run(body, stored=given, x=x, **given), np.float16(wide))


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("Conv<dilations = [4, 1]>(x, w)", "window of 9 does not fit"),
        ("Conv<group = 2>(x, w)", "4 channels"),
        ("Conv<kernel_shape = [3, 2]>(x, w)", "kernel_shape"),
        ("Conv<pads = [1, 1]>(x, w)", "4 entries"),
        ("Conv<strides = [0, 1]>(x, w)", "at least 1"),
        ("ConvTranspose<pads = [5, 0, 5, 0]>(x, w)", "would have size -1"),
        ("ConvTranspose<output_shape = [9]>(x, w)", "output_shape"),
        ("MaxPool<kernel_shape = [2]>(x)", "2 entries"),
        ("AveragePool<kernel_shape = [2, 2], pads = [0, 0, 0, -1]>(x)", "negative"),
        ("LpPool<kernel_shape = [2, 2], p = 0>(x)", "at least 1"),
    ],
)
def test_a_bad_layer_names_its_node_and_shapes(node, message):
    with pytest.raises(xrt.ShapeError, match=rf"\(1, 4, 7, 8\).*node 'layer'.*{message}"):
        run(f"[layer] y = {node}", x=floats(1, 4, 7, 8), w=floats(4, 4, 3, 3))
