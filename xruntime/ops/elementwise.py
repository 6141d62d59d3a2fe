"""NumPy's ufuncs."""

from __future__ import annotations

from typing import Any

import numpy as np

from xruntime.graph.dtypes import as_dtype
from xruntime.graph.op import Op, define
from xruntime.graph.value import Value
from xruntime.ops.arguments import as_operand, promotion_type
from xruntime.primitives.maps import elementwise


def ufunc(name: str, *aliases: str) -> Op:
    """An op with the dtype rule of NumPy's ufunc, and the native functor of the same name."""
    model = getattr(np, name)

    def rule(*operands: Any) -> Value:
        dtypes = model.resolve_dtypes((*map(promotion_type, operands), None))
        return elementwise(name, *[as_operand(x, as_dtype(d)) for x, d in zip(operands, dtypes, strict=False)])

    return define(name, rule, *aliases)


add = ufunc("add")
subtract = ufunc("subtract")
multiply = ufunc("multiply")
divide = ufunc("divide", "true_divide")
minimum = ufunc("minimum")
maximum = ufunc("maximum")
absolute = ufunc("absolute", "abs")
negative = ufunc("negative")
