"""Runs that widen bytes as they load them, and store truths as bytes."""

import itertools

import numpy as np
import pytest
from support import assert_same, before_guard_page, build, check, formula, sample

import xruntime as xrt

LENGTHS = [1, 15, 16, 31, 32, 33, 127, 128, 129, 300, 2500, 9001]


@pytest.mark.parametrize("step", [1, 2, 3, 4, 5, -1])
def test_strided_bytes_are_read_within_their_array(step, native_backend):
    function = formula("x.astype(np.float32) * 0.5 - 3")
    runtime = xrt.Runtime(build(function, sample(2, np.uint8)), backend=native_backend)
    for length, reverse in itertools.product(LENGTHS, (False, True)):
        x = before_guard_page(sample((length - 1) * abs(step) + 1, np.uint8), reverse=reverse)[::step]
        assert_same(runtime(x), function(x))


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5])
def test_images_to_planes(channels):
    calls = [(sample((*size, channels), np.uint8), sample(channels)) for size in [(9, 7), (40, 33), (3, 700)]]
    calls.append((sample((20, 800, channels), np.uint8)[:, 5:705], sample(channels)))
    check(formula("np.transpose(x.astype(np.float32) / 255 - y, (2, 0, 1))"), *calls)


@pytest.mark.parametrize("dtype", ["int16", "float32", "int64"])
@pytest.mark.parametrize(
    "source", ["y < z", "(y < z) ^ x", "np.where(x, y, z)", "np.where(x, y, 0) < np.where(x, 5, z)"]
)
def test_truths_stay_inside_their_arrays(source, dtype, native_backend):
    function = formula(source)
    runtime = xrt.Runtime(build(function, sample(2, bool), *[sample(2, dtype)] * 2), backend=native_backend)
    for length, reverse in itertools.product(LENGTHS, (False, True)):
        any_byte = (sample(length, np.uint8) & 0x82).view(bool)
        arrays = [any_byte, sample(length, dtype, 1), sample(length, dtype, 2)]
        expected = function(any_byte.view(np.uint8) != 0, *arrays[1:])
        out = before_guard_page(np.zeros_like(expected), reverse=reverse)
        runtime(*[before_guard_page(x, reverse=reverse) for x in arrays], out=out)
        assert_same(out, expected)


@pytest.mark.parametrize("cols", [5, 130, 700])
def test_masks_of_any_layout(cols):
    y, full = sample((11, cols)), sample((11, 3 * cols), bool)
    masks = [full[:, :cols], full[:, ::3], full[:, :1], full[0, :cols], full[0, 0, ...], full[::-1, :cols]]
    check(formula("np.where(x, y, -y), np.where(x, 2.0, y) > 1"), *[(mask, y) for mask in masks])


def test_a_mask_updated_in_place(native_backend):
    function = formula("np.where(x, y, -y) > 0")
    runtime = xrt.Runtime(build(function, sample(2, bool), sample(2)), backend=native_backend)
    for length in LENGTHS:
        x, y = sample(length, bool), sample(length)
        expected = function(x, y)
        runtime(x, y, out=x)
        assert_same(x, expected)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "int64", "float64"])
@pytest.mark.parametrize("name", ["less", "not_equal", "logical_and", "logical_or", "logical_xor", "logical_not"])
def test_a_lone_predicate(name, dtype, native_backend):
    function = getattr(np, name)
    runtime = xrt.Runtime(build(function, *[sample(2, dtype)] * function.nin), backend=native_backend)
    for length, reverse in itertools.product(LENGTHS, (False, True)):
        # Zeros, and numbers with just one bit, anywhere in the lane.
        bits = [(sample(length, "u8", seed) % 2) << (sample(length, "u8", seed + 2) % 64) for seed in (0, 1)]
        x, y = (before_guard_page(x.astype(dtype), reverse=reverse) for x in bits)
        for arrays in [(x, y), (x, y[:1]), (x[::-1], y)]:
            out = before_guard_page(np.zeros(length, bool), reverse=reverse)
            runtime(*arrays[: function.nin], out=out)
            assert_same(out, function(*arrays[: function.nin]))


def test_a_predicate_in_place_of_its_operand(native_backend):
    runtime = xrt.Runtime(build(lambda x: x.view(np.uint8) == 0, sample(2, bool)), backend=native_backend)
    for length in LENGTHS:
        x = sample(length, bool)
        expected = ~x
        assert_same(runtime(x, out=x), expected)


@pytest.mark.parametrize("value", [np.True_, np.int16(-1), np.int16(256), np.float32(0), np.float32(1), np.int64(7)])
def test_a_fill(value, native_backend):
    runtime = xrt.Runtime(build(lambda x: xrt.full(x.shape, value), sample(2)), backend=native_backend)
    for length, reverse in itertools.product(LENGTHS, (False, True)):
        out = before_guard_page(sample(length, value.dtype), reverse=reverse)
        assert_same(runtime(sample(length), out=out), np.full(length, value))
