"""Writes land in the memory of their array, and touch nothing else."""

import ctypes
import mmap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from programs import plan_of
from random_writes import check_seed
from support import assert_equal, whole_numbers

import xruntime as xrt


def function_of(body):
    scope = {"np": np}
    exec(f"def function(x, v, i):\n    {body}", scope)
    return scope["function"]


def agreeing_plan(body, shape=(12, 32)):
    function = function_of(body)
    compiled = xrt.compile(function, strict=True)
    ours, theirs, v = whole_numbers(shape), whole_numbers(shape), whole_numbers(shape[1], seed=1)
    assert_equal(compiled(ours, v, 3), function(theirs, v, 3))
    assert_equal(ours, theirs)
    return plan_of(compiled, ours, v, 3)


ONE_ROW = [
    "x[i] = v",
    "x[i] = v * 2 + x[i - 1]",
    "x[i] += v",
    "np.multiply(v, 2, out=x[i])",
    "x[i][2:9] = v[:7]",
    "x[1:][i - 1][::-1] = v",
    "x.T[:, i] = v",
    "x.reshape(-1)[i * len(v) : (i + 1) * len(v)] = v",
    "row = x[i]; row[0] = 5; row[1] = row[0] + 1",
    "x[np.arange(1) + i] = v",
    "x[np.arange(2) * 0 + i, np.arange(2)] = 7",
    "np.add.at(x, np.arange(2) * 0 + i, v)",
    "x[np.arange(len(x)) == i] = v",
    "x[i][v > 0] = 9",
    "np.copyto(x, v, where=(np.arange(len(x)) == i)[:, None])",
    "np.add(x, 1, out=x, where=(np.arange(len(x)) == i)[:, None])",
    "x[i] = v[:4] @ x[4:8]",
]


@pytest.mark.parametrize("body", ONE_ROW)
def test_a_write_touches_no_other_row(body, backend, fuse):
    """Each row is a page, and a write to any but one of them would end the process."""
    function, columns = function_of(body), mmap.PAGESIZE // 4
    x = np.frombuffer(mmap.mmap(-1, 8 * mmap.PAGESIZE), np.float32).reshape(8, columns)
    x[:] = expected = whole_numbers(x.shape)
    for row in (x[:3], x[4:]):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(row.ctypes.data), ctypes.c_size_t(row.nbytes), 1) == 0
    v = whole_numbers(columns, seed=1)
    xrt.compile(function, strict=True, backend=backend, fuse=fuse)(x, v, 3)
    function(expected, v, 3)
    assert_equal(x, expected)


@pytest.mark.parametrize("dtype", ["=f4", ">f4"])
def test_threads_that_write_their_own_rows_lose_none(dtype, backend):
    @xrt.compile(strict=True, backend=backend)
    def fill(out, v, i):
        out[i] = v * 2

    out, v = np.zeros((64, 20_000), dtype), np.ones(20_000, np.float32)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: fill(out, v, i), range(len(out))))
    assert (out == 2).all()


@pytest.mark.parametrize(
    ("body", "kinds"),
    [
        ("x[i] = v", ["copy"]),
        ("x[i] += v", ["elementwise"]),
        ("x *= 2", ["elementwise"]),
        ("x[2] = x[1] * 2", ["elementwise"]),
        ("x[i][2:9] = v[:7]", ["copy"]),
        ("x.T[3] = 1", ["elementwise"]),
        ("x[[1, 5]] = v", ["scatter"]),
        ("x[...] = x", []),
        ("x[:] = x * v; return x.sum(0)", ["elementwise", "reduction"]),
        ("x += v[: len(x), None] @ v[None]", ["matmul"]),
    ],
)
def test_a_write_needs_no_buffer(body, kinds):
    assert agreeing_plan(body)[:2] == (kinds, [])


@pytest.mark.parametrize(
    ("body", "elements"),
    [
        ("x[1:] = x[:-1] + 1", 11 * 32),
        ("x[0], x[1] = x[1] * 2, x[0] * 2", 32),
        ("old = x[0] + 1; x[0] = 5; return old * x[0]", 32),
        ("x[:, 0] = x[:, 1]", 12),
        ("x[:4] = x[4:0:-1]", 4 * 32),
        ("old = np.exp2(x[0]); x[0] = 5; return old[1:] * old[:-1] * x[0, 1:]", 32),
        ("x[[0, 1, 2, 3]] = x[5]", 32),
    ],
)
def test_only_what_a_write_would_spoil_is_set_aside(body, elements):
    assert agreeing_plan(body).buffers == [4 * elements]


@pytest.mark.parametrize("start", ["y = x", "y = np.zeros_like(x)", "y = x * 2"])
@pytest.mark.parametrize("view", ["y", "y.T.T[::-1]", "y.reshape(len(x), 2, -1)"])
def test_a_loop_of_writes_moves_each_row_a_few_times(start, view):
    loop = f"{start}; z = {view}\n    for k in range(1, len(x)): z[k] = 1 + 0.5 * z[k - 1]\n    return y"
    plan = agreeing_plan(loop, (60, 32))
    assert plan.elements <= 5 * 60 * 32


def test_a_loop_of_scatters_copies_its_array_once():
    plan = agreeing_plan("y = x * 2\n    for k in range(9): np.add.at(y, [k, k], y[k + 1])\n    return y", (200, 32))
    assert plan.elements <= 3 * 200 * 32


def test_a_large_update_of_an_intermediate_gets_a_new_buffer():
    plan = agreeing_plan("y = x * 2\n    for _ in range(5): y[1:-1] = y[2:] + y[:-2]\n    return y", (60, 32))
    assert plan.elements <= 7 * 60 * 32


def test_a_call_that_raises_makes_the_writes_before_it_and_none_after():
    @xrt.compile(strict=True)
    def function(x, table, ids):
        x[0] = 1
        total = table[ids].sum()
        x[1] = 2
        return total

    x = np.zeros(3)
    with pytest.raises(IndexError):
        function(x, np.ones(2), np.array([0, 7]))
    assert x[1] == 0


@pytest.mark.parametrize("first", range(0, 150, 50))
def test_random_reads_and_writes_match_numpy(first):
    for seed in range(first, first + 50):
        check_seed(seed, fuse=seed % 5 > 0, backend=xrt.backends()[seed % len(xrt.backends())])


def test_two_arguments_may_be_swapped(backend):
    @xrt.compile(strict=True, backend=backend)
    def exchange(x, y):
        x[...], y[...] = y.copy(), x.copy()

    x, y = np.arange(5.0), -np.arange(5.0)
    exchange(x, y)
    assert_equal(np.stack([x, y]), np.arange(5.0) * [[-1], [1]])
