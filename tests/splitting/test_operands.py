"""Operands that are not plain arrays and numbers, settings, and errors: all leave NumPy to do the work."""

import sys
import traceback
from types import SimpleNamespace

import numpy as np
import pytest
from regions import Split, regions_of

import xruntime as xrt
from xruntime.splitting import costs

X = np.arange(-3.0, 5)


class Tagged(np.ndarray):
    pass


def formula(x):
    y = x * 2 + 1
    return y * y


@pytest.mark.parametrize(
    "odd", [X.view(Tagged), np.ma.masked_less(X, 0), X * 1j, X.astype(object), 2**80, np.longdouble(2)]
)
def test_a_warm_region_declines_other_operands(odd):
    split = Split(formula)
    assert split.check(X) and split.check(odd) == []


def test_pandas_stays_pandas_and_finds_variables_by_name():
    pandas = pytest.importorskip("pandas")

    def function(frame, x):
        limit = (x * 2).sum()
        scaled = x * limit + 1
        return frame.query("a < @limit")["a"] * 2 + 1, scaled

    assert len(regions_of(function, pandas.DataFrame({"a": [1.0, 100.0]}), X)) == 1


def test_a_variable_that_a_string_names_is_kept():
    def look_up(expression):
        return sys._getframe(1).f_locals[expression.removeprefix("@")]

    def function(x):
        doubled = x * 2
        return doubled * doubled + 1, look_up("@doubled")

    assert regions_of(function, X)


def test_a_rebound_np_is_obeyed(monkeypatch):
    split = Split(lambda x: np.abs(x) * 2 + 1)
    assert split.check(X)
    monkeypatch.setattr(sys.modules[__name__], "np", SimpleNamespace(abs=lambda x: x))
    assert split(X).tolist() == (X * 2 + 1).tolist()


def test_a_property_is_read_as_often_as_written():
    class Noisy:
        reads = 0

        @property
        def w(self):
            self.reads += 1
            return X * self.reads

    assert regions_of(lambda model, x: (x * model.w + 1) * (model.w - x), Noisy(), X)


def test_an_attribute_that_becomes_a_property_is_read_in_its_turn():
    class Model:
        w = X

    def function(model, x):
        x += 1
        return x * model.w + 1

    split, model = Split(function), Model()
    assert split.check(model, X)
    x = X.copy()
    Model.w = property(lambda self: x.copy())
    assert split(model, x).tolist() == ((X + 1) ** 2 + 1).tolist()


def test_errstate_is_obeyed():
    split = Split(lambda x: np.sqrt(x) + 1)
    assert split.check(X + 3)
    with np.errstate(invalid="raise"), pytest.raises(FloatingPointError):
        split(X)
    with np.errstate(all="raise"):
        assert split.check(X + 3, calls=2 * costs.MOST_MISSES) == []
    with np.errstate(all="ignore"):
        assert split.check(X, calls=1)


def test_nan_check_reaches_the_regions():
    split = Split(lambda x: np.sqrt(x) + 1, nan_check=True)
    assert split.check(X + 3)
    with pytest.raises(xrt.NaNError):
        split(X)


def test_nan_check_waits_for_no_warm_up():
    calls = []

    @xrt.compile(nan_check=True)
    def root(x):
        calls.append(None)
        return np.sqrt(x) + 1

    root(X + 3)
    with pytest.raises(xrt.NaNError):
        root(X)


def updates(x, index, other, k):
    x += x * 2
    y = x[index] * 2 + 1
    x -= y.sum()
    x *= other * (1 / k)
    x += 1


@pytest.mark.parametrize("bad", [([0, 99], X, 2.0), ([0, 1], X[:3], 2.0), ([0, 1], X, 0.0)])
def test_an_error_is_numpys_own_from_the_users_line_after_the_same_writes(bad):
    split = Split(updates)
    assert len(split.check(X, np.array([0, 1]), X, 2.0)) == 3
    outcomes = []
    for function in (updates, split):
        x = X.copy()
        with pytest.raises(Exception) as caught:
            function(x, np.array(bad[0]), *bad[1:])
        last = traceback.extract_tb(caught.tb)[-1]
        where = last.filename, last.name, last.lineno, last.colno
        outcomes.append((caught.type, str(caught.value), caught.value.__context__, where, x.tolist()))
    assert outcomes[0] == outcomes[1]
    assert len(split.check(X, np.array([0, 1]), X, 2.0, calls=1)) == 3


def overwritten(x, index):
    y = x[index] * 2
    y = x * 2 + 1
    return y


def cleared(x, index):
    y = x[index] * 2
    y[...] = 0
    return y


@pytest.mark.parametrize("function", [overwritten, cleared, lambda x, index: x[index][:1] * 2 + 1])
def test_a_bad_index_raises_though_its_element_is_not_needed(function):
    split = Split(function)
    split.check(X, np.array([0, 1]))
    with pytest.raises(IndexError):
        split(X, np.array([0, 99]))


def test_an_unused_element_must_be_in_range():
    def function(x, i):
        y = x[i] * x
        y = x * 2 + 1
        return y

    split = Split(function)
    assert split.check(X, 1)
    with pytest.raises(IndexError):
        split(X, 99)


def test_a_read_only_array_raises_numpys_error():
    split, frozen = Split(updates), np.broadcast_to(X, X.shape)
    assert split.check(X, np.array([0]), X, 2.0)
    with pytest.raises(ValueError, match="output array is read-only"):
        split(frozen, np.array([0]), X, 2.0)


def test_a_name_is_read_before_an_operator_rebinds_it():
    seen = "before"

    class Rebinding:
        def __mul__(self, other):
            nonlocal seen
            seen = "after"
            return X

    assert Split(lambda x: slice(seen, x * 2 + 1).start)(Rebinding()) == "before"


def test_an_unbound_variable_raises_in_its_turn():
    def function(x, bind):
        if bind:
            y = x + 0
        x *= 2
        x += y * 3

    split = Split(function)
    assert split.check(X, True)
    x = X.copy()
    with pytest.raises(UnboundLocalError):
        split(x, False)
    assert x.tolist() == (X * 2).tolist()


def test_a_handler_sees_what_was_bound_before_the_error():
    def function(x, other):
        t = None
        try:
            t = x * 2 + 1
            t = np.sort(t * t + 1) + other
        except ValueError:
            return t
        return x

    split = Split(function)
    assert split.check(X, X) and split.check(X, X[:3])


def test_large_ints_follow_python():
    def function(x, n):
        x += x * 2 + n * n * n

    split = Split(function)
    assert split.check(X, 5)
    split.check(X, 10**9)


def test_floats_follow_python():
    def function(x, base):
        return x * base**0.5 + 1

    split = Split(function)
    assert split.check(X, 4.0)
    assert split.check(X, -4.0) == []
