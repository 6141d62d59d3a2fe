"""Matmuls whose K joins axes that are not evenly spaced. They read their left operand where it lies."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view as windows
from programs import plan_of, records_of
from support import assert_equal, assert_same, before_guard_page, build, check, sample, whole_numbers

import xruntime as xrt
from xruntime._native import BufferKind

NATIVE = [backend for backend in xrt.backends() if backend != "reference"]

# Views of an array of rank 4, and how many of their last axes make up K.
VIEWS = {
    "sliced": (lambda x: x[:, :, :, 1:], 2),
    "sliced twice": (lambda x: x[:, :, 1:, 1:], 3),
    "reversed": (lambda x: x[:, ::-1, ::-2], 3),
    "transposed": (lambda x: x.transpose(0, 2, 1, 3), 2),
    "innermost strided": (lambda x: x.transpose(0, 3, 1, 2), 3),
    "windows": (lambda x: windows(x, (2, 3), (1, 2)), 3),
    "windows, channels last": (lambda x: windows(x, (2, 3), (1, 2)).transpose(0, 1, 2, 4, 5, 3), 3),
}
# With runs of K that are too short for the kernel, just long enough, across blocks of K, and longer than a block.
SHAPES = [(2, 3, 4, 3), (21, 7, 9, 9), (2, 5, 6, 71), (1, 2, 3, 401), (30, 2, 3, 2)]


def operands(name, shape, cols, values, dtype=np.float32):
    view, axes = VIEWS[name]
    x = values(shape, dtype)
    return x, values((*view(x).shape[-axes:], cols), dtype, 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", VIEWS)
def test_bits_are_those_of_one_flat_axis(name, dtype):
    view, axes = VIEWS[name]
    graph = build(lambda x, y: np.tensordot(view(x), y, axes), *operands(name, SHAPES[0], 5, sample, dtype))
    for backend in NATIVE:
        strided = xrt.Runtime(graph, backend=backend, fuse=False)  # or windows would become a convolution
        flat = xrt.compile(np.matmul, strict=True, backend=backend)
        for shape, cols in zip(SHAPES * 2, [5, 70, 270, 33, 9, 270, 2, 19, 300, 40], strict=True):
            x, y = operands(name, shape, cols, sample, dtype)
            matrix = y.reshape(-1, cols)
            actual = strided(before_guard_page(x, reverse=cols % 2 == 0), y)
            assert_same(actual.reshape(-1, cols), flat(view(x).reshape(-1, len(matrix)).copy(), matrix))
            assert plan_of(strided, x, y).kinds == ["matmul"]


CONTRACTIONS = {
    "reshape": lambda x, y: x[:, :, 1:].reshape(x.shape[0], -1) @ y.reshape(-1, y.shape[-1]),
    "einsum": lambda x, y: np.einsum("acb,cbo->ao", x[:, :, 1:], y),
    "einsum of windows": lambda x, y: np.einsum("hwcij,ijo->hwco", windows(x, (2, 3), (0, 1)), y[:2, :1].repeat(3, 1)),
    "batched einsum": lambda x, y: np.einsum("acdb,bcdo->bao", windows(x[:, :, 1:], 2, 0), np.stack([y, -y])),
    "epilogue": lambda x, y: np.maximum(np.tensordot(x[:, :, 1:], y, 2) + y[0, 0], 0),
    "broadcast": lambda x, y: x[:, :, 1:].reshape(x.shape[0], -1) @ np.stack([y, -y]).reshape(2, -1, y.shape[-1]),
}


@pytest.mark.parametrize("name", CONTRACTIONS)
def test_contractions_copy_nothing_of_a(name):
    sizes = [(5, 4, 10, 7), (30, 9, 51, 20), (2, 3, 3, 2)]
    calls = [(whole_numbers((m, p, q)), whole_numbers((p, q - 1, n), seed=1)) for m, p, q, n in sizes]
    check(CONTRACTIONS[name], *calls, compare=assert_equal)
    (*_, matmul) = records_of(xrt.compile(CONTRACTIONS[name], strict=True, fuse="windows" not in name), *calls[0])[
        -1
    ].steps
    assert matmul.options.k_axes == 2
    assert matmul.accesses[-2].buffer is BufferKind.external


def test_k_axes_may_be_empty_or_one_and_more_than_three_still_work():
    shapes = [(3, 2, 4, 5), (3, 0, 4, 5), (3, 2, 1, 5), (3, 1, 4, 2), (3, 2, 4, 1), (0, 2, 4, 5)]
    calls = [(x := whole_numbers(shape), whole_numbers((*x[..., 1:].shape[1:], 6))) for shape in shapes]
    check(lambda x, y: np.tensordot(x[..., 1:], y, 3), *calls, compare=assert_equal)
    x, y = whole_numbers((3, 3, 3, 3, 3)), whole_numbers((2, 2, 2, 2, 4))
    check(lambda x, y: np.tensordot(x[:, 1:, 1:, 1:, 1:], y, 4), (x, y), compare=assert_equal)
