"""Matrix multiplication."""

from __future__ import annotations

from typing import Any, NamedTuple

from xruntime._native import Encoding
from xruntime.graph.dtypes import FLOAT64, DType, NDArray
from xruntime.graph.sizes import Shape, key, product
from xruntime.graph.value import Value, ValueOf
from xruntime.primitives.step import Cost, Label, RestOfEpilogue, RowWindow, Site, StepValue
from xruntime.primitives.views import stretch
from xruntime.program.layout import AxisOrder, Layout, long_axes
from xruntime.program.records import KERNEL_DTYPE, LoopRecord, MatMulTypes, PostOps


class MatMulOptions(NamedTuple):
    types: MatMulTypes
    k_axes: int
    epilogue: LoopRecord
    post_ops: PostOps | None
    rest: RestOfEpilogue | None
    weight_bytes: int  # of all the program's packed matrices, if b is one of them; else 0
    twin: int | None  # the epilogue's operand that is a second product. Its access is that product's packed b
    twin_types: MatMulTypes | None


class Product(StepValue):
    """A step of the matmul driver. Its operands are a, b, and any zero points, which have the result's shape."""

    __slots__ = ()
    name = "matmul"
    takes_epilogue = True

    def __init__(self, dtype: DType, a: Value, b: Value, *zeros: Value) -> None:
        shape = (*a.shape[: b.ndim - 1], b.shape[-1])
        super().__init__(shape, dtype, a, b, *[stretch(zero, shape) for zero in zeros])

    @property
    def types(self) -> MatMulTypes:
        return types_of(self)

    def operand_order(self, position: int) -> AxisOrder:
        return tuple(long_axes(self.operands[position].shape))

    def packed_operand(self, operands: list[Layout]) -> int | None:
        """`b`, if it is one constant matrix whatever the sizes."""
        b = operands[1]
        return 1 if _is_one_matrix(b) and b.along([-2, -1]).is_fixed_weight else None

    def regrouped(self, operands: list[Layout], rows: Shape) -> list[Layout] | None:
        a, b, *zeros = operands
        by_rows = a.reshaped((*rows, 1, *a.shape[self.ndim - 1 :])) if _is_one_matrix(b) else None
        shared = Layout(b.storage, (*rows, *b.shape[-2:]), (*[0] * len(rows), *b.strides[-2:]), b.offset)
        regrouped = [by_rows, shared, *[zero.reshaped((*rows, 1, b.shape[-1])) for zero in zeros]]
        return None if None in regrouped else [layout for layout in regrouped if layout]

    def row_window(self, operands: list[Layout], is_first: bool) -> RowWindow | None:
        return None if self.packed_operand(operands) is None else RowWindow()

    def lower(self, site: Site) -> None:
        (a, b, *zeros), epilogue = site.operands, site.epilogue()
        *rows, n = epilogue.shape
        k_shape = a.shape[len(rows) :]
        shape, outer_k = (*rows, n, *k_shape), [0] * (len(k_shape) - 1)
        types, like_result = self.types, [*epilogue.layouts, *zeros]
        accesses = [site.access(at, (*at.strides, *outer_k, 0) if at else [0] * len(shape)) for at in like_result]
        accesses.append(site.access(a, (*a.strides[: len(rows)], 0, *a.strides[len(rows) :])))
        if self.packed_operand(site.operands) is None:
            # K is one axis in b, whose stride goes with the innermost of a's.
            b_access, weight_bytes = site.access(b, (*b.strides[:-2], 0, b.strides[-1], *outer_k, b.strides[-2])), 0
        else:
            b_access, types, weight_bytes = site.packed(b, types, len(shape))
        twin, twin_types = None, None
        if site.twin:
            assert isinstance(site.twin.value, Product)
            twin = [at and at.storage for at in like_result].index(site.twin.block)
            accesses[twin], twin_types, _ = site.packed(site.twin.b, site.twin.value.types, len(shape))
        post_ops, count = epilogue.post_ops_after(self.dtype), 2 if site.twin else 1
        options = MatMulOptions(
            types, len(k_shape), epilogue.record, post_ops, epilogue.rest, weight_bytes, twin, twin_types
        )
        label = Label("{0} x {1} @ {1} x {2}" + weights_label(types), (product(rows), product(k_shape), count * n))
        site.emit("matmul", shape, [*accesses, b_access], options, Cost(shape, 0.015 * count, 2 * count), label)


class MatMul(Product):
    """(..., m, k) @ (..., k, n) in float32 or float64, with the same leading axes.

    In `a`, K may be several axes, each with its own stride. They are summed over as if reshaped to one.
    """

    __slots__ = ()

    def __init__(self, a: Value, b: Value) -> None:
        super().__init__(a.dtype, a, b)

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        a, b = (x.astype(FLOAT64) for x in operands)
        return a.reshape(*a.shape[: b.ndim - 1], b.shape[-2]) @ b


def types_of(product: Value) -> MatMulTypes:
    a, b = product.operands[:2]
    return MatMulTypes(KERNEL_DTYPE[a.dtype], KERNEL_DTYPE[b.dtype], KERNEL_DTYPE[product.dtype])


def weights_label(types: MatMulTypes) -> str:
    """What `explain` adds for a b that is narrower than the sums."""
    if types.encoding is not Encoding.plain:
        return " in " + types.encoding.name.removeprefix("exact_").removesuffix("_with_zeros")
    return "" if types.b is types.sum else f" in {types.b.name}"


def _is_one_matrix(b: Layout) -> bool:
    return all(key(stride) == 0 or key(dim) == 1 for dim, stride in zip(b.shape[:-2], b.strides, strict=False))
