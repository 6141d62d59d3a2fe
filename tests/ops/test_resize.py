"""`resize` against PyTorch's `interpolate`."""

import math

import numpy as np
import pytest
import torch
from support import assert_equal, build, runtimes, sample

import xruntime as xrt
from xruntime.graph.definition import Replay
from xruntime.graph.value import in_order
from xruntime.primitives.movement import Gather

SMOOTH = [
    {"mode": mode, "align_corners": align_corners, "antialias": antialias}
    for mode in ("linear", "cubic")
    for align_corners in (False, True)
    for antialias in (False, True)
]
METHODS = [{"mode": "nearest"}, *SMOOTH]


def name_of(options):
    return "-".join(name if value is True else value for name, value in options.items() if value)


def interpolate(x, size=None, *, scale=None, mode="nearest", align_corners=False, antialias=False):
    image, rank = torch.from_numpy(np.ascontiguousarray(x)), x.ndim - 2
    if mode == "nearest":
        return torch.nn.functional.interpolate(image, size, scale).numpy()
    if rank == 2 or (mode == "linear" and not antialias):
        name = {1: "", 2: "bi", 3: "tri"}[rank] + mode
        return torch.nn.functional.interpolate(image, size, scale, name, align_corners, antialias=antialias).numpy()
    # PyTorch has the other filters in two dimensions only, so these go one axis at a time.
    for axis, length in enumerate(size, 2):
        rows = np.moveaxis(x, axis, -1)
        flat = rows.reshape(1, -1, 1, rows.shape[-1])
        flat = interpolate(flat, (1, length), mode=mode, align_corners=align_corners, antialias=antialias)
        x = np.moveaxis(flat.reshape(*rows.shape[:-1], length), -1, axis)
    return x


def assert_near(actual, expected):
    """A coordinate of up to 64 may be off by its last bit, and neighbours differ by a few units."""
    bound = 256 * float(np.finfo(expected.dtype).eps)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound, strict=True)


def comparison(options):
    return assert_equal if options["mode"] == "nearest" else assert_near


def to_size_of(rank, dtype=np.float32, **options):
    """A subgraph that resizes `x` to the shape of `y`."""
    g = xrt.Subgraph()
    x, y = g.input("x", [None] * (rank + 2), dtype), g.input("y", [None] * rank)
    g.mark_output(xrt.resize(x, y.shape, **options))
    return g


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("options", METHODS, ids=name_of)
def test_one_plan_serves_every_size(options, rank):
    rng = np.random.default_rng(rank)
    dtype = np.float64 if rank == 3 and options["mode"] != "nearest" else np.float32
    pairs = [rng.integers(1, 40 // rank, (2, rank)).tolist() for _ in range(12)]
    pairs += [([7] * rank, [1] * rank), ([1] * rank, [4] * rank), ([5] * rank, [5] * rank), ([3] * rank, [6] * rank)]
    for runtime in runtimes(to_size_of(rank, dtype, **options)):
        for seed, (lengths, size) in enumerate(pairs):
            x = sample((1 + seed % 2, 1 + seed % 3, *lengths), dtype, seed)
            comparison(options)(runtime(x, np.empty(size, np.float32)), interpolate(x, size, **options))
        assert runtime._variant_count <= 2


@pytest.mark.parametrize("scale", [2, 3, 0.5, 0.7, (1.5, 0.6), (1, 2.3), math.sqrt(2)])
@pytest.mark.parametrize("options", [METHODS[0], *SMOOTH[:3], *SMOOTH[4:6]], ids=name_of)
def test_scales(options, scale):
    compiled = xrt.compile(lambda x: xrt.resize(x, scale=scale, **options), strict=True)
    # No result is one column wide: there PyTorch's antialiasing gives every row the first one's value.
    for seed, lengths in enumerate([(9, 14), (2, 31), (20, 5), (10, 30)]):
        x = sample((2, 3, *lengths), seed=seed)
        expected = interpolate(x, scale=scale, **options)
        comparison(options)(compiled(x), expected)
    comparison(options)(xrt.resize(x, scale=scale, **options), expected)
    assert len(compiled._cache.recordings) == 1


@pytest.mark.parametrize("scale", [1.05, 2.05])
@pytest.mark.parametrize("lengths", [(8,), (8, 40), (8, 400), (3, 8, 40)])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_scale_that_is_nearly_whole(mode, lengths, scale):
    x = sample((1, 2, *lengths), np.float32 if mode == "nearest" else np.float64)
    assert_near(xrt.resize(x, scale=scale, mode=mode), interpolate(x, scale=scale, mode=mode))


@pytest.mark.parametrize("scale", [0.7, 0.3, 0.35, 1 / 3, 2 / 3, 1.1, 2.3, 1 / 49, 16.1 / 37, math.pi, 1e-12])
def test_a_scaled_size_rounds_as_a_float_product_does(scale):
    g = xrt.Subgraph()
    x = g.input("x", [0, 1, "length"])
    g.mark_output(x.sum().astype(np.int64) + xrt.resize(x, scale=scale).shape[2])
    runtime = xrt.Runtime(g)
    lengths = [*range(1500), *range(10**6, 10**6 + 100)]
    assert [int(runtime(np.empty((0, 1, n), np.float32))) for n in lengths] == [math.floor(n * scale) for n in lengths]
    assert runtime._variant_count <= 2


@pytest.mark.parametrize("options", METHODS, ids=name_of)
def test_channels_last_and_transposed_views_give_the_same_bits(options):
    def three_ways(first, last):
        view = np.maximum(last.transpose(0, 3, 1, 2), -np.inf)
        results = xrt.resize(first, (9, 4), **options), xrt.resize(view, (9, 4), **options)
        return *results, xrt.resize(last, (9, 4), channels_last=True, **options).transpose(0, 3, 1, 2)

    x = sample((2, 16, 5, 11))
    arrays = x, np.ascontiguousarray(x.transpose(0, 2, 3, 1))
    expected, *others = xrt.Runtime(build(three_ways, *arrays))(*arrays)
    comparison(options)(expected, interpolate(x, (9, 4), **options))
    for other in others:
        assert_equal(other, expected)


def gathers(function, x):
    replay = Replay(build(function, x).freeze(), [x.shape])
    replay.run()
    return [value for value in in_order(replay.values.values()) if isinstance(value, Gather)]


def test_a_view_of_a_channels_last_image_gathers_whole_pixels():
    found = gathers(lambda x: xrt.resize(xrt.relu(x.transpose(0, 3, 1, 2)), (9, 4)), sample((1, 5, 6, 32)))
    assert [int(value.shape[-1]) for value in found] == [32, 32]


def test_so_do_tokens_that_become_an_image():
    found = gathers(lambda x: xrt.resize(x.mT.reshape(1, x.shape[2], 5, 6), (9, 4)), sample((1, 30, 32)))
    assert [int(value.shape[-1]) for value in found] == [32, 32]


def test_the_tables_of_an_axis_take_one_step():
    x = sample((1, 3, 5, 6))
    plan = xrt.Runtime(build(lambda x: xrt.resize(x, (9, 4), mode="cubic") + 1, x))._plan(x)
    assert len(plan.steps) <= 6  # for each axis: its scalars, its tables and its pass


def test_a_whole_upscale_gathers_nothing():
    x = sample((1, 2, 3, 4))
    assert not gathers(lambda x: xrt.resize(x, scale=(2, 3)), x)
    assert not gathers(lambda x: xrt.resize(x, (x.shape[2], 4 * x.shape[3])), x)
    assert gathers(lambda x: xrt.resize(x, scale=1.5), x)


@pytest.mark.parametrize("factor", [3, 7, 41, 47])
def test_whole_factors_pick_what_pytorch_picks(factor):
    x = sample((1, 1, 70))
    assert_equal(xrt.resize(x, scale=factor), interpolate(x, scale=factor))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.int64, np.float16, np.float64])
def test_nearest_moves_any_dtype(dtype):
    x = sample((2, 2, 7, 5), dtype)
    places = interpolate(np.arange(x.size, dtype=np.float32).reshape(x.shape), (4, 13)).astype(int)
    for runtime in runtimes(to_size_of(2, dtype)):
        assert_equal(runtime(x, np.empty((4, 13), np.float32)), x.ravel()[places])


@pytest.mark.parametrize("options", [SMOOTH[0], SMOOTH[1], SMOOTH[4], SMOOTH[5]], ids=name_of)
def test_float16_rounds_once_and_uint8_after_each_axis(options):
    compiled = xrt.compile(lambda x: xrt.resize(x, (7, 20), **options), strict=True)
    half, image = sample((1, 3, 16, 9), np.float16), sample((1, 3, 16, 9), np.uint8)
    assert_equal(compiled(half), compiled(half.astype(np.float32)).astype(np.float16))
    result = compiled(image)
    assert result.dtype == np.uint8
    assert np.abs(result.astype(int) - interpolate(image, (7, 20), **options)).max() <= 1


@pytest.mark.parametrize("size", [(5, 4), (12, 25), (12, 13), (30, 13)])
@pytest.mark.parametrize("options", SMOOTH, ids=name_of)
def test_what_is_not_finite_spreads_no_further_than_in_pytorch(options, size):
    x = sample((1, 3, 12, 13))
    x[0, 0, 0, 0], x[0, 1, 6, 5], x[0, 2, -1, -2] = np.inf, np.nan, -np.inf
    result = xrt.compile(xrt.resize, strict=True)(x, size, **options)
    assert np.isfinite(result[np.isfinite(interpolate(x, size, **options))]).all()


@pytest.mark.parametrize("options", [METHODS[0], SMOOTH[0], SMOOTH[5]], ids=name_of)
def test_empty_tensors(options):
    for runtime in runtimes(to_size_of(2, **options)):
        for shape, size in [((0, 2, 3, 4), (5, 6)), ((1, 2, 3, 4), (0, 6)), ((1, 2, 0, 4), (0, 6))]:
            assert runtime(sample(shape), np.empty(size, np.float32)).shape == (*shape[:2], *size)
        with pytest.raises(xrt.ShapeError, match="axis 2 is empty"):
            runtime(sample((1, 2, 0, 4)), np.empty((5, 6), np.float32))


@pytest.mark.parametrize(
    ("x", "options", "error", "message"),
    [
        (sample((1, 1, 4)), {}, xrt.ShapeError, "either size or scale"),
        (sample((1, 1, 4)), {"size": 2, "scale": 2}, xrt.ShapeError, "either size or scale"),
        (sample((1, 1, 4)), {"size": (2, 2)}, xrt.ShapeError, "2 entries, for 1 spatial"),
        (sample((1, 1, 4)), {"size": -1}, xrt.ShapeError, "negative"),
        (sample((1, 1, 4)), {"scale": 0}, xrt.ShapeError, "above 0"),
        (sample((1, 1, 4)), {"scale": np.nan}, xrt.ShapeError, "above 0"),
        (sample((4, 4)), {"size": 2}, xrt.ShapeError, "rank 2"),
        (sample((1, 1, 4)), {"size": 2, "mode": "bilinear"}, ValueError, "'linear'"),
        (sample((1, 1, 4)), {"size": 2, "antialias": True}, ValueError, "antialias"),
        (sample((1, 1, 4), np.int32), {"size": 2, "mode": "cubic"}, xrt.DTypeError, "int32"),
    ],
)
def test_refusals(x, options, error, message):
    with pytest.raises(error, match=message):
        xrt.resize(x, **options)
