"""Where Python's numbers differ from NumPy's: they raise, grow beyond 64 bits, or become complex.

Native code computes them as NumPy does, and checks on each call that the two agree. The checks run before any write, so
a call that fails one with `UnsupportedError` can still run as Python.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from xruntime.errors import DomainError, UnsupportedError
from xruntime.graph.dtypes import FLOAT64, DType
from xruntime.graph.op import Op
from xruntime.graph.sizes import Size
from xruntime.graph.value import Value
from xruntime.ops.arguments import as_operand
from xruntime.ops.ufuncs import absolute, equal, float_power, isfinite, isnan, trunc
from xruntime.primitives.checks import refuse
from xruntime.primitives.maps import cast

_LARGE_INT = 2.0**53  # below it, the sums that one trace can hold stay within 64 bits


def _nonzero(divisor: Value) -> Value:
    refuse(equal(divisor, 0), ZeroDivisionError, "division by zero")
    return divisor


def _convertible(number: Value, dtype: DType, is_python_int: bool = False) -> Value:
    lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    if number.dtype.kind == "f":
        whole = trunc(cast(number, FLOAT64))
        refuse(isnan(whole), DomainError, "cannot convert float NaN to integer")
        outside = (whole < float(lowest)) | (whole >= float(highest + 1))
    else:
        outside = (number < lowest) | (number > highest)
    if is_python_int:
        refuse((absolute(number) >= _LARGE_INT) & isfinite(number), UnsupportedError, "the int is very large")
    refuse(outside, OverflowError, f"the number is out of bounds for {dtype}")
    return number


def _bounded(number: Any, limit: float) -> Value:
    number = as_operand(number, FLOAT64)
    fails = ~isfinite(number) if limit == np.inf else ~(absolute(number) < limit)
    refuse(fails, UnsupportedError, "Python would raise here, or give a complex number or a very large one")
    return number


_check_divisor = Op("check_divisor", _nonzero)
_check_bounded = Op("check_number", _bounded)
check_integer = Op("check_integer", _convertible)  # makes a call raise if a scalar is NaN, or beyond an integer dtype


def is_python_number(thing: Any) -> bool:
    return type(thing) in (bool, int, float) or getattr(thing, "weak", False) is True


def check_finite(number: Any) -> None:
    _check_bounded(number, np.inf)


def check_not_large(number: Any) -> None:
    _check_bounded(number, _LARGE_INT)


def check_power(base: Any, exponent: Any, result: Any) -> None:
    """`(-4.0) ** 0.5` is complex, `0.0 ** -1` and `1e200 ** 2` raise, and `3 ** 50` needs more than 64 bits."""
    if isinstance(result, Size) or not getattr(result, "weak", False):
        return
    if result.dtype.kind != "f":
        check_not_large(float_power(base, exponent))
        _check_bounded(exponent < 0, 1)
    elif not (isinstance(base, Size) and type(exponent) in (int, float) and abs(exponent) <= 16 and base > 0):
        check_finite(result)


def check_division(dividend: Any, divisor: Any) -> None:
    """Among Python's numbers a zero divisor raises. A guard decides where that is free."""
    if not (is_python_number(dividend) and is_python_number(divisor)):
        return
    if not isinstance(divisor, (int, float, Size)) and divisor.register is None:
        _check_divisor(divisor)
    elif not divisor:
        raise ZeroDivisionError("division by zero")
