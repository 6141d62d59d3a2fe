import numpy as np
import pytest
from support import (
    assert_close,
    assert_equal,
    build,
    check,
    check_formula,
    edge_values,
    runtimes,
    sample,
    whole_numbers,
)

import xruntime as xrt

LENGTHS = [5, 0, 1, 2, 15, 16, 17, 300]


def test_searchsorted():
    wanted = np.concatenate([edge_values(np.float32), whole_numbers(20)])
    tables = [np.sort(whole_numbers(n)) for n in LENGTHS] + [np.sort(wanted)]
    source = (
        "np.searchsorted(x, y), xp.searchsorted(x, y, 'right'), np.searchsorted(x, 1), xp.searchsorted([0, 1, 2], y)"
    )
    check_formula(source, *[[table, wanted] for table in tables])


def test_array_methods():
    source = "x.searchsorted(y, 'right'), (y > 0).choose([y, 7]), y.conjugate(), y.imag"
    check_formula(source, [np.sort(whole_numbers(5)), whole_numbers(9, seed=1)])


def test_digitize():
    bins = [[-1, 0, 2], [2, 0, 0, -1], [1], [0, 2, 1]]
    check_formula("np.digitize(x, y), np.digitize(x, y, True)", *[[whole_numbers((5, 9)), np.array(b)] for b in bins])


def test_interp():
    x = np.concatenate([sample(50) * 3, [0, 1, -np.inf, np.inf]])
    calls = [[x, np.arange(n) - n // 2, sample(n, seed=1)] for n in LENGTHS]
    calls.append([np.array([np.nan]), *calls[0][1:]])
    check_formula("np.interp(x, y, z), xp.interp(x, y, z, -9, 9)", *calls, compare=assert_close)


def test_interp_beside_infinities():
    x, inf = np.array([-1, 0, 1, 2, 3, 7, np.nan]), np.inf
    tables = [([0, 2, 5], [1, inf, inf]), ([0, 2, 5], [-inf, 1, 2]), ([-inf, 0, inf], [1, 1, 3])]
    check_formula("np.interp(x, y, z),", *[[x, *np.array(table)] for table in tables])


def test_isin():
    calls = [[whole_numbers((3, 9)), whole_numbers(n, np.int8, 1)] for n in (3, 0, 1, 6)]
    check_formula("np.isin(x, y), xp.isin(x, [[1], [2]], invert=True)", *calls)


def test_bincount():
    calls = [[abs(whole_numbers(n, np.int32)), whole_numbers(n, seed=1)] for n in LENGTHS if n]
    negative = [np.int32([0, -1]), np.float32([1, 1])]
    check_formula("np.bincount(x, minlength=5), xp.bincount(x, y, x.size + 5)", *calls, negative)
    for runtime in runtimes(build(lambda x: np.bincount(x, minlength=3), np.array([0]))):
        with pytest.raises(xrt.UnsupportedError, match="minlength"):
            runtime(np.array([1, 3]))


@pytest.mark.parametrize("mode", ["valid", "same", "full"])
def test_convolve_and_correlate(mode):
    lengths = [(9, 3), (70, 4), (3, 9), (4, 7), (1, 1), (4, 4), (3, 0)]
    calls = [[whole_numbers(n), whole_numbers(m, np.int8, 1)] for n, m in lengths]
    check(lambda x, y: [np.convolve(x, y, mode), np.correlate(x, y, mode)], *calls, compare=assert_equal)


def test_sliding_window_view():
    source = "np.lib.stride_tricks.sliding_window_view(x, (2, 3)), np.lib.stride_tricks.sliding_window_view(x, 2, -1)"
    check_formula(source, *map(sample, [(4, 5), (2, 3), (3, 40), (1, 5)]))


def test_digitize_takes_nan_only_where_the_bins_are_still_sorted():
    x, nan = np.array([-1, 0, 0.5, 1, 2, np.nan]), np.nan
    bins = [[nan], [0, 1, nan], [nan, 1, 0], [nan, 1], [nan, nan]]
    check_formula("np.digitize(x, y), np.digitize(x, y, True)", *[[x, np.array(b)] for b in bins])
    for unsorted in ([1, nan], [0, nan, 1], [1, 0, nan]):
        with pytest.raises(ValueError, match="rise or fall"):
            xrt.digitize(x, unsorted)


def test_interp_of_nan_on_one_point():
    x = np.array([-1, 0, 1, np.nan])
    check_formula("np.interp(x, y, z, -9, 9),", *[[x, np.arange(n), np.full(n, 3.0)] for n in (2, 1)])


@pytest.mark.parametrize("length", [1, 31, 100, 20_000])
def test_any_byte_but_zero_is_found_and_counted_as_true(length, backend):
    def function(x):
        return np.count_nonzero(x), x.argmax(0), x.argmax(1), x.argmin(1), x.argmin(), x & ~x[::-1] ^ x[0] | x[1]

    rng = np.random.default_rng(length)
    raw = (rng.integers(1, 256, (9, length)) * (rng.random((9, length)) < np.linspace(0, 1, 9)[:, None])).astype("u1")
    raw[1, :-1] = 0
    compiled = xrt.compile(function, strict=True, backend=backend)
    for view in (np.s_[:], np.s_[:, ::-2], np.s_[7:]):
        for ours, theirs in zip(compiled(raw.view(bool)[view]), function(raw[view] != 0), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)
