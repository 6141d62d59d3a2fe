"""Shapes and strides aimed at each way in which a loop can cover its operands."""

import ctypes
import mmap

import numpy as np
import pytest
from random_graphs import laid_out
from support import assert_equal, assert_same, before_guard_page, build, formula, sample, whole_numbers

import xruntime as xrt

MATRICES = [(1, 1), (700, 3), (41, 7), (33, 100), (130, 131), (3, 70_001), (70_001, 3), (2100, 600)]
CUBES = [(500, 2, 3), (5, 70, 3), (19, 33, 65), (3, 9000, 5), (4, 3, 9001), (9001, 4, 3)]
CASES = {
    "x * y + 1": MATRICES + CUBES,
    "(x > y) | (x.astype(np.float64) == 2)": MATRICES,
    "x + y[..., :1] * y[:1]": MATRICES + CUBES,
    "x.T": MATRICES + CUBES,
    "x.sum(-1), (x * y).max(-1)": MATRICES,
    "x.sum(0), (x * y).min(0)": MATRICES + CUBES,
    "(x * y).sum(), x.max()": MATRICES,
    "x.sum((0, 2)), x.sum((1, 2)), x.sum(1)": CUBES,
    "x - (x * y).sum(-1, keepdims=True) * 2": MATRICES,
    "x - x.max((1, 2), keepdims=True)": CUBES,
    "x.cumsum(0), x.argmax(-1), x.argmin(0)": MATRICES,
    "x.cumsum(1), x.argmax(1)": CUBES[:2],
    "(x[(y[:, 0] > 0).astype(np.int64) - 1] * y[:, :1]).sum(0)": MATRICES,
}


@pytest.mark.parametrize("source", CASES)
def test_every_method_and_access_mode(source, native_backend, rng):
    shapes = CASES[source]
    first = whole_numbers(shapes[0])
    rt = xrt.Runtime(build(formula(source, xrt), first, first), backend=native_backend, threads=2)
    for shape in shapes:
        for layouts in (("dense", "dense"), ("dense", "permuted"), ("strided", "reversed"))[
            : 1 + 2 * (shape[0] != 2100)
        ]:
            x, y = (laid_out(rng, whole_numbers(shape, seed=seed), how) for seed, how in enumerate(layouts))
            np.testing.assert_equal(rt(x, y), formula(source)(x, y))


LARGE = [
    "x + 1",
    "x[::-1]",
    "x.T",
    "x - x.max(-1, keepdims=True)",
    "x.astype(np.int32)",
    "np.fmod(x, 3)",
    "np.fmod(x + x[:, :1], 3)",
    "x.reshape(-1, 6, 35).transpose(1, 0, 2)",
    "x.reshape(-1, 2, 3, 5, 7).transpose(2, 0, 4, 1, 3)",
    "x.reshape(-1, 10, 7, 30).transpose(0, 2, 1, 3)",
]


@pytest.mark.parametrize("source", LARGE)
def test_results_that_bypass_the_cache(source, native_backend):
    x = np.resize(whole_numbers(10_007), (2100, 2103))
    expected = formula(source)(x)
    rt = xrt.Runtime(build(formula(source, xrt), x), backend=native_backend, threads=2)
    room = np.zeros(x.size + 2, expected.dtype)
    assert np.array_equal(rt(x), expected)
    assert np.array_equal(rt(x, out=room[1:-1].reshape(expected.shape)), expected)
    assert_equal(room[[0, -1]], np.zeros(2, room.dtype))


@pytest.mark.parametrize("length", [1, 7, 11, 12, 31, 32, 33, 513, 4097, 40_001])
def test_a_sum_has_the_same_bits_in_every_order(length, native_backend):
    x = sample((40, length))
    g = build(lambda x: x.sum(-1), x)
    expected = xrt.Runtime(g, backend=native_backend, threads=1)(x)
    rt = xrt.Runtime(g, backend=native_backend, threads=3)
    assert_same(rt(x), expected)
    assert_same(rt(np.asfortranarray(x)), expected)
    assert_same(rt(x[5]), expected[5])
    assert_same(rt(np.repeat(x, 2, axis=1)[:3, ::2]), expected[:3])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint16])
def test_permutations_of_short_axes_stay_inside_their_array(dtype, native_backend, rng):
    function = xrt.compile(lambda x, order: np.transpose(x, order), strict=True, backend=native_backend)
    for trial in range(25):
        inner = rng.integers(2, 6, 3).tolist()
        x = before_guard_page(sample((37, *inner), dtype), reverse=trial % 2 == 0)
        x = x[:, ::-1] if trial % 5 == 0 else x
        order = (0, *(1 + rng.permutation(3)).tolist())
        assert_same(function(x, order), np.transpose(x, order))


def test_an_unreadable_page_between_the_pieces_of_a_row(native_backend):
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, 16 * page), np.float32)
    x = np.lib.stride_tricks.as_strided(memory[page // 4 - 80 :], (40, 8, 2), (8, 2 * page, 4))
    x[...] = sample(x.shape)
    for odd in range(1, 16, 2):
        address = ctypes.c_void_p(memory.ctypes.data + odd * page)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    assert_same(xrt.compile(lambda x: x.copy(), strict=True, backend=native_backend)(x), x.copy())


@pytest.mark.parametrize("source", ["x * 2 + y", "x - x.mean(-1, keepdims=True) + y", "xrt.softmax(x + y)"])
def test_threads_share_rows_of_any_count(source, native_backend):
    alone, shared = (xrt.compile(formula(source), strict=True, backend=native_backend, threads=n) for n in (1, 2))
    for shape in [(2, 30_011), (3, 20_000), (17, 4099), (255, 300), (257, 301), (2001, 37), (30_001, 3), (1, 70_001)]:
        x, y = sample(shape), sample(shape[-1], seed=1)
        assert_same(shared(x, y), alone(x, y))
