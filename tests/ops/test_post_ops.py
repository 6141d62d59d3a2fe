"""Matmuls that scale, add and clamp in registers, or read their right operand where it lies."""

import itertools

import numpy as np
import pytest
from programs import records_of
from support import (
    assert_equal,
    assert_same,
    before_guard_page,
    build,
    check,
    edge_values,
    formula,
    sample,
    whole_numbers,
)

import xruntime as xrt

NATIVE = [backend for backend in xrt.backends() if backend != "reference"]
DTYPES = [np.float32, np.float64]
POST_OPS = ["x @ y", "z + x @ y", "np.maximum(x @ y, 0)", "np.maximum(x @ y + z, 0)", "np.maximum(x @ y + z, -1.5)"]
POST_OPS += ["np.clip(x @ y * z + z + z, -6, 9)"]
# M, K and N: around a tile, a block of K and a panel.
SIZES = [(1, 1, 1), (3, 0, 5), (7, 5, 3), (11, 384, 16), (2, 385, 7), (18, 770, 17), (2, 400, 261), (31, 9, 65)]
dense = formula("np.maximum(x @ y + z, 0)")


def operands(rows, k, cols, dtype=np.float32, values=whole_numbers):
    return [values(shape, dtype, seed) for seed, shape in enumerate([(rows, k), (k, cols), (cols,)])]


def native(function, *examples, **options):
    graph = build(function, *examples)
    return [xrt.Runtime(graph, backend=backend, **options) for backend in NATIVE]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("source", POST_OPS)
def test_post_ops_stay_inside_their_arrays(source, dtype):
    function = formula(source)
    runtimes = native(function, *operands(2, 3, 4, dtype))
    for sizes, reverse in itertools.product(SIZES, (False, True)):
        arrays = [before_guard_page(array, reverse=reverse) for array in operands(*sizes, dtype)]
        expected = function(*arrays)
        for runtime in runtimes:
            out = before_guard_page(np.full_like(expected, np.nan), reverse=reverse)
            runtime(*arrays, out=out)
            assert_equal(out, expected)


IN_REGISTERS = {
    "x @ y * 0.3": {"scale"},
    "z * (x @ y)": {"scale"},
    "x @ y * z.reshape(-1)[3] + w": {"scale", "addend"},
    "w + (x @ y + z)": {"addend", "second_addend"},
    "x @ y + w + z": {"addend", "second_addend"},
    "np.minimum(x @ y * -1.0, 0.5)": {"scale", "high"},
    "np.maximum(x @ y * -1.0, -0.5)": {"scale", "low"},
    "np.maximum(x @ y * -1.0, 0.0)": {"scale", "low"},
    "np.clip(x @ y * z + z + w, 0, 6)": {"scale", "addend", "second_addend", "low", "high"},
    "np.clip(x @ y, 2, -2)": {"low", "high"},
    "x @ y * w": {"scale"},  # though with these strides, the epilogue has to do it
    "x @ y * w[:, :1]": {"scale"},
    "np.minimum(x @ y * -1.0, 0.0)": {"scale", "rest"},
    "np.minimum(x @ y, -0.0)": None,
    "np.minimum(x @ y + w, np.nan)": {"addend", "rest"},
    "np.maximum(x @ y, -0.0)": None,
    "(x @ y + z) * 0.3": {"addend", "rest"},
    "x @ y * z * z": {"scale", "rest"},
    "x @ y + z + w + z": {"addend", "second_addend", "rest"},
    "np.maximum(np.minimum(x @ y, -2), 2)": {"high", "rest"},
    "np.tanh(p := x @ y + z) * p - w": {"addend", "rest"},
    "np.tanh(x @ y * w + z)": {"scale", "addend", "rest"},
    "np.tanh((p := x @ y) + z) * p": None,
    "(p := x @ y) * p": None,
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("source", "fields"), IN_REGISTERS.items())
def test_post_ops_give_the_bits_of_separate_ops(source, fields, dtype):
    function, edges = formula(source), edge_values(dtype)
    for rows, k, cols in [(23, 5, 83), (7, 390, 35)]:
        x, y, z = operands(rows, k, cols, dtype, sample)
        w = sample((rows, cols), dtype, 3)
        x[1:3], x[3, 0], x[4, 0], w[1, : edges.size], z[-edges.size :] = 0, np.nan, np.inf, edges, edges
        graph = build(function, x, y, z, w)
        for backend in NATIVE:
            fused, separate = (xrt.Runtime(graph, backend=backend, fuse=fuse) for fuse in (True, False))
            assert_same(fused(x, y, z, w), separate(x, y, z, w))
    options = records_of(xrt.compile(function, strict=True), x, y, z, w)[-1].steps[-1].options
    found = {**options.post_ops._asdict(), "rest": options.rest} if options.post_ops else {}
    used = {name for name, operand in found.items() if operand is not None and operand is not False} - {"out"}
    assert used == (fields or set())


@pytest.mark.parametrize("sizes", [(1, 5, 3), (2, 800, 300), (23, 400, 83), (200, 390, 270)])
def test_a_residual_is_updated_in_place(sizes):
    def update(x, y, z, w):
        w[...] = np.clip(x @ y * 2 + z + w, -90, 90)

    x, y, z = operands(*sizes)
    for backend in NATIVE:
        expected, actual = (whole_numbers(sizes[::2], seed=3) for _ in range(2))
        update(x, y, z, expected)
        (program,) = records_of(xrt.compile(update, strict=True, backend=backend, threads=2), x, y, z, actual)
        assert_equal(actual, expected)
        assert program.steps[0].options.post_ops.second_addend is not None


@pytest.mark.parametrize("cols", [1, 3, 16, 19])
@pytest.mark.parametrize("k", [5, 385, 386, 400])
def test_narrow_right_operand_ignores_what_lies_between_its_rows(k, cols):
    x, y, z = operands(3, k, cols)
    runtimes = native(dense, x, y, z)
    for step, reverse in itertools.product((1, -1), (False, True)):
        wide = before_guard_page(np.full((k, cols + 2), np.nan, np.float32), reverse=reverse)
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


def test_addend_wider_than_the_result():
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
@pytest.mark.parametrize("low", [0.0, -1.5, np.inf, np.nan])
def test_low_keeps_nan(low, dtype):
    x, y, z = operands(7, 9, 21, dtype)
    x[1, 2], x[3, 4], z[0], z[5], z[20] = np.nan, np.inf, -np.inf, np.inf, np.nan
    check(lambda x, y, z: np.maximum(x @ y + z, low), (x, y, z), compare=assert_equal)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("k", "cols"), [(64, 10), (400, 16), (800, 35), (390, 270)])
def test_bits_depend_on_neither_the_post_ops_nor_the_batch(k, cols, dtype):
    x, y, z = operands(210, k, cols, dtype, sample)
    for threads in (1, 2):
        given = native(dense, x, y, z, threads=threads)
        packed = native(lambda x: dense(x, y, z), x, threads=threads)
        for bare, fused, weighted in zip(native(np.matmul, x, y, threads=1), given, packed, strict=True):
            expected = np.maximum(bare(x, y) + z, 0)
            for rows in (np.s_[:], np.s_[3:4], np.s_[5:16], np.s_[100:119]):
                assert_same(fused(x[rows], y, z), expected[rows])
                assert_same(weighted(x[rows]), expected[rows])
