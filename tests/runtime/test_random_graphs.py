"""A quick slice of the random formulas. `python tests/random_graphs.py` runs more."""

import itertools

import numpy as np
import pytest
from random_graphs import Formula, check_seed
from support import before_guard_page

import xruntime as xrt


@pytest.mark.parametrize("seed", range(-80, 150))
def test_small_tensors(seed):
    check_seed(seed)


@pytest.mark.parametrize("seed", range(1000, 1020))
def test_tensors_of_many_tiles(seed):
    check_seed(seed, 400_000, calls=2)


@pytest.mark.parametrize("seed", range(2000, 2040))
def test_no_byte_outside_an_array_is_touched(seed):
    formula = Formula(seed)
    runtimes = [xrt.Runtime(formula.subgraph(), backend=name) for name in xrt.backends()[:-1]]
    cases = ((arrays, formula.expected(arrays)) for arrays in itertools.islice(formula.stream(5000), 200))
    for arrays, expected in itertools.islice((case for case in cases if case[1]), 2):
        for rt, reverse in itertools.product(runtimes, (False, True)):
            inputs = [before_guard_page(x, reverse=reverse) for x in arrays]
            out = [before_guard_page(np.ones_like(y), reverse=reverse) for y in expected]
            formula.assert_matches(rt(*inputs, out=out), expected)


def test_a_seed_gives_the_same_formula_and_stream():
    first, second = Formula(7), Formula(7)
    assert first.source == second.source != Formula(8).source
    assert [x.tobytes() for x in next(first.stream())] == [x.tobytes() for x in next(second.stream())]
