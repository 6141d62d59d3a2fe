"""Matrix multiplication, in float32 or float64."""

from __future__ import annotations

from typing import Any, NamedTuple

from xruntime.graph.dtypes import FLOAT64, NDArray
from xruntime.graph.sizes import key, keys, product
from xruntime.graph.value import Value, ValueOf
from xruntime.primitives.step import Cost, Label, Site, StepValue
from xruntime.program.layout import AxisOrder, Layout, long_axes
from xruntime.program.records import LoopRecord, PostOps


class MatMulOptions(NamedTuple):
    epilogue: LoopRecord
    post_ops: PostOps | None
    weight_bytes: int  # of all the program's packed matrices, if b is one of them; else 0


class MatMul(StepValue):
    """(..., m, k) @ (..., k, n), with the same leading axes."""

    __slots__ = ()
    name = "matmul"
    takes_epilogue = True

    def __init__(self, a: Value, b: Value) -> None:
        super().__init__((*a.shape[:-1], b.shape[-1]), a.dtype, a, b)

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        return operands[0].astype(FLOAT64) @ operands[1].astype(FLOAT64)

    def operand_order(self, position: int) -> AxisOrder:
        return tuple(long_axes(self.operands[position].shape))

    def packed_operand(self, operands: list[Layout]) -> int | None:
        """`b`, if it is one constant matrix whatever the sizes."""
        b = operands[1]
        is_one = all(key(stride) == 0 or key(dim) == 1 for dim, stride in zip(b.shape[:-2], b.strides, strict=False))
        fixed = keys((b.offset, *b.shape[-2:], *b.strides[-2:]))
        is_fixed = all(isinstance(size, int) for size in fixed) and all(fixed[1:])
        return 1 if b.storage.weight is not None and is_one and is_fixed else None

    def lower(self, site: Site) -> None:
        (a, b), epilogue = site.operands, site.epilogue()
        *rows, n, k = shape = (*epilogue.shape, a.shape[-1])
        accesses = [site.access(at, (*at.strides, 0) if at else [0] * len(shape)) for at in epilogue.layouts]
        accesses.append(site.access(a, (*a.strides[:-1], 0, a.strides[-1])))
        if self.packed_operand(site.operands) is None:
            right, weight_bytes = site.access(b, (*b.strides[:-2], 0, b.strides[-1], b.strides[-2])), 0
        else:
            right, weight_bytes = site.packed(b, len(shape))
        options = MatMulOptions(epilogue.record, epilogue.post_ops, weight_bytes)
        label = Label("{0} x {1} @ {1} x {2}", (product(rows), k, n))
        site.emit("matmul", shape, [*accesses, right], options, Cost(shape, 0.015, 2), label)
