import itertools

import numpy as np
import pytest
from support import (
    DTYPES,
    assert_equal,
    assert_same,
    build,
    check,
    check_formula,
    formula,
    runtimes,
    sample,
    whole_numbers,
)

import xruntime as xrt

SHAPES = [(4, 6, 5), (6, 5, 4), (1, 6, 1), (0, 2, 3), (2, 4, 35), (3, 0, 1), (4, 6, 5)]

REARRANGEMENTS = [
    "x.reshape(-1), x.ravel(), x.flatten(), xp.reshape(x, (x.shape[0], x.shape[1] * x.shape[2]))",
    "x.reshape(-1, 2), np.reshape(x, (2, -1, 1))",
    "x.reshape(x.shape[0], -1)",
    "x[1:].reshape(x.shape[0] - 1, x.shape[1] * x.shape[2])",
    "x.reshape(x.shape[::-1], order='F'), np.ravel(x, 'F')",
    "x.T, x.mT, x.transpose(1, 2, 0), xp.permute_dims(x, (-1, 0, 1)), np.matrix_transpose(x), x.T.reshape(-1)",
    "x.swapaxes(0, -1), xp.moveaxis(x, 0, -1), np.moveaxis(x, (0, 1), (2, 0))",
    "xp.expand_dims(x, 1), np.expand_dims(x, (0, -1)), x[None].squeeze(0)",
    "x[:1].squeeze(0)",
    "xp.broadcast_to(x, (2, *x.shape)), xp.broadcast_to(x[:, None], (x.shape[0], 3, *x.shape[1:]))",
    "np.broadcast_to(x, (4, 6, 5))",
    "np.broadcast_arrays(x[:, :, None], x[..., None])",
    "xp.atleast_1d(x.max(initial=0)), np.atleast_2d(x.ravel()), *np.atleast_3d(x.ravel(), x.reshape(1, x.size), x)",
    "xp.flip(x), np.flip(x, 1), np.flip(x, (0, -1)), np.fliplr(x), np.flipud(x)",
    "xp.rot90(x), np.rot90(x, 2), np.rot90(x, -1, (2, 1)), np.rot90(x, 4)",
    "xp.tile(x, 2), np.tile(x, (2, 1, 3)), np.tile(x, (2, 1, 0, 1)), np.tile(x, (x.shape[0], 1))",
    "xp.repeat(x, 2), x.repeat(3, 1), np.repeat(x, x.shape[0], -1), x.repeat([2], 0), x.repeat(0, 2)",
    "x.repeat([1, 0, 2, 3, 0, 1], 1)",
    "xp.roll(x, 1), np.roll(x, -2, 1), np.roll(x, (7, 1), (0, 2))",
    "np.roll(x, x.shape[0], (1, 2)), np.roll(x, (1, 2), 0)",
    "xp.concatenate([x, x]), np.concatenate((x, x[..., :2], x[..., ::-1]), -1), np.concat([x, x], None)",
    "np.concatenate([x, np.ones((1, 6, 5))]), np.concatenate([x, x], 1, dtype=np.float64)",
    "xp.stack([x, x[::-1]]), np.stack([x, x, x], -1), np.stack([x], 1), np.concatenate(x[None][[0, 0]])",
    "xp.hstack([x, x]), np.hstack([x.ravel(), 1]), np.vstack([x.ravel()] * 2), np.vstack([x, x]), np.dstack([x, x])",
    "np.column_stack([x.ravel(), x.ravel()[::-1]]), xp.append(x, [1, 2]), np.append(x, x, 1)",
    "xp.insert(x, 0, 7), np.insert(x, -1, 2.5, 1), np.insert(x, x.shape[2], [[[1]], [[2]]], 2)",
    "xp.delete(x, 0), np.delete(x, -1, 2), np.delete(x, x.shape[0] - 1, 1)",
    "np.concatenate([x, 1.5, 2], None), np.linalg.diagonal(x, offset=1)",
    "xp.split(x, 2, 1)",
    "np.split(x, [1, 3, 2, 50], -1)",
    "*xp.array_split(x, 4, 1), *np.hsplit(x, [1]), *np.vsplit(x, [-1]), *np.dsplit(x, 1)",
    "xp.unstack(np.stack([x, x[::-1]], 1), axis=1)",
    "xp.tril(x), np.tril(x, -1), np.triu(x), xp.triu(x, 2), np.triu(x, x.shape[0] - 3), np.tril(x.ravel()[:5])",
    "xp.diagonal(x), x.diagonal(1, 1, 2), np.diagonal(x, -2, 2, 0), np.diagonal(x, 50)",
    "xp.diag(x.ravel()[:4]), np.diag(x.ravel()[:3], 2), np.diag(x.ravel()[:3], -1), np.diag(x.reshape(2, -1), 1)",
    "xp.pad(x, 1), np.pad(x, (2, 0), constant_values=7), np.pad(x, ((0, 1), (2, 3), (0, 0))), xp.pad(x, x.shape[0])",
    "np.pad(x, 1, constant_values=((1, 2), (3, 4), (5, 6))), np.pad(x, [[1], [0], [2]], constant_values=(8, 9))",
    *[f"np.pad(x, ((0, 0), (1, 2), (3, 0)), {mode!r})" for mode in ("edge", "reflect", "symmetric", "wrap")],
    *[f"np.pad(x, ((0, 0), (0, 1), (11, 14)), {mode!r})" for mode in ("reflect", "symmetric", "wrap")],
    "x.copy(), np.copy(x), xp.asarray(x), xp.array([x, x]), xp.ascontiguousarray(x.T), xp.array(x, ndmin=4)",
]

READS = [
    "x[1:], x[:-1], x[:, ::2], x[..., ::-1], x[::-2, 1:-1, -3:], x[5:2], x[None, ..., None, :], x[()], x[...]",
    "x[: x.shape[1]], x[x.shape[1] - 5 :], x[:, :: x.shape[0] + 1], x[:, :: 2 * x.shape[0] - 5], x[-(2**70) : 2**70]",
    "x[0], x[-1, 1], x[0, 1, 0], x[..., -1], x[np.int64(0), :, np.array(0)]",
    "x[3], x[:, -6]",
    "x[:, x.shape[0]], x[x.shape[0] - 2]",
    "x[[0, -1, 0]], x[:, [[1], [0]]], x[..., np.uint8([0])], x[[]], x[1:, range(2)]",
    "x[[0, 1], [1, 3]], x[:, [[0], [1]], [0, -1, 2]], x[[0, 1], :, [1, 0]], x[[0], [1], [2]]",
    "x[0, :, [1, 0]], x[:, 1, [1, 0]], x[:, [0, 1], None, [1, 0]], x[:, [0, 1], ..., 0], x[None, [0], 1]",
    "x[xp.arange(x.shape[0]), :, xp.arange(x.shape[0]) % 2 - 1]",
    "x[:, np.arange(6) % 2 == 0], x[np.eye(4, 6, dtype=bool)], x[True], x[:, False]",
    "xp.take(x, [3, 0]), x.take(1, 1), np.take(x, [[0], [-1]], -1)",
    "np.take(x, [9, -9], 2, mode='wrap'), np.take(x, [9, -9], 2, mode='clip')",
    "xp.take_along_axis(x, np.argmax(x, 2, keepdims=True), 2), np.take_along_axis(x, np.array([[[0, -1, 0]]]), -1)",
]

WRITES = [
    ("1:-1", "7"),
    ("1:-1, 3:, 9:", "7"),
    ("...", "x[..., ::-1]"),
    (":, ::2", "x[:, ::-2]"),
    ("::-1, 1", "x[:, 0]"),
    ("0, None, :, -1", "np.float64([[[2.5]]])"),
    ("[0, -1, 0]", "x[[0, 0, -1]]"),
    (":, [1, 0], 1:", "x[:, :2, :-1]"),
    ("[0, 1], :, [1, 0]", "x[[1, 0], :, 0]"),
    (":, [[0], [1]], [0, 2]", "np.float32([3, 4])"),
    ("1, :, [0, 2]", "x[:2, :, 1]"),
    (":, np.arange(6) < 2", "x[:, 4:]"),
    ("x > 0", "0"),
    ("x[:, 0, 0] > 0", "x[0]"),
    ("x[..., 0] > 0, 1:", "np.float32(3)"),
    (":, x[0, :, 0] > 0", "x.max(1, keepdims=True, initial=0)"),
    ("0, :, x[0, 0] > 0", "x[0, :, 0]"),
    ("x.sum() > 0", "1"),
]


@pytest.mark.parametrize("source", REARRANGEMENTS + READS)
def test_against_numpy_as_shapes_change(source):
    check_formula(source, *map(sample, SHAPES))


@pytest.mark.parametrize(("index", "value"), WRITES)
def test_setitem(index, value):
    def assigned(x, index, value):
        result = x.copy()
        result[index] = value
        return result

    arguments = formula(f"x, np.s_[{index}], {value}")
    check(
        lambda x: [xrt.setitem(*arguments(x)), x + 0],
        *map(sample, SHAPES),
        expected=lambda x: [assigned(*arguments(x)), x],
    )


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float64"])
@pytest.mark.parametrize("combine", ["add", "multiply", "minimum", "maximum"])
def test_setitem_combines_repeated_indices(combine, dtype):
    def expected(x, index, values):
        result = x.copy()
        getattr(np, combine).at(result, index, values)
        return result

    call = [whole_numbers((4, 3), dtype), np.array([1, -1, 1, 3]), whole_numbers((4, 3), dtype, 1)]
    check(lambda *xs: xrt.setitem(*xs, combine=combine), call, expected=expected)


@pytest.mark.parametrize(
    ("combine", "fits", "lossy"), [("multiply", 2.0, 1.5), ("add", -1.0, -0.5), ("minimum", 2, 200)]
)
def test_setitem_refuses_to_combine_a_value_that_a_cast_would_change(combine, fits, lossy):
    x = np.int8([4, 5])
    expected = x.copy()
    getattr(np, combine).at(expected, [0, 0], fits)
    run = xrt.Runtime(build(lambda x, y: xrt.setitem(x, [0, 0], y, combine=combine), x, np.array(fits)))
    assert_same(run(x, np.array(fits)), expected)
    with pytest.raises(xrt.UnsupportedError, match="int8 holds exactly"):
        run(x, np.array(lossy))


def test_every_slice_of_short_axes():
    bounds = [None, -7, -3, -1, 0, 1, 3, 7]
    slices = [slice(*parts) for parts in itertools.product(bounds, bounds, [None, 2, -1, -3])]
    check(lambda x: [x[index] for index in slices], *[np.arange(n) for n in (5, 0, 1, 3)])


def test_slice_bounds_from_an_input():
    far = np.iinfo(np.int64)
    bounds = [
        (1, 5, 2),
        (-2, far.min, -1),
        (far.max, 0, -2),
        (far.min, far.max, 1),
        (4, 1, 1),
        (0, 9, far.max),
        (0, 1, 0),
    ]
    check(lambda x, y: x[y[0] : y[1] : y[2]], *[[np.arange(7), np.array(three)] for three in bounds])


def test_a_shape_from_an_input():
    shapes = [(3, 4), (-1, 2), (6, -1), (5, 2), (12, 1)]
    check(lambda x, y: xrt.reshape(x, y), *[[np.arange(12), np.array(shape)] for shape in shapes], expected=np.reshape)


def test_squeeze_follows_the_sizes():
    check(np.squeeze, *map(sample, [(1, 3, 1), (2, 3, 1), (1, 1, 1), (0, 1, 2), (1, 3, 1)]))


def test_a_scalar_squeezes_along_its_first_or_last_axis():
    check_formula("x.squeeze(0), xp.squeeze(x, -1)", sample(()))


@pytest.mark.parametrize(
    "source",
    [
        "xp.stack(x), xp.stack(x, 1), xp.stack(x, -1, dtype=float), xp.stack(x.ravel())",
        "xp.concatenate(x), xp.concatenate(x, -1), xp.concatenate(x, None)",
        *[f"xp.{name}(x), xp.{name}(x.max(2, initial=0))" for name in ("hstack", "vstack", "dstack", "column_stack")],
    ],
)
def test_joining_the_rows_of_one_tensor(source):
    check_formula(source, *map(sample, SHAPES))


@pytest.mark.parametrize("source", ["x[y]", "x[:, y]", "x[y, y]", "x[y * 0, y]", "np.take_along_axis(x, y[None], 1)"])
def test_an_index_out_of_range_raises(source):
    indices = [[0, -3, 2], [0, 3, 0], [-4, 0, 0], [0, 0, 2**40], [1, 1, 1]]
    check_formula(source, *[[sample((3, 3)), np.array(index)] for index in indices])


def test_a_written_index_out_of_range_raises():
    x = sample((3, 3))
    for runtime in runtimes(build(lambda x, y: xrt.setitem(x, y, 0), x, np.array([0]))):
        with pytest.raises(IndexError):
            runtime(x, np.array([1, 3]))
        assert_equal(runtime(x, np.array([0, 1, -1])), np.zeros_like(x))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_bytes_are_copied_unchanged(dtype):
    """Signalling NaNs and bools other than 0 and 1 among them."""
    source = """x.T, x[::-1, 1::2], np.concatenate([x, x], 1), x[[3, 1]], np.tile(x, 2), np.roll(x, 1),
        np.pad(x, 2, 'reflect'), x.T.reshape(3, -1), np.diagonal(x)"""
    bits = sample((33, 70), f"u{dtype.itemsize}")
    expected = formula(source)(bits)
    for runtime in runtimes(build(formula(source), bits.view(dtype))):
        for actual, wanted in zip(runtime(bits.view(dtype)), expected, strict=True):
            assert actual.dtype == dtype
            assert_equal(actual.view(bits.dtype), wanted)


def test_rank_sixteen():
    shape = (2, 1, 2, 1) * 4
    check_formula("x.T, np.tile(x, (2,) + (1,) * 14 + (2,)), x.repeat(2, 3), x[[1, 0]], x.max((0, 6))", sample(shape))
    with pytest.raises(xrt.ShapeError, match="rank 17"):
        build(lambda x: x[None], sample(shape))
