import numpy as np
import pytest
from support import assert_close, check, check_formula, formula, sample

import xruntime as xrt

SHAPES = [(5, 3), (3, 5), (1, 1), (0, 2), (40, 2), (2, 0)]


@pytest.mark.parametrize(
    "source",
    [
        "xp.zeros(x.shape), xp.ones((x.size, 2), np.int8), xp.full(x.shape[0], 2.5), xp.full(x.shape, x.size, 'f4')",
        "xp.empty(x.shape, bool)[:0], np.empty_like(x)[:0], xp.full((x.size, 2), [1, 2]), xp.full(x.shape, True)",
        "np.zeros_like(x), np.ones_like(x, bool), xp.full_like(x, 7.9, int), np.full_like(x, 3, shape=(2, x.size))",
        "xp.zeros(x.shape[0] - 1)",
        "xp.arange(x.size), xp.arange(2, x.size), xp.arange(x.size, -3, -2), xp.arange(-x.size, 7, 3, np.int16)",
        "xp.arange(x.size, dtype=np.float32), xp.arange(0.0, x.size)",
        "xp.arange(0.25, x.size, 0.5), xp.arange(0, 9, x.size + 1)",
        "xp.arange(0, x.size, 2, 'f2'), xp.arange(x.size, step=2), xp.arange(np.float32(1), x.size)",
        "x.size + xp.arange(0.1, 2, 0.3), x.size + xp.arange(1, 2, 0.1, np.float32)",
        "x.size + xp.arange(0.5, 5, 1.5, int)",
        "xp.linspace(0, 1, x.size), xp.linspace(-1.5, x.size, 7, False), xp.linspace(0, 9, x.size, dtype=int)",
        "xp.linspace(2, 3, x.shape[0], retstep=True)",
        "np.linspace(x, 2, 4, axis=-1), xp.linspace(np.float32(0), 1, x.size)",
        "xp.eye(x.shape[0]), xp.eye(*x.shape, 1, int), xp.eye(3, k=-x.shape[1]), xp.identity(x.shape[1], 'f4')",
        "xp.tri(x.shape[0]), xp.tri(*x.shape, -1, bool)",
        "*np.meshgrid(x, x[:, :1]), *xp.meshgrid(x, [1, 2], x, indexing='ij'), *np.meshgrid(x, x, sparse=True)",
        "xp.array(x.shape), xp.array([[x.size, 1.5], [2, 3]])",
        "xp.array([x.size, 2**60 + 1, 0.5], int), xp.array(x.size > 3)",
        "xp.array([[x, -x], [x * 2, x]]), xp.asarray([x.max(initial=0), 1], np.float32), xp.asarray(x, 'f8')",
        "xp.array([*np.shape(x), np.ndim(x), np.size(x), np.size(x, 1)]), xp.zeros(xp.prod(x.shape))",
    ],
)
def test_against_numpy_as_shapes_change(source):
    check_formula(source, *map(sample, SHAPES))


def test_logspace():
    check_formula(
        "xp.logspace(-1, 1, x.size), xp.logspace(0, 2, x.size, base=[2, 3])", *map(sample, SHAPES), compare=assert_close
    )


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_a_range_whose_bounds_are_inputs(dtype):
    bounds = [(1, 9, 2), (10, 6, -3), (3, 3, 1), (1, 8, 2)]
    check(
        lambda x: xrt.arange(x[0], x[1], x[2], dtype),
        *[np.array(three, dtype) for three in bounds],
        expected=lambda x: np.arange(*x, dtype=dtype),
    )


def test_a_length_from_floats():
    check(lambda x: xrt.arange(0, x.size, 0.3), *map(sample, SHAPES), expected=lambda x: np.arange(0, x.size, 0.3))


def test_a_range_rounds_in_the_dtype_of_its_bounds():
    source = "xp.arange(0, x.size, np.float32(0.01)), xp.arange(np.float32(0.1), x.size, np.float32(0.3))"
    check(formula(source, xrt), *map(sample, SHAPES), expected=formula(source))
    check(lambda x: xrt.arange(x[0], x[1], x[2]), np.float32([0, 0.3, 0.1]), expected=lambda x: np.arange(*x))
