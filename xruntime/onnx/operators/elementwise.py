"""Arithmetic, comparisons and casts."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from xruntime import ops
from xruntime.graph.value import Constant, Value
from xruntime.onnx.operators.table import operator
from xruntime.onnx.tensors import DTYPE_OF
from xruntime.primitives.maps import bitcast, cast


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
    return functools.reduce(ops.add, operands) / len(operands)


@operator("Pow", 7)
def power(base: Value, exponent: Value) -> Value:
    if isinstance(exponent, Constant) and exponent.size == 1 and exponent.ndim <= base.ndim:
        number = exponent.array.item()
        return cast(base ** (int(number) if float(number).is_integer() and abs(number) < 128 else number), base.dtype)
    return cast(ops.power(base, exponent), base.dtype)


@operator("Mod", 10, fmod=(0, 1))
def mod(a: Value, b: Value, *, fmod: int = 0) -> Value:
    return (ops.fmod if fmod else ops.remainder)(a, b)


@operator("BitShift", 11, direction=("LEFT", "RIGHT"))
def bit_shift(x: Value, count: Value, *, direction: str) -> Value:
    return (ops.left_shift if direction == "LEFT" else ops.right_shift)(x, count)


@operator("Clip", 11)
def clip(x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    x = x if low is None else ops.maximum(x, low)
    return x if high is None else ops.minimum(x, high)


@operator("Where", 9)
def where(condition: Value, a: Value, b: Value) -> Value:
    return ops.where(condition, a, b)


@operator("IsNaN", 9)
def is_nan(x: Value) -> Value:
    return ops.isnan(x)


@operator("IsInf", 10)
def is_inf(x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    if detect_negative and detect_positive:
        return ops.isinf(x)
    return x == float("-inf" if detect_negative else "inf" if detect_positive else "nan")


# `saturate` and `round_mode` concern only the 8-bit floats.
@operator("Cast", 6)
def cast_to(x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    return cast(x, DTYPE_OF[to])


@operator("CastLike", 15)
def cast_like(x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    return cast(x, like.dtype)


@operator("BitCast", 26)
def bit_cast(x: Value, *, to: int) -> Value:
    if DTYPE_OF[to].itemsize != x.itemsize:
        raise TypeError(f"{x.dtype} and {DTYPE_OF[to]} differ in width")
    return bitcast(x, DTYPE_OF[to])


@operator("Identity")
def identity(x: Value) -> Value:
    return x


@operator("Dropout", 7)
def dropout(x: Value, rate: Any = None, training: Any = None, *, ratio: float = 0.5, seed: int = 0) -> list[Value]:
    return [x, ops.full(x.shape, True)]
