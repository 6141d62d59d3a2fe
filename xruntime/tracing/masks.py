"""`x[mask]` on its way into a reduction or back into `y[mask]`. Neither needs a shape that depends on the mask."""

from __future__ import annotations

from typing import Any

import numpy as np

from xruntime.errors import DomainError
from xruntime.graph import registry
from xruntime.graph.array import Array
from xruntime.graph.dtypes import DType
from xruntime.graph.node import map_leaves, user_line
from xruntime.graph.op import Op
from xruntime.graph.subgraph import Tensor
from xruntime.graph.value import Value
from xruntime.ops import reductions
from xruntime.ops.dispatch import Ufunc
from xruntime.primitives.checks import refuse
from xruntime.tracing.state import TraceState

_ELEMENTWISE = {"where", "clip", "astype", "round", "nan_to_num", "copy"}
_REDUCTIONS = {"sum", "prod", "mean", "var", "std", "any", "all", "max", "min", "count_nonzero"}
_REDUCTIONS |= {"nansum", "nanprod", "nanmean", "nanvar", "nanstd"}


def _any_chosen(mask: Value) -> Value:
    refuse(~reductions.any(mask), DomainError, "the mask chooses nothing, and the reduction has no identity")
    return mask


_check_any_chosen = Op("check_mask", _any_chosen)


def _in_place(name: str) -> Any:
    def update(self: Masked, other: Any) -> Masked:
        self.whole = registry.call(name, self, other).astype(self.dtype, casting="same_kind").whole
        return self

    return update


class Masked(Array):
    """The elements of `whole` where `mask` holds. Elementwise ops work on all of `whole`."""

    __slots__ = ("dtype", "graph", "mask", "weak", "where", "whole")

    def __init__(self, trace: TraceState, whole: Tensor, mask: Tensor, where: str | None = None) -> None:
        self.graph, self.whole, self.mask = trace, whole, mask
        self.dtype, self.weak, self.where = whole.dtype, False, where or user_line()

    def spread_mask(self) -> Any:
        """The mask, with axes of size 1 for those of `whole` that it lacks."""
        return self.mask[(..., *[None] * (self.whole.ndim - self.mask.ndim))]

    def astype(self, dtype: Any, *args: Any, copy: bool = True, **kwargs: Any) -> Any:
        return self if not copy and self.dtype == dtype else registry.call("astype", self, dtype, *args, **kwargs)

    def refusal(self) -> Exception:
        return self.graph.refuse(
            f"the shape of x[mask] at {self.where} depends on the mask's values; write np.where(mask, x, fill), "
            "or give the mask to a reduction, as in x.sum(where=mask)"
        )

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise self.refusal()

    shape = property(_refuse)
    __bool__ = __float__ = __int__ = __index__ = __array__ = __setitem__ = item = tolist = _refuse
    __iadd__, __isub__, __imul__, __itruediv__ = map(_in_place, ("add", "subtract", "multiply", "divide"))
    __ifloordiv__, __imod__, __ipow__ = map(_in_place, ("floor_divide", "remainder", "power"))
    __iand__, __ior__, __ixor__ = map(_in_place, ("bitwise_and", "bitwise_or", "bitwise_xor"))
    __ilshift__, __irshift__ = map(_in_place, ("left_shift", "right_shift"))


def apply_masked(op: Op, args: tuple[Any, ...], kwargs: dict[str, Any], operands: list[Any], out: Any) -> Any:
    """A reduction, or an elementwise op on elements that one mask chose and on operands that lack the masked axes."""
    first = next(operand for operand in operands if isinstance(operand, Masked))
    if op.name in _REDUCTIONS and out is None and args and args[0] is first:
        return _reduced(op, *args, **kwargs)

    def fits(operand: Any) -> bool:
        if isinstance(operand, Masked):
            return operand.whole.ndim == first.whole.ndim and first.graph.are_same(operand.mask, first.mask)
        return not isinstance(operand, (Tensor, np.ndarray)) or operand.ndim <= first.whole.ndim - first.mask.ndim

    elementwise = (isinstance(op, Ufunc) and not op.results) or op.name in _ELEMENTWISE
    has_sequence = any(isinstance(operand, (list, tuple)) for operand in (*args, *kwargs.values()))
    if not elementwise or has_sequence or out is not None or not all(map(fits, operands)):
        raise first.refusal()
    if op.name == "power" and isinstance(exponent := args[-1], Masked) and exponent.dtype.kind == "i":
        # A negative exponent raises, but only where the mask holds.
        args = (*args[:-1], registry.call("where", exponent.spread_mask(), exponent.whole, 0))
    args, kwargs = map_leaves(lambda leaf: leaf.whole if isinstance(leaf, Masked) else leaf, (args, kwargs))
    return Masked(first.graph, first.graph.snapshot(op(*args, **kwargs)), first.mask, first.where)


def _reduced(op: Op, chosen: Masked, axis: Any = None, *rest: Any, **options: Any) -> Any:
    """A reduction over all axes, or over the first, which stands for those of the mask."""
    whole, mask = chosen.whole, chosen.spread_mask()
    rank = whole.ndim - chosen.mask.ndim + 1
    is_covered = axis is None or (type(axis) is int and axis in (0, -rank))
    if rest or not is_covered or options.keys() - {"dtype", "ddof"}:
        raise chosen.refusal()
    axes = None if axis is None else tuple(range(chosen.mask.ndim))
    if op.name == "count_nonzero":
        return op(whole.astype(bool) & mask, axes, **options)
    if op.name in ("max", "min"):
        _check_any_chosen(registry.call("broadcast_to", mask, whole.shape) if axis is None else mask)
        options["initial"] = _extremes(whole.dtype)[op.name == "min"]
    return op(whole, axes, where=mask, **options)


def _extremes(dtype: DType) -> tuple[Any, Any]:
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).min), dtype.type(np.iinfo(dtype).max)
    return (False, True) if dtype.kind == "b" else (-np.inf, np.inf)
