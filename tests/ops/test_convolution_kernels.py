"""The kernels under convolution and pooling, on layers wide enough to reach them."""

import itertools

import numpy as np
import pytest
from programs import plan_of, records_of
from support import assert_equal, assert_same, before_guard_page, build, sample, whole_numbers

import xruntime as xrt

LAYERS = {
    "dense": ((19, 11, 3, 2), {"padding": (2, 1), "stride": (1, 2)}),
    "deep": ((9, 50, 3, 3), {"padding": 2, "dilation": 2}),
    "few channels": ((17, 3, 5, 5), {"padding": 2, "stride": 2}),
    "many taps of few channels": ((4, 5, 9, 9), {"padding": 5}),
    "grouped": ((20, 9, 3, 3), {"padding": 1, "groups": 2}),
    "small groups": ((12, 2, 3, 3), {"padding": 1, "groups": 6}),
    "groups of 4": ((8, 4, 3, 5), {"padding": 2, "groups": 2, "stride": 2}),
    "groups of 8": ((136, 8, 3, 3), {"padding": 1, "groups": 17}),
    "groups of 8, dilated": ((24, 8, 2, 2), {"padding": 2, "groups": 3, "dilation": 2}),
    "strided pointwise": ((8, 16, 1, 1), {"stride": 2}),
    "depthwise": ((75, 1, 3, 3), {"padding": 1, "groups": 75}),
    "dilated depthwise, two outputs": ((18, 1, 3, 2), {"padding": 3, "groups": 9, "dilation": 2, "stride": 3}),
    "depthwise, stride 2": ((21, 1, 3, 3), {"padding": 1, "groups": 21, "stride": 2}),
    "depthwise, 5 wide": ((16, 1, 2, 5), {"padding": 2, "groups": 16}),
    "depthwise, 5 wide, stride 2": ((9, 1, 5, 5), {"padding": 2, "groups": 9, "stride": (1, 2)}),
    "depthwise, 7 wide": ((140, 1, 7, 7), {"padding": 3, "groups": 140}),
    "groups of 5 outputs": ((15, 3, 4, 3), {"padding": 4, "groups": 3, "stride": (2, 4), "dilation": (2, 3)}),
    "depthwise, few channels, far apart": ((3, 1, 2, 3), {"padding": 1, "groups": 3, "stride": 5}),
    "taps far apart": ((2, 2, 2, 3), {"padding": 40, "dilation": 37}),
    "depthwise, few channels": ((3, 1, 3, 3), {"padding": 1, "groups": 3}),
}


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("layer", LAYERS)
def test_sums_are_exact_and_stay_inside_their_arrays(layer, channels_last, native_backend):
    shape, options = LAYERS[layer]
    weight, bias = whole_numbers(shape, seed=1), whole_numbers(shape[0], seed=2)

    def function(x, weight=weight):
        return np.maximum(xrt.conv(x, weight, bias, channels_last=channels_last, **options), -20)

    def image(batch, *sizes):
        x = whole_numbers((batch, shape[1] * options.get("groups", 1), *sizes))
        return np.ascontiguousarray(np.moveaxis(x, 1, -1)) if channels_last else x

    constant = xrt.Runtime(build(function, image(1, 4, 4)), backend=native_backend, threads=16)
    computed = xrt.compile(function, strict=True, backend=native_backend)
    for x in (image(2, 5, 7), image(1, 1, 2), image(3, 30, 17)):
        expected = function(x)
        for given in (before_guard_page(x), before_guard_page(x, reverse=True), np.asfortranarray(x)):
            assert_equal(constant(given), expected)
        assert_equal(computed(x, before_guard_page(weight)), expected)


@pytest.mark.parametrize(
    ("layer", "channels_last", "kind"),
    [
        ("depthwise", False, "planar convolution"),
        ("depthwise", True, "depthwise"),
        ("small groups", False, "planar convolution"),
        ("small groups", True, "small groups"),
        ("groups of 8", True, "small groups"),
        ("depthwise, few channels", True, "planar convolution"),
    ],
)
def test_a_lone_layer_transposes_nothing(layer, channels_last, kind):
    shape, options = LAYERS[layer]
    channels = shape[1] * options["groups"]
    x = sample((2, 12, 20, channels) if channels_last else (2, channels, 12, 20))
    graph = build(lambda x: np.maximum(xrt.conv(x, sample(shape), channels_last=channels_last, **options), 0), x)
    assert plan_of(xrt.Runtime(graph), x).kinds == [kind]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [2, 4, 8])
def test_small_groups_keep_to_their_own_channels(size, dtype, native_backend):
    weight, x = whole_numbers((40, size, 3, 3), dtype, seed=1), whole_numbers((2, 9, 11, 40), dtype)
    x[1, 4, 5, 21] = np.nan

    def layer(x):
        return xrt.conv(x, weight, padding=1, groups=40 // size, channels_last=True)

    y = xrt.Runtime(build(layer, x), backend=native_backend)(x)
    assert_equal(y, layer(x))
    assert np.isnan(y).sum() == 9 * size


@pytest.mark.parametrize("groups", [1, 21])
def test_a_residual_that_is_updated_in_place_is_added_once(groups, native_backend):
    weight, x = xrt.constant(whole_numbers((21, 21 // groups, 3, 3), seed=1)), whole_numbers((1, 16, 16, 21))
    x[0, 3, 3, 3] = np.inf

    def update(total, x):
        total += xrt.conv(x, weight, padding=1, groups=groups, channels_last=True)

    total, expected = whole_numbers(x.shape, seed=2), whole_numbers(x.shape, seed=2)
    xrt.compile(update, strict=True, backend=native_backend)(total, x)
    update(expected, x)
    np.testing.assert_allclose(total, expected, atol=1e-2)


def winograd_layer(inputs, outputs, weight=None, padding=1, **options):
    weight = sample((outputs, inputs, 3, 3), seed=1) if weight is None else weight
    graph = build(lambda x: xrt.conv(x, weight, padding=padding), sample((1, inputs, 9, 9)))
    return xrt.Runtime(graph, **options), weight


@pytest.mark.parametrize(("inputs", "outputs", "padding"), [(16, 16, 1), (21, 75, 0), (128, 33, 2)])
def test_winograd_stays_within_its_bound(inputs, outputs, padding, native_backend):
    (fast, weight), (direct, _) = (
        winograd_layer(inputs, outputs, None, padding, backend=native_backend, fuse=fuse) for fuse in (True, False)
    )
    for shape in [(1, 16, 16), (2, 17, 23), (1, 46, 11)]:
        x = sample((shape[0], inputs, *shape[1:])) + 1
        exact = xrt.conv(x.astype(np.float64), weight.astype(np.float64), padding=padding)
        scale = xrt.max_pool(xrt.conv(abs(x), abs(weight), padding=padding), 4, ceil_mode=True)
        errors = xrt.max_pool(abs(fast(x) - exact), 4, ceil_mode=True)
        assert (errors <= 2e-6 * scale).all()
        assert not np.array_equal(fast(x), direct(x))


@pytest.mark.parametrize("special", [np.nan, np.inf, 3e38])
def test_a_special_value_reaches_only_the_windows_that_hold_it(special, native_backend):
    rt, weight = winograd_layer(16, 20, np.clip(sample((20, 16, 3, 3)), -0.9, 0.9), backend=native_backend)
    for row, column in [(0, 0), (5, 8), (17, 13)]:
        x = sample((2, 16, 18, 14))
        x[1, 3, row, column] = special
        np.testing.assert_allclose(rt(x), xrt.conv(x, weight, padding=1), 1e-5, 1e-4)


def test_a_masked_kernel_ignores_the_pixels_that_it_masks():
    weight = sample((16, 16, 3, 3))
    weight[:, :, 2] = 0
    rt, _ = winograd_layer(16, 16, weight)
    x = sample((1, 16, 16, 16))
    before = rt(x)
    x[:, :, 6:] *= 1000
    assert_same(rt(x)[:, :, :6], before[:, :, :6])


@pytest.mark.parametrize("size", [7, 14, 40])
def test_an_images_bits_depend_neither_on_its_batch_nor_on_the_threads(size, native_backend):
    x = sample((5, 32, size, size))
    alone, _ = winograd_layer(32, 80, backend=native_backend, threads=1)
    expected = np.concatenate([alone(image[None]) for image in x])
    for threads, images in itertools.product((2, 16), (1, 5)):
        assert_same(winograd_layer(32, 80, backend=native_backend, threads=threads)[0](x[:images]), expected[:images])


def test_a_network_is_one_step_a_layer_with_no_copy_between():
    def weight(*shape):
        return whole_numbers(shape) / 8

    def network(x):
        x = np.maximum(xrt.conv(x, weight(16, 3, 3, 3), weight(16), stride=2, padding=1), 0)
        wide = xrt.silu(xrt.conv(x, weight(32, 16, 1, 1), weight(32)))
        x = x + xrt.conv(np.clip(xrt.conv(wide, weight(32, 1, 3, 3), groups=32, padding=1), 0, 6), weight(16, 32, 1, 1))
        both = np.concatenate([xrt.max_pool(x, 2), xrt.conv(x, weight(8, 16, 2, 2), stride=2)], 1)
        return xrt.conv(both, weight(4, 24, 3, 3), padding=1)

    g = xrt.Subgraph()
    g.mark_output(network(g.input("x", ["n", 3, "h", "w"])))
    rt, x = xrt.Runtime(g), whole_numbers((2, 3, 16, 24))
    kinds = ["convolution", "matmul", "depthwise", "matmul", "max pool", "convolution", "convolution"]
    assert plan_of(rt, x).kinds == kinds
    np.testing.assert_allclose(rt(x), network(x), 1e-4, 1e-3)
    assert records_of(rt, whole_numbers((3, 3, 40, 20))) == []


def test_a_global_mean_runs_along_the_channels():
    x, weight = whole_numbers((2, 8, 6, 7)), whole_numbers((40, 8, 1, 1))
    rt = xrt.Runtime(build(lambda x: xrt.conv(x, weight).mean((2, 3)), x))
    assert "down short columns" in rt.explain(x)
    np.testing.assert_allclose(rt(x), xrt.conv(x, weight).mean((2, 3)), 1e-6)


def test_a_layer_takes_in_its_activation_though_a_mean_reads_that_too(native_backend):
    weight, x = whole_numbers((24, 1, 3, 3), seed=1), whole_numbers((1, 8, 8, 24))

    def squeeze_and_excite(x):
        y = np.maximum(xrt.conv(x, weight, padding=1, groups=24, channels_last=True), 0)
        return y * y.mean((1, 2), keepdims=True, dtype=np.float64).astype(np.float32)

    rt = xrt.Runtime(build(squeeze_and_excite, x), backend=native_backend)
    assert_equal(rt(x), squeeze_and_excite(x))
    assert sum(size == x.nbytes for size in plan_of(rt, x).buffers) == 1
