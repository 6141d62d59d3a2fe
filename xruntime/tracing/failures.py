"""Where a scalar raises and an array would not: division by zero, and conversion to an integer."""

from __future__ import annotations

from typing import Any

import numpy as np

from xruntime.errors import DomainError
from xruntime.graph.dtypes import FLOAT64, DType
from xruntime.graph.op import Op
from xruntime.graph.sizes import Size
from xruntime.graph.value import Value
from xruntime.ops.ufuncs import equal, isnan, trunc
from xruntime.primitives.checks import refuse
from xruntime.primitives.maps import cast


def _nonzero(divisor: Value) -> Value:
    refuse(equal(divisor, 0), ZeroDivisionError, "division by zero")
    return divisor


def _convertible(number: Value, dtype: DType) -> Value:
    lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    if number.dtype.kind == "f":
        whole = trunc(cast(number, FLOAT64))
        refuse(isnan(whole), DomainError, "cannot convert float NaN to integer")
        outside = (whole < float(lowest)) | (whole >= float(highest + 1))
    else:
        outside = (number < lowest) | (number > highest)
    refuse(outside, OverflowError, f"the number is out of bounds for {dtype}")
    return number


_check_divisor = Op("check_divisor", _nonzero)
_check_integer = Op("check_integer", _convertible)


def is_python_number(thing: Any) -> bool:
    return type(thing) in (bool, int, float) or getattr(thing, "weak", False) is True


def check_integer(number: Any, dtype: DType) -> None:
    """Makes a call raise if a traced scalar is NaN, or beyond an integer dtype."""
    if number.graph.catches_errors and number.is_static:
        np.array(int(number.concrete()), dtype)
    else:
        _check_integer(number, dtype)


def check_division(dividend: Any, divisor: Any) -> None:
    """Among Python's numbers a zero divisor raises. A guard decides where that is free, or an `except` may wait."""
    if not (is_python_number(dividend) and is_python_number(divisor)):
        return
    is_computed = not isinstance(divisor, (int, float, Size)) and divisor.register is None
    if is_computed and not (divisor.graph.catches_errors and divisor.is_static):
        _check_divisor(divisor)
    elif not divisor:
        raise ZeroDivisionError("division by zero")
