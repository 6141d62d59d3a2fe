"""Pooling, against PyTorch."""

import itertools
from functools import partial

import numpy as np
import pytest
import torch
from support import INTEGERS, assert_close, assert_equal, assert_same, before_guard_page, build, check, sample
from torch.nn import functional

import xruntime as xrt


def torch_pool(pool, x, kernel, **options):
    try:
        y = getattr(functional, f"{pool.name}{len(kernel)}d")(torch.tensor(x.astype(np.float64)), kernel, **options)
    except RuntimeError as error:
        raise ValueError(error) from None
    if 0 in y.shape[2:]:
        raise ValueError("no window fits")
    return y.numpy().astype(x.dtype)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("pool", [xrt.max_pool, xrt.avg_pool], ids=lambda pool: pool.name)
def test_random_pools_over_changing_sizes(pool, seed):
    rng = np.random.default_rng(seed)
    spatial, dtype = 1 + seed % 3, rng.choice([np.float16, np.float32, np.float32, np.float64])
    kernel, stride, dilation = (rng.integers(1, top, spatial) for top in (8 - spatial, 5, 3))
    options = {"stride": stride.tolist(), "padding": rng.integers(0, kernel // 2 + 1).tolist()}
    options["ceil_mode"] = seed % 2 == 1
    options |= {"dilation": dilation.tolist()} if pool is xrt.max_pool else {"count_include_pad": seed % 4 < 2}
    channels_last, channels = rng.random() < 0.4, rng.choice([1, 3, 19])

    def layer(x):
        return pool(x, kernel.tolist(), channels_last=channels_last, **options)

    def expected(x):
        y = torch_pool(pool, np.moveaxis(x, -1, 1) if channels_last else x, kernel.tolist(), **options)
        return np.moveaxis(y, 1, -1) if channels_last else y

    reach = (kernel - 1) * options.get("dilation", 1) + 1
    # PyTorch's avg_pool3d alone refuses an input that needs its padding to hold a window.
    small = reach if pool is xrt.avg_pool and spatial == 3 else rng.integers(1, reach + 1)
    sizes = [reach + 2, reach + rng.integers(3, 9, spatial), small, reach + 1]
    images = [
        sample((n, *size, channels) if channels_last else (n, channels, *size), dtype, seed)
        for n, size in zip([2, 1, 3, 0], sizes, strict=True)
    ]
    compare = assert_same if pool is xrt.max_pool else assert_close
    check(layer, *images, expected=expected, compare=compare)
    compare(layer(images[1]), expected(images[1]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("height", "stride", "dilation"), [(2, 1, 1), (3, 2, 1), (3, 3, 2), (5, 4, 1), (3, 2, 200), (33, 2, 1)]
)
def test_images_of_any_width_are_read_in_place(height, stride, dilation, dtype, native_backend):
    """A wide one is cut into blocks, which need not start at a multiple of the stride."""
    kernel, options = [height, 3], {"stride": stride, "padding": 1}
    pools = {xrt.max_pool: options | {"dilation": (min(dilation, 2), dilation)}, xrt.avg_pool: options}
    widths = [2 * dilation + more for more in (1, 4, 30, 1999, 2502)]
    for pool, given in pools.items():
        layer = xrt.compile(partial(pool, kernel=kernel, **given), strict=True, backend=native_backend, threads=3)
        for width, reverse in zip(widths, itertools.cycle([False, True])):
            x = sample((1, 2, height + 9, width), dtype, width)
            x.flat[::97] = np.nan
            expected = torch_pool(pool, x, kernel, **given)
            for image in (
                before_guard_page(x, reverse=reverse),
                x[:, :, ::-1].copy()[:, :, ::-1],
                x.repeat(2, -1)[..., ::2],
            ):
                assert_close(layer(image), expected)


def test_ceil_mode_adds_no_window_of_only_padding():
    x = np.float32([[[1, 2, 3]]])
    check(lambda x: xrt.max_pool(x, 2, padding=1, ceil_mode=True), x, expected=lambda x: np.float32([[[1, 3]]]))


@pytest.mark.parametrize(("count_include_pad", "means"), [(True, [3, 9, 6]), (False, [4.5, 9, 12])])
def test_what_overhangs_in_ceil_mode_is_not_counted(count_include_pad, means):
    options = {"stride": 2, "padding": 1, "ceil_mode": True, "count_include_pad": count_include_pad}
    x = np.float32([[[3, 6, 9, 12]]])
    check(lambda x: xrt.avg_pool(x, 3, **options), x, expected=lambda x: np.float32([[means]]))


def test_a_dilated_mean_counts_the_taps_that_are_inside():
    options = {"stride": 1, "padding": "same", "dilation": 2, "count_include_pad": False}
    x = np.float32([[[1, 2, 4, 8, 16]]])
    check(lambda x: xrt.avg_pool(x, 3, **options), x, expected=lambda x: np.float32([[[2.5, 5, 7, 5, 10]]]))


def test_a_maximum_keeps_nan_at_every_tap():
    x = np.where(np.eye(9, dtype=bool), np.nan, sample((9, 9))).reshape(1, 9, 3, 3)
    check(lambda x: xrt.max_pool(x, 3), x, expected=lambda x: np.full((1, 9, 1, 1), np.nan, np.float32))


def test_zeros_from_pad_take_part_and_a_pools_padding_does_not():
    def both(x):
        return xrt.max_pool(xrt.pad(x, [(0, 0), (0, 0), (1, 1)]), 2), xrt.max_pool(x, 2, padding=1)

    check(
        both, np.float32([[[-1, -2, -3, -4]]]), expected=lambda x: list(np.float32([[[[0, -2, 0]]], [[[-1, -2, -4]]]]))
    )


@pytest.mark.parametrize("dtype", [*INTEGERS, bool])
def test_a_maximum_of_integers_is_exact(dtype):
    def expected(x):
        return np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 0)], "edge").reshape(2, 3, 4, 2, 3, 3).max((3, 5))

    check(lambda x: xrt.max_pool(x, (2, 3), padding=(1, 0)), sample((2, 3, 6, 9), dtype), expected=expected)


@pytest.mark.parametrize("pool", [xrt.max_pool, xrt.avg_pool])
@pytest.mark.parametrize(("shape", "kernel"), [((3, 9), [2]), ((3, 9, 8), [2, 3]), ((3, 4, 5, 6), [2, 2, 3])])
def test_an_input_without_a_batch_axis(pool, shape, kernel):
    assert_close(pool(sample(shape), kernel), torch_pool(pool, sample(shape), kernel))


@pytest.mark.parametrize(
    "layer",
    [
        lambda x: xrt.max_pool(x, 3, stride=2, padding="same"),
        lambda x: xrt.max_pool(x, 2, stride=3, padding=1, ceil_mode=True),
        lambda x: xrt.avg_pool(x, 3, stride=2, padding=1, ceil_mode=True),
        lambda x: xrt.avg_pool(x, 3, stride=2, padding="same", count_include_pad=False),
    ],
)
def test_one_plan_serves_every_size(layer, lowerings):
    graph = xrt.Subgraph()
    graph.mark_output(layer(graph.input("x", ["n", 4, "height", "width"])))
    runtime, compiled = xrt.Runtime(graph), xrt.compile(layer, strict=True)
    for height, width in itertools.product(range(9, 13), range(14, 17)):
        x = sample((2 + height % 2, 4, height, width))
        assert_close(runtime(x), layer(x))
        assert_close(compiled(x), layer(x))
    assert len(lowerings) == 2


def test_bits_depend_on_neither_batch_nor_threads(native_backend):
    x = sample((5, 24, 40, 37))
    graph = build(lambda x: xrt.avg_pool(x, 5, stride=2, padding=2), x)
    one, many = (xrt.Runtime(graph, backend=native_backend, threads=threads) for threads in (1, 3))
    y = one(x)
    assert_same(many(x), y)
    assert_same(many(x[3:4]), y[3:4])


def test_a_kernel_may_be_the_size_of_the_image():
    x = np.arange(24.0).reshape(1, 2, 3, 4)
    assert_equal(xrt.compile(lambda x: xrt.avg_pool(x, x.shape[2:]), strict=True)(x), x.mean((2, 3), keepdims=True))


@pytest.mark.parametrize("pool", [xrt.max_pool, xrt.avg_pool])
@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((1, 2, 8, 2), {}, "window of 3 does not fit spatial axis 1"),
        ((1, 2, 8, 8), {"padding": 2}, "more than a window of 3"),
        ((1, 2, 0, 8), {"kernel": 2, "padding": 1}, "empty"),
        ((1, 2, 8, 8), {"kernel": 0}, "at least 1"),
        ((1, 2, 8, 8, 8), {"kernel": (2, 2)}, "rank 5"),
        ((8,), {}, "rank 1"),
    ],
)
def test_bad_shapes(pool, shape, options, message):
    with pytest.raises(xrt.ShapeError, match=f"{pool.name}.*{message}"):
        pool(np.ones(shape), **{"kernel": 3} | options)


def test_a_kernel_may_overhang_the_image_by_far():
    """EfficientNet's global mean is written so."""
    images = sample((2, 3, 7, 5)), sample((1, 3, 2, 9))
    check(
        lambda x: [pool(x, 10**6, ceil_mode=True) for pool in (xrt.avg_pool, xrt.max_pool)],
        *images,
        expected=lambda x: [x.mean((2, 3), keepdims=True), x.max((2, 3), keepdims=True)],
        compare=assert_close,
    )
