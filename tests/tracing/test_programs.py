"""The example programs, against their own plain functions."""

import copy
import runpy
from pathlib import Path

import numpy as np
import pytest
from traced import assert_alike, traces

from xruntime.tracing.compiled import Compiled

PROGRAMS = sorted((Path(__file__).parents[2] / "examples" / "programs").glob("*.py"))
each_program = pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)


def assert_near(actual, expected):
    """A long formula cancels, so the bound is a few hundred roundings of the largest element."""
    expected = np.asarray(expected)
    bound = 256 * np.finfo(expected.dtype).eps * np.abs(expected).max() if expected.dtype.kind == "f" else 0
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound, strict=True)


@each_program
def test_one_trace_gives_numpys_answer_at_every_size(path, rng):
    names = runpy.run_path(str(path))
    members = [*names.values(), *[x for kind in names.values() if isinstance(kind, type) for x in vars(kind).values()]]
    (compiled,) = [member for member in members if isinstance(member, Compiled)]
    for n in (7, 40, 3, 129):
        arguments = names["make_arguments"](rng, n)
        plain_arguments = copy.deepcopy(arguments)
        assert_alike(compiled(*arguments), compiled.__wrapped__(*plain_arguments), assert_near)
        for actual, expected in zip(arguments, plain_arguments, strict=True):
            if isinstance(actual, np.ndarray) and not np.array_equal(actual, expected, equal_nan=True):
                assert_near(actual, expected)
    assert traces(compiled) == 1


@each_program
def test_it_runs_as_a_script(path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out
