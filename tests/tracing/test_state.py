"""Functions that rebind the arrays that they capture give the plain function's answer on every call."""

import types

import numpy as np
import pytest
from support import assert_equal
from traced import cases, traces

import xruntime as xrt


def new_state():
    return types.SimpleNamespace(front=np.zeros(3), back=np.ones(3), pair=[np.zeros(3), np.ones(3)])


def swaps_attributes(state, x):
    state.front, state.back = state.back, state.front
    return state.front + x


def swaps_items(state, x):
    state.pair[0], state.pair[-1] = state.pair[-1], state.pair[0]
    return state.pair[0] + x


def remembers_the_last_call(state, x):
    step = x - state.front
    state.front = x
    return step


def only_keeps_its_argument(state, x):
    state.front = x
    return x * 2


def reads_then_resets(state, x):
    y = x + state.back
    state.back = np.zeros(3)
    return y


@cases(swaps_attributes, swaps_items, remembers_the_last_call, only_keeps_its_argument, reads_then_resets)
def test_rebinding_a_member(function):
    compiled, ours, plain = xrt.compile(function), new_state(), new_state()
    twice = np.full(3, 5.0)
    for x in (np.arange(3.0), twice, twice, np.full(3, 7.0), np.full(3, 9.0)):
        assert_equal(compiled(ours, x), function(plain, x))
        assert_equal(ours.front, plain.front)


@pytest.mark.parametrize("keyword", ["global", "nonlocal"])
def test_rebinding_a_variable(keyword):
    source = f"""
def make(previous):
    def difference(x):
        {keyword} previous
        step, previous = x - previous, x
        return step
    return difference
"""
    scope = {"previous": np.zeros(2)}
    exec(source, scope)
    compiled = xrt.compile(scope["make"](np.zeros(2)))
    assert [compiled(np.full(2, value))[0] for value in (1.0, 4.0, 9.0)] == [1, 3, 5]


TOTAL = np.zeros(3)


def test_an_update_in_place_is_no_rebinding():
    @xrt.compile(strict=True)
    def accumulate(state, x):
        TOTAL[...] += x
        state.front += x
        state.pair[-1] += x

    state, before = new_state(), TOTAL.copy()
    for _ in range(3):
        accumulate(state, np.ones(3))
    assert traces(accumulate) == 1
    for array in (TOTAL - before, state.front, state.pair[-1] - 1):
        assert_equal(array, np.full(3, 3.0))
