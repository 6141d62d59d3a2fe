"""Products that add a bias and take a maximum in registers, or read their right operand where it lies."""

import itertools

import numpy as np
import pytest
from support import assert_equal, assert_same, before_guard_page, build, check, formula, sample, whole_numbers

import xruntime as xrt

NATIVE = [backend for backend in xrt.backends() if backend != "reference"]
DTYPES = [np.float32, np.float64]
FINISHES = ["x @ y", "z + x @ y", "np.maximum(x @ y, 0)", "np.maximum(x @ y + z, 0)", "np.maximum(x @ y + z, -1.5)"]
# Rows, depth and columns: around a tile, a block of depth and a panel.
SIZES = [(1, 1, 1), (3, 0, 5), (7, 5, 3), (11, 384, 16), (2, 385, 7), (18, 770, 17), (2, 400, 261), (31, 9, 65)]
dense = formula("np.maximum(x @ y + z, 0)")


def operands(rows, depth, cols, dtype=np.float32, values=whole_numbers):
    return [values(shape, dtype, seed) for seed, shape in enumerate([(rows, depth), (depth, cols), (cols,)])]


def native(function, *examples, **options):
    graph = build(function, *examples)
    return [xrt.Runtime(graph, backend=backend, **options) for backend in NATIVE]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("source", FINISHES)
def test_finishes_stay_inside_their_arrays(source, dtype):
    function = formula(source)
    runtimes = native(function, *operands(2, 3, 4, dtype))
    for sizes, reverse in itertools.product(SIZES, (False, True)):
        arrays = [before_guard_page(array, reverse=reverse) for array in operands(*sizes, dtype)]
        expected = function(*arrays)
        for runtime in runtimes:
            out = before_guard_page(np.full_like(expected, np.nan), reverse=reverse)
            runtime(*arrays, out=out)
            assert_equal(out, expected)


@pytest.mark.parametrize("cols", [1, 3, 16, 19])
@pytest.mark.parametrize("depth", [5, 385, 386, 400])
def test_narrow_right_operand_ignores_what_lies_between_its_rows(depth, cols):
    x, y, z = operands(3, depth, cols)
    runtimes = native(dense, x, y, z)
    for step, reverse in itertools.product((1, -1), (False, True)):
        wide = before_guard_page(np.full((depth, cols + 2), np.nan, np.float32), reverse=reverse)
        view = wide[::step, 2:]
        view[...] = y
        for runtime in runtimes:
            assert_equal(runtime(x, view, z), dense(x, y, z))
            repeated = np.broadcast_to(wide[-1, 2:], y.shape)
            assert_equal(runtime(x, repeated, z), dense(x, repeated, z))


@pytest.mark.parametrize("batches", [(2, 3, 1), (2, 1, 1), (1, 3, 1)])
def test_addends_of_any_layout(batches):
    x, y = whole_numbers((2, 3, 7, 390)), whole_numbers((*batches[:2], 390, 21), seed=1)
    full = whole_numbers((2, 3, 7, 21), seed=2)
    addends = [full, full[0, 0, 0], full[..., :1], full[:, :1], full[0, 0, 0, 0, ...], full[::-1, :, ::-1]]
    addends += [full[..., ::-1], np.asfortranarray(full), np.broadcast_to(full[..., :1], full.shape)]
    check(dense, *[(x, y, z) for z in addends], compare=assert_equal)


def test_addend_wider_than_the_product():
    x, y, z = operands(5, 9, 20)
    calls = [(x, y, whole_numbers((3, 5, 20))), (x[:1], y, whole_numbers((5, 20))), (x, y[:, :1], z)]
    check(dense, *calls, (x, y, z), compare=assert_equal)


@pytest.mark.parametrize("size", [20, 400])
def test_outputs_that_are_strided_or_an_operand(size):
    arrays = [whole_numbers((size, size), seed=seed) for seed in range(3)]
    expected = dense(*arrays)
    for runtime in native(dense, *arrays, threads=2):
        for index in (np.s_[:size, 1 : size + 1], np.s_[::-2, :size], np.s_[:size, ::2]):
            actual, wanted = np.full((2, 2 * size, 2 * size), 7, np.float32)
            wanted[index] = expected
            runtime(*arrays, out=actual[index])
            assert_equal(actual, wanted)
        for place in range(3):
            copies = [array.copy() for array in arrays]
            runtime(*copies, out=copies[place])
            assert_equal(copies[place], expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("floor", [0.0, -1.5, np.inf, np.nan])
def test_floor_keeps_nan(floor, dtype):
    x, y, z = operands(7, 9, 21, dtype)
    x[1, 2], x[3, 4], z[0], z[5], z[20] = np.nan, np.inf, -np.inf, np.inf, np.nan
    check(lambda x, y, z: np.maximum(x @ y + z, floor), (x, y, z), compare=assert_equal)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("depth", "cols"), [(64, 10), (400, 16), (800, 35), (390, 270)])
def test_bits_depend_on_neither_the_finish_nor_the_batch(depth, cols, dtype):
    x, y, z = operands(210, depth, cols, dtype, sample)
    for threads in (1, 2):
        given = native(dense, x, y, z, threads=threads)
        packed = native(lambda x: dense(x, y, z), x, threads=threads)
        for bare, finished, weighted in zip(native(np.matmul, x, y, threads=1), given, packed, strict=True):
            expected = np.maximum(bare(x, y) + z, 0)
            for rows in (np.s_[:], np.s_[3:4], np.s_[5:16], np.s_[100:119]):
                assert_same(finished(x[rows], y, z), expected[rows])
                assert_same(weighted(x[rows]), expected[rows])
