"""`quantize` and `dequantize` by themselves."""

import numpy as np
import pytest
from support import assert_same, check, sample

import xruntime as xrt


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
def test_quantize_rounds_ties_to_even_and_saturates(dtype):
    limits = np.iinfo(dtype)
    special = np.float32([0.25, 0.75, 1.25, -0.25, -0.75, np.inf, -np.inf, 1e30, np.nan])

    def expected(x):
        return np.nan_to_num(np.clip(np.rint(x / np.float32(0.5)) + 3, limits.min, limits.max)).astype(dtype)

    check(lambda x: xrt.quantize(x, 0.5, 3, dtype=dtype), [special], [sample((5, 37)) * 100], expected=expected)
    assert_same(xrt.quantize(special, 0.5, 3, dtype=dtype), expected(special))


@pytest.mark.parametrize("axis", [0, -1])
def test_each_index_along_an_axis_has_its_own_scale_and_zero_point(axis):
    scale, zero = np.float32([0.1, 0.02, 3]), np.array([0, 200, 7])
    shape = (3, 1) if axis == 0 else (3,)

    def round_trip(x):
        q = xrt.quantize(x, scale, zero, dtype=np.uint8, axis=axis)
        return q, xrt.dequantize(q, scale, zero, axis=axis)

    def expected(x):
        q = np.clip(np.rint(x / scale.reshape(shape)) + zero.reshape(shape), 0, 255).astype(np.uint8)
        return q, (q - zero.reshape(shape)).astype(np.float32) * scale.reshape(shape)

    calls = [[np.moveaxis(sample((3, n)) * 9, 0, axis)] for n in (20, 1, 0)]
    check(round_trip, *calls, expected=expected)


@pytest.mark.parametrize(("scale", "dtype"), [(0.5, np.float32), (np.float16(0.5), np.float16), (np.float64(2), float)])
def test_dequantize_gives_the_dtype_of_its_scale(scale, dtype):
    q = sample(40, np.int8)
    check(lambda x: xrt.dequantize(x, scale, -3), [q], expected=lambda x: ((x + 3.0) * float(scale)).astype(dtype))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: xrt.quantize(x, [1.0, 2.0]), xrt.ShapeError, "needs an axis"),
        (lambda x: xrt.quantize(x, [1.0, 2.0], axis=1), xrt.ShapeError, r"axis 1 of \(2, 3\) needs \(3,\)"),
        (lambda x: xrt.quantize(x, 1.0, 200), xrt.DTypeError, "does not fit int8"),
        (lambda x: xrt.quantize(x, 1.0, 0.5), xrt.DTypeError, "zero point is float64"),
        (lambda x: xrt.quantize(x, 1.0, dtype=np.int32), xrt.DTypeError, "8 or 16 bits"),
        (lambda x: xrt.dequantize(x, 1.0), xrt.DTypeError, "takes integers"),
    ],
)
def test_bad_parameters_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(xrt.Subgraph().input("x", [2, 3], resizable=False))
