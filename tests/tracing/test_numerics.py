"""Reductions, written as NumPy's users write them, where rounding and special values decide the answer."""

import numpy as np
import pytest
from support import assert_close, assert_same, sample
from traced import agree, cases, check_over_sizes

import xruntime as xrt

EPS = float(np.finfo(np.float32).eps)


def softmax(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def normalise(x):
    d = x - x.mean(axis=-1, keepdims=True)
    return d / np.sqrt((d * d).mean(axis=-1, keepdims=True) + 1e-5)


def test_sums_of_nothing_after_a_trace_of_something(backend):
    compiled = xrt.compile(lambda x: (x.sum(0), x.prod(0), x.any(0), x.all(0), x.mean(0)), strict=True, backend=backend)
    compiled(sample((4, 3)))
    for actual, fill in zip(compiled(sample((0, 3))), (0, 1, False, True, np.nan), strict=True):
        assert_same(actual, np.full(3, fill, actual.dtype))
    largest = xrt.compile(lambda x: x.max(0), strict=True, backend=backend)
    largest(sample((4, 3)))
    with pytest.raises(ValueError):
        largest(sample((0, 3)))


@pytest.mark.parametrize("shape", [(300_000, 3), (3, 300_000)])
def test_a_long_mean_does_not_drift(backend, shape):
    axis = int(np.argmax(shape))
    compiled = xrt.compile(lambda x: (x.mean(axis), x.sum(axis) / x.shape[axis]), strict=True, backend=backend)
    compiled(sample((2, 2)))
    for mean in compiled(np.full(shape, 0.1, np.float32)):
        np.testing.assert_allclose(mean, np.float32(0.1), rtol=8 * EPS)


def test_variance_does_not_cancel_beside_a_large_mean(backend):
    x = sample((4, 1000)) + np.float32(1000)
    variance = xrt.compile(lambda x: x.var(axis=-1), strict=True, backend=backend)(x)
    np.testing.assert_allclose(variance, x.astype(np.float64).var(axis=-1), rtol=8 * EPS)


@pytest.mark.parametrize("axis", [0, 1, None])
def test_max_and_min_keep_a_nan_wherever_it_sits(backend, axis):
    compiled = xrt.compile(
        lambda x: (x.max(axis), x.min(axis), x.argmax(axis), np.nanmax(x, axis)), strict=True, backend=backend
    )
    for place in (0, 17, 36, 110):
        x = sample((3, 37))
        x.flat[place] = np.nan
        for pair in zip(compiled(x), compiled.__wrapped__(x), strict=True):
            assert_same(*pair)


def test_softmax_on_rows_masked_with_minus_infinity(backend):
    x = sample((3, 21))
    x[0, 1:], x[1, :19], x[2] = -np.inf, -np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        assert_close(xrt.compile(softmax, strict=True, backend=backend)(x), softmax(x))


@pytest.mark.parametrize("function", [softmax, normalise, lambda x: x.var(-1)])
def test_bits_depend_on_neither_threads_nor_batch(backend, function):
    x = sample((600, 257))
    alone, together = (xrt.compile(function, strict=True, backend=backend, threads=threads) for threads in (1, 16))
    assert_same(together(x), alone(x))
    assert_same(alone(x[5:6]), alone(x)[5:6])


@pytest.mark.parametrize("source", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("target", "bBhHiIlL")
def test_a_float_becomes_the_integer_that_numpy_gives(source, target):
    def convert(x):
        stored = np.zeros(x.shape, target)
        stored[...] = x
        return x.astype(target), np.array(x, target), stored

    # Beyond these, NumPy's own vector and scalar loops disagree on uint32.
    far = [] if target == "I" else [5e9, -3e9, 1e19, -1e19, 1e30, -1e30]
    with np.errstate(over="ignore"):
        x = np.array([-2, 300, 7.9, -0.5, -129.5, 40_000, 70_000, -70_000, 3e9, *far], source)
    agree(xrt.compile(convert, strict=True), x[np.isfinite(x)])


@cases(
    lambda x: (x[x > 0].sum(), x[x > 0].mean(), np.std(x[x > 0], ddof=1), x[x > 0].var(), x[x < 9].prod()),
    lambda x: (x[x < 9].max(), np.min(x[x > x.min()]), (x[x > 0] > 1).any(), (x[x > 0] > 0).all()),
    lambda x: (np.log(x[x > 0]).sum(), np.count_nonzero(x[x > 0] > 1), np.nanmean(x[x > 0])),
    lambda x, ids: (x[ids == 0].mean(axis=0), x[ids < 3].max(0), x[ids == 0].sum(), x[ids == 0, 1:].std(0)),
    lambda ids: (ids[ids > 0].min(), ids[ids < 2].max(), ids[ids > 0].mean(), ids[ids > 9].sum()),
)
def test_a_mask_that_feeds_a_reduction(function):
    check_over_sizes(function)


def test_a_mask_that_chooses_nothing_has_no_maximum():
    compiled = check_over_sizes(lambda x: x[x < 9].max())
    with pytest.raises(ValueError, match="chooses nothing"):
        compiled(np.full((2, 4), 9.0))


def test_einsum_with_optimize_contracts_the_cheap_pair_first():
    def arena_bytes(optimize):
        compiled = xrt.compile(lambda a, b, v: np.einsum("ij,jk,k->i", a, b, v, optimize=optimize), strict=True)
        arrays = [np.ones(shape) for shape in ((50, 60), (60, 70), 70)]
        agree(compiled, *arrays)
        plan, registers, _ = compiled._preview(tuple(arrays), {})
        return plan.value_of(registers)(plan.arena_bytes)

    assert arena_bytes(True) < 50 * 70 * 8 <= arena_bytes(False)
