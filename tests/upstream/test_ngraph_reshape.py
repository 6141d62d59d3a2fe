"""nGraph's reshape cases. Its reshape takes an axis order, and is `reshape(transpose(x, order), shape)`."""

import itertools
import math

import numpy as np
import pytest
from support import assert_same, build

import xruntime as xrt

CASES = {
    "t2v_012": ((2, 2, 3), (0, 1, 2), (12,)),
    "t2s_012": ((1, 1, 1), (0, 1, 2), ()),
    "t2s_120": ((1, 1, 1), (1, 2, 0), ()),
    "s2t": ((), (), (1, 1, 1, 1, 1, 1)),
    "v2m_col": ((3,), (0,), (3, 1)),
    "v2m_row": ((3,), (0,), (1, 3)),
    "v2t_middle": ((3,), (0,), (1, 3, 1)),
    "m2m_same": ((3, 3), (0, 1), (3, 3)),
    "m2m_transpose": ((3, 3), (1, 0), (3, 3)),
    "m2m_dim_change_transpose": ((3, 2), (1, 0), (2, 3)),
    "3d_transpose_021": ((2, 3, 4), (0, 2, 1), (2, 4, 3)),
    "3d_transpose_210": ((2, 3, 4), (2, 1, 0), (4, 3, 2)),
    "3d_transpose_201": ((2, 3, 4), (2, 0, 1), (4, 2, 3)),
    "3d_transpose_102": ((2, 3, 4), (1, 0, 2), (3, 2, 4)),
    "3d_transpose_120": ((2, 3, 4), (1, 2, 0), (3, 4, 2)),
    "4d_transpose": ((2, 2, 5, 5), (0, 2, 3, 1), (2, 5, 5, 2)),
    "4d_no_transpose": ((2, 2, 5, 5), (0, 1, 2, 3), (2, 5, 5, 2)),
    "transposed_shape_change": ((2, 6), (1, 0), (12,)),
    "6d": ((2, 2, 3, 3, 2, 4), (2, 4, 0, 5, 3, 1), (3, 2, 2, 4, 3, 2)),
}


def counting(shape):
    return np.arange(1, math.prod(shape) + 1, dtype=np.float32).reshape(shape)


def reordered(x, order, shape):
    return xrt.reshape(xrt.transpose(x, order), shape)


@pytest.mark.parametrize(("source", "order", "target"), CASES.values(), ids=CASES)
def test_reshape_with_an_axis_order(source, order, target, backend, fuse):
    x = counting(source)
    walk = itertools.product(*[range(source[axis]) for axis in order])
    expected = [x[tuple(place[order.index(axis)] for axis in range(x.ndim))] for place in walk]
    runtime = xrt.Runtime(build(lambda x: reordered(x, order, target), x), backend=backend, fuse=fuse)
    assert_same(runtime(x), np.reshape(expected, target))


def test_a_bool_scalar_keeps_its_byte(backend, fuse):
    x = np.array(42, np.uint8).view(bool)
    runtime = xrt.Runtime(build(lambda x: reordered(x, (), (1,)), x), backend=backend, fuse=fuse)
    assert_same(runtime(x).view(np.uint8), np.array([42], np.uint8))


@pytest.mark.parametrize("shape", [(1,), (1, 1, 1)])
def test_one_element_becomes_a_scalar(shape, backend, fuse):
    x = counting(shape)
    assert_same(xrt.Runtime(build(lambda x: xrt.reshape(x, ()), x), backend=backend, fuse=fuse)(x), np.float32(1))


def test_shufflenet_channel_shuffle(backend, fuse):
    def shuffle(x):
        grouped = reordered(x, (0, 1, 2, 3), (1, 4, 28, 56, 56))
        swapped = reordered(grouped, (0, 2, 1, 3, 4), (1, 28, 4, 56, 56))
        return reordered(swapped, (0, 1, 2, 3, 4), (1, 112, 56, 56))

    x = counting((1, 112, 56, 56))
    channels = [28 * group + member for member in range(28) for group in range(4)]
    assert_same(xrt.Runtime(build(shuffle, x), backend=backend, fuse=fuse)(x), x[:, channels])
