"""`x[mask]` on its way back into `y[mask]`, which needs no shape that depends on the mask."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from xruntime.graph import registry
from xruntime.graph.array import Array
from xruntime.graph.node import map_leaves, user_line
from xruntime.graph.op import Op
from xruntime.graph.subgraph import Tensor
from xruntime.ops.dispatch import Ufunc

if TYPE_CHECKING:
    from xruntime.tracing.trace import Trace

_ELEMENTWISE = {"where", "clip", "astype", "round", "nan_to_num", "copy"}


def _in_place(name: str) -> Any:
    def update(self: Masked, other: Any) -> Masked:
        self.whole = registry.call(name, self, other).astype(self.dtype, casting="same_kind").whole
        return self

    return update


class Masked(Array):
    """The elements of `whole` where `mask` holds. Elementwise ops work on all of `whole`; any other use is refused."""

    __slots__ = ("dtype", "graph", "mask", "weak", "where", "whole")

    def __init__(self, trace: Trace, whole: Tensor, mask: Tensor, where: str | None = None) -> None:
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


def apply_masked(op: Op, args: tuple[Any, ...], kwargs: dict[str, Any], operands: list[Any], out: Any) -> Masked:
    """An elementwise op on elements that one mask chose, and on operands that lack the masked axes."""
    first = next(operand for operand in operands if isinstance(operand, Masked))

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
