import numpy as np
import pytest
from support import assert_same, build, sample

import xruntime as xrt


@pytest.fixture
def rt(backend, fuse):
    def hides_nan(x, y):
        return xrt.fmax(xrt.sqrt(x) - y, 0).sum(1)

    ones = np.ones((2, 2), np.float32)
    return xrt.Runtime(build(hides_nan, ones, ones), backend=backend, fuse=fuse, nan_check=True, threads=2)


@pytest.mark.parametrize(
    ("in_x", "in_y", "words"),
    [
        (np.nan, np.nan, "NaN in input 'x'"),
        (-1, np.nan, "NaN in input 'y'"),
        (-1, 1, r"sqrt\('x': float32 \(300, 301\)\) at .*test_nan_check.py:\d+: NaN in its result"),
        (np.inf, np.inf, r"subtract\(.*NaN in its result"),
    ],
)
def test_the_first_nan_is_named_though_a_later_op_hides_it(rt, in_x, in_y, words):
    x, y = np.ones((300, 301), np.float32, order="F"), np.ones((300, 301), np.float32)
    for array, value in ((x, in_x), (y, in_y)):
        array[170, 200] = array[171, 3] = array[299, 300] = value
    with pytest.raises(xrt.NaNError, match=words + r" at index \(170, 200\)"):
        rt(x, y)


def test_infinity_and_empty_tensors_pass(rt):
    assert rt([[np.inf, 1]], 0).tolist() == [np.inf]
    assert rt(np.ones((2, 0), np.float32), 0).tolist() == [0, 0]


def test_it_can_be_set_between_two_invokes(rt):
    y = np.ones(2, np.float32)
    rt.setup({"x": -np.ones((2, 2), np.float32), "y": np.ones((2, 2), np.float32), "output0": y})
    for _ in range(2):
        with pytest.raises(xrt.NaNError):
            rt.invoke()
        rt.nan_check = False
        rt.invoke()
        assert y.tolist() == [0, 0]
        rt.nan_check = True


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_result_that_no_output_needs_is_checked_too(dtype, backend):
    rt = xrt.Runtime(build(lambda x: [xrt.log(x), -x][1], np.ones((), dtype)), backend=backend, nan_check=True)
    with pytest.raises(xrt.NaNError, match=r"log.*index \(\)"):
        rt(-1)


def test_it_alters_no_result_and_leaves_no_step_behind():
    x = sample((5, 9))
    rt = xrt.Runtime(build(lambda x: xrt.exp(x) * x, x), nan_check=True)
    checked = rt(x)
    rt.nan_check = False
    assert_same(rt(x), checked)
    assert [step.kind for step in rt._plan(x).steps] == ["elementwise"]
