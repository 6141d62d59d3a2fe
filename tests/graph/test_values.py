"""The compiler's values are plain graph nodes with operators, and have none of ndarray's interface."""

import numpy as np
import pytest
from support import check, formula

import xruntime as xrt
from xruntime.graph.op import Op
from xruntime.graph.value import Value
from xruntime.primitives.maps import Iota, Map


def in_a_rule(rule):
    return Op("rule", rule)(np.arange(3.0))


def test_values_compare_by_identity():
    a, b = Iota(3), Iota(3)
    assert (a == a, a == b, a != b) == (True, False, True)
    assert [a, b].index(b) == 1 and len({a, b, a}) == 2


@pytest.mark.parametrize("name", ["sum", "T", "reshape", "diagonal", "astype", "__len__", "__array_function__"])
def test_a_value_has_no_method_of_ndarray(name):
    assert hasattr(xrt.Tensor, name) and not hasattr(Value, name)


@pytest.mark.parametrize("misuse", [bool, float, list, np.asarray, np.exp, np.sum, lambda x: 1 in x])
def test_a_value_is_never_taken_for_something_else(misuse):
    with pytest.raises((xrt.UnsupportedError, TypeError)):
        misuse(Iota(3))


def test_a_rule_has_operators_also_beside_numpy_scalars():
    def rule(x):
        result = (np.float64(2) * x[::-1] + 1) * (np.float64(0) < x)
        assert isinstance(result, Map)
        return result

    assert in_a_rule(rule).tolist() == [0, 3, 1]


def test_ops_that_take_a_sequence_take_the_rows_of_a_tensor():
    x, index = np.arange(-3.0, 3).reshape(2, 3), np.array([1, 0, 1])
    source = "xp.select(x > -2, x * 2), xp.choose(y, x), xp.polyval(x[0], x), xp.tensordot(x, x, np.array([[0], [0]]))"
    check(formula(source, xrt), [x, index], expected=formula(source))
