"""Comparing a compiled function with its plain one, and counting its traces."""

import copy
import dataclasses
import inspect
import warnings

import numpy as np
import pytest
from support import assert_close, sample

import xruntime as xrt

LENGTHS = (5, 3, 8, 2, 6)


def traces(compiled):
    return len(compiled._cache.recordings)


def assert_alike(actual, expected, compare=assert_close):
    """The same structure and types, with arrays that `compare` accepts."""
    assert type(actual) is type(expected), f"{actual!r} is not like {expected!r}"
    if dataclasses.is_dataclass(expected):
        actual, expected = dataclasses.asdict(actual), dataclasses.asdict(expected)
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        actual, expected = list(actual.values()), list(expected.values())
    if isinstance(expected, (tuple, list)):
        for pair in zip(actual, expected, strict=True):
            assert_alike(*pair, compare)
    elif isinstance(expected, (np.ndarray, np.generic, float)):
        compare(actual, expected)
    else:
        assert actual == expected


def agree(compiled, *args, **kwargs):
    """One call gives the plain function's result, and leaves the arguments as that would."""
    plain_args = copy.deepcopy(args)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        expected = compiled.__wrapped__(*plain_args, **kwargs)
    assert_alike(compiled(*args, **kwargs), expected)
    for pair in zip(args, plain_args, strict=True):
        if isinstance(pair[0], np.ndarray):
            assert_close(*pair)


def arguments_for(function, n):
    """By a parameter's name: x and y are (n, 4), v and w are (n,), ids index four things, k is an int, a a float."""
    known = {
        "x": sample((n, 4), np.float64, n),
        "y": sample((n, 4), np.float64, n + 1),
        "v": sample(n, np.float32, n + 2),
        "w": sample(n, np.float32, n + 3),
        "ids": np.arange(n) * 7 % 4,
        "k": n % 2 + 1,
        "a": 0.25 * n,
    }
    parameters = inspect.signature(function).parameters.values()
    return [known[parameter.name] for parameter in parameters if parameter.default is parameter.empty]


def check_over_sizes(function, expected_traces=1, **options):
    compiled = xrt.compile(function, strict=True, **options)
    for n in LENGTHS:
        agree(compiled, *arguments_for(function, n))
    assert expected_traces is None or traces(compiled) == expected_traces
    return compiled


def assert_refused(function, advice):
    """The message has the advice, and a line of the function's file."""
    with pytest.raises(xrt.UnsupportedError, match=advice) as caught:
        xrt.compile(function, strict=True)(*arguments_for(function, 5))
    assert f"{function.__code__.co_filename}:" in str(caught.value)
    return str(caught.value)


def cases(*functions):
    """Runs a test for each function. A lambda is named by its line."""
    names = [f.__name__ if f.__name__.isidentifier() else f"line{f.__code__.co_firstlineno}" for f in functions]
    return pytest.mark.parametrize("function", functions, ids=names)


def collector(functions):
    """A decorator that adds to a list of cases."""
    return lambda function: functions.append(function) or function
