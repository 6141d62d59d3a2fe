"""Elementwise primitives. A functor is the name of a native elementwise kernel, such as "add" or "exp"."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from xruntime.graph.dtypes import (
    BOOL,
    FLOAT64,
    INT64,
    NARROW_FLOATS,
    TRAITS,
    UINT8,
    DType,
    NDArray,
)
from xruntime.graph.sizes import Dim, Size, broadcast_shapes, resolve
from xruntime.graph.value import Constant, SizeScalar, Value, ValueOf
from xruntime.graph.weight import Weight
from xruntime.primitives.views import stretch

# The functors whose result is bool.
PREDICATES = frozenset(["equal", "not_equal", "less", "less_equal", "isnan", "isinf", "isfinite", "signbit"])
# The functors that take bools as they are. For any other, bools become bytes first.
ON_TRUTHS = frozenset(["bitwise_and", "bitwise_or", "bitwise_xor", "invert", "where"])


def _with_ties_to_second(extreme: Callable[..., Any]) -> Callable[..., Any]:
    """Between 0 and -0 our kernels give the second operand. NumPy's choice differs between x86 and Arm."""
    return lambda a, b: np.where(a == b, b, extreme(a, b)) if a.dtype.kind == "f" else extreme(a, b)


# The reference of each functor that NumPy lacks, or has with another signature.
REFERENCES = {name: _with_ties_to_second(getattr(np, name)) for name in ("maximum", "minimum", "fmax", "fmin")}


class Map(Value):
    """A functor on operands of one shape and dtype, except that the first operand of `where` is bool."""

    __slots__ = ("functor",)

    def __init__(self, functor: str, dtype: DType, *operands: Value) -> None:
        super().__init__(operands[0].shape, dtype, *operands)
        self.functor = functor

    def attributes(self) -> Hashable:
        return self.functor

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        if self.functor == "cast":
            return saturating_cast(operands[0], self.dtype)
        if self.functor == "bitcast":
            return operands[0].view(self.dtype)
        truths = [x.view(UINT8) != 0 if x.dtype == BOOL else x for x in operands]
        return (REFERENCES.get(self.functor) or getattr(np, self.functor))(*truths)


class Iota(Value):
    """0, 1, 2, ... in int64."""

    __slots__ = ()

    def __init__(self, length: Dim) -> None:
        super().__init__((length,), INT64)

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        return np.arange(value_of(self.shape[0]))


def saturating_cast(x: NDArray, dtype: DType) -> NDArray:
    if x.dtype == BOOL:
        x = np.asarray(x.view(UINT8) != 0)
    if x.dtype.kind in "biu" or dtype.kind not in "iu":
        return x.astype(dtype)
    limits, wide = np.iinfo(dtype), x.astype(FLOAT64)
    low, high = wide <= limits.min, wide >= float(limits.max)
    inside = np.where(low | high | np.isnan(wide), 0, wide).astype(dtype)
    return np.where(low, dtype.type(limits.min), np.where(high, dtype.type(limits.max), inside))


def constant(value: Any, dtype: DType | None = None) -> Constant:
    with np.errstate(over="ignore"):
        return Constant(Weight(np.array(value, dtype), copy=False))


def size_value(dim: Dim) -> Value:
    """A size as an int64 scalar."""
    dim = resolve(dim)
    return SizeScalar(dim) if isinstance(dim, Size) else constant(dim, INT64)


def cast(x: Value, dtype: DType) -> Value:
    """Floats go to integers by truncating and saturating, with NaN as 0."""
    if x.dtype is dtype:
        return x
    if isinstance(x, Constant) and not x.shape:
        with np.errstate(all="ignore"):
            return constant(saturating_cast(x.array, dtype))
    if dtype is BOOL:
        return elementwise("not_equal", x, constant(0, x.dtype))
    return Map("cast", dtype, x)


def bitcast(x: Value, dtype: DType) -> Value:
    """The same bytes as another dtype of the same size."""
    return x if x.dtype is dtype else Map("bitcast", dtype, x)


def elementwise(functor: str, *operands: Value) -> Value:
    """A `Map` on operands of one dtype. It broadcasts them, and converts the dtypes that kernels do not compute in."""
    dtype = operands[-1].dtype
    if dtype in NARROW_FLOATS and functor != "where":
        wide = elementwise(functor, *[cast(x, TRAITS[dtype].working) for x in operands])
        return wide if functor in PREDICATES else cast(wide, dtype)
    if dtype is BOOL and functor not in ON_TRUTHS:
        return cast(elementwise(functor, *[cast(x, TRAITS[BOOL].stored) for x in operands]), BOOL)
    if len(operands) > 1:
        shape = broadcast_shapes(*[x.shape for x in operands])
        operands = tuple([stretch(x, shape) for x in operands])
    return Map(functor, BOOL if functor in PREDICATES else dtype, *operands)


def _in_float64(function: Callable[[NDArray], Any]) -> Callable[[NDArray], Any]:
    return lambda x: function(x.astype(FLOAT64))


def _sigmoid(x: NDArray) -> Any:
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def _truncate_divide(a: NDArray, b: NDArray) -> Any:
    return (a - np.fmod(a, b)) // b


_erfc = np.vectorize(math.erfc, otypes=[FLOAT64])
REFERENCES.update(
    erf=np.vectorize(math.erf, otypes=[FLOAT64]),
    erfc=_erfc,
    sigmoid=_in_float64(_sigmoid),
    silu=_in_float64(lambda x: x * _sigmoid(x)),
    softplus=_in_float64(lambda x: np.logaddexp(x, 0)),
    gelu=_in_float64(lambda x: 0.5 * x * _erfc(-x / math.sqrt(2))),
    gelu_tanh=_in_float64(lambda x: x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))),
    ldexp=lambda x, exponent: np.ldexp(x, np.clip(exponent, -9999, 9999).astype(np.intc)),
    power=lambda a, b: np.power(a, np.maximum(b, 0) if b.dtype.kind == "i" else b),
    truncate_divide=_truncate_divide,
)
