"""Symbolic sizes against Python's integers."""

import functools
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import check_formula, sample

import xruntime as xrt
from xruntime.graph import sizes
from xruntime.graph.op import Op
from xruntime.primitives.maps import size_value

OPERATORS = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod] * 2
OPERATORS += [sizes.minimum, sizes.maximum, operator.lt, operator.le, operator.gt, operator.eq, operator.ne]
OPERATORS += [lambda a, b: abs(a) - b, lambda a, b: -a, lambda a, b: a**2, lambda a, b: sizes.select(a < b, b, 2 * a)]
OPERATORS += [lambda a, b: a if a > b else b + 1, lambda a, b: b if a == b else a - 1]
BUILT_IN = {sizes.minimum: min, sizes.maximum: max}

leaves = st.sampled_from("abc") | st.integers(-4, 6)
trees = st.recursive(leaves, lambda parts: st.tuples(st.sampled_from(OPERATORS), parts, parts), max_leaves=9)
calls = st.lists(st.tuples(*[st.integers(0, 9)] * 3), min_size=2, max_size=6)


def evaluate(tree, dims, functions):
    if not isinstance(tree, tuple):
        return dims["abc".index(tree)] if isinstance(tree, str) else tree
    return functions.get(tree[0], tree[0])(*[evaluate(part, dims, functions) for part in tree[1:]])


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(trees, calls)
def test_native_code_computes_what_python_does(tree, calls):
    # A rule is replayed for each variant, so Python may branch on its sizes.
    rule = Op("tree", lambda x: size_value(evaluate(tree, x.shape, {}) + 0))
    g = xrt.Subgraph()
    try:
        g.mark_output(rule(g.input("x", [None] * 3, bool)))
    except ZeroDivisionError:
        with pytest.raises(ZeroDivisionError):
            evaluate(tree, calls[0], BUILT_IN)
        return
    rt = xrt.Runtime(g)
    for shape in calls:
        try:
            expected = evaluate(tree, shape, BUILT_IN)
        except ZeroDivisionError:
            with pytest.raises(ZeroDivisionError):
                rt(np.empty(shape, bool))
        else:
            assert rt(np.empty(shape, bool)) == expected


@pytest.fixture
def dims():
    table = sizes.SizeTable(lowering=True)
    return [table.leaf("dim", 0, axis, size) for axis, size in enumerate((6, 6, 4))]


def test_equal_expressions_are_one_object_and_need_no_guard(dims):
    a, b, c = dims
    assert a * b * c is c * (b * a)
    assert (a + b) - b is a
    assert 4 * a * c // 2 is a * c * 2
    assert (a * 4) % 2 == 0 and a + 1 > a and a >= 0
    assert not a.table.guards


def test_an_answer_given_to_python_is_guarded(dims):
    a, b, c = dims
    assert a == b and int(c) == 4
    assert [expected for _, expected in a.table.guards] == [1, 4]
    assert sizes.key(a) == sizes.key(b) and sizes.key(c) == 4


def test_a_builder_size_has_no_value():
    size = xrt.Subgraph().input("x", [3]).shape[0]
    with pytest.raises(xrt.UnsupportedError, match="no value until"):
        int(size)


def test_sizes_are_checked_64_bit_integers(dims):
    with pytest.raises(xrt.ShapeError, match="64 bits"):
        dims[0] * 2**61


def test_arithmetic_on_a_comparison_gives_an_integer():
    forms = ["t + 0", "t * 1", "t // 1", "+t", "t ** 1", "round(t)", "t + 1 - 1"]
    results = [f"x[{form}], xp.array({form})".replace("t", "(x.shape[0] > 2)") for form in forms]
    check_formula(", ".join(results), *map(sample, [(4, 3), (2, 3), (3, 1)]))


@pytest.mark.parametrize("symbol", "&|^")
def test_logic_on_a_comparison_is_a_bool_only_beside_a_bool(symbol):
    forms = [f"xp.array({a} {symbol} {b})" for k in (0, 1, False, True) for a, b in [("@", k), (k, "@")]]
    check_formula(", ".join(forms).replace("@", "(x.shape[0] > 2)"), *map(sample, [4, 2]))


@pytest.mark.parametrize("symbol", ["+", "-", "*", "//", "%", "**", "<<", ">>", "&", "|", "^"])
def test_a_numpy_integer_gives_its_dtype_to_a_size(symbol):
    check_formula(f"xp.array(x.shape[0] {symbol} np.int8(3)),", *map(sample, [4, 126]))


def test_divmod_of_python_numbers_gives_python_numbers():
    check_formula("*[x * part for part in divmod(x.shape[0] / 2, 2)],", *map(sample, [5, 8]))


@pytest.mark.parametrize("count", ["@ * 2**30", "(@[None] * xp.array([2**29] * 2, np.int32)).sum(dtype=np.int32)"])
def test_int32_arithmetic_that_decides_a_shape_wraps(count):
    count = count.replace("@", "xp.array(x.shape[0], np.int32)")
    check_formula(f"x[: {count} // 2**30],", *map(sample, [1, 5, 3, 4]))


def test_a_long_chain_of_maxima_takes_no_recursion():
    table = sizes.SizeTable()
    largest = functools.reduce(sizes.maximum, [table.leaf("dim", index, 0, index) for index in range(2000)])
    assert sizes.hint(largest + 0) == 1999
