"""Runs of elementwise ops: values kept in the banks, last strips that overlap, and lone ops as plain loops."""

import numpy as np
import pytest
from support import assert_same, before_guard_page, build, check, edge_values, formula, outcome, sample

import xruntime as xrt

NATIVE = [backend for backend in xrt.backends() if backend != "reference"]
DTYPES = ["int8", "uint16", "int32", "int64", "float32", "float64"]
STEPS = [
    "x + y",
    "x - y",
    "x * y",
    "3 - x",
    "x * x",
    "x + x",
    "-x",
    "xp.maximum(x, 2)",
    "xp.where(x < y, z, x)",
    "xp.where(x == x, y, z)",
    "x // (y * y + 1)",  # goes through memory, which loses the registers
]


def tangle(seed, count):
    """A function of `count` steps that read earlier values again, both soon and long after."""

    def function(*inputs):
        rng, values = np.random.default_rng(seed), list(inputs)
        module = np if isinstance(inputs[0], np.ndarray) else xrt
        for _ in range(count):
            picks = [values[-1 - rng.integers(min(len(values), rng.choice([1, 4, 30])))] for _ in range(3)]
            values.append(formula(rng.choice(STEPS), module)(*picks))
        wanted = [values[index] for index in rng.integers(len(inputs), len(values), 5)]
        return [wanted[0] - wanted[1] + values[-1] - wanted[2], *wanted[3 : 3 + seed % 3]]

    return function


def lengths_near_strips(dtype):
    """Around a vector and a strip of each backend."""
    item = np.dtype(dtype).itemsize
    return sorted({size // item + more for size in (16, 32, 64, 128, 256, 512, 1024, 2560) for more in (-1, 0, 1)})


@pytest.mark.parametrize("seed", range(24))
def test_values_that_are_read_again(seed):
    dtype = DTYPES[seed % len(DTYPES)]
    shapes = [[(1031,)] * 4, [(3, 601), (601,), (3, 1), (3, 601)], [(5,)] * 4]
    calls = [[sample(shape, dtype, index) for index, shape in enumerate(each)] for each in shapes]
    check(tangle(seed, 10 + 2 * seed), *calls)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("source", ["x + y", "-x", "x // y", "(x + y) * x - y", "x // y + x"])
def test_last_strip_is_computed_once_and_stays_inside(source, dtype):
    function = formula(source)
    graph = build(function, *[sample(1, dtype)] * 2)
    runtimes = [xrt.Runtime(graph, backend=backend) for backend in NATIVE]
    for length in lengths_near_strips(dtype):
        x, y = sample(length, dtype, 1), sample(length, dtype, 2)
        (expected,) = outcome(function, x, y)
        for reverse in (False, True):
            arrays = [before_guard_page(array, reverse=reverse) for array in (x, y, x)]
            for runtime in runtimes:
                for out in arrays:  # each input in turn, and then an array of its own
                    arrays[0][...], arrays[1][...] = x, y
                    runtime(*arrays[:2], out=out)
                    assert_same(out, expected)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("source", ["x - y", "(x - y) * x"])
@pytest.mark.parametrize("other", [(), (37, 1), (2051,)])
def test_rows_updated_in_place_leave_their_gaps(source, dtype, other):
    function, whole, y = formula(source), sample((37, 2060), dtype), sample(other, dtype, 1)
    expected = whole.copy()
    expected[:, 3:2054] = function(whole[:, 3:2054], y)
    for backend in NATIVE:
        for threads in (1, 2):
            actual = whole.copy()
            x = actual[:, 3:2054]
            xrt.Runtime(build(function, x, y), backend=backend, threads=threads)(x, y, out=x)
            assert_same(actual, expected)


@pytest.mark.parametrize("source", ["x + y", "(x + y) * x"])
def test_results_that_bypass_the_caches(source):
    function, x = formula(source), np.resize(sample(1009), 4_300_003)
    y = np.array(1.5, np.float32)
    expected, out = function(x, y), np.empty(x.size + 1, np.float32)[1:]
    for backend in NATIVE:
        runtime = xrt.Runtime(build(function, x, y), backend=backend, threads=2)
        assert_same(runtime(x, y), expected)
        out[...] = x
        runtime(out, y, out=out)
        assert_same(out, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("limit", [-1.5, 2.0, np.inf, -np.inf, np.nan])
def test_constant_limits_keep_nan(limit, dtype):
    check(lambda x: [np.maximum(x, limit), np.minimum(x, limit)], np.tile(edge_values(dtype), 9))
