"""Sums, maxima and matmuls over sliding windows run as convolutions and pools."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from programs import plan_of, records_of
from support import assert_equal, assert_same, build, sample, whole_numbers

import xruntime as xrt

PLANAR = "planar convolution"
# The formula, the shapes of x and k, and the kind of step that it must reach.
CASES = [
    ("np.einsum('ijkl,kl->ij', w(x, (3, 4)), k)", (20, 30), (3, 4), PLANAR),
    ("np.tensordot(w(x, (3, 4)), k, 2)", (20, 30), (3, 4), PLANAR),
    ("(k * w(x, (3, 4))[1::2, 2::3]).sum((-1, -2), keepdims=True)", (20, 30), (3, 4), PLANAR),
    ("(w(x, (3, 4)) * k).sum((-1, -2))", (20, 30), (4,), PLANAR),
    ("w(x, 7) @ k", (100,), (7,), PLANAR),
    ("w(x, 9, -1)[::2, :, 1::2] @ k", (5, 100), (4,), PLANAR),
    ("np.convolve(x, k, 'valid')", (300,), (70,), PLANAR),
    ("np.correlate(x, k, 'same')", (300,), (40,), PLANAR),
    ("np.einsum('bti,bi->bt', w(x, 5, 1), k)", (3, 50), (3, 5), PLANAR),
    ("np.einsum('hwij,oij->ohw', w(x, (3, 4)), k)", (20, 30), (2, 3, 4), PLANAR),
    ("np.einsum('hwcij,ij->hwc', w(x, (3, 4), (0, 1)), k)", (20, 30, 3), (3, 4), PLANAR),
    ("np.einsum('hwcij,ijc->hwc', w(x, (3, 3), (0, 1)), k)", (20, 30, 19), (3, 3, 19), "depthwise"),
    ("np.einsum('nchwij,ocij->nohw', w(x, (3, 4), (2, 3)), k)", (2, 9, 20, 30), (11, 9, 3, 4), "convolution"),
    ("np.einsum('hwcij,ijco->hwo', w(x, (2, 2), (0, 1))[::2, ::2], k)", (20, 30, 9), (2, 2, 9, 11), "convolution"),
    ("w(x, (3, 4))[::2, ::2].sum((-1, -2)) + k", (20, 30), (), "planar sum pool"),
    ("w(x, (6, 7), (1, 2)).min((-1, -2)) + k", (2, 20, 30), (), "planar min pool"),
    ("w(x, (2, 3, 2)).T.max((0, 1, 2)) + k", (6, 7, 30), (), "planar max pool"),
    ("w(x, 5, 0).max(-1) + k", (20, 30), (), "max pool"),
    ("w(x, 5, 0).min(-1) + k", (20, 30), (), "min pool"),
    # These only look alike.
    ("(w(x, 4) * k).sum(-1)", (20,), (17, 4), None),
    ("w(x, 4).sum(0) + k", (20,), (), "planar sum pool"),
    ("w(x, 4).sum() + k", (20,), (), None),
    ("w(x, 4)[::-1].sum(-1) + k", (20,), (), None),
    ("w(w(x, 4), 3, 0).sum(-1) + k", (20,), (), None),
    ("w(x, 4, 0).sum(1) + k", (20, 6), (), None),
    ("w((x > 0) * 2, 4).sum(-1) + k", (20,), (), None),
    ("w(x, 4).reshape(17, 2, 2).sum(-1) + k", (20,), (), None),
    ("w(x, 4).reshape(34, 2) @ k", (20,), (2,), None),
    ("w(x, 4) @ np.broadcast_to(k, (4, 3))", (20,), (3,), None),
    ("w(x, 4).prod(-1) + k", (20,), (), None),
    ("w(x, 40, 0).sum(-1) + k", (60, 9), (), None),
]


def function_of(source):
    return eval(f"lambda x, k: {source}", {"np": np, "w": sliding_window_view})


@pytest.mark.parametrize(("source", "x_shape", "k_shape", "kind"), CASES)
def test_windows_reach_their_kernel(source, x_shape, k_shape, kind, native_backend):
    function, x, k = function_of(source), whole_numbers(x_shape), whole_numbers(k_shape, seed=1)
    rt = xrt.Runtime(build(function, x, k), backend=native_backend)
    assert_equal(rt(x, k), function(x, k))
    x.flat[x.size // 2], x.flat[3] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        assert_equal(rt(np.asfortranarray(x), k), function(x, k))
    stencils = {found for found in plan_of(rt, x, k).kinds if found.endswith(("convolution", "pool", "depthwise"))}
    assert stencils == ({kind} if kind else set())


def test_one_plan_serves_every_length():
    function = function_of("w(x, 5, -1) @ k")
    rt, k = xrt.Runtime(build(function, sample((3, 50)), sample(5))), whole_numbers(5)
    rt(sample((3, 50)), k)
    for shape in [(7, 9), (2, 4000)]:
        x = whole_numbers(shape)
        assert records_of(rt, x, k) == []
        assert_equal(rt(x, k), function(x, k))


def test_a_long_window_is_summed_pairwise(native_backend):
    function, x = function_of("w(x, 20000).sum(-1) + k"), np.full(20100, 0.1, np.float32)
    sums = xrt.Runtime(build(function, x, np.float32(0)), backend=native_backend)(x, np.float32(0))
    np.testing.assert_allclose(sums, 20000 * np.float64(x[0]), 3e-7)


def test_bits_depend_neither_on_the_place_nor_on_the_threads():
    function, x, k = function_of("w(x, 100, -1) @ k"), sample((3, 9000)), sample(100, seed=1)
    alone, shared = (xrt.Runtime(build(function, x, k), threads=threads) for threads in (1, 16))
    assert_same(shared(x, k)[1:, 77:3000], alone(x[1:, 77:3099], k))


def test_a_large_window_takes_one_axis_at_a_time():
    function, x = function_of("w(x, (k, k)).max((-1, -2))"), whole_numbers((30, 40))
    compiled = xrt.compile(function, strict=True)
    for width, passes in [(3, 1), (9, 2)]:
        assert plan_of(compiled, x, width).kinds == ["planar max pool"] * passes
        assert_equal(compiled(x, width), function(x, width))
