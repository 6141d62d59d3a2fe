"""What the tests share: sample data, comparisons, and running a function on every backend."""

import ctypes
import itertools
import mmap
import warnings

import numpy as np
import pytest

import xruntime as xrt
from xruntime.graph.dtypes import DTYPES

FLOATS = [dtype for dtype in DTYPES if dtype.kind == "f"]
INTEGERS = [dtype for dtype in DTYPES if dtype.kind in "iu"]


def sample(shape, dtype=np.float32, seed=0):
    """Seeded values: normal for floats, and over the whole range for the other dtypes."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return np.asarray(rng.standard_normal(shape), dtype)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.asarray(rng.integers(low, high, shape, dtype, endpoint=True))


def whole_numbers(shape, dtype=np.float32, seed=0):
    """Seeded values so small and whole that their sums are exact in any order."""
    return np.asarray(np.random.default_rng(seed).integers(-4, 5, shape)).astype(dtype)


def edge_values(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, info.smallest_subnormal, info.tiny, info.eps, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 100, info.max, np.inf]
        return np.array([*sizes, *[-float(size) for size in sizes], np.nan], dtype)
    info = np.iinfo(dtype)
    near = [info.min, info.min + 1, -7, -2, -1, 0, 1, 2, 3, 7, info.bits - 1, info.bits, info.max // 2, info.max - 1]
    return np.array([n for n in [*near, info.max] if n >= info.min], dtype)


def before_guard_page(array, *, reverse=False):
    """A copy that ends where an unreadable page begins, or with `reverse` begins where one ends."""
    pages = -(-array.nbytes // mmap.PAGESIZE) + 2
    memory = np.frombuffer(mmap.mmap(-1, pages * mmap.PAGESIZE), np.uint8)
    mprotect = ctypes.CDLL(None).mprotect
    for page in (0, pages - 1):
        address = ctypes.c_void_p(memory.ctypes.data + page * mmap.PAGESIZE)
        assert mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    start = mmap.PAGESIZE if reverse else (pages - 1) * mmap.PAGESIZE - array.nbytes
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def assert_equal(actual, expected):
    """The same dtype, shape and values."""
    np.testing.assert_array_equal(actual, np.asarray(expected), strict=True)


def assert_same(actual, expected):
    """The same dtype, shape and bits, except that one NaN is as good as another."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    if actual.dtype == expected.dtype and actual.shape == expected.shape and actual.tobytes() == expected.tobytes():
        return
    assert_equal(actual, expected)
    if expected.dtype.kind == "f":
        assert_equal(np.signbit(actual) & ~np.isnan(actual), np.signbit(expected) & ~np.isnan(expected))


def assert_close(actual, expected):
    """The same dtype and shape, and a few roundings apart, for results of about unit size."""
    expected = np.asarray(expected)
    if expected.dtype.kind != "f":
        return assert_equal(actual, expected)
    bound = 8 * float(np.finfo(expected.dtype).eps)
    return np.testing.assert_allclose(actual, expected, bound, bound, strict=True)


def as_list(results):
    return list(results) if isinstance(results, (list, tuple)) else [results]


def build(function, *examples):
    """A subgraph of `function`, on inputs of the examples' dtypes whose shapes may change."""
    graph = xrt.Subgraph()
    inputs = [graph.input(name, x.shape, x.dtype) for name, x in zip("xyzw", examples, strict=False)]
    for index, result in enumerate(as_list(function(*inputs))):
        graph.mark_output(result if isinstance(result, xrt.Tensor) else graph.constant(result), f"output{index}")
    return graph


def runtimes(graph):
    """One for each backend, fused and not."""
    for backend, fuse in itertools.product(xrt.backends(), (True, False)):
        if fuse or backend != "reference":
            yield xrt.Runtime(graph, backend=backend, fuse=fuse)


def outcome(function, *arrays):
    """NumPy's results as a list, or the built-in class of its error."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            return as_list(function(*arrays))
        except (ValueError, IndexError, TypeError, ArithmeticError) as error:
            return next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")


def _check_each(callables, calls, expected, compare):
    wanted = [outcome(expected, *call) for call in calls]
    assert isinstance(wanted[0], list), f"the first call gives the starting shapes, but raises {wanted[0]}"
    for run, (call, results) in itertools.product(callables, list(zip(calls, wanted, strict=True))):
        if isinstance(results, type):
            with pytest.raises(results):
                run(*call)
            continue
        for index, (actual, result) in enumerate(zip(as_list(run(*call)), results, strict=True)):
            try:
                compare(actual, result)
            except AssertionError as error:
                error.add_note(f"result {index} for inputs {[(x.dtype.name, x.shape) for x in call]}, on {run!r}")
                raise


def check(function, *calls, expected=None, compare=assert_same):
    """Runs one subgraph of `function` on each call's arrays in turn, on every runtime.

    The results and errors must be those of `expected`, by default `function` itself on the arrays.
    """
    calls = [as_list(call) for call in calls]
    _check_each(runtimes(build(function, *calls[0])), calls, expected or function, compare)


def formula(source, module=np):
    """An expression in x, y, z and w as a function. In it `xp` is the module, and `np` is always NumPy."""
    return eval(f"lambda x, y=None, z=None, w=None: ({source})", {"np": np, "xp": module, "xrt": xrt})


def check_formula(source, *calls, compare=assert_same):
    """`check` against NumPy, with the sizes that the builder shows for the results, and then under `xrt.compile`."""

    def with_sizes(module):
        def function(*inputs):
            results = as_list(formula(source, module)(*inputs))
            return [*results, module.array([inputs[0].size, *[dim for x in results for dim in np.shape(x)]])]

        return function

    check(with_sizes(xrt), *calls, expected=with_sizes(np), compare=compare)
    _check_each([xrt.compile(formula(source), strict=True)], list(map(as_list, calls)), formula(source), compare)
