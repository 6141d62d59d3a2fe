"""Faults that only a vectorised or threaded kernel can have."""

import numpy as np
import pytest
from precision import FUNCTIONS
from support import DTYPES, FLOATS, assert_same, before_guard_page, build, edge_values, formula, sample

import xruntime as xrt

ROW_WISE = """x.sum(1), x.mean(1), x.var(1), x.prod(1), x.cumsum(1), xp.softmax(x), xp.logsumexp(x, 1),
    xp.layer_norm(x), np.linalg.norm(x, axis=1), x @ y, x @ y[:, 0], xp.attention(x, y.T, y.T), np.tanh(x) * 3"""


def assert_all_same(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        assert_same(got, wanted)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_nothing_is_touched_outside_an_array(dtype, native_backend, fuse):
    source = """x + x, x > x[::-1], x.astype('f8'), x.astype('i1'), np.sin(x), x[:, ::2], x.T, x.sum(0), x.sum(1),
        x.max(), x.argmax(1), x.cumsum(0), np.concatenate([x, x], 1), x[:, [-1, 0]], x @ x.T, x.T @ x, xp.softmax(x),
        xp.softmax(x, 0), xp.attention(x, x, x)"""
    runtime = xrt.Runtime(build(formula(source, xrt), sample((2, 2), dtype)), backend=native_backend, fuse=fuse)
    for shape in [(1, 1), (1, 3), (7, 1), (3, 5), (2, 17), (9, 31), (17, 65), (3, 300)]:
        x = sample(shape, dtype)
        expected = runtime(x)
        for reverse in (False, True):
            out = tuple(before_guard_page(np.zeros_like(y), reverse=reverse) for y in expected)
            runtime(before_guard_page(x, reverse=reverse), out=out)
            assert_all_same(out, expected)


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
def test_bits_do_not_depend_on_place_or_neighbours(dtype, native_backend, rng):
    x = rng.permutation(np.concatenate([edge_values(dtype), *[sample(90, dtype) * scale for scale in (1, 50, 1e7)]]))
    y = rng.permutation(x)
    runtime = xrt.Runtime(build(formula(", ".join(FUNCTIONS), xrt), x, y), backend=native_backend)
    whole = runtime(x, y)
    for index in [
        rng.permutation(len(x)),
        np.s_[::-3],
        *[np.s_[start : start + 1 + start % 7] for start in range(0, len(x), 5)],
    ]:
        assert_all_same(runtime(x[index], y[index]), [result[index] for result in whole])


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
@pytest.mark.parametrize("length", [3, 40, 1100])
def test_a_rows_bits_do_not_depend_on_its_batch(length, dtype, native_backend, fuse):
    x, y = sample((70, length), dtype), sample((length, 21), dtype, 1)
    runtime = xrt.Runtime(build(formula(ROW_WISE, xrt), x, y), backend=native_backend, fuse=fuse)
    whole = runtime(x, y)
    for rows in (np.s_[:1], np.s_[5:8], np.s_[51:]):
        assert_all_same(runtime(x[rows], y), [result[rows] for result in whole])
    assert_all_same(runtime(np.asfortranarray(x), y), whole)


def test_a_columns_bits_do_not_depend_on_the_other_columns(native_backend):
    x = sample((3000, 37))
    runtime = xrt.Runtime(build(formula("x.sum(0), x.var(0), xp.softmax(x, 0)[0]", xrt), x), backend=native_backend)
    whole = runtime(x)
    for columns in (np.s_[:1], np.s_[4:7]):
        assert_all_same(runtime(x[:, columns].copy()), [result[columns] for result in whole])


@pytest.mark.parametrize("shape", [(2, 150_000), (600, 500)])
def test_bits_do_not_depend_on_threads(shape, native_backend):
    x, y = sample(shape), sample((shape[1], 5), seed=1)
    graph = build(formula(f"x.sum(), x.sum(0), x.var(), {ROW_WISE}", xrt), x, y)
    alone, *others = (xrt.Runtime(graph, backend=native_backend, threads=threads)(x, y) for threads in (1, 2, 5, 16))
    for results in others:
        assert_all_same(results, alone)


def test_counts_beyond_32_bits():
    row = np.zeros(2**16 + 1, np.uint8)
    row[-1] = 7
    x = np.broadcast_to(row, (2**16 + 2, len(row)))
    source = "x[-1, -2:], x[::2**15, ::2**16], x[y][:, -1], x[-1:].sum() + x.size, xp.arange(x.size)[-2:]"
    expected = [row[-2:], x[:: 2**15, :: 2**16], row[-1:], np.uint64(7 + x.size), np.arange(x.size - 2, x.size)]
    y = np.array([2**16 + 1])
    assert_all_same(xrt.Runtime(build(formula(source, xrt), x, y))(x, y), expected)


def test_a_reduction_of_more_than_2_to_the_32_elements():
    x = np.broadcast_to(np.ones(2**16, np.uint8), (2**16 + 1, 2**16))
    assert xrt.Runtime(build(np.sum, x))(x) == 2**32 + 2**16
