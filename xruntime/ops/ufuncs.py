"""NumPy's ufuncs, and a few more of their kind."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from xruntime.errors import DomainError
from xruntime.graph.dtypes import BOOL, FLOAT16, FLOATS, INT16, INT32, UINT8, UINT64, as_dtype
from xruntime.graph.sizes import Size, assume, broadcast_shapes
from xruntime.graph.value import Constant, Value
from xruntime.ops import installed
from xruntime.ops.arguments import as_value, fits, is_weak, promotion_type, widened
from xruntime.ops.dispatch import Ufunc, UfuncLoop, by_kind, functor, rounded_once, ufunc
from xruntime.primitives.checks import refuse
from xruntime.primitives.maps import bitcast, cast, constant, elementwise
from xruntime.primitives.views import stretch

_where, _or, _and = map(functor, ("where", "bitwise_or", "bitwise_and"))
_square, _sqrt = map(functor, ("square", "sqrt"))


def _same(x: Value) -> Value:
    return x


def _always(truth: bool) -> UfuncLoop:
    return lambda x: stretch(constant(truth), x.shape)


def _on_truths(name: str) -> UfuncLoop:
    def loop(*operands: Value) -> Value:
        # Integers of one dtype have a kernel that tests both, which beats testing a broadcast one beforehand.
        if operands[0].dtype is operands[-1].dtype and operands[0].dtype.kind in "iu":
            operands = tuple([stretch(x, broadcast_shapes(*[x.shape for x in operands])) for x in operands])
        return elementwise(name, *[cast(x, BOOL) for x in operands])

    return loop


def _comparable(x: Any, other: Any) -> Any:
    """An integer tensor is compared with any Python int, even one that its dtype cannot hold."""
    if promotion_type(x) is not int or (dtype := np.dtype(promotion_type(other))) in FLOATS:
        return x
    if isinstance(x, (int, Size)) and not is_weak(other) and dtype.kind in "iu" and assume(fits(x, dtype), True):
        return x
    if isinstance(x, int) and not -(2**63) <= x < 2**64:
        return np.float64(np.inf if x > 0 else -np.inf)
    return as_value(x)


# The logical op, and whether it takes the first operand inverted.
_COMPARING_TRUTHS = {
    "equal": ("bitwise_xor", True),
    "not_equal": ("bitwise_xor", False),
    "less": ("bitwise_and", True),
    "less_equal": ("bitwise_or", True),
}


def _comparison(name: str, native: str, *, swap: bool = False) -> Ufunc:
    def loop(a: Value, b: Value) -> Value:
        a, b = (b, a) if swap else (a, b)
        if a.dtype is b.dtype is BOOL:
            logical, inverts = _COMPARING_TRUTHS[native]
            return elementwise(logical, elementwise("invert", a) if inverts else a, b)
        if a.dtype is b.dtype:
            return elementwise(native, a, b)
        # int64 beside uint64: a negative one is the smaller, and any other converts exactly.
        signed, order = (a, (-1, 0)) if a.dtype.kind == "i" else (b, (0, -1))
        if_negative = constant(getattr(np, native)(*order))
        return _where(signed < 0, if_negative, elementwise(native, cast(a, UINT64), cast(b, UINT64)))

    return ufunc(name, loop=loop, prepare=lambda a, b: (_comparable(a, b), _comparable(b, a)))


def _half_power_root(x: Value) -> Value:
    """pow(x, 0.5), which unlike sqrt is positive at -0 and at -inf."""
    return absolute(sqrt(_where(equal(x, -np.inf), -x, x)))


# Cheaper forms of constant powers. Each rounds at most three times, and overflows or underflows only if `pow` does.
_WHOLE_POWERS: dict[float, Callable[[Value], Value]] = {
    0: lambda x: stretch(constant(1, x.dtype), x.shape),
    1: _same,
    2: _square,
    3: lambda x: _square(x) * x,
    4: lambda x: _square(_square(x)),
}
_FLOAT_POWERS: dict[float, Callable[[Value], Value]] = {
    **_WHOLE_POWERS,
    -1: lambda x: 1 / x,
    -2: lambda x: _square(1 / x),
    0.5: _sqrt,  # as NumPy has it, also at -0 and -inf
    -0.5: lambda x: 1 / _half_power_root(x),
    1.5: lambda x: elementwise("absolute", x) * _half_power_root(x),
    -1.5: lambda x: 1 / elementwise("absolute", x) / _half_power_root(x),
}


def _known(x: Value) -> Any:
    """A constant scalar's value, or None."""
    return x.array.item() if isinstance(x, Constant) and not x.shape else None


def _power(base: Value, exponent: Value) -> Value:
    is_float = base.dtype in FLOATS
    if cheaper := (_FLOAT_POWERS if is_float else _WHOLE_POWERS).get(_known(exponent)):
        return cheaper(base)
    if is_float and _known(base) == 2:
        return exp2(exponent)
    if base.dtype.kind == "i":
        message = "integers to negative integer powers are not allowed"
        if not isinstance(exponent, Constant):
            refuse(exponent < 0, DomainError, message)
        elif (exponent.array < 0).any():
            raise DomainError(message)
    return elementwise("power", base, exponent)


def _nextafter(x: Value, towards: Value) -> Value:
    if x.dtype is not FLOAT16:
        return elementwise("nextafter", x, towards)
    # In integers alone, which need no casts. A number's rank is its magnitude's bits, with its sign.
    ends = [bitcast(end, INT16) for end in (x, towards)]
    magnitudes = [bits & 0x7FFF for bits in ends]
    start, goal = ((size ^ bits >> 15) - (bits >> 15) for bits, size in zip(ends, magnitudes, strict=True))
    rank = minimum(maximum(goal, start - 1), start + 1)
    is_own_sign = (
        not_equal(start, 0) if installed.HALF_NEXTAFTER_TAKES_SECOND_ZERO else not_equal(start, 0) | equal(goal, 0)
    )
    moved = absolute(rank) | _where(is_own_sign, *ends) & -0x8000
    return bitcast(_where(maximum(*magnitudes) > 0x7C00, constant(0x7E00, INT16), moved), FLOAT16)


def _on_sign_bit(name: str, on_half_bits: UfuncLoop) -> UfuncLoop:
    """An op that only changes the sign. On float16 it works on the bits, with no round trip through float32."""

    def loop(*operands: Value) -> Value:
        if operands[0].dtype is not FLOAT16:
            return elementwise(name, *operands)
        return bitcast(on_half_bits(*[bitcast(x, INT16) for x in operands]), FLOAT16)

    return loop


_absolute = _on_sign_bit("absolute", lambda x: x & 0x7FFF)


def _extreme(name: str) -> UfuncLoop:
    """Between 0 and -0, our kernel returns its second operand, but NumPy's float16 loop its first."""
    return lambda a, b: elementwise(name, b, a) if a.dtype is FLOAT16 else elementwise(name, a, b)


def _ldexp(x: Value, exponent: Value) -> Value:
    return elementwise("ldexp", x, cast(exponent, x.dtype))


def _lcm(a: Value, b: Value) -> Value:
    # Only an unsigned dtype holds the magnitude of the most negative integer.
    unsigned = as_dtype(f"u{a.itemsize}")
    a_size, b_size = cast(absolute(a), unsigned), cast(absolute(b), unsigned)
    return cast(a_size // gcd(a_size, b_size) * b_size, a.dtype)


def _whole_reciprocal(x: Value) -> Value:
    return _where(equal(absolute(x), 1), x, constant(0, x.dtype))


def _modf(x: Value) -> tuple[Value, Value]:
    whole = trunc(x)
    return copysign(_where(isinf(x), constant(0, x.dtype), x - whole), x), whole


def _frexp(x: Value) -> tuple[Value, Value]:
    wide = widened(x)
    info, magnitude = np.finfo(wide.dtype), absolute(wide)
    is_subnormal = magnitude < info.tiny
    bits = bitcast(_where(is_subnormal, magnitude * 2.0**64, magnitude), as_dtype(f"i{wide.itemsize}"))
    exponent = cast(bits >> info.nmant, INT32) + info.minexp - cast(is_subnormal, INT32) * 64
    exponent = exponent * (isfinite(x) & not_equal(x, 0))
    return ldexp(x, -exponent), exponent


def _spacing(x: Value) -> Value:
    # NumPy steps away from zero, except in float16.
    away = constant(np.inf, x.dtype)
    step = nextafter(x, away if x.dtype is FLOAT16 else _where(x < 0, -away, away))
    return rounded_once(lambda x, step: step - x + (x - x))(x, step)


def _heaviside(x: Value, at_zero: Value) -> Value:
    return _where(equal(x, 0), at_zero, maximum(sign(x), 0))


def _degrees(x: Value) -> Value:
    return x * (x.dtype.type(180) / x.dtype.type(np.pi))


def _radians(x: Value) -> Value:
    return x * (x.dtype.type(np.pi) / x.dtype.type(180))


add = ufunc("add", loop=by_kind(functor("add"), b=_or))
subtract = ufunc("subtract")
multiply = ufunc("multiply", loop=by_kind(functor("multiply"), b=_and))
divide = true_divide = ufunc("divide", "true_divide")
floor_divide = ufunc("floor_divide")
remainder = mod = ufunc("remainder", "mod")
fmod = ufunc("fmod")
divmod = ufunc("divmod", loop=lambda a, b: (a // b, a % b))
negative = ufunc("negative", loop=_on_sign_bit("negative", lambda x: x ^ -0x8000))
positive = ufunc("positive", loop=_same)
conjugate = conj = ufunc("conjugate", "conj", loop=_same)
absolute = abs = ufunc("absolute", "abs", loop=by_kind(_absolute, u=_same, b=lambda x: _or(x, x)))
fabs = ufunc("fabs", loop=_absolute)
sign = ufunc("sign")
copysign = ufunc("copysign", loop=_on_sign_bit("copysign", lambda x, y: x & 0x7FFF | y & -0x8000))
heaviside = ufunc("heaviside", loop=_heaviside)
gcd = ufunc("gcd")
lcm = ufunc("lcm", loop=_lcm)

maximum = ufunc("maximum", loop=by_kind(_extreme("maximum"), b=_or))
minimum = ufunc("minimum", loop=by_kind(_extreme("minimum"), b=_and))
fmax = ufunc("fmax", loop=by_kind(maximum, f=_extreme("fmax")))
fmin = ufunc("fmin", loop=by_kind(minimum, f=_extreme("fmin")))

power = pow = ufunc("power", "pow", loop=rounded_once(_power))
float_power = ufunc("float_power", loop=_power)
square = ufunc("square")
reciprocal = ufunc("reciprocal", loop=by_kind(_whole_reciprocal, f=lambda x: 1 / x))
sqrt = ufunc("sqrt")
rsqrt = ufunc("rsqrt", like=np.sqrt, loop=rounded_once(lambda x: 1 / sqrt(x)))
cbrt = ufunc("cbrt")
hypot = ufunc("hypot")

exp = ufunc("exp")
exp2 = ufunc("exp2")
expm1 = ufunc("expm1")
log = ufunc("log")
log2 = ufunc("log2")
log10 = ufunc("log10")
log1p = ufunc("log1p")
logaddexp = ufunc("logaddexp")
logaddexp2 = ufunc("logaddexp2")
erf = ufunc("erf", like=np.exp)
erfc = ufunc("erfc", like=np.exp)

sin = ufunc("sin")
cos = ufunc("cos")
tan = ufunc("tan")
arcsin = asin = ufunc("arcsin", "asin")
arccos = acos = ufunc("arccos", "acos")
arctan = atan = ufunc("arctan", "atan")
arctan2 = atan2 = ufunc("arctan2", "atan2")
sinh = ufunc("sinh")
cosh = ufunc("cosh")
tanh = ufunc("tanh")
arcsinh = asinh = ufunc("arcsinh", "asinh")
arccosh = acosh = ufunc("arccosh", "acosh")
arctanh = atanh = ufunc("arctanh", "atanh")
degrees = rad2deg = ufunc("degrees", "rad2deg", loop=rounded_once(_degrees))
radians = deg2rad = ufunc("radians", "deg2rad", loop=rounded_once(_radians))

floor = ufunc("floor", loop=by_kind(_same, f=functor("floor")))
ceil = ufunc("ceil", loop=by_kind(_same, f=functor("ceil")))
trunc = fix = ufunc("trunc", "fix", loop=by_kind(_same, f=functor("trunc")))
rint = ufunc("rint")
modf = ufunc("modf", loop=_modf)
ldexp = ufunc("ldexp", loop=lambda x, exponent: cast(_ldexp(widened(x), exponent), x.dtype))
frexp = ufunc("frexp", loop=_frexp)
nextafter = ufunc("nextafter", loop=_nextafter)
spacing = ufunc("spacing", loop=_spacing)

equal = _comparison("equal", "equal")
not_equal = _comparison("not_equal", "not_equal")
less = _comparison("less", "less")
less_equal = _comparison("less_equal", "less_equal")
greater = _comparison("greater", "less", swap=True)
greater_equal = _comparison("greater_equal", "less_equal", swap=True)

isnan = ufunc("isnan", loop=by_kind(_always(False), f=functor("isnan")))
isinf = ufunc("isinf", loop=by_kind(_always(False), f=functor("isinf")))
isfinite = ufunc("isfinite", loop=by_kind(_always(True), f=functor("isfinite")))
isposinf = ufunc("isposinf", like=np.isinf, loop=lambda x: equal(x, np.inf))
isneginf = ufunc("isneginf", like=np.isinf, loop=lambda x: equal(x, -np.inf))
signbit = ufunc("signbit")

logical_and = ufunc("logical_and", loop=_on_truths("bitwise_and"))
logical_or = ufunc("logical_or", loop=_on_truths("bitwise_or"))
logical_xor = ufunc("logical_xor", loop=_on_truths("bitwise_xor"))
logical_not = ufunc("logical_not", loop=_on_truths("invert"))
bitwise_and = ufunc("bitwise_and")
bitwise_or = ufunc("bitwise_or")
bitwise_xor = ufunc("bitwise_xor")
invert = bitwise_not = bitwise_invert = ufunc("invert", "bitwise_not", "bitwise_invert")
left_shift = bitwise_left_shift = ufunc("left_shift", "bitwise_left_shift")
right_shift = bitwise_right_shift = ufunc("right_shift", "bitwise_right_shift")
bitwise_count = ufunc("bitwise_count", loop=lambda x: cast(elementwise("bitwise_count", x), UINT8))
