"""The functions whose results are not exact, and their errors against `long double`."""

import ctypes
import ctypes.util
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from support import build, edge_values, formula

import xruntime as xrt

WIDE = np.longdouble


class _LongDouble(ctypes.c_longdouble):
    """ctypes would round a plain c_longdouble to a Python float."""


def _from_c(name):
    function = getattr(ctypes.CDLL(ctypes.util.find_library("m")), name)
    function.restype, function.argtypes = _LongDouble, [_LongDouble]

    def on_array(x):
        items = (_LongDouble * x.size).from_buffer_copy(x.tobytes())
        return np.frombuffer(b"".join(bytes(function(item)) for item in items), WIDE)

    return on_array


erf, erfc = _from_c("erfl"), _from_c("erfcl")
PI = np.arctan(WIDE(1)) * 4


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


class Function(NamedTuple):
    exact: Callable
    arity: int = 1
    slack: Callable | None = None  # errors under 4 eps of this, from the operands, pass too


def _activation(exact):
    return Function(exact, slack=abs)


def _log_of_sum(exact, power):
    """The larger operand plus a function of `x - y`. Near 0 the rounding of both terms shows, in NumPy too."""
    return Function(exact, 2, lambda x, y: abs(np.maximum(x, y)) + abs(x - y) * power(-abs(x - y)))


_UNARY = """exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan arcsin arccos arctan
sinh cosh tanh arcsinh arccosh arctanh degrees radians"""

FUNCTIONS = {
    **{f"xp.{name}(x)": Function(getattr(np, name)) for name in _UNARY.split()},
    **{f"xp.{name}(x, y)": Function(getattr(np, name), 2) for name in ("arctan2", "hypot", "power")},
    "xp.logaddexp(x, y)": _log_of_sum(np.logaddexp, np.exp),
    "xp.logaddexp2(x, y)": _log_of_sum(np.logaddexp2, np.exp2),
    **{f"x ** {n}": Function(lambda x, n=n: np.power(x, np.full_like(x, n))) for n in (3, 4, -2, -0.5, 1.5, -1.5)},
    "2 ** x": Function(np.exp2),
    "xp.erf(x)": Function(erf),
    "xp.erfc(x)": Function(erfc),
    "xp.rsqrt(x)": Function(lambda x: 1 / np.sqrt(x)),
    "xp.sigmoid(x)": Function(sigmoid),
    "xp.silu(x)": _activation(lambda x: x * sigmoid(x)),
    "xp.softplus(x)": _activation(lambda x: np.logaddexp(x, 0)),
    "xp.gelu(x)": _activation(lambda x: x / 2 * erfc(-x / np.sqrt(WIDE(2)))),
    "xp.gelu(x, 'tanh')": _activation(lambda x: x * sigmoid(np.sqrt(8 / PI) * (x + WIDE("0.044715") * x**3))),
    "xp.elu(x)": _activation(lambda x: np.where(x < 0, np.expm1(x), x)),
    "xp.leaky_relu(x)": _activation(lambda x: np.where(x < 0, x / 100, x)),
    "xp.hardswish(x)": _activation(lambda x: x * (np.clip(x + 3, 0, 6) / 6)),
}


def _hard_points(dtype, count, rng):
    """Bit patterns of every size, and then the places where functions overflow, vanish or cancel."""
    info = np.finfo(dtype)
    limits = np.array([info.max, info.tiny, info.smallest_subnormal], WIDE)
    edges = np.concatenate([np.log(limits), np.log2(limits), np.log(limits * 2), np.sqrt(abs(np.log(limits))), [1]])
    share = count // 6
    parts = [
        np.frombuffer(rng.bytes(2 * share * dtype.itemsize), dtype),
        rng.choice([-1, 1], share)
        * rng.choice(edges, share)
        * (1 + rng.normal(size=share) * 10 ** rng.uniform(-8, -1, share)),
        rng.integers(-(10**5), 10**5, share) // 10 ** rng.integers(0, 5, share) * (PI / 2),
        rng.uniform(-1, 1, share),
        rng.normal(size=share) * 10 ** rng.uniform(0, 2, share),
    ]
    return np.concatenate([part.astype(dtype) for part in parts])


@functools.cache
def operands(dtype, arity, count):
    """Every special value, or pair of them, and about `count` seeded points."""
    rng = np.random.default_rng(arity)
    special = [grid.ravel() for grid in np.meshgrid(*[edge_values(dtype)] * arity)]
    with np.errstate(all="ignore"):
        points = [rng.permutation(_hard_points(dtype, count, rng)) for _ in range(arity)]
    return [np.concatenate([edges, x[~np.isnan(points).any(0)]]) for edges, x in zip(special, points, strict=True)]


def errors_in_ulp(actual, exact, slack=None):
    """Infinity counts as the number after the largest. A wrong NaN, or a zero's wrong sign, is infinitely far."""
    info = np.finfo(actual.dtype)
    beyond = WIDE(2) ** info.maxexp
    with np.errstate(all="ignore"):
        got, want = np.clip(actual.astype(WIDE), -beyond, beyond), np.clip(exact, -beyond, beyond)
        exponent = np.clip(np.frexp(np.maximum(abs(want), info.tiny))[1] - 1, info.minexp, info.maxexp - 1)
        unit = np.ldexp(WIDE(info.eps), exponent)
        if slack is not None:
            unit = np.maximum(unit, np.where(np.isfinite(slack), slack * info.eps, 0))
        errors = np.where(np.isnan(got) & np.isnan(want), 0, abs(got - want) / unit)
    wrong_zero = (want == 0) & (got == 0) & (np.signbit(want) != np.signbit(got)) & (slack is None)
    return np.where(np.isnan(errors) | wrong_zero | (np.isinf(exact) & np.isfinite(actual)), np.inf, errors)


def worst_errors(source, dtype, backends, count):
    """For each backend, the largest error and the operands that give it."""
    function = FUNCTIONS[source]
    arrays = operands(dtype, function.arity, count)
    with np.errstate(all="ignore"):
        wide = [x.astype(WIDE) for x in arrays]
        exact, slack = function.exact(*wide), function.slack and function.slack(*wide)
    graph = build(formula(source, xrt), *arrays)
    worst = {}
    for backend in backends:
        result = xrt.Runtime(graph, backend=backend)(*arrays)
        assert result.dtype == dtype
        errors = errors_in_ulp(result, exact, slack)
        place = errors.argmax()
        worst[backend] = float(errors[place]), [x[place] for x in arrays]
    return worst
