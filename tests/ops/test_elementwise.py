import itertools
import operator

import numpy as np
import pytest
from support import (
    DTYPES,
    FLOATS,
    INTEGERS,
    as_list,
    assert_close,
    assert_equal,
    assert_same,
    build,
    check,
    check_formula,
    edge_values,
    formula,
    outcome,
    runtimes,
    sample,
)

import xruntime as xrt

EXACT_UNARY = """negative positive conjugate absolute fabs sign square sqrt floor ceil trunc rint modf frexp spacing
isnan isinf isfinite isposinf isneginf signbit logical_not invert bitwise_count real imag nan_to_num"""
EXACT_BINARY = """add subtract multiply divide floor_divide remainder fmod divmod copysign heaviside nextafter gcd lcm
equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor
bitwise_and bitwise_or bitwise_xor left_shift right_shift"""
EXTREMES = "maximum minimum fmax fmin"  # NumPy leaves open which of two zeros they give, but for float16
OPERATORS = "add sub mul floordiv mod and_ or_ xor lshift rshift lt le gt ge eq ne"
UFUNCS = sorted(
    {name for name in xrt.ops.__all__ if isinstance(getattr(np, name, None), np.ufunc)}
    - {"matvec", "vecmat", "vecdot", "matmul"}
)


def values(dtype):
    return np.concatenate([edge_values(dtype), sample(20, dtype)])


def pairs(first, second=None):
    return [grid.ravel() for grid in np.meshgrid(values(first), values(second or first))]


def check_all_that_numpy_takes(names, operands, compare=assert_same):
    """One subgraph holds every op that NumPy has for these dtypes. The others must be refused."""
    taken = [name for name in names.split() if outcome(getattr(np, name), *operands) is not TypeError]
    for name in set(names.split()) - set(taken):
        with pytest.raises(xrt.DTypeError):
            build(getattr(xrt, name), *operands)
    check(lambda *xs: [y for name in taken for y in as_list(getattr(np, name)(*xs))], operands, compare=compare)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_exact_ops_give_numpys_bits(dtype):
    check_all_that_numpy_takes(EXACT_UNARY, [values(dtype)])
    check_all_that_numpy_takes(EXACT_BINARY, pairs(dtype))
    check_all_that_numpy_takes(EXTREMES, pairs(dtype), assert_same if dtype == np.float16 else assert_equal)


def test_the_neighbours_of_every_float16():
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    check(
        formula("np.spacing(x), np.nextafter(x, y), np.nextafter(x, -x)"), [x, np.random.default_rng(0).permutation(x)]
    )


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_the_reciprocal_of_an_integer(dtype):
    check(np.reciprocal, values(dtype), expected=lambda x: np.array([n and int(1 / n) for n in x.tolist()], dtype))


@pytest.mark.parametrize("name", UFUNCS)
def test_result_dtypes_are_numpys(name):
    model, ours = getattr(np, name), getattr(xrt, name)
    graph = xrt.Subgraph()
    operands = [(np.ones(1, dtype), graph.input(dtype.name, [1], dtype)) for dtype in DTYPES]
    for choice in itertools.product([*operands, (1, 1), (1.0, 1.0), (True, True)], repeat=model.nin):
        expected, actual = (outcome(f, *xs) for f, xs in zip((model, ours), zip(*choice, strict=True), strict=True))
        if isinstance(expected, list):
            expected, actual = ([x.dtype for x in results] for results in (expected, actual))
        assert actual == expected, choice


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("int64", "uint64"),
        ("uint64", "int8"),
        ("uint8", "int8"),
        ("int32", "float32"),
        ("bool", "float16"),
        ("int64", "float64"),
    ],
)
def test_mixed_dtypes(first, second):
    names = "add multiply divide equal not_equal less less_equal greater greater_equal logical_or"
    check_all_that_numpy_takes(names, pairs(first, second))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_compare_with_any_python_int(dtype):
    numbers = [-(2**70), -(2**63), -129, -1, 0, 256, 2**63 - 1, 2**63, 2**64 - 1, 2**64]
    check(lambda x: [y for n in numbers for y in (x < n, x == n, np.less(n, x), x >= n)], values(dtype))


def test_integers_compare_with_any_size():
    check_formula("x < x.size, x == -x.size", *[sample(n, np.int8) for n in (5, 127, 128, 300, 5)])


def test_a_python_int_that_does_not_fit_is_refused():
    with pytest.raises(OverflowError):
        build(lambda x: x + 256, np.zeros(1, np.uint8))
    check_formula("x + x.size", *[np.zeros(n, np.uint8) for n in (255, 256, 3)])


@pytest.mark.parametrize("name", OPERATORS.split())
def test_operators_both_ways(name):
    function = getattr(operator, name)
    table = np.array([1, 2, 3], np.int16)
    check(
        lambda x: [function(x, 3), function(3, x), function(table, x), function(np.int32(2), x)], sample((2, 3), "i1")
    )


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts_match_numpy_in_range_and_saturate_outside(source):
    def saturated(x, dtype):
        if source.kind != "f" or dtype.kind not in "iu":
            return x.astype(dtype)
        info = np.iinfo(dtype)
        return np.array([0 if v != v else int(max(info.min, min(info.max, v))) for v in x.tolist()], dtype)

    with np.errstate(over="ignore"):
        borders = np.array(
            [sign * 2.0**n + d for n in (7, 8, 15, 16, 31, 32, 63, 64) for d in (-1, -0.5, 0) for sign in (1, -1)]
        )
        x = np.concatenate([values(source), borders.astype(source) if source.kind == "f" else values(source)])
    check(lambda x: [x.astype(dtype) for dtype in DTYPES], x, expected=lambda x: [saturated(x, d) for d in DTYPES])


def test_float64_becomes_float16_in_one_rounding():
    check_formula("np.astype(x, np.float16)", np.array([1 + 2.0**-11 + 2.0**-40, 2.0**-25 + 2.0**-60, 65519.999]))


def test_any_nonzero_byte_is_true():
    raw = np.array([0, 1, 2, 128, 255, 0, 4], np.uint8)
    function = formula(
        "x & y, x ^ y, ~x, x == y, x + y, x * y, x.astype('i4'), np.where(x, 1, 2), x.sum(), x[1:5].all()"
    )
    call = [raw.view(bool), raw[::-1].view(bool)]
    check(function, call, expected=lambda x, y: function(raw != 0, raw[::-1] != 0), compare=assert_equal)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_divide_is_exact_and_truncates(dtype):
    def truncated(x, y):
        quotients = [
            0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
            for a, b in zip(x.tolist(), y.tolist(), strict=True)
        ]
        return np.array([q % 2**64 for q in quotients], np.uint64).astype(dtype)

    check(lambda x, y: xrt.divide(x, y, dtype=dtype), pairs(dtype), expected=truncated)


def test_an_integer_dtype_computes_in_float64():
    x = np.array([-3, 0, 1, 4, 5, 100], np.int8)
    check(
        lambda x: [xrt.exp(x, dtype=x.dtype), xrt.sqrt(x, dtype=np.int32)],
        x,
        expected=lambda x: [np.array([0, 1, 2, 54, 127, 127], np.int8), np.array([0, 0, 1, 2, 2, 10], np.int32)],
    )


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_powers_wrap(dtype):
    exponents = np.array([0, 1, 2, 5, 63, 64, np.iinfo(dtype).max], dtype)[:, None]
    check_formula("x ** y, x ** 0, x ** 1, x ** 2, x ** 3, x ** 4, x ** 9, 2 ** y", [values(dtype), exponents])


def test_a_negative_integer_exponent_raises():
    x = np.arange(1, 40)
    check_formula("x ** y", [x, x], [x, np.where(x == 37, -1, x)], [x, x])
    with pytest.raises(ValueError, match="negative integer powers"):
        build(lambda x: x**-1, x)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_powers_that_are_exact(dtype):
    expected = formula("np.ones_like(x), x, x * x, np.sqrt(x), 1 / x, 1 / x")
    check(formula("x ** 0, x ** 1, x ** 2, x ** 0.5, x ** -1, np.reciprocal(x)"), values(dtype), expected=expected)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_no_algebra_is_folded(dtype):
    source = "x * 0, x - x, x + 0, 0 - x, x / x, x * 1, -(-x), x / 3, x * y + x, (x + y) - y, (x * 3) * 7, x == x"
    check_formula(source, pairs(dtype))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_ldexp(dtype):
    exponents = np.array([-(2**31), -1080, -150, -25, -1, 0, 3, 16, 128, 1030, 2**31 - 1], np.int32)
    check_formula("xp.ldexp(x, y), xp.ldexp(x, 2)", [values(dtype), exponents[:, None]])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16", "uint8"])
@pytest.mark.parametrize(
    "source",
    [
        "xp.where(x > y, x, y), np.where(x, 1, 2.5), np.where(x > 0, x, 0), xp.where(True, x, y)",
        "xp.clip(x, 1, 3), x.clip(None, y), x.clip(min=2), np.clip(x, y, 7), np.clip(x, 5, 2), x.clip()",
        "np.clip(x, -1000, 10**6), x.clip(0.5, 2.5), np.clip(x, 1, 2, dtype=np.float64)",
        "xp.round(x), x.round(2), np.around(x, 1), np.round(x // 4, -1)",
        "np.select([x > 2, x > y], [x, y], 7), xp.select([x > 0], [1.5])",
        "np.where(x > 0, x, 1), xp.choose(x > y, [x, y]), np.choose((x > 0) * 5 - 1, [x, 7, y], mode='wrap')",
        "np.choose((x > 0) * 5 - 1, [x, 7, y], mode='clip'), np.choose(x < x, [1])",
        "xp.nan_to_num(x, nan=1, posinf=2, neginf=3)",
        "xp.isclose(x, y), np.isclose(x, y, 0.3, 1, True), np.isclose(x, 1)",
        "np.allclose(x, y), np.allclose(x, x, equal_nan=True)",
        "xp.add(x, y, dtype=np.float64), np.multiply(x, 2, dtype=np.float64), np.less(x, y, dtype=bool)",
        "np.polyval([2, 0, -1], x), np.polyval(np.float32([1, 2]), y)",
        "x.view(f'u{x.itemsize}'), x.conj(), x.real, abs(x), +x, -x, *divmod(x, 3)",
        "np.array_equal(x, y), np.array_equal(x, x, True), np.array_equal(x, x[1:])",
    ],
)
def test_functions_against_numpy(source, dtype):
    check_formula(source, pairs(dtype), compare=assert_equal)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_short_formulas(dtype):
    x = np.append(sample(50, dtype), dtype.type(0))
    check(np.sinc, x, expected=lambda x: np.sinc(x.astype(np.float64)).astype(dtype), compare=assert_close)
    check(xrt.relu, values(dtype), expected=lambda x: np.maximum(x, 0), compare=assert_equal)
    check(lambda x: xrt.leaky_relu(x, 0.25), x, expected=lambda x: np.where(x < 0, x / 4, x))
    check(
        lambda x: xrt.elu(x, alpha=2), x, expected=lambda x: np.where(x < 0, 2 * np.expm1(x), x), compare=assert_close
    )
    check(lambda x: xrt.gelu(x, True) == xrt.gelu(x, "tanh"), x, expected=lambda x: np.ones(x.shape, bool))
    check_formula("np.float_power(abs(x), x)", x, compare=assert_close)


def test_broadcasting_is_decided_at_each_call():
    shapes = [
        ((3, 4), (3, 4)),
        ((4, 3), (4, 3)),
        ((1, 4), (3, 1)),
        ((3, 1), (3, 1)),
        ((0, 4), (1, 4)),
        ((3, 4), (2, 4)),
        ((1, 1), (5, 70)),
        ((3, 4), (3, 4)),
    ]
    calls = [[sample(a), sample(b, np.int16, 1)] for a, b in shapes]
    check_formula("np.where(x > y, x * 0 + y, np.sqrt(abs(x))), x ** 0 + y * 0, np.isnan(y) | (x < 0)", *calls)


def test_out_by_position():
    graph = xrt.Subgraph()
    x = graph.input("x", [3])
    np.add(x, 1, graph.output("sum"))
    xrt.modf(x, graph.output("fraction"), graph.output("whole"))
    x.sum(0, None, graph.output("total"))
    np.clip(x, 0, 1, graph.output("clipped"))
    data = sample(5) * 3
    for runtime in runtimes(graph):
        for actual, expected in zip(
            runtime(data), [data + 1, *np.modf(data), data.sum(), data.clip(0, 1)], strict=True
        ):
            assert_close(actual, expected)


def test_where_keeps_what_out_held():
    out = np.full(3, 9.0)
    assert xrt.divide(np.ones(3), np.array([2.0, 0, 4]), out=out, where=np.array([True, False, True])) is out
    assert_same(out, [0.5, 9, 0.25])


def test_the_operator_squares_bools_as_numpy_does():
    check_formula("x**2, x**3, x[0] ** 2, xp.power(x, 2)", sample(5, bool))


@pytest.mark.parametrize("number", ["1e5", "1e10", "-70000", "np.inf", "x.size * 10**9", "100.1, 1e-3", "1.0, [0.5]"])
def test_isclose_works_out_the_tolerance_of_a_python_number_in_float64(number):
    check_formula(f"np.isclose(x, {number}),", edge_values(np.float16))


def test_float16_signs_change_one_bit():
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    forms = ["-x", "abs(x)", "np.fabs(z)", "np.copysign(x, y)", "np.copysign(x, -1)", "np.copysign(2, y)"]
    # On Arm, NumPy's own fabs quietens a signalling NaN, so there it gets only quiet ones.
    z = np.fabs(x).view(np.uint16) | x.view(np.uint16) & 0x8000
    check_formula(", ".join(f"({form}).view(np.uint16)" for form in forms), [x, x[::-1], z.view(np.float16)])


@pytest.mark.parametrize("dtype", FLOATS)
def test_gradient_takes_even_coordinates_as_one_spacing(dtype):
    y = np.array([1, 50, np.nan, 700, 90, 3], dtype)
    places = [np.arange(6) * 300, np.arange(6) / 8192, np.arange(6) ** 2]
    check_formula("np.gradient(x, y),", *[[y, x.astype(dtype)] for x in places])
