import numpy as np
import pytest
from precision import FUNCTIONS, errors_in_ulp, worst_errors
from support import FLOATS, build, edge_values, sample

import xruntime as xrt


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("source", FUNCTIONS)
def test_within_four_ulp(source, dtype):
    if np.finfo(np.longdouble).nmant <= np.finfo(dtype).nmant:
        pytest.skip("no wider float to measure against")
    worst = worst_errors(source, dtype, xrt.backends(), 6000)
    assert {backend: found for backend, found in worst.items() if found[0] > 4} == {}


def test_the_measure_sees_small_and_special_errors():
    exact = np.array([1, 1, np.nan, 0, np.inf, 2.0**-149], np.longdouble)
    actual = np.array([1, 1 + 2.0**-21, 0, -0.0, 3e38, 0], np.float32)
    assert errors_in_ulp(actual, exact).tolist() == [0, 4, np.inf, np.inf, np.inf, 1]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(("name", "low"), [("sigmoid", 0), ("tanh", -1), ("erf", -1), ("sin", -1), ("cos", -1)])
def test_bounded_functions_stay_in_range(name, low, dtype, backend):
    x = np.concatenate([edge_values(dtype), sample(5000, dtype) * 12])
    x = x[np.isfinite(x)]
    y = xrt.Runtime(build(getattr(xrt, name), x), backend=backend)(x)
    assert y.min() >= low
    assert y.max() <= 1
