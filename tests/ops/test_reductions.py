import itertools

import numpy as np
import pytest
from support import (
    DTYPES,
    FLOATS,
    assert_close,
    assert_equal,
    assert_same,
    before_guard_page,
    build,
    check,
    check_formula,
    formula,
    sample,
    whole_numbers,
)

import xruntime as xrt

SHAPES = [(4, 6, 5), (5, 4, 6), (1, 3, 1), (0, 2, 3), (2, 3, 70), (3, 2, 0), (4, 6, 5)]
AXES = [None, 0, 1, -1, (0, 2), (2, 1), ()]


def over_axes(name, axes=AXES):
    return ", ".join(f"xp.{name}(x, {axis})" for axis in axes) + f", np.{name}(x, axis=1, keepdims=True)"


def with_nans(shape, dtype=np.float32):
    x = whole_numbers(shape, dtype)
    x[sample(shape, bool, 1) & sample(shape, bool, 2)] = np.nan
    x[:1, :1] = np.nan
    return x


@pytest.mark.parametrize("name", ["sum", "max", "min", "any", "all", "count_nonzero", "ptp", "mean"])
def test_every_choice_of_axes(name):
    check_formula(over_axes(name), *map(whole_numbers, SHAPES), compare=assert_equal)


@pytest.mark.parametrize("name", ["var", "std", "nanvar", "nanstd"])
def test_spreads_over_every_choice_of_axes(name):
    check_formula(over_axes(name), *map(sample, SHAPES), compare=assert_close)


@pytest.mark.parametrize("name", ["argmax", "argmin", "cumsum", "nancumsum"])
def test_along_each_axis(name):
    source = ", ".join(f"xp.{name}(x, {axis})" for axis in (None, 0, 1, -1))
    check_formula(source, *map(whole_numbers, SHAPES), with_nans((3, 4, 37)), compare=assert_equal)


@pytest.mark.parametrize("name", ["sum", "max", "min", "nansum", "nanmean", "nanmax", "nanmin"])
def test_nans(name):
    check_formula(over_axes(name), *map(with_nans, SHAPES), compare=assert_equal)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    source = """x.sum(0), x.sum(1), x.prod(0), x.max(1), x.min(0), x.argmax(1), x.argmin(0), x.any(1), x.all(0),
        x.cumsum(1), x.cumprod(0), x.mean(1), x.sum(1, x.dtype), x.prod(0, x.dtype), x.cumsum(1, x.dtype),
        np.nanmax(x), np.nansum(x), x.trace(), np.diff(x)"""
    check_formula(
        source,
        whole_numbers((3, 32), dtype) if dtype != np.uint64 else sample((3, 32), "u2").astype(dtype),
        compare=assert_equal,
    )


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64", "uint64"])
def test_integers_over_their_whole_range(dtype):
    source = "x.sum(), x.sum(0), x.prod(1), x.max(), x.min(1), x.argmax(1), x.argmin(), x.cumsum(1), x.cumprod(0)"
    check_formula(source, sample((5, 300), dtype))


@pytest.mark.parametrize(
    "source",
    [
        "x.sum(1, where=x > 0), x.sum(initial=2), np.sum(x, (0, 1), np.float64, None, True, 1, x[:1] < 0)",
        "x.prod(1, initial=0.5, where=x > 0), np.nanprod(x, 0), np.nancumprod(x, 1)",
        "x.max(1, initial=-1, where=x < 2), np.amin(x, initial=0)",
        "np.amax(x, 0, initial=1), np.nanmin(x, 2, initial=9)",
        "x.any(1, where=x > 2), x.all(where=x > 0), x.mean(-1, where=x > 0), np.nanmean(x, 1, where=x != 1)",
        "x.mean(1, np.float64), x.mean(1, np.int32), x.sum(0, np.int8), x.sum(1, bool)",
        "x.var(1, ddof=1), np.std(x, 0, correction=1), x.var(-1, where=x > 0), x.var(1, ddof=3), x.var(0, np.float64)",
        "np.var(x, 1, mean=x.mean(1, keepdims=True)), np.nanvar(x, 1, ddof=3), x.std(1, ddof=0.5)",
        "x.argmax(keepdims=True), x.argmin(1, keepdims=True), np.nanargmax(x, 1), np.nanargmin(x)",
        "*np.average(x, returned=True), *np.average(x, 1, x * x + 1, True, keepdims=True)",
        "xp.average(x, 1, xp.arange(1, x.shape[1] + 1)), np.average(x, 1, xp.ones(x.shape[1], np.int8))",
        "np.average(x, (2, 1), np.arange(30.0).reshape(5, 6))",
        "np.average(x, 1, x * x)",
        "np.linalg.norm(x), xp.linalg.norm(x, axis=1, keepdims=True), np.linalg.norm(x, 'fro', (0, 2))",
        "[np.linalg.norm(x, order, 1) for order in (0, 1, 2, 3, np.inf, -np.inf, -1)]",
        "[np.linalg.norm(x, order, (2, 1)) for order in (1, -1, np.inf, -np.inf)]",
        "np.linalg.vector_norm(x, ord=1), np.linalg.matrix_norm(x), np.linalg.norm(x.astype(int), axis=-1)",
        "xp.diff(x), np.diff(x, 2, 1), np.diff(x, 0), np.diff(x, axis=0, prepend=0, append=x[:1]), np.diff(x > 0)",
        "np.cumulative_sum(x, axis=1, include_initial=True), np.cumulative_prod(x, axis=-2)",
        "xp.trapezoid(x), np.trapezoid(x, dx=0.5, axis=0)",
        "np.trapezoid(x, x * x), np.trapezoid(x, xp.arange(x.shape[1]), axis=1)",
        "*np.gradient(x), xp.gradient(x, 0.5, axis=1), *np.gradient(x.astype(int), 2, 4, axis=(0, 2))",
        "np.gradient(x, 2.0 ** xp.arange(x.shape[1]), axis=1)",
        "np.add.reduce(x), xp.add.reduce(x, (1, 2)), np.multiply.reduce(x, 1), np.add.reduce(x > 0, None)",
        "np.maximum.reduce(x, 1), np.minimum.reduce(x, 0, initial=0), np.fmax.reduce(x, 1, keepdims=True)",
        "np.logical_and.reduce(x), np.logical_or.reduce(np.stack([x > 3, x < -3]))",
        "np.logical_xor.reduce(x > 0, 2), np.logaddexp.reduce(x, 1)",
        "np.add.accumulate(x), np.multiply.accumulate(x, 1)",
        "np.maximum.accumulate(x, 2), np.logical_or.accumulate(x > 2, 1)",
        "np.logaddexp.accumulate(x.astype(int), 1), np.bitwise_xor.accumulate(x.astype(int)), np.fmin.accumulate(x)",
        "np.minimum.accumulate(x, 1), np.fmax.accumulate(np.where(x > 0, np.nan, x)), np.fmin.reduce(x, initial=2)",
        "np.logical_and.accumulate(x, 2), np.logical_xor.accumulate(x, 1)",
        "np.bitwise_and.accumulate(x.astype(np.int8), 2), np.bitwise_or.accumulate(x.astype(np.int8))",
        "xp.unwrap(x), np.unwrap(x, 3, 1, period=4), np.unwrap(x.astype(int), period=3), np.linalg.trace(x)",
        "np.unwrap(x.astype(np.int8) * 30, period=8.0), np.logaddexp.reduce(x.astype(np.int16), 1, where=x > 0)",
        "np.var(x, mean=np.float64(1)), np.std(x, mean=1.0), np.nanvar(x, mean=np.float64(1))",
        "xp.vander(x.ravel()[:5]), np.vander(x.ravel(), 3, True)",
        "np.multiply.outer(x, [1, 2]), np.subtract.outer(x[:, 0], x[:, 1]), xp.less.outer(x, 0)",
    ],
)
def test_options_against_numpy(source):
    check_formula(source, *map(whole_numbers, SHAPES), compare=assert_close)


@pytest.mark.parametrize("threads", [1, 5])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int64])
def test_integers_down_columns_of_any_size(dtype, threads, native_backend):
    """Wide columns keep no lanes, and the narrow last piece of the same array does."""

    def function(x):
        return x.sum(0), (x | 1).prod(0, x.dtype), x.max(0), (x * 0.5).max(0) + x.min(0)

    runtime = xrt.Runtime(build(function, sample((2, 2), dtype)), backend=native_backend, threads=threads)
    for shape in [(2, 3), (9, 300), (97, 31), (100, 2100), (1030, 259), (6000, 260), (3000, 5)]:
        for x in (sample(shape, dtype), sample(shape, dtype)[::-1, ::2]):
            for actual, expected in zip(runtime(x), function(x), strict=True):
                assert_same(actual, expected)


@pytest.mark.parametrize("threads", [1, 3])
def test_any_and_all_find_a_lone_truth_wherever_it_is(threads, native_backend):
    function = formula("x.any(), (~x).all(), (x[:, 1:] & y[:, 1:]).any(), x.any() & y.all(), x.any(1)")
    x, y = np.zeros((2, 600_001), bool), np.ones((2, 600_001), bool)
    rt = xrt.Runtime(build(function, x, y), backend=native_backend, threads=threads)
    for place in [0, 2047, 2048, 8191, 40_000, 600_000, 600_001, 1_200_001]:
        x.flat[place], y.flat[-1 - place] = True, False
        np.testing.assert_equal(rt(x, y), function(x, y))
        x[:], y[:] = False, True
    np.testing.assert_equal(rt(x, y), function(x, y))


def test_any_reads_no_further_than_it_must(native_backend):
    truths = before_guard_page(np.ones(1 << 16, bool))
    rt = xrt.Runtime(build(formula("x.any(), (~x).all()"), truths), backend=native_backend, threads=1)
    assert rt(np.lib.stride_tricks.as_strided(truths, (1 << 20,))) == (True, False)


def test_a_decided_any_still_stores_and_checks_its_terms():
    x, index = np.ones(100_000, np.float32), np.arange(100_000)
    check_formula("x > 0, (x > 0).any()", (x,))
    index[-1] += 1
    with pytest.raises(IndexError):
        xrt.Runtime(build(formula("(x[y] > 0).any()"), x, index), threads=1)(x, index)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.float32, np.float64])
def test_positions_of_late_extremes(dtype, native_backend, rng):
    function = formula("x.argmax(0), x.argmin(0), x.argmax(1), x.argmin(), x.max(), x.min()")
    rt = xrt.Runtime(build(function, np.ones((2, 2), dtype)), backend=native_backend, threads=1)
    specials = [[0, 2]] + [[np.inf, -np.inf], [np.nan, 2]] * (np.dtype(dtype).kind == "f")
    for shape, values in itertools.product([(70_000, 3), (600, 67), (9, 700), (257, 13)], specials):
        x = np.ones(shape, dtype)
        x.flat[rng.integers(0, x.size, 40)] = rng.choice(values, 40)
        for view in (before_guard_page(x), x[::-1], x[:, ::2]):
            np.testing.assert_equal(rt(view), function(view))


def test_a_sum_of_bytes_may_pass_32_bits():
    function = formula("x.sum(), x.mean()")
    rt = xrt.Runtime(build(function, np.ones(1, np.uint8)))
    for length in (2**31 // 255, 2**31 // 255 + 1):
        assert rt(np.full(length, 255, np.uint8)) == (255 * length, 255)


def test_covariance():
    source = "np.cov(x), xp.cov(x, -x, False, True), np.cov(x[0], ddof=2), np.corrcoef(x), np.corrcoef(x[0], x[-1])"
    check(formula(source), *map(sample, [(3, 20), (2, 9), (5, 4)]), compare=assert_close)


def test_a_scalar():
    check_formula("x.sum(), x.max(0), x.mean(), x.var(), x.argmax(), x.cumsum(), x.all()", np.array(2, np.float32))


def test_nanargmax_of_nothing_but_nan_raises():
    check_formula("np.nanargmax(x, 1)", np.array([[np.nan, 1.0]]), np.array([[1, 2], [np.nan, np.nan]]))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_nan_anywhere_reaches_the_extremes(dtype):
    x = np.where(np.eye(70, dtype=bool), np.nan, sample((70, 70), dtype))
    check_formula("x.max(0), x.max(1), x.min(0), x.min(1), x.argmax(1), x.argmin(0), x[:1].max(), x[-1].min()", x)


@pytest.mark.parametrize("shape", [(1 << 21,), (1 << 19, 3), (3, 1 << 19), (2, 1 << 16, 9)])
def test_long_float32_sums_do_not_drift(shape):
    def compare(actual, expected):
        np.testing.assert_allclose(actual, expected, rtol=8 * np.finfo(np.float32).eps)

    axis = int(np.argmax(shape))
    function = formula(f"x.sum({axis}), x.mean({axis}), np.linalg.norm(x, axis={axis})")
    x = sample(shape) / 64 + np.float32(0.1)
    check(function, x, expected=lambda x: function(x.astype(np.float64)), compare=compare)


@pytest.mark.parametrize("axis", [0, 1])
def test_variance_does_not_cancel_beside_a_large_mean(axis):
    def compare(actual, expected):
        # The mean is off by a few of its last bits, 2**-10 each, and the variance by the square of that.
        np.testing.assert_allclose(actual, expected, rtol=2e-5)

    x = sample((300, 300)) + np.float32(1e4)
    check(lambda x: x.var(axis), x, expected=lambda x: x.astype(np.float64).var(axis), compare=compare)


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis, keepdims=True)


def in_float64(function):
    def rounded(*arrays):
        return [y.astype(arrays[0].dtype) for y in function(*[x.astype(np.float64) for x in arrays])]

    return rounded


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("axis", [-1, 0, (0, 2)])
def test_softmax_family(axis, dtype):
    def ours(x):
        return xrt.softmax(x, axis), xrt.log_softmax(x, axis), xrt.logsumexp(x, axis)

    def spelled_out(x):
        return softmax(x, axis), np.log(softmax(x, axis)), np.log(np.exp(x).sum(axis))

    calls = [sample(shape, dtype) * 3 for shape in SHAPES]
    check(ours, *calls, calls[0] + 200, expected=in_float64(spelled_out), compare=assert_close)


@pytest.mark.parametrize("length", [3, 70])
def test_softmax_of_masked_and_special_rows(length):
    x = sample((6, length))
    x[0, 1:], x[1, ::2], x[2], x[3, -1], x[4, -1], x[5, 0] = -np.inf, -np.inf, -np.inf, np.nan, np.inf, -3e38
    expected = in_float64(lambda x: [softmax(x, -1), softmax(x.T, 0), np.logaddexp.reduce(x, -1)])
    check(
        lambda x: [xrt.softmax(x), xrt.softmax(x.T, 0), xrt.logsumexp(x, -1)],
        x,
        expected=expected,
        compare=assert_close,
    )
    check(lambda x: xrt.softmax(x)[:2] == 0, x, expected=lambda x: np.isinf(x[:2]))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("axis", [-1, 1, (1, 2)])
def test_norms(axis, dtype):
    def ours(x, gain, bias):
        return (
            xrt.layer_norm(x, gain, bias, axis=axis),
            xrt.layer_norm(x, axis=axis, eps=0.5),
            xrt.rms_norm(x, gain, axis=axis),
        )

    def spelled_out(x, gain, bias):
        centred, variance = x - x.mean(axis, keepdims=True), x.var(axis, keepdims=True)
        return (
            centred / np.sqrt(variance + 1e-5) * gain + bias,
            centred / np.sqrt(variance + 0.5),
            x / np.sqrt((x * x).mean(axis, keepdims=True) + 1e-6) * gain,
        )

    calls = [[sample(shape, dtype), sample(shape[-1], dtype, 1), sample(shape[-1], dtype, 2)] for shape in SHAPES]
    check(ours, *calls, expected=in_float64(spelled_out), compare=assert_close)


def test_float16_squares_do_not_overflow_in_a_norm():
    x = sample((2, 64), np.float16) * 1000
    expected = in_float64(lambda x: [x / np.sqrt((x * x).mean(-1, keepdims=True)), np.linalg.norm(x)])
    check(lambda x: [xrt.rms_norm(x), xrt.linalg.norm(x)], x, expected=expected, compare=assert_close)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("source", ["x.prod()", "x.prod(1)", "x.T.prod(0)", "x[:, None].prod((1, 2))", "xp.nanprod(x)"])
def test_a_product_overflows_only_where_numpys_does(source, dtype):
    large = 2.0 ** (np.finfo(dtype).maxexp - 2)
    rows = np.array([np.arange(400), [large, 1 / large] * 200] * 5, dtype)
    check_formula(source, rows, rows[1::2], np.asfortranarray(rows))
