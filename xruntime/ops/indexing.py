"""Reading and writing by index."""

from __future__ import annotations

from typing import Any

import numpy as np

from xruntime.errors import BoundsError, ShapeError, UnsupportedError
from xruntime.graph import sizes
from xruntime.graph.dtypes import BOOL, FLOATS, INT64, NARROW_FLOATS, TRAITS, DType
from xruntime.graph.op import op
from xruntime.graph.sizes import Dim, Shape, Size, assume, broadcast_shapes, product, require
from xruntime.graph.value import Constant, Value
from xruntime.ops import installed, ufuncs
from xruntime.ops.arguments import (
    as_choice,
    as_dim,
    as_operand,
    as_value,
    decided_now,
    only_default,
    result_type,
    widened,
)
from xruntime.ops.layout import moveaxis, with_rank, without_axes
from xruntime.ops.numeric import where
from xruntime.primitives.callback import may_call_numpy, true_positions
from xruntime.primitives.checks import refuse
from xruntime.primitives.maps import cast, constant
from xruntime.primitives.movement import Assemble, Gather, whole
from xruntime.primitives.scatter import Scatter
from xruntime.primitives.views import flat, stretch, strided_slice, with_shape

_FAR = 2**62  # beyond any axis, and safe to add a size to


def _bound(part: Any) -> Dim:
    """A slice's start, stop or step, clamped so that adding a size to it cannot overflow."""
    dim = as_dim(part)
    is_derived = isinstance(dim, Size) and dim.op != "element"  # an input's element may be any int64
    return dim if is_derived else sizes.maximum(-_FAR, sizes.minimum(dim, _FAR))


def _from_start(index: Dim, length: Dim) -> Dim:
    return sizes.select(index < 0, sizes.minimum(index, 0) + length, index)


def _near_axis(dim: Dim, length: Dim) -> Dim:
    """Clamps a start or step to about the axis's length. The slice is the same, and no byte offset overflows."""
    is_small = isinstance(dim, int) and abs(dim) < 2**16
    return dim if is_small else sizes.maximum(sizes.minimum(dim, length + 1), -length - 1)


def _slice_bounds(index: slice, length: Dim) -> tuple[Dim, Dim, Dim]:
    """The start, step and count of a slice.

    The lower end is clamped only from below and the upper only from above. So `x[1:]` and `x[:-1]` get the same
    expression as their count, and combining them needs no guard.
    """
    step = 1 if index.step is None else _bound(index.step)
    require(step != 0, "a slice's step cannot be zero")
    backward = decided_now(step < 0)

    def end(part: Any, at_far_side: Dim) -> Dim:
        outer = sizes.select(at_far_side, length - backward, 0 - backward)
        if part is None:
            return outer
        given = _from_start(_bound(part), length)
        return sizes.select(at_far_side, sizes.minimum(given, outer), sizes.maximum(given, outer))

    start, stop = end(index.start, backward), end(index.stop, backward == 0)
    span = sizes.select(backward, start - stop, stop - start)
    count = sizes.maximum((span - 1) // sizes.select(backward, -step, step) + 1, 0)
    return start if index.start is None else _near_axis(start, length), _near_axis(step, length), count


def position(index: Dim, length: Dim, axis: int) -> Dim:
    """An integer index, checked and counted from the start."""
    message = f"index {index} is out of bounds for axis {axis} of size {length}"
    require((index < length) & (index >= -length), message, BoundsError)
    return _from_start(index, length)


def _index_item(item: Any) -> Any:
    """None, an ellipsis, a slice, a size, or a tensor of int64 or bool."""
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    if type(item) is int or (isinstance(item, Size) and not item.is_truth):
        return item
    if isinstance(item, (list, tuple)) and not item:
        return constant([], INT64)
    value = None if isinstance(item, (str, float)) else as_value(item)
    if value is None or value.dtype in FLOATS:
        raise BoundsError("an index is an integer, a slice, `...`, None, or an array of integers or bools")
    if value.dtype is BOOL:
        return value
    return int(value.array) if isinstance(value, Constant) and not value.shape else cast(value, INT64)


def _is_mask(item: Any) -> bool:
    return isinstance(item, Value) and item.dtype is BOOL


def _axes_taken(item: Any) -> int:
    return 0 if item is None or item is Ellipsis else item.ndim if _is_mask(item) else 1


def _is_integer(item: Any) -> bool:
    return not item.ndim and item.dtype is not BOOL if isinstance(item, Value) else isinstance(item, (int, Size))


class _Selection:
    """A parsed index. Its slices and integers give a view of `x`, and its arrays then choose along axes of that."""

    def __init__(self, x: Value, index: Any, *, keeps_masks: bool = False) -> None:
        """A mask that is not kept becomes the arrays of its true positions."""
        self._keeps_masks = keeps_masks
        items = [_index_item(item) for item in (index if isinstance(index, tuple) else (index,))]
        ellipses = sum(item is Ellipsis for item in items)
        skipped = x.ndim - sum(map(_axes_taken, items))
        if ellipses > 1 or skipped < 0:
            problem = "an index can have only one `...`" if ellipses > 1 else f"too many indices for rank {x.ndim}"
            raise BoundsError(problem)
        self.x = x
        self.is_one_element = not skipped and all(map(_is_integer, items))
        self.region: list[tuple[Dim, Dim]] = []
        self.extent: list[Dim] = []
        self.shape: list[Dim] = []  # the extent, less the axes of integers, plus those of None
        self.arrays: dict[int, Value] = {}  # by their first axis in that shape
        self.axes: list[int] = []  # the axis of `x` that each array chooses along
        for item in items if ellipses else [*items, ...]:
            for part in [slice(None)] * skipped if item is Ellipsis else [item]:
                self._add(part)
        chosen = strided_slice(x, self.region, self.extent)
        self.view, self.covers_all = with_shape(chosen, self.shape), chosen is x
        # NumPy puts the arrays' axes where the arrays stand if they stand together, and else first.
        places = [place for place, item in enumerate(items) if isinstance(item, (int, Size, Value))]
        self.place = min(self.arrays) if self.arrays and places[-1] - places[0] < len(places) else 0
        self.has_mask = any(map(_is_mask, self.arrays.values()))

    def _add(self, item: Any) -> None:
        lengths = self.x.shape[len(self.region) :]
        if item is None:
            self.shape.append(1)
        elif isinstance(item, slice):
            self._keep(*_slice_bounds(item, lengths[0]))
        elif not isinstance(item, Value):
            self.region.append((position(item, lengths[0], len(self.region)), 1))
            self.extent.append(1)
        elif not _is_mask(item):
            self.arrays[len(self.shape)] = item
            self.axes.append(len(self.region))
            self._keep(0, 1, lengths[0])
        else:
            self._add_mask(item, lengths[: item.ndim])

    def _keep(self, start: Dim, step: Dim, count: Dim) -> None:
        self.region.append((start, step))
        self.extent.append(count)
        self.shape.append(count)

    def _add_mask(self, mask: Value, lengths: Shape) -> None:
        for axis, (have, want) in enumerate(zip(mask.shape, lengths, strict=True), len(self.region)):
            require(have == want, f"a mask of shape {mask.shape} does not fit axis {axis} of size {want}", BoundsError)
        arrays = [with_rank(mask, 1)]
        if isinstance(mask, Constant):
            arrays = [constant(a, INT64) for a in np.nonzero(np.atleast_1d(mask.array))]
        elif not self._keeps_masks:
            positions = true_positions(arrays[0])
            arrays = [positions[axis] for axis in range(arrays[0].ndim)]
        self.arrays.update(enumerate(arrays, len(self.shape)))
        self.axes += range(len(self.region), len(self.region) + len(arrays))
        if not lengths:
            self.shape.append(1)
        for length in lengths:
            self._keep(0, 1, length)

    def rows(self) -> tuple[Value, Value]:
        """The view with the chosen axes merged into its first, and the one index into that axis."""
        moved = moveaxis(self.view, list(self.arrays), range(len(self.arrays)))
        lengths, rest = moved.shape[: len(self.arrays)], moved.shape[len(self.arrays) :]
        if len(self.arrays) == 1:
            return moved, next(iter(self.arrays.values()))
        try:
            broadcast_shapes(*[array.shape for array in self.arrays.values()])
        except ShapeError as error:
            raise BoundsError(f"the index arrays' {error}") from None
        index, *others = map(_checked, self.arrays.values(), lengths, self.axes)
        for other, length in zip(others, lengths[1:], strict=True):
            index = index * length + other
        return with_shape(moved, (product(lengths), *rest)), index

    def written(self, view: Value) -> Value:
        """`x` with other values in the view."""
        piece = with_shape(view, self.extent)
        if self.covers_all:
            return piece
        return Assemble(self.x.shape, [(self.x, whole(self.x.shape)), (piece, tuple(self.region))])


def _checked(index: Value, length: Dim, axis: int) -> Value:
    """Indices that count from the start. One that is out of range raises."""
    if isinstance(index, Constant) and index.array.size:
        for extreme in (index.array.min(), index.array.max()):
            position(int(extreme), length, axis)
    else:
        refuse((index < -length) | (index >= length), BoundsError, f"an index is out of bounds for axis {axis}")
    return where(index < 0, index + length, index)


def _gather(rows: Value, index: Value, place: int, axis: int) -> Value:
    """Chooses along the first axis. The index's axes go to `place` among the others."""
    before, after = rows.shape[1 : place + 1], rows.shape[place + 1 :]
    shape = (*before, *index.shape, *after)
    table = with_shape(rows, (rows.shape[0], *before, *[1] * index.ndim, *after))
    index = with_shape(index, (*[1] * len(before), *index.shape, *[1] * len(after)))
    return Gather(stretch(table, (rows.shape[0], *shape)), stretch(index, shape), axis)


@op
def getitem(x: Any, index: Any) -> Value:
    selection = _Selection(as_value(x), index, keeps_masks=not may_call_numpy())
    if selection.has_mask:
        raise UnsupportedError(
            "the shape of x[mask] depends on the mask's values; write np.where(mask, x, fill), "
            "or give the mask to a reduction, as in x.sum(where=mask)"
        )
    return _gather(*selection.rows(), selection.place, selection.axes[0]) if selection.arrays else selection.view


def part(x: Value, axis: int, start: Any, stop: Any) -> Value:
    """`x[start:stop]` along an axis."""
    return getitem(x, (*[slice(None)] * axis, slice(start, stop)))


def assignable(value: Value, shape: Shape) -> Value:
    """Broadcasts as assignment does, which also drops leading axes of 1."""
    extra = range(value.ndim - len(shape))
    for axis in extra:
        require(value.shape[axis] == 1, f"shape {value.shape} does not broadcast to {shape}")
    return stretch(without_axes(value, extra), shape)


def _why_not_masked(selection: _Selection, value: Value) -> str | None:
    """Why a `where` cannot make this write."""
    if len(selection.arrays) > 1:
        return "a mask cannot be combined with another index array"
    (mask,) = selection.arrays.values()
    counted = selection.place - (selection.view.ndim - mask.ndim) - 1  # from the end, the axis of the true elements
    if -counted <= value.ndim and not assume(value.shape[counted] == 1, True):
        return "x[mask] = values needs one value for all the chosen elements"
    return None


def _masked(selection: _Selection, value: Value, combine: str) -> Value:
    if reason := _why_not_masked(selection, value):
        raise UnsupportedError(f"{reason}; write np.where(mask, values, x)")
    ((axis, mask),) = selection.arrays.items()
    view, place = selection.view, selection.place
    others = view.shape[:axis] + view.shape[axis + mask.ndim :]
    value = assignable(value, (*others[:place], 1, *others[place:]))
    value = with_shape(value, (*others[:axis], *[1] * mask.ndim, *others[axis:]))
    mask = with_shape(mask, (*mask.shape, *[1] * (len(others) - axis)))
    return where(mask, _combined(view, value, combine), view)


def _combined(old: Value, new: Value, combine: str) -> Value:
    return new if combine == "replace" else cast(getattr(ufuncs, combine)(old, new), old.dtype)


def _scattered(selection: _Selection, value: Value, combine: str) -> Value:
    base, index = selection.rows()
    rest, place = base.shape[1:], selection.place
    updates = assignable(value, (*rest[:place], *index.shape, *rest[place:]))
    updates = moveaxis(updates, range(place, place + index.ndim), range(index.ndim))
    updates = with_shape(updates, (index.size, *rest))
    if combine != "replace":
        base, updates = (cast(x, INT64) if x.dtype is BOOL else widened(x) for x in (base, updates))
    result = cast(Scatter(base, flat(index), updates, combine, selection.axes[0]), selection.x.dtype)
    axes = list(selection.arrays)
    return moveaxis(with_shape(result, (*[selection.shape[axis] for axis in axes], *rest)), range(len(axes)), axes)


def _updates(value: Any, dtype: DType, combine: str) -> Value:
    """`ufunc.at` casts each result, not the value. Where casting the value first could differ, the call is refused."""
    if combine == "replace":
        return as_operand(value, dtype)
    given = as_value(value)
    if dtype in NARROW_FLOATS and result_type(dtype.type(0), value if installed.AT_IS_WEAK else given) is not dtype:
        return cast(given, TRAITS[dtype].working)  # a value too large for the dtype may still give a result that fits
    updates = as_choice(value, dtype, not installed.AT_IS_WEAK)
    if dtype in FLOATS:
        return updates
    wraps_alike = combine in ("add", "multiply") and dtype is not BOOL and given.dtype not in FLOATS
    if not (wraps_alike or np.can_cast(given.dtype, dtype)):
        advice = f"{combine}.at needs values that {dtype} holds exactly; cast the values or the target first"
        refuse(ufuncs.not_equal(updates, given), UnsupportedError, advice)
    return updates


@op
def setitem(x: Any, index: Any, value: Any, *, combine: str = "replace") -> Value:
    only_default("combine", combine, "replace", "add", "multiply", "minimum", "maximum")
    x = as_value(x)
    needs_scalar = x.dtype is not BOOL and not (installed.ELEMENT_TAKES_AN_ARRAY and isinstance(value, Value))
    selection, value = _Selection(x, index, keeps_masks=True), _updates(value, x.dtype, combine)
    if selection.has_mask and may_call_numpy() and _why_not_masked(selection, value):
        selection = _Selection(x, index)
    if value.ndim and combine == "replace" and needs_scalar and selection.is_one_element:
        raise ShapeError(f"one element takes a scalar, not shape {value.shape}")
    if not selection.arrays:
        return selection.written(_combined(selection.view, assignable(value, selection.view.shape), combine))
    return selection.written((_masked if selection.has_mask else _scattered)(selection, value, combine))
