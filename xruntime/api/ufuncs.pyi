"""The elementwise ops. Their operands broadcast, and their dtypes are promoted as in NumPy."""

from numpy.typing import DTypeLike

from xruntime.api.results import Out, TensorOrArray
from xruntime.api.types import Index, IntLike, Ints, TensorLike

class _Unary:
    """A ufunc with one operand."""
    def __call__(
        self,
        x: TensorLike,
        /,
        out: Out = None,
        *,
        where: TensorLike = True,
        dtype: DTypeLike | None = None,
        casting: str = "same_kind",
        order: str = "K",
        subok: bool = True,
    ) -> TensorOrArray: ...

class _Binary:
    """A ufunc with two operands."""
    def __call__(
        self,
        x1: TensorLike,
        x2: TensorLike,
        /,
        out: Out = None,
        *,
        where: TensorLike = True,
        dtype: DTypeLike | None = None,
        casting: str = "same_kind",
        order: str = "K",
        subok: bool = True,
    ) -> TensorOrArray: ...
    def outer(
        self, a: TensorLike, b: TensorLike, /, *, dtype: DTypeLike | None = None, out: Out = None
    ) -> TensorOrArray:
        """The op on each element of `a` with each element of `b`."""
    def reduce(
        self,
        array: TensorLike,
        axis: Ints | None = 0,
        dtype: DTypeLike | None = None,
        out: Out = None,
        keepdims: bool = False,
        initial: TensorLike | None = None,
        where: TensorLike = True,
    ) -> TensorOrArray:
        """Combines the elements along the given axes. Only some ops have it, such as `add` and `maximum`."""
    def accumulate(
        self, array: TensorLike, axis: IntLike = 0, dtype: DTypeLike | None = None, out: Out = None
    ) -> TensorOrArray:
        """The running result along an axis. Only some ops have it, such as `add` and `maximum`."""
    def at(self, a: TensorLike, indices: Index, b: TensorLike, /) -> None:
        """Combines `b` into `a[indices]` in place, under `compile`. For `add`, `multiply`, `maximum` and `minimum`."""

class _UnaryPair:
    """A ufunc with one operand and two results."""
    def __call__(
        self,
        x: TensorLike,
        /,
        *,
        out: tuple[Out, Out] | None = None,
        dtype: DTypeLike | None = None,
        casting: str = "same_kind",
        order: str = "K",
        subok: bool = True,
    ) -> tuple[TensorOrArray, TensorOrArray]: ...

class _BinaryPair:
    """A ufunc with two operands and two results."""
    def __call__(
        self,
        x1: TensorLike,
        x2: TensorLike,
        /,
        *,
        out: tuple[Out, Out] | None = None,
        dtype: DTypeLike | None = None,
        casting: str = "same_kind",
        order: str = "K",
        subok: bool = True,
    ) -> tuple[TensorOrArray, TensorOrArray]: ...

add: _Binary
"""The sum `x1 + x2`."""

subtract: _Binary
"""The difference `x1 - x2`."""

multiply: _Binary
"""The product `x1 * x2`."""

divide: _Binary
"""The quotient `x1 / x2`. With an integer `dtype`, integers are divided exactly and truncated."""

true_divide = divide
"""Another name for `divide`."""

floor_divide: _Binary
"""The quotient `x1 // x2`, rounded down. An integer divided by 0 gives 0."""

remainder: _Binary
"""The remainder `x1 % x2`, which has the sign of `x2`."""

mod = remainder
"""Another name for `remainder`."""

fmod: _Binary
"""The remainder of a division that truncates, which has the sign of `x1`."""

divmod: _BinaryPair
"""The pair `x1 // x2` and `x1 % x2`."""

negative: _Unary
"""The negation `-x`."""

positive: _Unary
"""A copy, `+x`."""

conjugate: _Unary
"""A copy, since all dtypes are real."""

conj = conjugate
"""Another name for `conjugate`."""

absolute: _Unary
"""The absolute value."""

abs = absolute
"""Another name for `absolute`."""

fabs: _Unary
"""The absolute value, as a float."""

sign: _Unary
"""-1, 0 or 1, by the sign of `x`. NaN stays NaN."""

copysign: _Binary
"""The magnitude of `x1` with the sign of `x2`."""

heaviside: _Binary
"""0 where `x1` is negative, 1 where it is positive, and `x2` where it is 0."""

gcd: _Binary
"""The greatest common divisor of integers."""

lcm: _Binary
"""The least common multiple of integers."""

maximum: _Binary
"""The larger of two elements, or NaN if either is NaN."""

minimum: _Binary
"""The smaller of two elements, or NaN if either is NaN."""

fmax: _Binary
"""The larger of two elements, ignoring a NaN."""

fmin: _Binary
"""The smaller of two elements, ignoring a NaN."""

power: _Binary
"""The power `x1 ** x2`. An integer to a negative integer power raises `ValueError`."""

pow = power
"""Another name for `power`."""

float_power: _Binary
"""The power `x1 ** x2`, computed in float64."""

square: _Unary
"""The square `x * x`."""

reciprocal: _Unary
"""The inverse `1 / x`, in the dtype of `x`."""

sqrt: _Unary
"""The square root."""

rsqrt: _Unary
"""The inverse square root, `1 / sqrt(x)`."""

cbrt: _Unary
"""The cube root."""

hypot: _Binary
"""`sqrt(x1**2 + x2**2)`, without overflow on the way."""

exp: _Unary
"""The exponential `e ** x`."""

exp2: _Unary
"""The power of two `2 ** x`."""

expm1: _Unary
"""`exp(x) - 1`, accurate near 0."""

log: _Unary
"""The natural logarithm."""

log2: _Unary
"""The logarithm to base 2."""

log10: _Unary
"""The logarithm to base 10."""

log1p: _Unary
"""`log(1 + x)`, accurate near 0."""

logaddexp: _Binary
"""`log(exp(x1) + exp(x2))`, without overflow."""

logaddexp2: _Binary
"""`log2(2**x1 + 2**x2)`, without overflow."""

erf: _Unary
"""The error function."""

erfc: _Unary
"""`1 - erf(x)`, accurate for large `x`."""

sin: _Unary
"""The sine of an angle in radians."""

cos: _Unary
"""The cosine of an angle in radians."""

tan: _Unary
"""The tangent of an angle in radians."""

arcsin: _Unary
"""The inverse sine, in radians."""

asin = arcsin
"""Another name for `arcsin`."""

arccos: _Unary
"""The inverse cosine, in radians."""

acos = arccos
"""Another name for `arccos`."""

arctan: _Unary
"""The inverse tangent, in radians."""

atan = arctan
"""Another name for `arctan`."""

arctan2: _Binary
"""The angle of the point `(x2, x1)`, in radians from -pi to pi."""

atan2 = arctan2
"""Another name for `arctan2`."""

sinh: _Unary
"""The hyperbolic sine."""

cosh: _Unary
"""The hyperbolic cosine."""

tanh: _Unary
"""The hyperbolic tangent."""

arcsinh: _Unary
"""The inverse hyperbolic sine."""

asinh = arcsinh
"""Another name for `arcsinh`."""

arccosh: _Unary
"""The inverse hyperbolic cosine."""

acosh = arccosh
"""Another name for `arccosh`."""

arctanh: _Unary
"""The inverse hyperbolic tangent."""

atanh = arctanh
"""Another name for `arctanh`."""

degrees: _Unary
"""An angle in radians, converted to degrees."""

rad2deg = degrees
"""Another name for `degrees`."""

radians: _Unary
"""An angle in degrees, converted to radians."""

deg2rad = radians
"""Another name for `radians`."""

floor: _Unary
"""The nearest whole number at or below `x`."""

ceil: _Unary
"""The nearest whole number at or above `x`."""

trunc: _Unary
"""The nearest whole number towards 0."""

fix = trunc
"""Another name for `trunc`."""

rint: _Unary
"""The nearest whole number. Ties round to even."""

modf: _UnaryPair
"""The fractional part and the whole part, both with the sign of `x`."""

ldexp: _Binary
"""`x1 * 2**x2`, for an integer `x2`."""

frexp: _UnaryPair
"""The mantissa and the exponent for which `x == mantissa * 2**exponent`."""

nextafter: _Binary
"""The next float after `x1`, in the direction of `x2`."""

spacing: _Unary
"""The distance from `x` to the next float."""

equal: _Binary
"""Whether `x1 == x2`."""

not_equal: _Binary
"""Whether `x1 != x2`."""

less: _Binary
"""Whether `x1 < x2`."""

less_equal: _Binary
"""Whether `x1 <= x2`."""

greater: _Binary
"""Whether `x1 > x2`."""

greater_equal: _Binary
"""Whether `x1 >= x2`."""

isnan: _Unary
"""Whether `x` is NaN."""

isinf: _Unary
"""Whether `x` is infinite."""

isfinite: _Unary
"""Whether `x` is neither infinite nor NaN."""

isposinf: _Unary
"""Whether `x` is positive infinity."""

isneginf: _Unary
"""Whether `x` is negative infinity."""

signbit: _Unary
"""Whether the sign bit is set, as it is for -0.0."""

logical_and: _Binary
"""Whether both elements are non-zero."""

logical_or: _Binary
"""Whether either element is non-zero."""

logical_xor: _Binary
"""Whether exactly one of two elements is non-zero."""

logical_not: _Unary
"""Whether `x` is zero."""

bitwise_and: _Binary
"""`x1 & x2`, of integers or bools."""

bitwise_or: _Binary
"""`x1 | x2`, of integers or bools."""

bitwise_xor: _Binary
"""`x1 ^ x2`, of integers or bools."""

invert: _Unary
"""`~x`, of integers or bools."""

bitwise_not = invert
"""Another name for `invert`."""

bitwise_invert = invert
"""Another name for `invert`."""

left_shift: _Binary
"""`x1 << x2`, of integers."""

bitwise_left_shift = left_shift
"""Another name for `left_shift`."""

right_shift: _Binary
"""`x1 >> x2`, of integers."""

bitwise_right_shift = right_shift
"""Another name for `right_shift`."""

bitwise_count: _Unary
"""The number of set bits in the absolute value of an integer."""

relu: _Unary
"""The rectifier `maximum(x, 0)`."""

sigmoid: _Unary
"""The logistic function `1 / (1 + exp(-x))`."""

expit = sigmoid
"""Another name for `sigmoid`."""

silu: _Unary
"""The activation `x * sigmoid(x)`."""

softplus: _Unary
"""`log(1 + exp(x))`, without overflow."""

hardswish: _Unary
"""The activation `x * clip(x + 3, 0, 6) / 6`."""
