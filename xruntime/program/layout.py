"""Where values live in memory, and views as strides."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from xruntime._native import BufferKind
from xruntime.graph import sizes
from xruntime.graph.sizes import Dim, Shape, Size, key, keys
from xruntime.graph.value import Value
from xruntime.graph.weight import Weight

Region = tuple[tuple[Dim, Dim], ...]  # the start and step along each axis
AxisOrder = tuple[int, ...]  # the axes that are not known to be 1, from the outermost in memory to the innermost


@dataclass(eq=False, slots=True)
class Storage:
    """Memory that holds one value. A write in place gives a new storage at the same address."""

    kind: BufferKind
    nbytes: Dim = 0
    external: int = -1
    weight: Weight | None = None
    size: Dim = 0
    offset: Dim = 0  # in the arena
    value: Value | None = None
    reason: str = ""  # why the value is stored, and not computed where it is read
    shares: Storage | None = None  # the first storage at this address, if this is a later one
    dense: Shape = ()  # an external's strides if it is C-contiguous
    conditions: list[Dim] = field(default_factory=list)  # what must hold of its real strides

    @property
    def owner(self) -> Storage:
        return self.shares or self


@dataclass(eq=False, slots=True)
class Layout:
    """A strided view of a storage, in bytes."""

    storage: Storage
    shape: Shape
    strides: Shape
    offset: Dim = 0

    @property
    def is_fixed_weight(self) -> bool:
        """Whether it shows the same elements of a constant on every call, and at least one."""
        fixed = keys((self.offset, *self.shape, *self.strides))
        is_static = self.storage.weight is not None and all(isinstance(size, int) for size in fixed)
        return is_static and all(keys(self.shape)) and all(key(self.strides[axis]) for axis in long_axes(self.shape))

    def commit_to_adjacent(self, item: int) -> bool:
        """Whether its last axis has no gaps. A caller's array is taken to be dense, and is copied if it is not."""
        if key(self._if_dense(self.strides[-1])) != item:
            return False
        if key(self.strides[-1]) != item:
            self.storage.owner.conditions.append(sizes.equal(self.strides[-1], item))
        return True

    def same_as(self, other: Layout) -> bool:
        return keys((self.offset, *self.strides)) == keys((other.offset, *other.strides))

    def same_elements(self, other: Layout) -> bool:
        """Whether it is known to show the same memory at each position."""
        if self.storage.owner is not other.storage.owner or keys(self.shape) != keys(other.shape):
            return False
        return self.along(long_axes(self.shape)).same_as(other.along(long_axes(self.shape)))

    def is_apart_from(self, other: Layout, item: int) -> bool:
        """Whether one of two views of a buffer is known to end before the other begins."""
        first, second = self._span_if_dense(item), other._span_if_dense(item)
        if first is None or second is None:
            return False
        return sizes.less(second[0], first[1]) is False or sizes.less(first[0], second[1]) is False

    def _span_if_dense(self, item: int) -> tuple[Dim, Dim] | None:
        start, strides = self._if_dense(self.offset), [self._if_dense(stride) for stride in self.strides]
        if any(sizes.less(stride, 0) is not False for stride in strides):
            return None
        reach = sum(dim * stride - stride for dim, stride in zip(self.shape, strides, strict=True))
        return start, start + reach + item

    def along(self, axes: Sequence[int]) -> Layout:
        return Layout(
            self.storage, tuple([self.shape[i] for i in axes]), tuple([self.strides[i] for i in axes]), self.offset
        )

    def window(self, region: Region, shape: Shape) -> Layout:
        offset = sum((start * stride for (start, _), stride in zip(region, self.strides, strict=True)), self.offset)
        strides = tuple([step * stride for (_, step), stride in zip(region, self.strides, strict=True)])
        return Layout(self.storage, shape, strides, offset)

    def stretched(self, shape: Shape) -> Layout:
        strides = [0 if key(dim) == 1 else stride for dim, stride in zip(self.shape, self.strides, strict=True)]
        return Layout(self.storage, shape, tuple(strides), self.offset)

    def reshaped(self, shape: Shape, *, commit: bool = True, even: bool = False) -> Layout | None:
        """None if strides cannot express it. Unless `commit`, an external's strides are left unconstrained.

        With `even`, the caller knows that they can, even where the sizes do not show it: 4 * (n // 4) may be n.
        """
        strides: list[Dim] = [0] * len(shape)
        conditions = []
        for old, new in axis_groups(self.shape, shape):
            for outer, inner in itertools.pairwise(old):
                step = self.strides[inner] * self.shape[inner]
                if key(self.strides[outer]) != key(step):
                    if not even and key(self._if_dense(self.strides[outer])) != key(self._if_dense(step)):
                        return None
                    conditions.append(sizes.equal(self.strides[outer], step))
            stride = self.strides[old[-1]] if old else 0
            for axis in reversed(new):
                strides[axis] = stride
                if axis != new[0]:
                    stride = stride * shape[axis]
        if commit:
            self.storage.owner.conditions += conditions
        return Layout(self.storage, shape, tuple(strides), self.offset)

    def _if_dense(self, stride: Dim) -> Dim:
        """What a stride or an offset would be if the caller's array were C-contiguous."""
        if self.storage.kind is not BufferKind.external:
            return stride

        def substitute(part: Size, *args: Any) -> Dim:
            if part.op == "stride":
                return self.storage.owner.dense[args[1]]
            return sizes.resolve(part if keys(args) == keys(part.args) else sizes.rebuild(part, *args))

        return sizes.fold(stride, {}, substitute)


def dense_strides(shape: Shape, item: int) -> Shape:
    strides: list[Dim] = [item] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


def dense_layout(storage: Storage, shape: Shape, item: int, order: AxisOrder | None = None) -> Layout:
    """With no gaps, and by default in C order."""
    if order is None:
        return Layout(storage, shape, dense_strides(shape, item))
    strides = dict(zip(order, dense_strides(tuple([shape[axis] for axis in order]), item), strict=True))
    return Layout(storage, shape, tuple([strides.get(axis, 0) for axis in range(len(shape))]))


def long_axes(shape: Shape) -> list[int]:
    """The axes that are not known to be 1."""
    return [axis for axis, dim in enumerate(keys(shape)) if dim != 1]


def axis_groups(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """The finest runs of long axes that a reshape is known to turn into each other."""
    old_keys, new_keys = keys(old), keys(new)
    sources = [axis for axis, dim in enumerate(old_keys) if dim != 1]
    targets = [axis for axis, dim in enumerate(new_keys) if dim != 1]
    if [old_keys[axis] for axis in sources] == [new_keys[axis] for axis in targets]:
        return [([source], [target]) for source, target in zip(sources, targets, strict=True)]
    if min(len(sources), len(targets)) <= 1:
        return [(sources, targets)]
    before, after = [old[axis] for axis in sources], [new[axis] for axis in targets]
    heads = {key(sizes.product(after[:j])): j for j in range(len(after) - 1, 0, -1)}
    tails = {key(sizes.product(after[j:])): j for j in range(1, len(after))}
    groups, i0, j0 = [], 0, 0
    for i in range(1, len(before)):
        j = heads.get(key(sizes.product(before[:i]))) or tails.get(key(sizes.product(before[i:])))
        if j and j > j0:
            groups.append((sources[i0:i], targets[j0:j]))
            i0, j0 = i, j
    return [*groups, (sources[i0:], targets[j0:])]


def joins_axes(reshape: Value) -> bool:
    return any(len(old) > 1 for old, _ in axis_groups(reshape.operands[0].shape, reshape.shape))
