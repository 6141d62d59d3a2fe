"""Convolution and its transpose, against PyTorch."""

import itertools

import numpy as np
import pytest
import torch
from support import assert_close, assert_equal, assert_same, build, check, formula, sample, whole_numbers
from torch.nn import functional

import xruntime as xrt
from xruntime.graph.definition import Replay
from xruntime.graph.value import in_order


def tensors(*arrays):
    return [None if x is None else torch.tensor(x.astype(np.float64)) for x in arrays]


def torch_conv(x, w, b=None, *, stride, padding, dilation, groups):
    if padding == "same":
        sizes = np.array(x.shape[2:])
        totals = (-(-sizes // stride) - 1) * stride + (np.array(w.shape[2:]) - 1) * dilation + 1 - sizes
        padding = [(total // 2, total - total // 2) for total in np.maximum(totals, 0)]
    padded = np.pad(x, [(0, 0), (0, 0), *padding])
    function = getattr(functional, f"conv{x.ndim - 2}d")
    return function(*tensors(padded, w, b), stride, 0, dilation, groups).numpy().astype(x.dtype)


def torch_conv_transpose(x, w, b=None, *, stride, padding, dilation, groups, output_padding):
    function = getattr(functional, f"conv_transpose{x.ndim - 2}d")
    y = function(*tensors(x, w, b), stride, 0, output_padding, groups, dilation).numpy().astype(x.dtype)
    kept = [slice(before, max(size - after, 0)) for size, (before, after) in zip(y.shape[2:], padding, strict=True)]
    if 0 in y[:, :, *kept].shape[2:]:
        raise ValueError("nothing is left")
    return y[:, :, *kept]


@pytest.mark.parametrize("seed", range(18))
@pytest.mark.parametrize("transposed", [False, True], ids=["conv", "conv_transpose"])
def test_random_layers_over_changing_sizes(seed, transposed):
    """Whole numbers make every order of summation exact, so the bits must be PyTorch's."""
    rng = np.random.default_rng([seed, transposed])
    spatial, dtype = 1 + seed % 3, rng.choice([np.float16, np.float32, np.float32, np.float64])
    groups, inputs, outputs = int(rng.choice([1, 1, 2, 5])), int(rng.choice([1, 2, 7])), int(rng.choice([1, 3, 17]))
    kernel, stride, dilation = (rng.integers(1, top - spatial, spatial).tolist() for top in (7, 6, 6))
    padding = "same" if seed % 4 == 0 and not transposed else rng.integers(0, 4, (spatial, 2)).tolist()
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    if transposed:
        options["output_padding"] = rng.integers(0, np.maximum(stride, dilation)).tolist()
    channels = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    weights = [whole_numbers((*channels, *kernel), dtype, seed), whole_numbers(groups * outputs, dtype)]
    weights = weights[: rng.integers(1, 3)]
    channels_last, is_computed = rng.random(2) < 0.4
    ours, theirs = (xrt.conv_transpose, torch_conv_transpose) if transposed else (xrt.conv, torch_conv)

    def layer(x, *computed):
        return ours(x, *(computed or weights), channels_last=channels_last, **options)

    def expected(x, *_):
        try:
            y = theirs(np.moveaxis(x, -1, 1) if channels_last else x, *weights, **options)
        except RuntimeError as error:
            raise ValueError(error) from None
        return np.moveaxis(y, 1, -1) if channels_last else y

    least = (np.array(kernel) - 1) * dilation + 7
    sizes = [least, least + rng.integers(1, 6, spatial), rng.integers(1, least), least + 1]
    images = [
        whole_numbers((n, *size, groups * inputs) if channels_last else (n, groups * inputs, *size), dtype, seed)
        for n, size in zip([2, 1, 3, 0], sizes, strict=True)
    ]
    check(layer, *[[x, *weights] if is_computed else x for x in images], expected=expected, compare=assert_equal)
    assert_equal(layer(images[1]), expected(images[1]))


@pytest.mark.parametrize(("multiplier", "dilation"), [(1, 2), (2, 1), (2, 3)])
def test_depthwise_with_dilation_or_several_outputs_a_channel(multiplier, dilation):
    w = whole_numbers((19 * multiplier, 1, 3, 3))
    options = {"stride": 1, "padding": [(dilation, dilation)] * 2, "dilation": dilation, "groups": 19}
    images = whole_numbers((2, 19, 9, 14)), whole_numbers((1, 19, 2, 1))
    check(
        lambda x: xrt.conv(x, w, **options),
        *images,
        expected=lambda x: torch_conv(x, w, **options),
        compare=assert_equal,
    )


@pytest.mark.parametrize(("kernel", "stride"), [(3, 2), (4, 2), (2, 3), (5, 1), (6, 3)])
def test_same_padding_transposes(kernel, stride):
    """<conv(x), y> is <x, conv_transpose(y)>."""
    w, y, x = whole_numbers((2, 3, kernel)), whole_numbers((1, 2, 7), seed=1), whole_numbers((1, 3, 7 * stride), seed=2)
    forward, backward = (f(a, w, stride=stride, padding="same") for f, a in [(xrt.conv, x), (xrt.conv_transpose, y)])
    assert backward.shape == x.shape
    assert (forward * y).sum() == (x * backward).sum() != 0


@pytest.mark.parametrize(
    "layer",
    [
        lambda x, w: xrt.conv(x, w, stride=2, padding="same"),
        lambda x, w: xrt.conv(x, w, stride=(3, 1), padding=1, dilation=2),
        lambda x, w: xrt.conv_transpose(x, w, stride=2, padding=1, output_padding=1),
        lambda x, w: xrt.conv_transpose(x, w, stride=(4, 3), padding="same"),
    ],
)
def test_one_plan_serves_every_size(layer, lowerings):
    w = whole_numbers((4, 4, 3, 3))
    graph = xrt.Subgraph()
    graph.mark_output(layer(graph.input("x", ["n", 4, "height", "width"]), w))
    runtime, compiled = xrt.Runtime(graph), xrt.compile(layer, strict=True)
    for height, width in itertools.product(range(9, 13), range(14, 17)):
        x = whole_numbers((2 + height % 2, 4, height, width))
        assert_equal(runtime(x), layer(x, w))
        assert_equal(compiled(x, w), layer(x, w))
    assert len(lowerings) == 2


@pytest.mark.parametrize("layer", [xrt.conv, xrt.conv_transpose])
def test_the_kernel_size_may_change(layer):
    graph = xrt.Subgraph()
    graph.mark_output(layer(graph.input("x", ["n", "c", "t"]), graph.input("w", ["c", "c", "k"]), stride=3))
    runtime = xrt.Runtime(graph)
    for channels, kernel in [(2, 4), (3, 1), (4, 2), (2, 9)]:
        x, w = whole_numbers((2, channels, 11)), whole_numbers((channels, channels, kernel))
        assert_equal(runtime(x, w), getattr(functional, f"{layer.name}1d")(*tensors(x, w), stride=3).float().numpy())


@pytest.mark.parametrize("layer", [xrt.conv, xrt.conv_transpose])
@pytest.mark.parametrize("groups", [1, 2, 24])
def test_bits_depend_on_neither_batch_nor_threads(layer, groups, native_backend):
    x, w, b = sample((5, 24, 30, 27)), sample((24, 24 // groups, 3, 3)), sample(24)
    graph = build(lambda x: layer(x, w, b, stride=2, padding=1, groups=groups), x)
    one, many = (xrt.Runtime(graph, backend=native_backend, threads=threads) for threads in (1, 3))
    y = one(x)
    assert_same(many(x), y)
    assert_same(many(x[3:4]), y[3:4])


@pytest.mark.parametrize("layer", [xrt.conv, xrt.conv_transpose])
def test_an_input_without_a_batch_axis(layer):
    x, w = whole_numbers((3, 6, 7)), whole_numbers((3, 3, 2, 3))
    y = getattr(functional, f"{layer.name}2d")(*tensors(x, w), padding=1).float().numpy()
    check(lambda x: layer(x, w, padding=1), x, expected=lambda x: y, compare=assert_equal)
    assert_equal(layer(x.transpose(1, 2, 0), w, padding=1, channels_last=True), y.transpose(1, 2, 0))


def test_dtypes_promote_and_float16_rounds_once():
    x, w = np.full((1, 2, 3), 200, np.uint8), np.full((1, 2, 3), 100, np.float32)
    assert_equal(xrt.conv(x, w), np.float32([[[120_000]]]))
    assert_equal(xrt.conv(x, w.astype(np.int8)), np.float64([[[120_000]]]))
    halves = [np.float16(a) for a in (x, w, [-60_000])]
    check(xrt.conv, halves, expected=lambda *_: np.float16([[[60_000]]]))


def test_a_nan_reaches_only_the_windows_that_hold_it():
    x, w = sample((1, 16, 12, 12)), sample((16, 16, 3, 3)) / 12
    x[0, 5, 4, 7] = np.nan
    options = {"stride": 1, "padding": [(1, 1)] * 2, "dilation": 1, "groups": 1}
    touched = np.isnan(torch_conv(x, w, **options))
    assert touched.sum() == 16 * 9
    check(lambda x: xrt.isnan(xrt.conv(x, w, **options)), x, expected=lambda x: touched)


def test_random_floats_are_close():
    x, w = sample((2, 8, 11, 9)), sample((6, 4, 3, 2), seed=1) / 5
    options = {"stride": 2, "padding": "same", "dilation": 1, "groups": 2}
    check(lambda x: xrt.conv(x, w, **options), x, expected=lambda x: torch_conv(x, w, **options), compare=assert_close)


@pytest.mark.parametrize(
    ("shape", "message"), [((1, 3, 8, 2), "window of 5 does not fit spatial axis 1"), ((1, 4, 8, 8), "4 channels")]
)
def test_a_bad_call_names_the_node_and_its_shapes(shape, message):
    graph = xrt.Subgraph()
    graph.mark_output(xrt.conv(graph.input("image", [1, 3, 8, 8]), sample((2, 3, 5, 5)), padding=1))
    runtime = xrt.Runtime(graph)
    runtime(sample((1, 3, 8, 8)))
    with pytest.raises(xrt.ShapeError, match=rf"conv\(.*image.*{shape}.*\(2, 3, 5, 5\).*test_convolution.*{message}"):
        runtime(sample(shape))


@pytest.mark.parametrize("layer", [xrt.conv, xrt.conv_transpose])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stride": 0}, "stride must be at least 1"),
        ({"dilation": (1, 1, 1)}, "each of 2 spatial axes"),
        ({"padding": -1}, "negative"),
        ({"padding": (1, 1, 1, 1)}, "a number or a pair"),
        ({"padding": "full"}, "'full'"),
        ({"groups": 3}, "3 groups do not divide"),
        ({"groups": 0}, "at least 1"),
        ({"bias": np.ones(1)}, "bias has shape"),
        ({"weight": np.ones((4, 4))}, "1 to 3 spatial axes"),
        ({"weight": np.ones((4, 4, 3))}, "rank 4 does not fit"),
        ({"weight": np.ones((4, 4, 0, 3))}, "kernel must be at least 1"),
    ],
)
def test_bad_options(layer, options, message):
    with pytest.raises(ValueError, match=message):
        layer(np.ones((1, 4, 8, 8)), **{"weight": np.ones((4, 4, 3, 3))} | options)


def test_output_padding_is_less_than_the_stride():
    with pytest.raises(xrt.ShapeError, match="output_padding 2"):
        xrt.conv_transpose(np.ones((1, 1, 4)), np.ones((1, 1, 3)), stride=2, output_padding=2)


def ops_needed(graph, x):
    replay = Replay(graph.freeze(), [x.shape])
    replay.run()
    values = in_order(map(replay.bind, replay.definition.outputs.values()))
    return {value.origin.name for value in values if value.origin}


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_border_of_zeros_becomes_the_convolutions_own_padding(channels_last):
    x, w, border = whole_numbers((2, 5, 5, 5)), whole_numbers((3, 5, 3, 3)), [(0, 1), (2, 1)]
    widths = [(0, 0), *border, (0, 0)] if channels_last else [(0, 0), (0, 0), *border]
    graph = build(lambda x: xrt.conv(np.pad(x, widths), w, stride=2, padding=1, channels_last=channels_last), x)
    expected = xrt.conv(x, w, stride=2, padding=[(1, 2), (3, 2)], channels_last=channels_last)
    assert_equal(xrt.Runtime(graph)(x), expected)
    assert ops_needed(graph, x) == {"conv"}


@pytest.mark.parametrize(
    "source",
    [
        "np.pad(x, [(0, 0), (0, 0), (1, 2)], constant_values=1)",
        "np.pad(x, [(0, 0), (0, 0), (1, 2)], 'edge')",
        "np.pad(x, [(1, 0), (0, 0), (1, 2)])",
        "np.pad(x[:, 1:], [(0, 0), (0, 1), (1, 2)])",
        "xrt.setitem(x, np.s_[..., :2], 0)",
        "np.concatenate([x, np.zeros((2, 3, 2), np.float32)], 2)",
    ],
)
def test_other_borders_keep_their_meaning(source):
    bordered, w = formula(source), whole_numbers((4, 3, 3))
    x = whole_numbers((2, 3, 6))
    check(lambda x: xrt.conv(bordered(x), w), x, expected=lambda x: xrt.conv(bordered(x), w), compare=assert_equal)
