"""Sums that work out their own terms: products, squares and differences."""

import itertools

import numpy as np
import pytest
from support import assert_same, before_guard_page, build, formula, sample

import xruntime as xrt

TERMS = ["x * y", "x * x", "abs(x)", "(x - y) ** 2", "abs(y - x)", "x * 1.5", "np.exp(x) * y", "(x + 1) * y"]
# Short, middling and long rows and columns, around a vector, the lanes and a chunk.
SHAPES = [(70, 3), (40, 7), (33, 9), (19, 45), (3, 700), (2, 9001), (5, 64), (37, 130), (97, 40), (600, 33), (4, 0)]


def second_operands(shape, dtype):
    rows, cols = shape
    yield from (before_guard_page(sample(each, dtype, 1)) for each in [shape, (cols,), (rows, 1), ()])
    yield sample((cols, rows), dtype, 1).T


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("term", TERMS)
def test_bits_are_those_of_the_separate_ops(term, dtype, native_backend):
    terms_of = xrt.compile(formula(term), strict=True, backend=native_backend)
    sum_of = xrt.compile(np.sum, strict=True, backend=native_backend)
    for axis in (0, 1, None):
        function = xrt.compile(formula(f"np.sum({term}, {axis})"), strict=True, backend=native_backend)
        for shape in SHAPES:
            x = before_guard_page(sample(shape, dtype))
            for y in second_operands(shape, dtype):
                if axis is not None or y.flags.c_contiguous:  # a sum over both axes follows memory
                    assert_same(function(x, y), sum_of(terms_of(x, y), axis))


@pytest.mark.parametrize("term", ["x * y", "(x - y) ** 2", "abs(x - y)"])
@pytest.mark.parametrize("axis", [0, 1])
def test_an_infinite_scalar_does_not_reach_the_lanes_past_a_row(term, axis, native_backend):
    function = formula(f"np.sum({term}, {axis})")
    runtime = xrt.Runtime(build(function, sample((2, 3)), sample((2, 1))), backend=native_backend)
    for rows, cols in itertools.product((5, 200), (9, 37, 601)):
        x, y = np.ones((rows, cols), np.float32), np.ones((rows, 1), np.float32)
        y[1] = np.inf
        assert_same(runtime(x, y), function(x, y))


@pytest.mark.parametrize("shape", [(50, 2), (20, 11), (3, 100), (100, 40)])
def test_a_sum_of_negative_zeros_is_positive_zero(shape, native_backend):
    x = np.full(shape, -0.0, np.float32)
    sums = xrt.compile(
        lambda x: [np.sum(t, axis) for t in (x, x * 2) for axis in (0, 1)], strict=True, backend=native_backend
    )
    assert not any(np.signbit(total).any() for total in sums(x))


@pytest.mark.parametrize("length", [3, 8, 17, 32, 33, 96, 97])
@pytest.mark.parametrize("source", ["np.sum(x, y)", "np.max(x, y)", "np.prod(x, y)"])
def test_short_columns_have_the_bits_of_rows(source, length, native_backend):
    function = xrt.compile(formula(source), strict=True, backend=native_backend)
    x = sample((5, length, 83))
    x[0] = np.copysign(0, x[0])
    assert_same(function(x, 1), function(np.ascontiguousarray(x.mT), 2))


@pytest.mark.parametrize(("shape", "axis"), [((9, 1_100_000), 0), ((9000, 11, 101), 1), ((100_000, 99), 1)])
def test_sums_from_beyond_the_caches(shape, axis):
    x = np.resize(np.arange(-3, 4, dtype=np.float32), shape)
    function = formula(f"np.sum(x * x, {axis}), np.sum((x + 1) * x, {axis})")
    for actual, expected in zip(xrt.compile(function, strict=True)(x), function(x), strict=True):
        assert_same(actual, expected)
