"""Arithmetic, comparisons and casts."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from xruntime import ops
from xruntime.graph.dtypes import FLOAT32, FLOAT64, FLOATS, UINT64
from xruntime.graph.value import Constant, Value
from xruntime.onnx.element_types import DTYPE_OF, STORED_TYPES
from xruntime.onnx.operators.float16 import as_given, converted, moves
from xruntime.onnx.operators.means import mean_of_terms
from xruntime.onnx.operators.stored_types import narrowed
from xruntime.onnx.operators.table import operator
from xruntime.primitives.maps import bitcast, cast, constant, elementwise
from xruntime.primitives.views import with_shape

_LARGEST = float(np.finfo(FLOAT32).max)


def number_beside(x: Value, number: float) -> Value | float:
    """A float attribute as an operand. Beside integers a whole one is an integer, since float64 would lose digits."""
    is_whole = x.dtype not in FLOATS and float(number).is_integer() and abs(number) < 2**63
    return cast(constant(int(number)), x.dtype) if is_whole else number


def _unary(op_type: str, op: Callable[..., Any], since: int = 6) -> None:
    operator(op_type, since)(lambda x: cast(op(x), x.dtype))


def _binary(op_type: str, op: Callable[..., Any], since: int = 7) -> None:
    operator(op_type, since)(lambda a, b: op(a, b))


def _variadic(op_type: str, op: Callable[..., Any]) -> None:
    operator(op_type, 6)(lambda *operands: functools.reduce(op, operands))


_unary("Abs", ops.absolute)
_unary("Acos", ops.arccos)
_unary("Acosh", ops.arccosh)
_unary("Asin", ops.arcsin)
_unary("Asinh", ops.arcsinh)
_unary("Atan", ops.arctan)
_unary("Atanh", ops.arctanh)
_unary("BitwiseNot", ops.invert)
_unary("Ceil", ops.ceil)
_unary("Cos", ops.cos)
_unary("Cosh", ops.cosh)
_unary("Erf", ops.erf)
_unary("Exp", ops.exp)
_unary("Expm1", ops.expm1)
_unary("Floor", ops.floor)
_unary("Log", ops.log)
_unary("Log1p", ops.log1p)
_unary("Neg", ops.negative)
_unary("Not", ops.logical_not, since=1)
_unary("Reciprocal", ops.reciprocal)
_unary("Round", ops.rint)
_unary("Sigmoid", ops.sigmoid)
_unary("Sign", ops.sign)
_unary("Sin", ops.sin)
_unary("Sinh", ops.sinh)
_unary("Sqrt", ops.sqrt)
_unary("Tan", ops.tan)
_unary("Tanh", ops.tanh)

_binary("Add", ops.add)
_binary("And", ops.logical_and)
_binary("BitwiseAnd", ops.bitwise_and)
_binary("BitwiseOr", ops.bitwise_or)
_binary("BitwiseXor", ops.bitwise_xor)
_binary("Div", lambda a, b: ops.divide(a, b, dtype=a.dtype))
_binary("Equal", ops.equal)
_binary("Greater", ops.greater)
_binary("GreaterOrEqual", ops.greater_equal)
_binary("Less", ops.less)
_binary("LessOrEqual", ops.less_equal)
_binary("Mul", ops.multiply)
_binary("Or", ops.logical_or)
_binary("Sub", ops.subtract)
_binary("Xor", ops.logical_xor)

_variadic("Max", ops.maximum)
_variadic("Min", ops.minimum)
_variadic("Sum", ops.add)


@operator("Mean", 6)
def mean(*operands: Value) -> Value:
    return mean_of_terms(lambda part: functools.reduce(ops.add, map(part, operands)), len(operands))


@operator("Pow", 7)
def power(base: Value, exponent: Value) -> Value:
    """C's `pow`, in the dtype of the base."""
    if isinstance(exponent, Constant) and exponent.size == 1:
        base = with_shape(base, (1,) * (exponent.ndim - base.ndim) + base.shape)
        number, exponent = exponent.array.item(), with_shape(exponent, ())
        if base.dtype in FLOATS and number == 0.5:  # unlike sqrt, pow is positive at -0 and at -inf
            return abs(ops.sqrt(ops.where(ops.isinf(base), np.inf, base)))
        # Small powers have cheaper forms, which `ops.power` chooses when it is given a number.
        if abs(number) < 128 and base.dtype in FLOATS and float(2 * number).is_integer():
            return base**number
        if 0 <= number < 128 and float(number).is_integer():
            return base ** int(number)
    if exponent.dtype in FLOATS:
        dtype = base.dtype if exponent.dtype is base.dtype else FLOAT64
        return cast(elementwise("power", cast(base, dtype), cast(exponent, dtype)), base.dtype)
    is_odd = ops.not_equal(exponent & 1, 0)
    if base.dtype in FLOATS:  # as a float, a large exponent would always be even
        magnitude = cast(ops.power(cast(abs(base), FLOAT64), cast(exponent, FLOAT64)), base.dtype)
        return ops.where(is_odd, ops.copysign(magnitude, base), magnitude)
    wrapped = cast(ops.power(cast(base, UINT64), cast(exponent, UINT64)), base.dtype)
    # A negative power is a fraction, which truncates to 0, unless the base is 1 or -1.
    return ops.where((exponent < 0) & ops.not_equal(abs(base), 1), 0, wrapped)


@operator("Mod", 10, fmod=(0, 1))
def mod(a: Value, b: Value, *, fmod: int = 0) -> Value:
    return (ops.fmod if fmod else ops.remainder)(a, b)


@operator("BitShift", 11, direction=("LEFT", "RIGHT"))
def bit_shift(x: Value, count: Value, *, direction: str) -> Value:
    return (ops.left_shift if direction == "LEFT" else ops.right_shift)(x, count)


@operator("Clip", 6)
def clip(
    x: Value, low: Any = None, high: Any = None, *, opset: int, min: float = -_LARGEST, max: float = _LARGEST
) -> Value:
    if opset < 11:
        low, high = min, max
    for bound, limit in ((low, ops.maximum), (high, ops.minimum)):
        if bound is not None:
            x = limit(x, with_shape(bound, ()) if not x.ndim and ops.size(bound) == 1 and opset >= 11 else bound)
    return x


@operator("Where", 9, float16=moves)
def where(condition: Value, a: Value, b: Value) -> Value:
    return ops.where(condition, a, b)


@operator("IsNaN", 9)
def is_nan(x: Value) -> Value:
    return ops.isnan(x)


@operator("IsInf", 10)
def is_inf(x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    if detect_negative and detect_positive:
        return ops.isinf(x)
    return ops.equal(x, float("-inf" if detect_negative else "inf" if detect_positive else "nan"))


# `saturate` and `round_mode` concern only the 8-bit floats.
@operator("Cast", 6, float16=as_given)
def cast_to(x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    return narrowed(x, to) if to in STORED_TYPES else converted(x, DTYPE_OF[to])


@operator("CastLike", 15, float16=as_given)
def cast_like(x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    return converted(x, like.dtype)


@operator("BitCast", 26, float16=as_given)
def bit_cast(x: Value, *, to: int) -> Value:
    if DTYPE_OF[to].itemsize != x.itemsize:
        raise TypeError(f"{x.dtype} and {DTYPE_OF[to]} differ in width")
    return bitcast(x, DTYPE_OF[to])


@operator("Identity", float16=as_given)
def identity(x: Value) -> Value:
    return x


@operator("Dropout", 7, float16=as_given)
def dropout(
    x: Value, rate: Any = None, training: Any = None, *, opset: int, ratio: float = 0.5, seed: int = 0
) -> list[Value]:
    return [x, ops.full(x.shape, 1, bool if opset >= 10 else x.dtype)]
