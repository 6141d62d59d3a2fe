"""Splits a function, and records which of its regions run natively."""

import ast
import copy

import numpy as np

from xruntime.splitting.functions import Splitter
from xruntime.splitting.site import Settings
from xruntime.tracing.compiled import _Region

CALLS = 4  # to guess, to choose again, and to run what was chosen


class Split:
    """`ran` holds the source of each region that the latest call ran natively, without its `return`."""

    def __init__(self, function, warm_up_ns=0, **options):
        self.plain, self.ran, self.compiled = function, [], []
        self.repeats = []  # how many passes of a loop each native call made
        ran, repeats = self.ran, self.repeats

        class Recorded(_Region):
            def __call__(self, *operands):
                results = super().__call__(*operands)
                ran.append(self.text())
                return results

            def _repeat(self, *arguments):
                passes = super()._repeat(*arguments)
                ran.extend([self.text()] * passes)
                repeats.append(passes)
                return passes

            def text(self):
                return "; ".join(map(ast.unparse, self.__wrapped__.__xruntime_ast__.body[:-1]))

        def compile_region(region):
            self.compiled.append(Recorded(region, **options))
            return self.compiled[-1]

        self.splitter = Splitter(function, Settings(compile_region, warm_up_ns))

    def __call__(self, *args, **kwargs):
        self.ran.clear()
        self.repeats.clear()
        return self.splitter.call(*args, **kwargs)

    def check(self, *args, calls=CALLS):
        """Compares results and arguments with the plain function's, and gives the regions of the last call."""
        for _ in range(calls):
            ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
            assert_alike((self(*ours), ours), (self.plain(*theirs), theirs))
        return list(self.ran)


def regions_of(function, *args):
    return Split(function).check(*args)


def assert_alike(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, (tuple, list)):
        for pair in zip(actual, expected, strict=True):
            assert_alike(*pair)
    elif isinstance(expected, dict):
        assert_alike(list(actual.items()), list(expected.items()))
    elif hasattr(expected, "__array__"):
        np.testing.assert_array_equal(np.asarray(actual), np.asarray(expected), strict=True)
    elif type(expected).__eq__ is object.__eq__ and hasattr(expected, "__dict__") and not callable(expected):
        assert_alike(vars(actual), vars(expected))
    else:
        assert actual == expected
