"""Attention as one step, in float32 or float64. Operands have the same leading axes."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from xruntime import _native
from xruntime.graph.dtypes import FLOAT64, NDArray
from xruntime.graph.sizes import Dim, key, product
from xruntime.graph.value import Value, ValueOf
from xruntime.primitives.reductions import softmax_reference
from xruntime.primitives.step import Cost, Label, Site, StepValue
from xruntime.program.layout import AxisOrder, Layout, long_axes
from xruntime.program.records import KERNEL_DTYPE, Access, Register


class AttentionOptions(NamedTuple):
    dtype: _native.DType
    diagonal: Register | None
    nan_as_zero: bool
    divides: list[bool]  # for each factor
    kept: int | None  # this and the rest are positions among the accesses
    bias: int | None
    starts: int | None
    ends: int | None


class Factor(NamedTuple):
    """A scalar that multiplies or divides the scores."""

    value: Value
    divides: bool = False


class Masks(NamedTuple):
    """What changes or hides scores, in the order in which it does so."""

    kept: Value | None = None  # (..., m, n): where this is false, a score becomes 0
    bias: Value | None = None  # (..., m, n), which is added
    starts: Value | None = None  # (..., m, 1), int64: a query sees no key before this one
    ends: Value | None = None  # nor this one, nor any after it


class Attention(StepValue):
    """softmax(q @ k.mT * scale + bias) @ v, for q (..., m, d), k (..., n, d) and v (..., n, e).

    The scale is given as `factors`, since their product may be out of range. With a `diagonal`, query i sees the keys
    up to i + diagonal. Keys and values after the last that a head's queries see may hold anything. With
    `nan_as_zero`, a row whose softmax is NaN has weights of 0.
    """

    __slots__ = ("diagonal", "divides", "masks", "nan_as_zero")
    name = "attention"

    def __init__(
        self,
        q: Value,
        k: Value,
        v: Value,
        factors: Sequence[Factor],
        masks: Masks,
        diagonal: Dim | None = None,
        nan_as_zero: bool = False,
    ) -> None:
        given = {name: mask for name, mask in masks._asdict().items() if mask is not None}
        super().__init__((*q.shape[:-1], v.shape[-1]), q.dtype, q, k, v, *given.values(), *[x.value for x in factors])
        self.masks, self.divides = tuple(given), tuple([x.divides for x in factors])
        self.diagonal, self.nan_as_zero = diagonal, nan_as_zero

    def attributes(self) -> Hashable:
        return None if self.diagonal is None else key(self.diagonal), self.nan_as_zero, self.masks, self.divides

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        q, k, v = (x.astype(FLOAT64) for x in operands[:3])
        masks = dict(zip(self.masks, operands[3:], strict=False))
        scores = q @ k.mT
        for factor, divides in zip(operands[3 + len(masks) :], self.divides, strict=True):
            scores = scores / factor if divides else scores * factor
        scores = np.where(masks.get("kept", True), scores, 0) + masks.get("bias", 0)
        rows, columns = np.ogrid[: q.shape[-2], : k.shape[-2]]
        seen = columns < masks.get("ends", np.full_like(rows, k.shape[-2]))
        if self.diagonal is not None:
            seen = seen & (columns <= rows + value_of(self.diagonal))
        weights = softmax_reference(np.where(seen & (columns >= masks.get("starts", 0)), scores, -np.inf), -1)
        v = np.where(np.expand_dims(seen.any(-2), -1), v, 0)
        return (np.where(np.isnan(weights), 0, weights) if self.nan_as_zero else weights) @ v

    def sizes_used(self) -> Iterable[Dim]:
        return self.shape if self.diagonal is None else (*self.shape, self.diagonal)

    def result_order(self, index: int) -> AxisOrder:
        """Tokens before heads, as the projection that follows reads them."""
        order = list(range(self.ndim))
        if self.ndim > 2:
            order.insert(int(self.ndim > 3), order.pop(-2))
        return tuple([axis for axis in order if axis in long_axes(self.shape)])

    def operand_order(self, position: int) -> AxisOrder | None:
        """Only the masks are read along their rows whatever the sizes. The others may be packed or copied."""
        return tuple(long_axes(self.operands[position].shape)) if 0 <= position - 3 < len(self.masks) else None

    def lower(self, site: Site) -> None:
        q, k, v, *rest = site.operands
        shape = (*q.shape[:-1], k.shape[-2], q.shape[-1], v.shape[-1])
        queries, keys, key_width, value_width = range(4)

        def access(layout: Layout, *roles: int) -> Access:
            inner = dict(zip(roles, layout.strides[-2:], strict=True))
            return site.access(layout, (*layout.strides[:-2], *[inner.get(role, 0) for role in range(4)]))

        accesses = [access(q, queries, key_width), access(k, keys, key_width), access(v, keys, value_width)]
        accesses += [access(site.results[0], queries, value_width)]
        accesses += [access(mask, queries, keys) for mask in rest[: len(self.masks)]]
        accesses += [site.access(factor, (0,) * len(shape)) for factor in rest[len(self.masks) :]]
        diagonal = None if self.diagonal is None else site.register(self.diagonal)
        places = {name: 4 + self.masks.index(name) if name in self.masks else None for name in Masks._fields}
        options = AttentionOptions(KERNEL_DTYPE[self.dtype], diagonal, self.nan_as_zero, list(self.divides), **places)
        cost = Cost((*shape[:-2], shape[-2] + shape[-1]), 0.03, 2)
        label = Label("{} x {} queries x {} keys", (product(shape[:-4]), *shape[-4:-2]))
        site.emit("attention", shape, accesses, options, cost, label)
