"""Elementwise functions that are not ufuncs: casts, choices and short formulas."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from xruntime.errors import DomainError, DTypeError, ShapeError, UnsupportedError
from xruntime.graph import sizes
from xruntime.graph.dtypes import BOOL, FLOATS, INT64, result_dtype
from xruntime.graph.node import user_line
from xruntime.graph.op import Op, define, op
from xruntime.graph.registry import OPS
from xruntime.graph.sizes import Size
from xruntime.graph.subgraph import SWAPPED_ADVICE, Tensor
from xruntime.graph.symbolic import Symbolic
from xruntime.graph.value import Value
from xruntime.ops import installed
from xruntime.ops.arguments import (
    as_choice,
    as_dim,
    as_list,
    as_operand,
    as_value,
    check_cast,
    float_type,
    index_mode,
    is_weak,
    only_default,
    plain,
    result_type,
    ufunc_options,
    widened,
)
from xruntime.ops.casting import converted
from xruntime.ops.ufuncs import absolute, equal, isfinite, isnan, maximum, minimum, rint, sin
from xruntime.primitives.checks import refuse
from xruntime.primitives.maps import bitcast, cast, constant, elementwise
from xruntime.primitives.views import stretch

if TYPE_CHECKING:
    from xruntime.api.types import TensorLike


@op
def astype(
    x: Any,
    dtype: Any,
    order: str = "K",
    casting: str = "unsafe",
    subok: bool = True,
    copy: bool = True,
    *,
    device: str | None = None,
) -> Value:
    only_default("device", device, None, "cpu")
    x, dtype = as_value(x), result_dtype(dtype)
    check_cast(x.dtype, dtype, casting)
    return converted(x, dtype)


astype.may_keep_byte_order = False


class _OnBytes(Op):
    """A rule sees its operand in native byte order, so the order that it came in is checked here."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        x = args[0] if args else kwargs.get("x")
        if isinstance(x, Tensor) and len(args) + len(kwargs) > 1:
            x.graph.require_native_order(x)
        elif isinstance(x, np.ndarray) and not x.dtype.isnative:
            raise UnsupportedError(f"view at {user_line()}: {SWAPPED_ADVICE}")
        return super().__call__(*args, **kwargs)


def _view(x: Any, dtype: Any = np.ndarray, type: Any = np.ndarray) -> Value:
    only_default("type", type, np.ndarray)
    x = as_value(x)
    dtype = x.dtype if dtype is np.ndarray else result_dtype(dtype)
    if dtype.itemsize != x.itemsize:
        raise UnsupportedError(f"a view as {dtype} would change the element size; use astype, shifts and masks")
    return bitcast(x, dtype)


view = plain(_OnBytes("view", _view))


@op
def real(val: Any) -> Value:
    return as_value(val)


@op
def imag(val: Any) -> Value:
    x = as_value(val)
    return stretch(constant(0, x.dtype), x.shape)


class _Where(Op):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return OPS["nonzero"](*args) if len(args) == 1 and not kwargs else super().__call__(*args, **kwargs)


def _where(condition: Any, x: Any = None, y: Any = None) -> Value:
    if x is None or y is None:
        raise ShapeError("either both or neither of x and y should be given")
    dtype = result_type(x, y)
    choices = [as_choice(choice, dtype, installed.WHERE_WRAPS) for choice in (x, y)]
    return elementwise("where", as_operand(condition, BOOL), *choices)


where = OPS["where"] = _Where("where", _where)


@op
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Value:
    conditions = [as_value(condition) for condition in as_list(condlist)]
    choices = as_list(choicelist)
    dtype = result_type(*choices, default)
    result = as_choice(default, dtype, installed.SELECT_WRAPS)
    if not conditions or len(conditions) != len(choices):
        raise ShapeError(f"it needs one choice for each condition, not {len(choices)} for {len(conditions)}")
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        if condition.dtype is not BOOL:
            raise DTypeError(f"a condition is bool, not {condition.dtype}")
        result = where(condition, as_operand(choice, dtype), result)
    return result


@op
def choose(a: Any, choices: Any, out: None = None, mode: str = "raise") -> Value:
    index, mode, choices = as_value(a), index_mode(mode), as_list(choices)
    dtype = result_type(*choices)
    result, *others = (as_choice(choice, dtype, installed.CHOOSE_WRAPS) for choice in choices)
    check_cast(index.dtype, INT64, "same_kind")
    index = cast(index, INT64)
    if mode == "raise":
        refuse((index < 0) | (index > len(others)), DomainError, "an index is not that of a choice")
    index = index % (len(others) + 1) if mode == "wrap" else index
    for number, choice in enumerate(others or [result], 1):
        result = where(index >= number, choice, result)
    return result


@op
def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: None = None,
    *,
    min: Any = None,
    max: Any = None,
    dtype: Any = None,
    casting: str = "same_kind",
    **options: Any,
) -> Value:
    ufunc_options(**options)
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ShapeError("give a_min and a_max, or min and max, but not both")
    x, low, high = as_value(a), min if a_min is None else a_min, max if a_max is None else a_max
    if x.dtype.kind in "iu":
        # A Python int beyond the dtype's range bounds nothing.
        limits = np.iinfo(x.dtype)
        if type(low) is int or isinstance(low, Size):
            low = sizes.maximum(low, limits.min)
        if type(high) is int or (isinstance(high, Size) and x.itemsize < 8):
            high = sizes.minimum(high, limits.max)
    common = result_type(x, *[bound for bound in (low, high) if bound is not None])
    dtype = common if dtype is None else result_dtype(dtype)
    check_cast(common, dtype, casting)
    x = cast(x, dtype)
    x = x if low is None else maximum(x, as_operand(low, dtype))
    return x if high is None else minimum(x, as_operand(high, dtype))


def _round(a: Any, decimals: Any = 0, out: None = None) -> Value:
    x, places = as_value(a), int(as_dim(decimals))
    if x.dtype.kind in "iu" and places >= 0:
        return x
    if places == 0:
        return rint(x)
    scale = 10.0 ** abs(places) if abs(places) < 309 else np.inf
    return cast(rint(x * scale) / scale if places > 0 else rint(x / scale) * scale, x.dtype)


round = around = define("round", _round, "around")


@op
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Value:
    only_default("copy", copy, True)
    result = x = as_value(x)
    if x.dtype not in FLOATS:
        return result
    largest = np.finfo(x.dtype).max
    for found, replacement in (
        (isnan(x), nan),
        (equal(x, np.inf), largest if posinf is None else posinf),
        (equal(x, -np.inf), -largest if neginf is None else neginf),
    ):
        result = where(found, as_operand(replacement, x.dtype), result)
    return result


@op
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Value:
    # The tolerance of a Python number is a Python number, and is rounded only to be compared.
    b = b * 1.0 if is_weak(b) else as_operand(b, float_type(b))
    a = as_operand(a, float_type(a, b))
    rtol, atol = [x if is_weak(x) else as_value(x) for x in (rtol, atol)]
    close = (absolute(a - b) <= abs(b) * rtol + atol) & isfinite(b) | equal(a, b)
    return close | isnan(a) & isnan(b) if equal_nan else close


@op
def sinc(x: Any) -> Value:
    x = as_operand(x, float_type(x))
    angle = widened(x) * np.pi
    return cast(where(equal(angle, 0), 1, sin(angle) / angle), x.dtype)


@op
def polyval(p: Any, x: Any) -> Value:
    """Horner's rule. The count of coefficients is guarded."""
    x = as_value(x)
    result = stretch(constant(0, x.dtype), x.shape)
    for coefficient in as_list(as_value(p)):
        result = result * x + coefficient
    return result


@plain
def iscomplexobj(x: TensorLike) -> bool:
    """Whether `x` has a complex dtype, which no tensor has."""
    return not isinstance(x, (Symbolic, Size)) and bool(np.iscomplexobj(x))  # type: ignore[arg-type]
