"""Orders steps, and joins those that can run block by block: a product with its epilogue, and a row's passes."""

from __future__ import annotations

from collections import Counter

from xruntime.compiler.fusion import Loop, Step, Term, copy_step
from xruntime.compiler.layout import Layout, Storage, dense_strides, long_axes
from xruntime.compiler.order import depth_first
from xruntime.compiler.placement import Placement
from xruntime.graph import sizes
from xruntime.graph.sizes import key, keys
from xruntime.primitives.products import MatMul
from xruntime.primitives.reductions import LONGEST_FUSED_ROW


def attach_epilogues(steps: list[Step], placement: Placement, fuse: bool) -> list[Step]:
    """Every product gets a loop that takes its result: the one that alone reads it, or else a copy."""
    products = {step.target.storage: step for step in steps if isinstance(step.value, MatMul) and step.target}
    if not products:
        return steps
    reads = Counter(storage for step in steps for storage in step.reads())
    for step in steps:
        loop = step.loop
        if not fuse or loop is None or step.value is not None or loop.row_axes:
            continue
        loads = [term for term in loop.terms if term.kind == "load" and term.layouts[0].storage in products]
        for term in sorted(loads, key=lambda term: -products[term.layouts[0].storage].level):
            storage = term.layouts[0].storage
            if storage.kind == "arena" and reads[storage] == 1 and _take_product(step, term, products[storage]):
                products.pop(storage).level = -1
                break
    for product in products.values():
        assert product.value is not None and product.target is not None
        product.loop = copy_step(product.value, product.target, 0, placement).loop
        assert product.loop is not None
        shape = product.value.shape
        product.loop.shape, product.loop.stores = shape, [(product.loop.terms[0], product.target)]
        product.loop.terms[0].kind, product.loop.terms[0].layouts, product.target = "product", (), None
    return [step for step in steps if step.level >= 0]


def _take_product(step: Step, term: Term, product: Step) -> bool:
    """Works if the loop reads the product in order, and its axes can stand for the product's."""
    assert step.loop is not None and product.value is not None
    (layout,), shape, (a, b) = term.layouts, step.loop.shape, product.operands
    whole = product.value.shape
    if term.detail or not shape or key(shape[-1]) != key(whole[-1]):
        return False
    if not layout.same_as(Layout(layout.storage, shape, dense_strides(shape, term.dtype.itemsize))):
        return False
    if keys(shape) == keys([whole[axis] for axis in long_axes(whole)]):
        axes = long_axes(whole)
        new_shape = whole
    elif not any(key(stride) and key(dim) != 1 for stride, dim in zip(b.strides[:-2], b.shape, strict=False)):
        regrouped = a.reshaped((*shape[:-1], 1, a.shape[-1]))
        if regrouped is None:
            return False
        axes, new_shape = [*range(len(shape) - 1), len(shape)], (*shape[:-1], 1, shape[-1])
        a, b = (
            regrouped,
            Layout(b.storage, (*shape[:-1], *b.shape[-2:]), (*[0] * (len(shape) - 1), *b.strides[-2:]), b.offset),
        )
    else:
        return False
    term.kind, term.layouts = "product", ()
    _spread_axes(step.loop, new_shape, axes)
    step.value, step.operands = product.value, [a, b]
    return True


def _spread_axes(loop: Loop, shape: sizes.Shape, axes: list[int]) -> None:
    """Puts the loop's axes at `axes` of a larger shape."""

    def spread(layout: Layout) -> Layout:
        strides = dict(zip(axes, layout.strides, strict=True))
        return Layout(layout.storage, shape, tuple([strides.get(axis, 0) for axis in range(len(shape))]), layout.offset)

    for term in loop.terms:
        term.layouts = tuple(map(spread, term.layouts))
    loop.shape, loop.stores = shape, [(term, spread(layout)) for term, layout in loop.stores]


def put_in_order(steps: list[Step], placement: Placement) -> list[Step]:
    """Depth first, the longest chain first, which keeps few buffers alive. Checks come before outputs."""
    last_writer = {storage: step for step in steps for storage in step.writes()}

    def needs(step: Step) -> list[Step]:
        writers = [last_writer[storage] for storage in step.reads() if storage in last_writer]
        return ([step.after] if step.after else []) + sorted(writers, key=lambda writer: -writer.level)

    return depth_first([last_writer[placement.in_memory(root).storage] for root in placement.roots], needs)


def fuse_rows(steps: list[Step]) -> list[Step]:
    """A reduction along rows takes in the loops that follow it, while they stay within a row."""
    if not any(step.loop and step.loop.row_axes for step in steps):
        return steps
    result: list[Step] = []
    group: _RowGroup | None = None
    for step in steps:
        if group and group.take(step):
            continue
        starts = _RowGroup.can_start(step)
        if group and (starts or step.after or any(storage in group.results for storage in step.reads())):
            result.append(group.step)
            group = None
        if starts:
            group = _RowGroup(step)
        else:
            result.append(step)
    result += [group.step] if group else []
    read = {storage for step in result for storage in step.reads()}
    for step in result:
        if step.loop and step.loop.needs_whole_rows:
            step.loop.stores = [
                (t, at) for t, at in step.loop.stores if at.storage in read or at.storage.kind != "arena"
            ]
    return result


class _RowGroup:
    def __init__(self, step: Step) -> None:
        assert step.loop is not None
        self.step, self.loop = step, step.loop
        self.lead = self.loop.row_axes[0]
        self.results = {layout.storage: (term, layout) for term, layout in self.loop.stores}

    @staticmethod
    def can_start(step: Step) -> bool:
        loop = step.loop
        if loop is None or not loop.row_axes or loop.row_axes != tuple(range(loop.row_axes[0], len(loop.shape))):
            return False
        return loop.row_axes[0] > 0 or len(loop.shape) == 1

    def take(self, step: Step) -> bool:
        loop, shape = step.loop, self.loop.shape
        if loop is None or step.value is not None or step.after is not None:
            return False
        if any(layout.storage.value is not term.value for term, layout in loop.stores):
            return False  # a piece of something larger
        per_row = keys(loop.shape) == keys(shape[: self.lead]) and not loop.row_axes
        if per_row and any(term.kind in ("gather", "iota") for term in loop.terms):
            return False
        if not per_row and (keys(loop.shape) != keys(shape) or loop.row_axes not in ((), self.loop.row_axes)):
            return False
        links = [term for term in loop.terms if any(layout.storage in self.results for layout in term.layouts)]
        if not (links or loop.row_axes) or not all(self._within_row(term, per_row) for term in links):
            return False
        if not self.loop.needs_whole_rows and not sizes.product(shape[self.lead :]) <= LONGEST_FUSED_ROW:
            return False
        if per_row:
            _spread_axes(loop, shape, list(range(self.lead)))
        for term in loop.terms:
            term.per_row |= per_row
        for term in links:
            source, _ = self.results[term.layouts[0].storage]
            term.kind = "same" if source.per_row == per_row else "spread"
            term.args, term.layouts = (source,), ()
        self.loop.terms += loop.terms
        self.loop.stores += loop.stores
        self.loop.needs_whole_rows |= bool(links) or loop.needs_whole_rows
        self.results.update({layout.storage: (term, layout) for term, layout in loop.stores})
        return True

    def _within_row(self, term: Term, per_row: bool) -> bool:
        if term.kind != "load":
            return False
        (read,) = term.layouts
        source, written = self.results[read.storage]
        return (source.per_row and read.same_as(written.along(range(self.lead)))) if per_row else read.same_as(written)


def lifetimes(steps: list[Step]) -> dict[Storage, tuple[int, int]]:
    """The first and the last step that touch each buffer of the arena."""
    spans: dict[Storage, tuple[int, int]] = {}
    for index, step in enumerate(steps):
        for storage in (*step.reads(), *step.writes()):
            if storage.kind == "arena":
                spans[storage] = (spans.get(storage, (index, index))[0], index)
    return spans
