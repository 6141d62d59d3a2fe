"""Resize and Upsample against ONNX Runtime, over changing sizes."""

import numpy as np
import pytest

import xruntime as xrt

from .models import Pair, floats, parse, run

TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
FILTERS = [
    'mode="linear"',
    'mode="cubic"',
    'mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1',
    'mode="linear", antialias=1',
    'mode="cubic", antialias=1',
    'mode="cubic", antialias=1, exclude_outside=1',
]


def to_size_of_like(attributes, backend=None):
    """As exporters write it: the sizes are those of two other tensors."""
    body = f"""(float[n, c, h, w] x, float[p, q] like) => (float[n, c, p, q] y) {{
        leading = Shape<end=2>(x)  spatial = Shape(like)  sizes = Concat<axis=0>(leading, spatial)
        y = Resize<{attributes}>(x, , , sizes) }}"""
    return Pair(parse(body, 19), backend=backend)


def by_scales(attributes, scales, opset=19, op="Resize"):
    inputs = "x, scales" if opset < 11 else "x, , scales"
    stored = f"<float[4] scales = {{{', '.join(map(str, scales))}}}>"
    return Pair(parse(f"(float[n, c, h, w] x) => (float[] y) {stored} {{ y = {op}<{attributes}>({inputs}) }}", opset))


def check_sizes(pair, count):
    rng = np.random.default_rng(0)
    fixed = [(7, 6, 1, 1), (1, 1, 3, 4), (20, 10, 6, 4), (5, 6, 5, 6), (4, 6, 8, 6), (4, 6, 4, 9)]
    for h, w, p, q in [*fixed, *rng.integers(1, 40, (count, 4)).tolist()]:
        pair.check(x=floats(1 + h % 2, 2, h, w), like=floats(p, q))
    assert pair.runtime._variant_count <= 3


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("transform", [*TRANSFORMS, "tf_half_pixel_for_nn"])
def test_nearest_breaks_ties_alike(transform, rounding):
    attributes = f'coordinate_transformation_mode="{transform}", nearest_mode="{rounding}"'
    check_sizes(to_size_of_like(attributes), 150)
    for scales in [(1, 1, 2, 3), (1, 1, 0.6, 1.7)]:
        pair = by_scales(attributes, scales)
        for length in range(2, 30):
            pair.check(x=floats(1, 2, length, 31 - length))
        assert pair.runtime._variant_count <= 2


@pytest.mark.parametrize("method", FILTERS)
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_filters(transform, method):
    attributes = f'coordinate_transformation_mode="{transform}", {method}'
    check_sizes(to_size_of_like(attributes), 10)
    pair = by_scales(attributes, (1, 1, 0.4, 1.7))
    for h, w in [(3, 2), (11, 8), (20, 10)]:
        pair.check(x=floats(1, 2, h, w))


@pytest.mark.parametrize("scale", [0.7, 0.9, 1.3, 1 / 3, 10 / 3, 16.1 / 37, 0.01, 0.75])
def test_a_scaled_size_rounds_as_a_float32_product_does(scale):
    pair = by_scales('mode="nearest"', (1, 1, 2, scale))
    for length in [*range(100, 700), *range(50_000, 50_100)]:
        pair.check(x=np.zeros((1, 1, 1, length), np.float32))
    assert pair.runtime._variant_count == 1


@pytest.mark.parametrize("backend", xrt.backends())
@pytest.mark.parametrize("method", ['mode="nearest"', FILTERS[0], FILTERS[2], FILTERS[4]])
def test_every_backend(method, backend):
    check_sizes(to_size_of_like(method, backend), 6)


@pytest.mark.parametrize(("op", "opset"), [("Resize", 10), ("Upsample", 9)])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_opsets(op, opset, mode):
    for scales in [(1, 1, 2, 2), (1, 1, 1.3, 0.6 if op == "Resize" else 2.5)]:
        pair = by_scales(f'mode="{mode}"', scales, opset, op)
        for h, w in [(4, 5), (13, 2), (1, 17)]:
            pair.check(x=floats(2, 2, h, w))


def test_upsample_takes_its_scales_as_an_attribute_in_opset_7():
    x = floats(1, 2, 3, 4)
    result = run("y = Upsample<scales=[1.0, 1.0, 2.0, 3.0]>(x)", 7, x=x)
    np.testing.assert_array_equal(result, x.repeat(2, 2).repeat(3, 3))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_channels_last_and_a_scale_that_changes_no_size(mode):
    by_scales(f'mode="{mode}"', (1, 1.5, 0.7, 1)).check(x=floats(2, 5, 9, 3))
    pair = by_scales(f'mode="{mode}"', (1, 1, 1.1, 1.1))
    for h, w in [(8, 9), (8, 19), (18, 19)]:
        pair.check(x=floats(1, 2, h, w))


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
@pytest.mark.parametrize("method", ['mode="nearest"', FILTERS[3]])
def test_keeping_the_aspect_ratio(policy, method):
    body = f"""(float[1, 1, h, w] x) => (float[] y) <int64[2] sizes = {{21, 13}}> {{
        y = Resize<axes=[3, 2], keep_aspect_ratio_policy="{policy}", {method}>(x, , , sizes) }}"""
    pair, ties = Pair(parse(body, 19)), 0
    rounded_down = [(23, 138), (22, 11), (15, 10), (10, 45)]  # ties that float32 falls short of
    for h, w in [*rounded_down, *np.random.default_rng(0).integers(8, 60, (100, 2)).tolist()]:
        pair.check(x=floats(1, 1, h, w))
        ties += 2 * (h * 21 % w) == w or 2 * (w * 13 % h) == h
    assert pair.runtime._variant_count <= 2 + ties


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_a_crop_is_data(mode):
    body = f"""(float[n, c, h, w] x, float[8] roi) => (float[] y) <int64[4] sizes = {{2, 3, 7, 1}}> {{
        y = Resize<mode="{mode}", coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=9.0>
            (x, roi, , sizes) }}"""
    pair, rng = Pair(parse(body, 19)), np.random.default_rng(0)
    for h, w in rng.integers(8, 20, (20, 2)).tolist():
        top, left, bottom, right = rng.uniform(-0.3, 1.3, 4)
        pair.check(x=floats(2, 3, h, w), roi=np.float32([0, 0, top, left, 1, 1, bottom, right]))
    assert pair.runtime._variant_count == 1


@pytest.mark.parametrize("method", [FILTERS[0], FILTERS[3], FILTERS[4]])
@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32"])
def test_integers_are_within_one(dtype, method):
    stored = "<int64[4] sizes = {1, 2, 5, 14}>"
    pair = Pair(parse(f"({dtype}[n, c, h, w] x) => ({dtype}[] y) {stored} {{ y = Resize<{method}>(x, , , sizes) }}"))
    x = np.random.default_rng(0).integers(24, 104, (1, 2, 12, 9)).astype(dtype)  # ONNX Runtime wraps past int8
    result = pair.runtime(x)
    assert result.dtype == dtype
    assert np.abs(result.astype(int) - pair.session.run(None, {"x": x})[0]).max() <= 1


@pytest.mark.parametrize("mode", ["nearest", "cubic"])
def test_float16_is_not_rounded_on_the_way(mode):
    body = f'square = Mul(x, x)  large = Resize<mode="{mode}">(square, , scales)  y = Sqrt(large)'
    result = run(body, stored=["scales"], x=np.full((1, 1, 2, 3), 300, np.float16), scales=np.float32([1, 1, 2, 1.5]))
    np.testing.assert_array_equal(result, np.full((1, 1, 4, 4), 300, np.float16), strict=True)


def test_a_nan_stays_in_its_image_when_the_sizes_are_an_input():
    x = floats(2, 2, 3, 3)
    x[1, 1] = np.nan
    result = run('y = Resize<mode="cubic">(x, , , sizes)', x=x, sizes=np.array([2, 2, 5, 4]))
    assert np.isnan(result).any((2, 3)).tolist() == [[False, False], [False, True]]


@pytest.mark.parametrize(
    ("inputs", "given", "error", "message"),
    [
        ("x, , s", np.float32([1, 2]), xrt.ShapeError, "2 scales for 3 axes"),
        ("x, , s", np.float32([1, 1, -2]), xrt.ShapeError, "above 0"),
        ("x, , s", np.float32([1, 1, np.inf]), xrt.ShapeError, "above 0"),
        ("x, , s", np.float32([]), xrt.ShapeError, "either scales or sizes"),
        ("x, , , s", np.array([1, 1, -2]), xrt.ShapeError, "negative"),
        ("x, , , s", np.array([1, 2**20, 2**20]), xrt.UnsupportedError, "limit"),
    ],
)
def test_refusals(inputs, given, error, message):
    with pytest.raises(error, match=message):
        run(f"y = Resize({inputs})", stored=["s"], x=floats(1, 2, 3), s=given)
