"""Attention over several blocks of keys, whose partial results are merged."""

import itertools

import numpy as np
import pytest
from plain_attention import attention
from support import assert_close, assert_same, before_guard_page, build, sample

import xruntime as xrt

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
