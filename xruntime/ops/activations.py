"""Activation functions. All but `relu` take integers as `exp` does."""

from __future__ import annotations

from typing import Any

import numpy as np

from xruntime.errors import DomainError
from xruntime.graph.dtypes import FLOAT16, as_dtype
from xruntime.graph.op import op
from xruntime.graph.value import Value
from xruntime.ops.arguments import as_operand, as_value, widened
from xruntime.ops.dispatch import rounded_once, ufunc
from xruntime.ops.numeric import clip, where
from xruntime.ops.ufuncs import expm1, maximum
from xruntime.primitives.maps import cast, elementwise

relu = ufunc("relu", like=np.positive, loop=lambda x: maximum(x, 0))
sigmoid = expit = ufunc("sigmoid", "expit", like=np.exp)
silu = ufunc("silu", like=np.exp)
softplus = ufunc("softplus", like=np.exp)
hardswish = ufunc("hardswish", like=np.exp, loop=rounded_once(lambda x: x * clip(x * (1 / 6) + 0.5, 0, 1)))


def _as_float(x: Any) -> Value:
    value = as_value(x)
    return cast(value, as_dtype(np.promote_types(value.dtype, FLOAT16)))


def _scaled_below_zero(x: Value, below: Value, factor: Any) -> Value:
    return where(x < 0, cast(below * as_operand(factor, below.dtype), x.dtype), x)


@op
def leaky_relu(x: Any, negative_slope: Any = 0.01) -> Value:
    x = _as_float(x)
    return _scaled_below_zero(x, widened(x), negative_slope)


@op
def elu(x: Any, alpha: Any = 1.0) -> Value:
    x = _as_float(x)
    return _scaled_below_zero(x, expm1(widened(x)), alpha)


@op
def gelu(x: Any, approximate: str | bool = "none") -> Value:
    if approximate not in ("none", "tanh", False, True):
        raise DomainError(f"approximate is 'none' or 'tanh', not {approximate!r}")
    return elementwise("gelu_tanh" if approximate in ("tanh", True) else "gelu", _as_float(x))
