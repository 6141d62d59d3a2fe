"""Products and convolutions of bytes: their sums are exact, so every backend gives the same bits."""

import itertools

import numpy as np
import pytest
from programs import plan_of, records_of
from support import assert_equal, assert_same, before_guard_page, build, sample

import xruntime as xrt

SIGNS = list(itertools.product([np.uint8, np.int8], repeat=2))


def steps(rt, *arrays):
    return [line for line in rt.explain(*arrays).splitlines() if line.startswith("step")]


def exact_conv(x, weight, **options):
    return xrt.conv(x.astype(np.float64), weight.astype(np.float64), **options)


@pytest.mark.parametrize(("a_type", "b_type"), SIGNS)
def test_a_matmul_of_bytes_is_exact_at_any_size(backend, a_type, b_type, rng):
    graph = build(lambda a, b: np.matmul(a, b, dtype=np.int32), sample((2, 9), a_type), sample((9, 8), b_type))
    rt = xrt.Runtime(graph, backend=backend)
    sizes = [(1, 1, 4), (0, 5, 8), (3, 0, 9), (7, 385, 70), (200, 801, 33), *rng.integers(4, 70, (12, 3))]
    for seed, (m, k, n) in enumerate(sizes):
        a, b = before_guard_page(sample((m, k), a_type, seed)), before_guard_page(sample((k, n), b_type, seed))
        expected = a.astype(np.int32) @ b.astype(np.int32)
        assert_equal(rt(a, b), expected)
        assert_equal(rt(np.asfortranarray(a), np.asfortranarray(b)), expected)
    assert backend == "reference" or f"in {np.dtype(b_type)}" in steps(rt, a, b)[-1]


@pytest.mark.parametrize(("a_type", "b_type"), SIGNS)
def test_extreme_bytes_do_not_saturate(backend, a_type, b_type):
    limits = [[np.iinfo(dtype).min, np.iinfo(dtype).max] for dtype in (a_type, b_type)]
    a, b = np.repeat(a_type(limits[0]), 1000).reshape(2, -1), np.tile(b_type(limits[1]), (1000, 10))
    rt = xrt.Runtime(build(lambda x: x.astype(np.int64) @ b, a), backend=backend)
    assert_equal(rt(a), a.astype(np.int64) @ b)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint32])
def test_a_narrow_integer_matmul_wraps_as_numpys(backend, dtype):
    a, b = sample((2, 5, 40), np.int8), sample((2, 40, 12), np.int8, 1)
    rt = xrt.Runtime(build(lambda x, y: x.astype(dtype) @ y.astype(dtype), a, b), backend=backend)
    assert_equal(rt(a, b), a.astype(dtype) @ b.astype(dtype))


@pytest.mark.parametrize(("a_type", "b_type"), SIGNS)
def test_a_dequantised_matmul_has_zero_points_for_rows_and_columns(backend, a_type, b_type):
    weight, weight_zero, weight_scale = (
        sample((50, 400), b_type),
        sample(50, b_type, 1),
        np.float32(2.0 ** sample(50) // 1 + 1),
    )

    def layer(q, zero, scale):
        w = xrt.dequantize(q.graph.constant(weight), weight_scale, weight_zero, axis=0)
        return xrt.dequantize(q, scale, zero, axis=0) @ w.T

    calls = [(sample((m, 400), a_type), sample(m, a_type, 2), np.float32(2.0 ** -np.arange(m))) for m in (9, 2, 31)]
    rt = xrt.Runtime(build(layer, *calls[0]), backend=backend)
    for q, zero, scale in calls:
        sums = (q - zero[:, None].astype(int)) @ (weight - weight_zero[:, None].astype(int)).T
        assert_same(rt(q, zero, scale), np.float32(sums) * weight_scale * scale[:, None])


CONVOLUTIONS = [  # channels, outputs, kernel, options
    (16, 24, (1, 1), {}),
    (9, 70, (3, 3), {"padding": 1}),
    (50, 8, (3, 3), {"padding": 2, "stride": 2, "dilation": 2}),
    (32, 6, (5,), {"padding": 2, "groups": 2}),
    (24, 24, (3, 3), {"padding": 1, "groups": 24}),
    (24, 24, (3, 3), {"padding": 1, "groups": 3}),
    (3, 16, (3, 3), {"padding": 1, "stride": 2}),
    (6, 9, (7, 7), {"padding": 3}),
    (3, 20, (3, 3), {"padding": 3, "dilation": 2}),
    (10, 32, (9, 9), {"padding": 4, "groups": 2}),
]


@pytest.mark.parametrize(("channels", "outputs", "kernel", "options"), CONVOLUTIONS)
@pytest.mark.parametrize(("dtype", "zero"), [(np.uint8, 77), (np.int8, -5)])
def test_a_quantised_convolution_pads_with_its_zero_point(backend, channels, outputs, kernel, options, dtype, zero):
    """The scales are powers of two, so there are ties, and they are exact."""
    weight = sample((outputs, channels // options.get("groups", 1), *kernel), np.int8)
    weight_zero, weight_scale = np.arange(outputs) % 3 * (zero < 0), np.float32(2.0 ** -(7 + np.arange(outputs) % 2))
    bias, by_channel = np.float32(np.arange(outputs) - 4), (-1, *[1] * len(kernel))

    def layer(q):
        w = xrt.dequantize(q.graph.constant(weight), weight_scale, weight_zero, axis=0)
        y = xrt.conv(xrt.dequantize(q, 0.25, zero), w, bias, **options)
        return xrt.quantize(np.clip(y, -40, 60.3), 0.5, zero, dtype=dtype)

    calls = [sample((n, channels, *[size] * len(kernel)), dtype) for n, size in [(2, 9), (1, 14), (0, 7)]]
    rt = xrt.Runtime(build(layer, calls[0]), backend=backend)
    for q in calls:
        sums = exact_conv(q.astype(int) - zero, weight - weight_zero.reshape(*by_channel, 1), **options)
        y = np.clip(sums * 0.25 * weight_scale.reshape(by_channel) + bias.reshape(by_channel), -40, 60.3)
        assert_equal(rt(q), np.clip(np.rint(y / 0.5) + zero, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype))


def inverted_bottleneck(q):
    def layer(x, shape, seed, **options):
        w = xrt.dequantize(
            x.graph.constant(sample(shape, np.int8, seed)), np.float32(0.002 + 0.001 * np.cos(range(shape[0]))), axis=0
        )
        y = xrt.conv(xrt.dequantize(x, 0.03, 9), w, sample(shape[0]), channels_last=True, **options)
        return xrt.quantize(y, 0.03, 9, dtype=np.uint8)

    return layer(layer(layer(q, (72, 12, 1, 1), 0), (72, 1, 3, 3), 1, padding=1, groups=72), (12, 72, 1, 1), 2)


def test_a_chain_of_quantised_layers_has_the_same_bits_everywhere(native_backend):
    calls = [sample((n, size, size + 3, 12), np.uint8) for n, size in [(2, 6), (1, 90)]]
    graph = build(inverted_bottleneck, calls[0])
    rt, reference = xrt.Runtime(graph, backend=native_backend), xrt.Runtime(graph, backend="reference")
    for q in calls:
        assert_equal(rt(q), reference(q))
        assert_equal(xrt.Runtime(graph, backend=native_backend, fuse=False)(q), reference(q))
    assert len(np.unique(rt(q))) > 100
    assert [line.split()[2] for line in steps(rt, q)] == ["matmul", "depthwise", "matmul"]


def test_a_first_layer_on_colours_runs_in_integers(native_backend):
    q, w = sample((1, 3, 20, 20), np.uint8), sample((16, 3, 3, 3), np.int8)
    graph = build(lambda x: xrt.conv(xrt.dequantize(x, 0.1, 3), xrt.dequantize(x.graph.constant(w), 0.1)), q)
    assert "in int8" in xrt.Runtime(graph, backend=native_backend).explain(q)


def test_a_requantised_sum_is_off_only_at_ties(backend):
    a, b = np.meshgrid(np.arange(256, dtype=np.uint8), np.arange(-128, 128, dtype=np.int8))

    def total(a, b):
        return xrt.quantize(
            np.maximum(xrt.dequantize(a, 0.031, 120) + xrt.dequantize(b, 0.047), 0), 0.037, 5, dtype="u1"
        )

    scales = np.float32([0.031, 0.047, 0.037]).astype(float)
    exact = np.clip(((a - 120.0) * scales[0] + b * scales[1]) / scales[2] + 5, 5, 255)
    assert np.abs(xrt.Runtime(build(total, a, b), backend=backend)(a, b) - exact).max() < 0.5001


def requantised_layer(x, inputs, outputs, seed, **options):
    w = x.graph.constant(sample((outputs, inputs, 3, 3), np.int8, seed))
    y = xrt.conv(xrt.dequantize(x, 0.03, 9), xrt.dequantize(w, 0.001), padding=1, channels_last=True, **options)
    return xrt.dequantize(xrt.quantize(y, 0.02, 120, dtype=np.uint8), 0.02, 120)


@pytest.mark.parametrize(("channels", "groups"), [(5, 1), (83, 1), (19, 19)])
@pytest.mark.parametrize(("dtype", "zero"), [(np.uint8, 0), (np.uint8, 131), (np.int8, -7)])
def test_a_quantised_residual_is_added_in_registers(native_backend, dtype, zero, channels, groups):
    def block(x, residual):
        total = requantised_layer(x, 19 // groups, channels, 0, groups=groups) + xrt.dequantize(residual, 0.017, zero)
        return xrt.quantize(np.maximum(total, -1), 0.021, zero, dtype=dtype)

    x, residual = sample((2, 5, 7, 19), np.uint8), before_guard_page(sample((2, 5, 7, channels), dtype, 1))
    graph = build(block, x, residual)
    rt, reference = xrt.Runtime(graph, backend=native_backend), xrt.Runtime(graph, backend="reference")
    *_, program = records_of(lambda: xrt.Runtime(graph, backend=native_backend)(x, residual))
    assert program.steps[-1].options.post_ops.sum is not None
    for given in residual, residual[:, ::-1], residual[..., ::-1]:
        assert_equal(rt(x, given), reference(x, given))
    assert len(np.unique(rt(x, residual))) > 50


def test_of_two_quantised_layers_that_are_added_one_waits_in_bytes(native_backend):
    def block(x):
        total = requantised_layer(x, 16, 32, 0) + requantised_layer(x, 16, 32, 1)
        return xrt.quantize(total, 0.03, 128, dtype=np.uint8)

    x = sample((1, 6, 6, 16), np.uint8)
    graph = build(block, x)
    rt = xrt.Runtime(graph, backend=native_backend)
    assert_equal(rt(x), xrt.Runtime(graph, backend="reference")(x))
    assert plan_of(rt, x).buffers == [6 * 6 * 32]


def test_a_max_pool_between_equal_scales_keeps_the_levels(backend):
    q = sample((1, 9, 7, 16), np.uint8)
    options = {"stride": 2, "padding": 1, "channels_last": True}
    graph = build(
        lambda x: xrt.quantize(xrt.max_pool(xrt.dequantize(x, 0.37, 11), 3, **options), 0.37, 11, dtype=np.uint8), q
    )
    assert_equal(xrt.Runtime(graph, backend=backend)(q), xrt.max_pool(np.float32(q), 3, **options).astype(np.uint8))


def test_a_quantised_table_is_not_widened(native_backend):
    table, scale, rows = (
        sample((3000, 64), np.int8),
        np.float32(1 + np.arange(3000) % 7),
        np.array([[5, -1], [2999, 0]]),
    )
    graph = build(lambda i: xrt.dequantize(i.graph.constant(table), scale, 3, axis=0)[i], rows)
    rt = xrt.Runtime(graph, backend=native_backend)
    assert_same(rt(rows), ((table - np.float32(3)) * scale[:, None])[rows])
    assert max(array.nbytes for array in rt._plan(rows).kept[0]) == table.nbytes
