"""Attention over several blocks of keys, whose partial results are merged."""

import itertools

import numpy as np
import pytest
from plain_attention import attention
from support import assert_close, assert_same, before_guard_page, build, sample

import xruntime as xrt
from xruntime.graph.op import Op
from xruntime.ops.transformer import attend

NATIVE = [backend for backend in xrt.backends() if backend != "reference"]


def operands(heads, queries, keys, dtype=np.float32, width=19):
    shapes = (heads, queries, 8), (1, keys, 8), (1, keys, width), (heads, queries, keys)
    return [sample(shape, dtype, seed) for seed, shape in enumerate(shapes)]


def results(function, *arrays):
    """On each backend, with keys split among threads and not."""
    graph = build(function, *arrays)
    for backend, threads in itertools.product(NATIVE, [1, 16]):
        yield xrt.Runtime(graph, backend=backend, threads=threads)(*arrays)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("sizes", [(3, 1, 513), (2, 25, 1030), (1, 2, 9000), (1, 530, 520)])
def test_against_float64(sizes, causal, dtype):
    arrays = [before_guard_page(array) for array in operands(*sizes, dtype)]
    with np.errstate(invalid="ignore"):
        expected = attention(*arrays, causal=causal)
    for actual in results(lambda *xs: xrt.attention(*xs, causal=causal), *arrays):
        assert_close(actual, expected)


def test_wide_values_and_a_strided_bias():
    q, k, v, bias = operands(1, 3, 1100, width=300)
    for actual in results(xrt.attention, q, k, v, np.asfortranarray(bias)):
        assert_close(actual, attention(q, k, v, bias))


@pytest.mark.parametrize("nan_as_zero", [False, True])
def test_special_values_in_one_block_or_all(nan_as_zero):
    q, k, v, bias = operands(1, 10, 1300)
    rows = bias[0]
    rows[0], rows[1, :1024], rows[2, 512:], rows[3, :512], rows[3, 7] = *[-np.inf] * 4, np.nan
    rows[4, 1299], rows[5, 600], rows[6], rows[7, 600], rows[8, :600] = np.nan, np.inf, np.finfo("f4").min, 1e30, -1e30
    v[0, 5, 0], v[0, 1200, 1], v[0, :, 2] = np.nan, np.inf, 1e38

    def function(q, k, v, bias):
        weights = xrt.softmax(q @ k.mT + bias)
        return (np.where(np.isnan(weights), 0, weights) if nan_as_zero else weights) @ v

    expected = xrt.Runtime(build(function, q, k, v, bias), fuse=False)(q, k, v, bias)
    for actual in results(function, q, k, v, bias):
        assert_close(np.delete(actual, 2, -1), np.delete(expected, 2, -1))
        np.testing.assert_allclose(actual[..., 2], expected[..., 2], rtol=1e-5)


@pytest.mark.parametrize("backend", NATIVE)
def test_a_decoded_row_has_the_bits_that_it_has_in_the_whole(backend):
    q, k, v, _ = operands(2, 1100, 1100)
    causal = xrt.compile(lambda *xs: xrt.attention(*xs, causal=True), strict=True, backend=backend)
    whole = causal(q, k, v)
    for start, stop in [(0, 3), (20, 21), (511, 512), (505, 520), (512, 513), (1000, 1100), (1099, 1100)]:
        assert_same(causal(q[:, start:stop], k[:, :stop], v[:, :stop]), whole[:, start:stop])


def test_a_block_that_the_causal_mask_hides_has_no_effect():
    q, k, v, _ = operands(1, 520, 520)
    expected = attention(q, k, v, causal=True)[:, :512]
    k[:, 512:] = v[:, 512:] = np.nan
    for actual in results(lambda *xs: xrt.attention(*xs, causal=True), q, k, v):
        assert_close(actual[:, :512], expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("backend", NATIVE)
def test_keys_read_in_place_give_the_bits_of_packed_ones(backend, dtype):
    run = xrt.compile(xrt.attention, strict=True, backend=backend)
    for keys, depth in [(7, 8), (16, 4), (45, 64), (530, 20), (40, 7), (40, 400)]:
        q, k, v = (sample((2, n, depth), dtype, seed) for seed, n in enumerate([30, keys, keys]))
        whole = run(q, k, v)
        for queries, reverse in itertools.product(range(1, 9), [False, True]):
            guarded = [before_guard_page(x, reverse=reverse) for x in (k, v)]
            assert_same(run(q[:, :queries], *guarded), whole[:, :queries])
        assert_same(run(q[:, :2], np.asfortranarray(k), v[:, ::-1].copy()[:, ::-1]), whole[:, :2])


@pytest.mark.parametrize("fill", [-np.inf, np.finfo("f4").min, -1e9, -20])
@pytest.mark.parametrize("keys", [100, 700])
def test_skipping_masked_keys_changes_no_bits(keys, fill):
    """A bias with gaps between its columns is never searched for keys to skip."""
    q, k, v, bias = operands(3, 120, keys)
    bias = np.where(np.tri(120, keys, -2, bool), bias, np.float32(fill))
    bias[1] = np.where(np.arange(keys) < 30, 0, fill)
    spread = np.repeat(bias, 2, -1)[..., ::2]
    for changed, value in [(q, 0), (k, 1e36), (k, np.nan), (v, np.inf)]:
        arrays = [x.copy() for x in (q, k, v)]
        arrays[[x is changed for x in (q, k, v)].index(True)][0, -1, 0] = value
        for actual, expected in zip(*[results(xrt.attention, *arrays, b) for b in (bias, spread)], strict=True):
            assert_same(actual, expected)


@pytest.mark.parametrize("sizes", [(3, 1, 40), (2, 30, 90), (2, 3, 1600), (1, 200, 1100)])
@pytest.mark.parametrize("causal", [False, True])
def test_each_query_may_see_a_span_of_its_own(sizes, causal, backend):
    _, queries, keys = sizes
    q, k, v, bias = operands(*sizes)
    spans = np.sort(np.random.default_rng(keys).integers(-5, keys - 3, (2, queries, 1)), 0)
    spans[1, 2:3] = spans[0, 2:3]
    seen = (spans[0] <= np.arange(keys)) & (np.arange(keys) < spans[1])
    with np.errstate(invalid="ignore"):
        expected = attention(q, k, v, np.where(seen, bias, -np.inf), causal=causal)
    k[:, -3:] = v[:, -3:] = np.nan
    graph = build(lambda *xs: Op("attend", attend)(*xs, causal=causal, starts=spans[0], ends=spans[1]), q, k, v, bias)
    first, second = (xrt.Runtime(graph, backend=backend, threads=n)(q, k, v, bias) for n in (1, 16))
    assert_close(first, expected)
    assert_same(first, second)
