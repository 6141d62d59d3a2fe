"""Sizes and numbers stay symbolic, and Python that needs their values gets them under guards."""

import math
import operator
import warnings
from collections.abc import Iterable
from math import sqrt

import numpy as np
import pytest
from numpy import exp, zeros
from support import assert_close, sample
from traced import agree, cases, check_over_sizes, traces

import xruntime as xrt
from xruntime.tracing.cache import MOST_RECORDINGS
from xruntime.tracing.compiled import RetraceWarning


def ramp(n):
    return np.arange(n) / n


def imports_inside(v):
    import math as m

    import numpy as xp
    import numpy.linalg as la
    from numpy import ones

    return xp.arange(len(v)) + ones(len(v)) * m.sqrt(len(v)) + la.norm(v)


@np.errstate(all="ignore")
def quiet_log(v):
    return np.log(v) + np.zeros(len(v), v.dtype)


def matches_on_type(v, k):
    match k:
        case int():
            with np.errstate(divide="ignore"):
                return quiet_log(v) / len(v)


def unpacks_shape(x):
    n, d = x.shape
    assert d == 4, f"expected four columns in {x.shape}"
    if x.ndim != 2 or n == 0:
        raise ValueError(f"{n} rows")
    return x.reshape(n * 2, d // 2) / (n - 1)


@cases(
    lambda x: x.reshape(x.shape[0] * 2, -1),
    lambda x: x.sum(0) / x.shape[0],
    lambda x: x.sum() / x.size,
    lambda x: x / len(x),
    lambda v: v / len(v),
    lambda v: v[: len(v) // 2],
    lambda v: v[1:] - v[:-1],
    lambda v: v[len(v) - 1] + v[-1],
    lambda v: v * ramp(len(v)),
    lambda v: np.zeros((len(v), 3)) + np.ones(3, dtype=int),
    lambda v: exp(v) + zeros(len(v), np.float32),
    lambda v: np.full(v.shape, 2.5) + np.linspace(0, 1, v.size),
    lambda v: np.eye(len(v)) + np.tri(len(v)) * np.outer(v, v),
    lambda v: np.zeros_like(v) + np.ones_like(v, dtype=float) + np.full_like(v, len(v)),
    lambda v: v[: min(len(v), 4)].sum() / max(len(v) - 3, 1),
    lambda v: v * abs(4 - len(v)) * int(v.size) / float(len(v)),
    lambda v: v / math.sqrt(len(v)) + math.log(v.size) + sqrt(v.shape[0]),
    lambda v: v / np.sqrt(len(v)),
    lambda v: v * len(v) ** -0.5 + len(v) ** 2,
    lambda v: v / np.float32(len(v)),
    lambda v: v * np.sqrt(np.float32(2)),
    lambda x: x.reshape(np.prod(x.shape)),
    lambda x: x.reshape(math.prod(x.shape)),
    lambda x: x.reshape(int(np.prod(x.shape[:-1])), *x.shape[-1:]),
    lambda x: x.reshape(x.shape[:1] + (2, 2)).transpose(2, 0, 1),  # noqa: RUF005
    lambda x: x - np.array(x.shape).sum(),
    lambda x: np.pad(x, ((0, -len(x) % 4), (0, 0))),
    lambda x: np.mgrid[: len(x), :4] * x,
    lambda x: sum(np.ogrid[: len(x), 0:1:4j]) * x,
    lambda x: np.indices(x.shape) * x,
    lambda x: np.fromfunction(lambda i, j: i * j, x.shape) + x,
    lambda v: (np.r_[0, v, 1.5], np.c_[v, np.ones(len(v))]),
    lambda v: v * (len(v) > 3),
    lambda v, k: v[k:] + v[:-k] + k,
    lambda v, k: np.roll(v, k) * np.arange(k, k + len(v)),
    lambda v, k: np.repeat(v, k)[::k],
    lambda x, k: x[:, operator.index(k)],
    lambda x, ids: x[np.arange(len(x)), ids],
    lambda v, a: v * a + a / 3 - (1 - a) ** 2,
    lambda v, a: v * math.exp(-a) * math.cos(a) + math.hypot(a, 2) + math.pow(a, 1.5),
    lambda v, a: v * np.exp(-a),
    lambda v, a: v * max(a, 1.0) * min(a, 1.5, 3.0) * abs(a) * float(a),
    lambda v, a: v * int(a) + math.floor(a) + math.ceil(a) + round(a),
    lambda v, a: np.clip(v, -a, a) + np.full(len(v), a, np.float32),
    lambda v, a: v * 2 if a > 0 and a != 7 else v,
    lambda v, a: v * 2 if a else v,
    lambda v: v / max(v.std(), v[0]),
    lambda v: (max(v), min(v), sum(v), any(v > 1), all(v > -1), abs(v)),
    lambda v: v.astype(float) + v.astype(int) + v.astype(bool) + np.asarray(v, dtype=np.float32),
    lambda v: v + np.finfo(v.dtype).eps + v.dtype.type(2),
    lambda v, k, a: [isinstance(x, kind) for x in (v, v[0], k, a, len(v)) for kind in (np.ndarray, int, float)],
    lambda v, k, a: [type(v) is np.ndarray, type(k) is int, type(a) is float, v.dtype.type is np.float32],
    lambda v, k, a: [np.isscalar(x) for x in (v, k, a)] + [hasattr(x, "shape") for x in (v, k, a)],
    lambda v: set(map(type, [v, -v])) == {np.ndarray},
    lambda v, a: (np.result_type(v, a), np.issubdtype(v.dtype, np.floating), np.ndim(a), v is None),
    lambda x, a: (x.shape, len(x), len(x) > 3, len(x) / 2, a, a * 2, a > 1, x.ndim, None, "text", 1.5),
    lambda v, a: v * ((a > 0.6) + (a > 1) - ((a > 0) & (a < 2))),
    lambda v, a: v if math.isnan(a) else v * math.log(a, 2),
    lambda v, k: v * 2**k * (k & 1) * (-1) ** k,
    lambda ids, k: np.clip(ids.astype(np.uint8), -k, 300 * k),
    lambda v: (np.maximum.reduce([v, -v]), np.exp([v[0], v[1]]), np.allclose(v, v), v == None),  # noqa: E711
    lambda x: (x.flat[1], np.ones(len(x), like=x), np.asfortranarray(x)),
    lambda v: (v[: int(len(v) * 0.6)], v[int(0.8 * len(v)) :], v[: math.ceil(0.25 * len(v))]),
    lambda x: (np.stack(x, 1), np.concatenate(x), np.hstack(x), np.vstack(x), np.dstack(x), np.column_stack(x)),
    lambda v, k, a: (divmod(a, k), divmod(3.0, a), divmod(k, a), divmod(len(v), k), divmod(v, a)),
    lambda k, a: ((a > 0) * (a > 1), abs(a > 1), +(a > 1), (k > 1) * 1, (k > 1) + 0, a.imag),
    lambda v, k: [v * n for n in (k + np.int64(3), k * np.int32(2), k // np.int64(2), k ** np.int64(2))],
    lambda x: x.reshape(len(x) * np.int64(2), 2),
    lambda v, k, a: [isinstance(x, Iterable) for x in (v, v[0], k, a)],
    lambda v, k: v * max(k, True),
    lambda v: (v[0][...], v[0].imag),
    lambda x, ids: x[np.ix_(ids * 0, [True, False, True, False])],
    matches_on_type,
    imports_inside,
    unpacks_shape,
)
def test_one_trace_serves_every_size(function):
    check_over_sizes(function)


def loops_over_rows(x):
    total = 0
    for i in range(len(x)):
        total = total + x[i] * i
    return total


@cases(
    loops_over_rows,
    lambda x: [row * 2 for row in x],
    lambda x, k: x.sum(axis=k - 1),
    lambda x, k: x * [10, 20, 30][k],
    lambda x, k: x * {"w1": 2, "w2": 3}[f"w{k}"],
    lambda x, k: x * {"1": 2, "2": 3}[str(k)],
    lambda x, k: x * {1: 2, 2: 3}[k],
    lambda v: v[: int(len(v) * 0.7)],
    lambda v: v[: math.ceil(len(v) / 3)],
    lambda k: (pow(k, 2, 3), k.real, k.bit_length()),
    lambda v: v * np.hanning(len(v)),
    lambda v: v[np.triu_indices(len(v), 1)[0]],
    lambda v: sum(v * i for i in np.arange(len(v))),
    lambda v: v * math.factorial(len(v)),
    lambda v, a: v + 1 if a * a > 1 else v,
    lambda v, a: v * math.gamma(a) * round(a, 1),
    lambda v, a: np.arange(0, 2, a),
    lambda v, a: (max(a, 1), min(len(v), 4.5)),
    lambda v, a: repr((a, v.shape)),
    lambda v, a: f"{a:.2f} for {len(v):d}",
)
def test_python_that_needs_a_value_gets_it(function):
    check_over_sizes(function, expected_traces=None)


@pytest.mark.parametrize("share", [0.1, 0.29, 1 / 3, 0.7, 0.8, -0.9, 1.1])
def test_a_share_of_a_size_rounds_as_floats_do(share):
    @xrt.compile(strict=True)
    def cut(v):
        return [v[: rounded(share * len(v))].shape for rounded in (lambda a: int(a), math.floor, math.ceil)]

    with warnings.catch_warnings(action="ignore"):
        for n in (7, 0, 1, 3, 10, 30, 50, 90, 100, 170):
            agree(cut, np.ones(n))


@cases(
    lambda v, a: v * (1 / a),
    lambda v, a: v * (len(v) // a),
    lambda v, a: v * (a % len(v)),
    lambda v, a: v * (1 / len(v)),
    lambda v, a: v * (1 / (a * 2)),
    lambda v, a: v * (len(v) % (a + a)),
    lambda v, a: v * (1 / math.sqrt(len(v))),
    lambda v, a: divmod(len(v), a),
)
def test_python_numbers_do_not_divide_by_zero(function):
    compiled = check_over_sizes(function)
    with pytest.raises(ZeroDivisionError):
        compiled(np.ones(0, np.float32), 0.0)


def test_a_division_by_zero_can_be_caught():
    @xrt.compile
    def scale(v, a):
        try:
            return v * (1 / (1 - a))
        except ZeroDivisionError:
            return v

    for a in (0.5, 1.0, 2.0, 1.0):
        agree(scale, sample(3), a)


@cases(lambda a: int(a), lambda a: round(a), lambda a: math.floor(a * 2), lambda a: np.int32(a))
def test_nan_and_infinity_are_no_ints(function):
    compiled = check_over_sizes(function)
    for a, error in [(math.nan, ValueError), (math.inf, OverflowError)]:
        with pytest.raises(error):
            compiled(a)


def test_arrays_do_divide_by_zero():
    agree(xrt.compile(lambda v, a: (v / a, v[0] / a, np.divide(1, a)), strict=True), np.ones(2), 0.0)


def test_the_builtin_sum_of_no_rows_is_its_start():
    compiled = check_over_sizes(lambda x: sum(x))
    agree(compiled, np.ones((0, 4)))


def test_a_branch_on_a_size_has_one_trace_for_each_side():
    check_over_sizes(lambda v: v * 2 if len(v) > 4 else v + 1, expected_traces=2)
    check_over_sizes(lambda v, a: v * 2 if a > 1 else v + a, expected_traces=2)


def test_sizes_of_one_and_zero_need_no_new_trace():
    compiled = xrt.compile(lambda x, y: ((x + y).sum(-1), (x * y).reshape(-1)), strict=True)
    for shapes in [((1, 1), (1, 1)), ((3, 4), (3, 4)), ((3, 1), (1, 4)), ((0, 4), (1, 4)), ((2, 0), (2, 1))]:
        agree(compiled, *map(sample, shapes))
    assert traces(compiled) == 1


def test_dtypes_ranks_bools_strings_and_none_select_a_trace():
    compiled = xrt.compile(lambda x, mode=None: x * 2 if mode in (True, "double") else x + 1, strict=True)
    calls = [
        (sample(3),),
        (sample((3, 2)),),
        (sample(3, np.int16),),
        *[(sample(3), m) for m in (True, False, "double")],
    ]
    for call in calls * 2:
        agree(compiled, *call)
    assert traces(compiled) == len(calls)


def test_each_kind_of_scalar_promotes_as_in_numpy():
    compiled = xrt.compile(lambda v, s: (v * s, s + s), strict=True)
    for scalar in (2, 2.5, np.float64(2.5), np.float32(2.5), np.int64(2), np.array(2.5), True, np.True_):
        agree(compiled, sample(3), scalar)
        agree(compiled, sample(3, np.int8), scalar)


def test_numpy_scalars_work_as_sizes_and_in_math():
    compiled = xrt.compile(lambda v, k, a: v[:k] * math.exp(a) + np.zeros(k), strict=True)
    for k in np.arange(1, 4):
        agree(compiled, sample(5), k, np.float64(k / 2))
    assert traces(compiled) == 1


def test_an_int_beyond_64_bits_is_not_data():
    compiled = xrt.compile(lambda v, k: v * (k % 7), strict=True)
    for k in (3, 2**70, 4):
        agree(compiled, sample(3), k)


def test_a_strict_line_that_keeps_retracing_warns_once_and_the_cache_is_bounded():
    def repeated(v):
        return v * float(str(len(v)))

    compiled = xrt.compile(repeated, strict=True, backend="reference")
    with warnings.catch_warnings(record=True, action="always") as caught:
        for n in range(MOST_RECORDINGS + 10):
            assert_close(compiled(sample(n)), repeated(sample(n)))
    assert [(w.category, w.filename, w.lineno) for w in caught] == [
        (RetraceWarning, __file__, repeated.__code__.co_firstlineno + 1)
    ]
    assert traces(compiled) == MOST_RECORDINGS


@pytest.mark.filterwarnings("error")
def test_new_dtypes_and_ranks_never_warn():
    compiled = xrt.compile(lambda x, flag: x + x if flag else x, strict=True, backend="reference")
    for dtype in (np.float32, np.float64, np.int8, np.int32):
        for rank in range(4):
            for flag in (True, False):
                compiled(sample((2,) * rank, dtype), flag)


def falls_back_to_the_first(v, k):
    try:
        return v[k].reshape(1) * v.reshape(2, -1)
    except (IndexError, ValueError):
        return v[0]


def test_an_except_clause_sees_the_errors_of_ops():
    compiled = xrt.compile(falls_back_to_the_first)
    for n, k in [(4, 1), (4, 9), (6, 2), (3, 1), (8, 3)] * 2:
        agree(compiled, sample(n), k)


def uses_a_comparison_before_and_after_a_branch(v):
    is_long = len(v) > 4
    before = (v > 0) & is_long
    z = v * 2 if is_long else v + 1
    z[(v > 0) & is_long] = 0
    return is_long, True & is_long, is_long | False, before, z


def test_a_comparison_that_a_branch_has_decided_is_still_a_bool():
    check_over_sizes(uses_a_comparison_before_and_after_a_branch, expected_traces=2)


def test_the_builtin_sum_of_an_empty_vector_is_its_start():
    compiled = xrt.compile(lambda v: sum(v), strict=True)
    for n in (3, 0, 2):
        agree(compiled, sample(n))


@cases(lambda k: +(k > 0), lambda k: abs(k > 0), lambda k: (k > 0) & 1, lambda k: (k > 0) | False)
def test_a_comparison_of_numbers_counts_as_python_has_it(function):
    compiled = xrt.compile(function, strict=True)
    for k in (2, 0, -1, 2.0, -1.0):
        agree(compiled, k)


@cases(
    lambda v: np.bincount((v > 0) * 1, v, 2),
    lambda v: np.cov(v[:, None] * np.arange(3), dtype=np.float32),
    lambda v: np.corrcoef(v[:, None] * np.arange(3), dtype=np.float32),
)
def test_dtypes_that_numpy_changes_for_empty_input(function):
    compiled = xrt.compile(function, strict=True)
    for n in (3, 0, 2):
        agree(compiled, sample(n))


@pytest.mark.parametrize("through_float", [lambda n: np.float32(n).astype(int), lambda n: int(0.8 * n)])
def test_a_size_too_large_for_a_float_rounds_as_in_numpy(through_float):
    def function(x):
        return x[:1] + len(x[: through_float(len(x)) - 1])

    compiled = xrt.compile(function, strict=True)
    for length in (10, 2**24 + 1, 2**55 + 7):
        x = np.broadcast_to(np.int64(0), (length,))
        assert compiled(x) == function(x)
