"""What a rule works out on the way, be it padding or a partial result, must not spoil an answer."""

import numpy as np
import pytest
from support import assert_equal, assert_same, check, check_formula, whole_numbers

import xruntime as xrt


@pytest.mark.parametrize("mode", ["valid", "same", "full"])
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_a_tap_beyond_the_signal_takes_no_part(mode, dtype):
    kernels = [[np.inf, 1], [1, -np.inf], [np.nan, 1, 2], [np.inf, 1, 2, np.inf], [1, 2, 3], [np.inf]]
    kernels = [np.array(kernel, dtype) for kernel in kernels]
    signal = np.array([1, 3, 1, 2], dtype)

    def both(x, y):
        return np.convolve(x, y, mode), np.correlate(x, y, mode)

    check(both, *[[signal, kernel] for kernel in kernels], [kernels[0], signal], compare=assert_equal)
    check(lambda x: [y for kernel in kernels for y in both(x, kernel)], signal, compare=assert_equal)


@pytest.mark.parametrize(
    "source",
    [
        "np.tril(x), np.triu(x, 1), np.diag(x[0]), x.trace(1), np.einsum('ii', x[1:, :2])",
        "np.linalg.matrix_power(x, 0)",
        "x.sum(where=y), x.prod(where=y), x.mean(where=y), x.var(where=y), x.max(where=y, initial=0)",
        "np.select([y], [x]), np.choose(y, [0, x]), np.bincount([0, 1, 1], x[1], 3)",
        "np.interp([1, 2], [0, 1, 2], x[0])",
        "np.einsum('i,j->', x[0, :0], x[0]), np.einsum('ij,jk,k->i', x[:, :0], x[:0], x[0])",
    ],
)
def test_an_element_that_numpy_skips_may_be_infinite(source):
    x = np.array([[np.inf, 1, 2], [3, np.inf, 4], [np.nan, 5, -np.inf]])
    check_formula(source, [x, np.isfinite(x)], compare=assert_equal)


def test_an_initial_value_comes_before_any_rounding():
    check_formula("x.sum(initial=-60000)", np.full(2, 60000, np.float16))
    check_formula("x.prod(initial=2.0**-100), x.prod(0, initial=0)", np.full(2, 2.0**100, np.float32))
    check_formula("x.prod(initial=0), x.reshape(2, 2).prod(initial=0)", np.full(4, 1e30, np.float32))
    shapes = [(2, 3, 2), (2, 0, 2), (0, 1, 3)]
    check_formula(
        "x.prod((0, 2), initial=3), x.prod(1, keepdims=True, initial=2)",
        *map(whole_numbers, shapes),
        compare=assert_equal,
    )


def test_einsum_scales_before_it_sums():
    check_formula("np.einsum('ij,j->j', x, y)", [np.full((3, 2), 2.0**127, np.float32), np.float32([2**-30, 0])])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("subscripts", ["ik,jk->", "ik,jk->k", "ik,jk->j", "ik,jk->i", "ik,jl->kl"])
def test_einsum_survives_an_operand_whose_own_sum_overflows(subscripts, dtype):
    large = np.tile(np.array([2.0 ** (np.finfo(dtype).maxexp - 1), 0], dtype), (4, 1))
    small = np.full((3, 2), 2.0**-30, dtype)
    if subscripts.endswith(("k", "l")):  # a result that does not overflow keeps even the tiniest terms
        large[:, 1] = np.finfo(dtype).tiny
        small[:, 1] = 1 if subscripts.endswith("k") else small[:, 1]
    check_formula(f"np.einsum('{subscripts}', x, y)", [large, small], [small, large])


@pytest.mark.parametrize("index", [0, [0]])
def test_an_update_may_be_too_large_for_float16(index):
    def update(x, y):
        np.add.at(x, index, y[0])
        return x

    assert_same(xrt.compile(update, strict=True)(np.float16([-60000]), np.float32([100000])), np.float16([40000]))


def test_a_float16_step_may_underflow():
    check_formula("np.linspace(x[0], x[1], 9000)", np.float16([0, 2**-13]), np.float16([0, 1]))
