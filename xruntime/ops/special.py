"""The functions of `scipy.special` that ops can express. SciPy is never imported here: the user's code has done so."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from xruntime.graph.dtypes import FLOAT64, result_dtype
from xruntime.graph.op import Op
from xruntime.graph.registry import OPS
from xruntime.graph.value import Value
from xruntime.ops.activations import softplus
from xruntime.ops.arguments import as_operand, promotion_type
from xruntime.ops.normalization import log_softmax, logsumexp, softmax
from xruntime.ops.numeric import where
from xruntime.ops.ufuncs import equal, erfc, isnan, log, log1p
from xruntime.primitives.maps import cast


def _ndtr(x: Value) -> Value:
    # In the lower tail, `erfc` magnifies the rounding of its argument.
    return cast(0.5 * erfc(cast(x, FLOAT64) * -(0.5**0.5)), x.dtype)


def _logit(x: Value) -> Value:
    """The logarithm of the quotient would lose its digits near one half."""
    offset = 2 * (x - 0.5)
    return where((x < 0.3) | (x > 0.65), log(x / (1 - x)), log1p(offset) - log1p(-offset))


def _times(logarithm: Callable[[Value], Value]) -> Callable[[Value, Value], Value]:
    return lambda x, y: where(equal(x, 0) & ~isnan(y), 0, x * logarithm(y))


def _entr(x: Value) -> Value:
    return where(x < 0, -np.inf, where(equal(x, 0), 0, -x * log(x)))


_FORMULAS: dict[str, Callable[..., Value]] = {
    **{name: OPS[name] for name in ("erf", "erfc", "expit", "expm1", "log1p", "exp2", "cbrt")},
    "log_expit": lambda x: -softplus(-x),
    "ndtr": _ndtr,
    "logit": _logit,
    "xlogy": _times(log),
    "xlog1py": _times(log1p),
    "entr": _entr,
}
_ALONG_AXES: dict[str, Callable[..., Any]] = {
    "softmax": lambda x, axis=None: softmax(x, axis),
    "log_softmax": lambda x, axis=None: log_softmax(x, axis),
    "logsumexp": lambda a, axis=None, *, keepdims=False: logsumexp(a, axis, keepdims=keepdims),
}


def is_supported(function: Any) -> bool:
    name, module = getattr(function, "__name__", ""), sys.modules.get("scipy.special")
    return (name in _FORMULAS or name in _ALONG_AXES) and getattr(module, name, None) is function


def as_op(function: Any) -> Callable[..., Any]:
    """What stands for a supported function. Of a ufunc, SciPy's own loops decide the dtype."""
    name = function.__name__

    def rule(*operands: Any) -> Value:
        dtype = result_dtype(function.resolve_dtypes((*map(promotion_type, operands), None))[-1])
        return _FORMULAS[name](*[as_operand(x, dtype) for x in operands])

    return _ALONG_AXES.get(name) or Op(name, rule)
