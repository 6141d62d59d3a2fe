"""nGraph's cases for backends that live side by side, and for the NaN check."""

import numpy as np
import pytest
from support import assert_same, build

import xruntime as xrt


@pytest.mark.parametrize("other", xrt.backends())
def test_two_backends_side_by_side(backend, other):
    a, b = np.float32([[1, 2], [3, 4]]), np.float32([[5, 6], [7, 8]])
    adds = xrt.Runtime(build(xrt.add, a, b), backend=backend)
    multiplies = xrt.Runtime(build(xrt.multiply, a, b), backend=other)
    assert_same(adds(a, b), np.float32([[6, 8], [10, 12]]))
    assert_same(multiplies(a, b), np.float32([[5, 12], [21, 32]]))


@pytest.mark.parametrize(
    ("a", "b", "place"),
    [([2, 4, np.nan, 16], [1, 2, 1, 8], "'x'"), ([2, 4, 0, 16], [1, 2, 0, 8], "divide")],
    ids=["input", "output"],
)
def test_nan_check(a, b, place, backend, fuse):
    a, b = np.float32(a), np.float32(b)
    runtime = xrt.Runtime(build(xrt.divide, a, b), backend=backend, fuse=fuse)
    assert_same(runtime(a, b), np.float32([2, 2, np.nan, 2]))
    runtime.nan_check = True
    with pytest.raises(xrt.NaNError, match=place):
        runtime(a, b)
