"""Reductions, written as NumPy's users write them, where rounding and special values decide the answer."""

import numpy as np
import pytest
from support import assert_close, assert_same, sample

import xruntime as xrt

EPS = float(np.finfo(np.float32).eps)


def softmax(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def normalise(x):
    d = x - x.mean(axis=-1, keepdims=True)
    return d / np.sqrt((d * d).mean(axis=-1, keepdims=True) + 1e-5)


def test_sums_of_nothing_after_a_trace_of_something(backend):
    compiled = xrt.compile(lambda x: (x.sum(0), x.prod(0), x.any(0), x.all(0), x.mean(0)), backend=backend)
    compiled(sample((4, 3)))
    for actual, fill in zip(compiled(sample((0, 3))), (0, 1, False, True, np.nan), strict=True):
        assert_same(actual, np.full(3, fill, actual.dtype))
    largest = xrt.compile(lambda x: x.max(0), backend=backend)
    largest(sample((4, 3)))
    with pytest.raises(ValueError):
        largest(sample((0, 3)))


@pytest.mark.parametrize("shape", [(300_000, 3), (3, 300_000)])
def test_a_long_mean_does_not_drift(backend, shape):
    axis = int(np.argmax(shape))
    compiled = xrt.compile(lambda x: (x.mean(axis), x.sum(axis) / x.shape[axis]), backend=backend)
    compiled(sample((2, 2)))
    for mean in compiled(np.full(shape, 0.1, np.float32)):
        np.testing.assert_allclose(mean, np.float32(0.1), rtol=8 * EPS)


def test_variance_does_not_cancel_beside_a_large_mean(backend):
    x = sample((4, 1000)) + np.float32(1000)
    variance = xrt.compile(lambda x: x.var(axis=-1), backend=backend)(x)
    np.testing.assert_allclose(variance, x.astype(np.float64).var(axis=-1), rtol=8 * EPS)


@pytest.mark.parametrize("axis", [0, 1, None])
def test_max_and_min_keep_a_nan_wherever_it_sits(backend, axis):
    compiled = xrt.compile(lambda x: (x.max(axis), x.min(axis), x.argmax(axis), np.nanmax(x, axis)), backend=backend)
    for place in (0, 17, 36, 110):
        x = sample((3, 37))
        x.flat[place] = np.nan
        for pair in zip(compiled(x), compiled.__wrapped__(x), strict=True):
            assert_same(*pair)


def test_softmax_on_rows_masked_with_minus_infinity(backend):
    x = sample((3, 21))
    x[0, 1:], x[1, :19], x[2] = -np.inf, -np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        assert_close(xrt.compile(softmax, backend=backend)(x), softmax(x))


@pytest.mark.parametrize("function", [softmax, normalise, lambda x: x.var(-1)])
def test_bits_depend_on_neither_threads_nor_batch(backend, function):
    x = sample((600, 257))
    alone, together = (xrt.compile(function, backend=backend, threads=threads) for threads in (1, 16))
    assert_same(together(x), alone(x))
    assert_same(alone(x[5:6]), alone(x)[5:6])
