"""The passes that let products run on fewer bits. They come before folding, which would widen the weights for good.

They run for every backend, the reference too, so that all have the same integer sums.
"""

from __future__ import annotations

from xruntime.compiler.narrowing.integer_products import use_integer_products
from xruntime.compiler.narrowing.narrow_weights import keep_weights_narrow
from xruntime.compiler.narrowing.precision import lower_precision
from xruntime.compiler.rewriting import improve
from xruntime.graph.dtypes import FLOAT16
from xruntime.graph.value import Constant, Value, in_order
from xruntime.primitives.quantization import Conversion


def narrow(roots: list[Value], precision: str | None) -> list[Value]:
    """The result has no `Conversion` left."""
    if precision is not None:
        roots = lower_precision(roots, precision)
    if not any(map(_is_narrow, in_order(roots))):
        return roots
    roots = keep_weights_narrow(use_integer_products(roots))
    return improve(roots, {kind: kind.spelled_out for kind in Conversion.__subclasses__()})


def _is_narrow(value: Value) -> bool:
    return isinstance(value, Conversion) or (value.dtype is FLOAT16 and isinstance(value, Constant))
