"""GridSample, AffineGrid and RoiAlign against PyTorch and ONNX Runtime, over changing sizes."""

import numpy as np
import pytest
import torch

import xruntime as xrt

from .models import Pair, floats, parse, run


def axes(prefix, count):
    return ", ".join(f"{prefix}{axis}" for axis in range(count))


def sampler(rank, attributes, opset=20):
    inputs = f"float[n, c, {axes('i', rank)}] x, float[n, {axes('o', rank)}, {rank}] grid"
    return parse(f"({inputs}) => (float[] y) {{ y = GridSample<{attributes}>(x, grid) }}", opset)


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(("rank", "mode"), [(2, "nearest"), (2, "linear"), (2, "cubic"), (3, "nearest"), (3, "linear")])
def test_grid_sample(rank, mode, padding, align_corners):
    model = sampler(rank, f'mode="{mode}", padding_mode="{padding}", align_corners={align_corners}')
    for backend in xrt.backends():
        pair, rng = Pair(model, backend=backend), np.random.default_rng(rank)
        for _ in range(6):
            batch, channels, *lengths = rng.integers(1, 7, 2 + 2 * rank).tolist()
            x, grid = floats(batch, channels, *lengths[:rank]), 1.5 * floats(batch, *lengths[rank:], rank)
            name = mode if mode == "nearest" else f"bi{mode}"
            expected = torch.nn.functional.grid_sample(
                *map(torch.from_numpy, (x, grid)), name, padding, align_corners == 1
            )
            np.testing.assert_allclose(pair.runtime(x, grid), expected.numpy(), rtol=0, atol=1e-4, strict=True)
            pair.check(x=x, grid=grid)
        assert pair.runtime._variant_count <= 2


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_nearest_samples_break_ties_alike(padding):
    steps = np.arange(-24, 25, dtype=np.float32) / 8
    grid = np.stack(np.meshgrid(steps, steps), -1)[None]
    Pair(sampler(2, f'mode="nearest", padding_mode="{padding}"')).check(x=floats(1, 1, 4, 8), grid=grid)


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_a_view_of_a_channels_last_image_in_opset_16(mode):
    body = f"""(float[n, h, w, 16] x, float[n, p, q, 2] grid) => (float[] y) {{
        image = Transpose<perm=[0, 3, 1, 2]>(x)  y = GridSample<mode="{mode}">(image, grid) }}"""
    Pair(parse(body, 16)).check(x=floats(2, 5, 6, 16), grid=floats(2, 3, 4, 2))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_points_far_outside_are_zero_even_beside_an_infinite_edge(mode):
    grid = np.float32([[[[5, 0], [0, -1e30], [np.inf, 0], [-np.inf, np.inf]]]])
    for backend in xrt.backends():
        runtime = xrt.Runtime(xrt.load_onnx(sampler(2, f'mode="{mode}"')), backend=backend)
        assert runtime(np.full((1, 1, 3, 3), np.inf, np.float32), grid).tolist() == [[[[0, 0, 0, 0]]]]


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("rank", [2, 3])
def test_affine_grid(rank, align_corners):
    body = f"""(float[n, {rank}, {rank + 1}] theta, float[n, c, {axes("i", rank)}] x) => (float[] y) {{
        size = Shape(x)  y = AffineGrid<align_corners={align_corners}>(theta, size) }}"""
    for backend in xrt.backends():
        pair = Pair(parse(body, 20), backend=backend)
        for shape in np.random.default_rng(0).integers(1, 7, (10, 2 + rank)).tolist():
            pair.check(theta=floats(shape[0], rank, rank + 1), x=floats(*shape))
        assert pair.runtime._variant_count <= 2


def aligner(attributes, opset=16):
    inputs = "float[n, c, h, w] x, float[r, 4] rois, int64[r] images"
    return parse(f"({inputs}) => (float[] y) {{ y = RoiAlign<{attributes}>(x, rois, images) }}", opset)


@pytest.mark.parametrize("transform", ["half_pixel", "output_half_pixel", None])
@pytest.mark.parametrize("ratio", [0, 1, 3])
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align(mode, ratio, transform):
    attributes = f'mode="{mode}", sampling_ratio={ratio}, output_height=3, output_width=2, spatial_scale=0.5'
    model = (
        aligner(f'{attributes}, coordinate_transformation_mode="{transform}"') if transform else aligner(attributes, 10)
    )
    for backend in xrt.backends():
        pair, rng = Pair(model, backend=backend), np.random.default_rng(0)
        for reach in (0, 0, 6, 6, 100):  # how far beyond the image a region may go
            batch, channels, h, w, count = rng.integers(1, 9, 5).tolist()
            corners = np.sort(rng.uniform(-reach, [2 * w + reach, 2 * h + reach], (count + 1, 2, 2)), 1)
            corners[0, 1] = corners[0, 0]
            rois = corners.reshape(-1, 4).astype(np.float32)
            pair.check(x=floats(batch, channels, h, w) - 1, rois=rois, images=rng.integers(0, batch, count + 1))
        assert pair.runtime._variant_count <= 2
        assert pair.runtime(floats(1, 2, 3, 4), floats(0, 4), np.zeros(0, np.int64)).shape == (0, 2, 3, 2)


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_a_bin_that_holds_the_whole_image(mode):
    pair, rng = Pair(aligner(f'mode="{mode}"')), np.random.default_rng(0)
    for h, w in [(1, 2), (5, 3), (9, 12)]:
        margins = rng.uniform(0, 5, (200, 4)) * [-1, -1, 1, 1]
        rois = np.float32(np.array([0, 0, w, h]) + margins)
        pair.check(x=-1 - abs(floats(1, 1, h, w)), rois=rois, images=np.zeros(200, np.int64))


@pytest.mark.parametrize("image", [-1, 2])
def test_a_region_of_no_image_is_refused(image):
    with pytest.raises(IndexError, match="batch index"):
        xrt.Runtime(xrt.load_onnx(aligner("sampling_ratio=2")))(floats(2, 1, 3, 3), floats(1, 4), np.array([image]))


def test_a_vast_sampling_ratio_is_past_the_limit():
    with pytest.raises(xrt.UnsupportedError, match="limit"):
        xrt.Runtime(xrt.load_onnx(aligner("sampling_ratio=1000000")))(floats(1, 1, 3, 3), floats(1, 4), np.array([0]))


@pytest.mark.parametrize(
    ("body", "other"),
    [
        ("y = GridSample(x, other)", floats(1, 3, 2, 2)),
        ("images = Constant<value_ints=[0]>()  y = RoiAlign(x, other, images)", np.float32([[0.3, 1, 4, 3.7]])),
    ],
)
def test_float16_is_computed_in_float32(body, other):
    half = {"x": floats(1, 2, 5, 6).astype(np.float16), "other": other.astype(np.float16)}
    expected = run(body, 20, **{name: array.astype(np.float32) for name, array in half.items()})
    np.testing.assert_array_equal(run(body, 20, **half), expected.astype(np.float16), strict=True)
