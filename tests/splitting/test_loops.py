"""A loop over a range whose body only writes to arrays makes many passes in one native call."""

import numpy as np
import pytest
from regions import Split

A = np.arange(2500.0).reshape(50, 50) % 7


def running_sums(a):
    for i in range(0, 50, 25):
        for j in range(1, 50):
            a[i, j] += a[i, j - 1]
            a[i, j] /= 2
    return i, j


def backwards(a):
    for i in range(48, -1, -3):
        row = a[i + 1] * 2
        a[i] = row - a[i]
    return i


def triangle(a):
    for j in range(50):
        a[49, j] -= np.dot(a[0, :j], a[j % 5, :j])


def time_steps(a):
    for _ in range(30):
        a[1:] = a[:-1] - a[1:] * 0.5


@pytest.mark.parametrize("function", [running_sums, backwards, triangle, time_steps])
def test_many_passes_are_one_call(function):
    split = Split(function)
    passes = len(split.check(A))
    assert passes >= 16
    assert len(split.repeats) <= passes // 5


def test_a_guard_that_fails_midway_ends_the_call():
    def function(a):
        for i in range(-20, 20):
            a[i, i:8] += a[i - 1, 0] * i

    split = Split(function)
    assert len(split.check(A)) == 40


@pytest.mark.parametrize("stop", [50, 51])
def test_a_bad_index_raises_after_the_passes_before_it(stop):
    def function(a, stop):
        try:
            for i in range(1, stop):
                a[i] = a[i - 1] * 2 - a[i]
        except IndexError as error:
            return i, str(error)

    assert len(Split(function).check(A, stop)) == 49


def test_python_sees_each_value_of_a_counter_that_it_computes_with():
    def function(a, weights):
        for i in range(1, 50):
            a[i] = a[i - 1] * weights[i] + 0.5 * i

    split = Split(function)
    assert len(split.check(A, [float(i % 3) for i in range(50)])) == 49
    assert set(split.repeats) <= {1}


def test_a_division_by_the_counter_is_checked_in_every_pass():
    def function(a):
        try:
            for i in range(-9, 9):
                a[i] = a[i - 1] * 2 + 64 // i
        except ZeroDivisionError:
            return i

    Split(function).check(A)


def test_a_short_loop_over_elements_stays_with_numpy():
    def function(a, n):
        for j in range(1, n):
            a[0, j] += a[0, j - 1]
            a[0, j] /= 2

    split = Split(function)
    assert split.check(A, 40)
    assert not split.check(A, 3)
    assert not split.check(A, 0)


def test_range_may_be_rebound(monkeypatch):
    split = Split(time_steps)
    assert split.check(A)
    monkeypatch.setitem(globals(), "range", lambda count: [1, 2])
    assert not split.check(A)
