"""Operators whose sizes the data decide, random ones, Fourier transforms, and users' own."""

import numpy as np
import pytest

import xruntime as xrt
from xruntime.onnx.operators import OPERATORS
from xruntime.primitives import callback

from .models import Pair, floats, parse, run


def test_a_filter_then_top_k_with_ties_and_k_of_0(rng, lowerings):
    pair = Pair(
        parse("""(float[n] x, int64[1] most) => (float[k] y, int64[k] z) <float zero = {0.0}> {
            keep = Greater(x, zero)  places = NonZero(keep)  rows = Transpose(places)  kept = GatherND(x, rows)
            size = Shape(kept)  k = Min(size, most)  y, z = TopK(kept, k) }""")
    )
    for n, most in [(9, 0), (0, 3), (1, 1), (300, 5), (6000, 40), (500, 900), (5000, 7)]:
        lowerings.clear()
        pair.check(x=rng.integers(-9, 9, n).astype(np.float32), most=np.array([most]))
    assert lowerings == []


@pytest.mark.parametrize("attributes", ["sorted=0", "sorted=1", "sorted=0, axis=-1", "sorted=1, axis=0"])
def test_unique_and_compress(attributes, rng):
    shape = "[?, ?]" if "axis" in attributes else "[?]"
    pair = Pair(
        parse(f"""(int64[n, m] x, bool[k] keep) => (int64{shape} y, int64[?] a, int64[?] b, int64[?] c) {{
            kept = Compress<axis=0>(x, keep)  y, a, b, c = Unique<{attributes}>(kept) }}""")
    )
    for n, m, k in [(9, 2, 9), (2, 12, 5), (30, 3, 20)]:
        pair.check(x=rng.integers(0, 2, (n, m)), keep=np.arange(k) % 4 != 1)


@pytest.mark.parametrize("centered", [0, 1])
def test_non_max_suppression(centered, rng):
    pair = Pair(
        parse(f"""(float[b, n, 4] boxes, float[b, c, n] scores, int64[1] most, float[1] iou, float[1] least) =>
            (int64[?, 3] y) {{
            y = NonMaxSuppression<center_point_box={centered}>(boxes, scores, most, iou, least) }}""")
    )
    cases = [(1, 0, 2, 5, 0.5), (1, 1, 1, 5, 0.5), (2, 40, 3, 4, 0.2), (1, 700, 2, 999, 0.3), (1, 300, 1, 0, 0.5)]
    for batch, n, classes, most, iou in [*cases, (1, 300, 1, 999, 0), (1, 150, 1, 140, 1)]:
        boxes, scores = rng.integers(0, 12, (batch, n, 4)), rng.integers(0, 50, (batch, classes, n))
        feed = {"boxes": boxes, "scores": scores, "iou": [iou], "least": [0 if n > 1 else -1]}
        feed = {name: np.float32(array) for name, array in feed.items()}
        pair.check(**feed, most=np.array([most]))
    with pytest.raises(ValueError, match="between 0 and 1"):
        pair.runtime(**feed | {"iou": np.float32([2])}, most=[1])


def test_suppression_takes_any_layout_and_skips_nan():
    boxes = np.float32([[[0, 0, 2, 2], [2, 2, 0, 0], [5, 5, 6, 6], [8, 8, 9, 9]]])[:, ::-1]
    scores = np.float32([[[np.nan, 0, -np.inf, 0, 1, 0, 1, 0]]])[..., ::2]
    chosen = run("y = NonMaxSuppression(b, s, most)", b=boxes, s=scores, most=np.array([9]))
    assert chosen.tolist() == [[0, 0, 2], [0, 0, 1]]


def test_lengths_that_are_computed_need_no_new_plan(lowerings):
    pair = Pair(
        parse("""(float[n] x) => (float[?] y, float[?] z) <float zero = {0.0}, float half = {0.5}, int64[1] o = {0}> {
            size = Abs(x)  total = ReduceSum<keepdims=0>(size)  whole = Floor(total)  y = Range(zero, whole, half)
            most = ReduceMax(size)  end = Cast<to=7>(most)  z = Slice(y, o, end) }""")
    )
    for n in (30, 9000, 50):
        pair.check(x=np.round(floats(n) * 2))
        assert n == 30 or lowerings == []
        lowerings.clear()


@pytest.mark.parametrize(
    ("node", "mean", "deviation"),
    [
        ("RandomNormal<shape=[100, 200], mean=2.0, scale=3.0{}>()", 2, 3),
        ("RandomNormalLike<dtype=11{}>(x)", 0, 1),
        ("RandomUniform<shape=[100, 200], low=1.0, high=4.0{}>()", 2.5, 0.75**0.5),
        ("RandomUniformLike<dtype=10{}>(x)", 0.5, 12**-0.5),
        ("Bernoulli<dtype=6{}>(x)", 0.25, 0.1875**0.5),
        ("Multinomial<sample_size=200{}>(x)", 99.5, 200 / 12**0.5),
    ],
)
def test_random_tensors_are_fresh_unless_there_is_a_seed(node, mean, deviation):
    x = np.full((100, 200), 0.25, np.float32)
    fresh, seeded = (
        xrt.Runtime(xrt.load_onnx(parse(f"(float[n, m] x) => (float[] y) {{ y = {node.format(seed)} }}")))
        for seed in ("", ", seed=1.5")
    )
    assert not np.array_equal(fresh(x), fresh(x))
    assert np.array_equal(drawn := seeded(x).astype(float), seeded(x)) and drawn.shape == x.shape
    assert abs(drawn.mean() - mean) < 0.03 * deviation and abs(drawn.std() - deviation) < 0.03 * deviation
    assert "UniformLike" not in node or drawn.max() < 1


def test_multinomial_never_draws_what_has_no_weight():
    drawn = run(
        "y = Multinomial<sample_size=4000, seed=1.0>(x)", x=np.float32([[-np.inf, 1000, -np.inf, 1001, -np.inf]])
    )
    assert set(drawn.ravel()) == {1, 3} and abs((drawn == 1).mean() - 1 / (1 + np.e)) < 0.03


@pytest.mark.parametrize(("parts", "inverse", "onesided"), [(1, 0, 0), (1, 0, 1), (2, 0, 0), (2, 1, 0), (2, 1, 1)])
def test_dft(parts, inverse, onesided):
    model = parse(
        f"""(float[b, n, 3, {parts}] x, int64 length) => (float[?, ?, ?, ?] y) <int64 axis = {{1}}> {{
            y = DFT<inverse={inverse}, onesided={onesided}>(x, length, axis) }}""",
        opset=20,
    )
    pair = Pair(model)
    for n, length in [(5, 8), (9, 16), (7, 12)] if inverse and onesided else [(8, 8), (7, 7), (5, 9), (9, 4)]:
        pair.check(x=floats(2, n, 3, parts), length=np.array(length))


def test_stft():
    pair = Pair(
        parse("(float[b, n, 1] x, int64 hop, float[w] window) => (float[?, ?, ?, 2] y) { y = STFT(x, hop, window) }")
    )
    for n, hop, width in [(40, 4, 8), (33, 5, 7), (16, 3, 16)]:
        pair.check(x=floats(2, n, 1), hop=np.array(hop), window=floats(width))


def test_users_add_operators(monkeypatch):
    for name in ("local.Scaled", "local.Median"):
        monkeypatch.setitem(OPERATORS, name, None)

    @xrt.onnx.operator("Median", "local")
    @xrt.numpy_op(lambda x, *, axis: (x.shape[:axis] + x.shape[axis + 1 :], x.dtype))
    def median(x, *, axis):
        return np.median(x, axis)

    @xrt.onnx.operator("Scaled", "local")
    def scaled(x, bias=None, *, factor=2.0):
        return xrt.tanh(x) * factor, x - median(x, axis=0)

    x = floats(5, 3)
    y, z = run("a, z = local.Scaled<factor=3.0>(x)  y = local.Median<axis=1>(a)", x=x)
    np.testing.assert_allclose(y, np.median(np.tanh(x) * 3, 1), rtol=1e-6)
    np.testing.assert_array_equal(z, x - np.median(x, 0))
    with pytest.raises(xrt.UnsupportedError, match=r"local.Scaled with the attribute other"):
        run("y = local.Scaled<other=1>(x)", x=x)


def test_a_mask_that_is_used_twice_is_searched_once(monkeypatch):
    pair = Pair(
        parse("""(float[n] x) => (float[1, ?] y, int64[1, ?] others) {
            zero = Constant<value_float=0.0>()  keep = Greater(x, zero)  drop = Not(keep)
            first = NonZero(keep)  others = NonZero(drop)  second = NonZero(keep)
            kept = Gather(x, first)  places = Cast<to=1>(second)  y = Add(kept, places) }""")
    )
    searched, search = [], callback._true_positions
    monkeypatch.setattr(callback, "_true_positions", lambda mask: searched.append(mask) or search(mask))
    pair.check(x=floats(20))
    assert len(searched) == 2
