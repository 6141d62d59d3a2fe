"""Finds the runs of steps that may go band by band, so that a wide result between them stays in cache.

A group starts where a step widens its input, as the first layer of an inverted bottleneck or of a perceptron does,
and ends where a step narrows it again. Each call then decides from its sizes whether to use bands.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass

from xruntime._native import MOST_BAND_STEPS, BufferKind
from xruntime.compiler.steps import KernelStep, Step
from xruntime.graph.sizes import key, keys
from xruntime.primitives.step import RowWindow
from xruntime.program.layout import Layout, Storage, dense_layout

_MOST_WEIGHT_BYTES = 1 << 20  # every band reads all of them, so they have to stay in a core's own cache


@dataclass
class BandGroup:
    first_step: int
    steps: list[KernelStep]
    windows: list[RowWindow]  # by which each step but the first reads the one before

    @property
    def weight_bytes(self) -> int:
        return sum(map(_weight_bytes, self.steps))


def find_band_groups(steps: list[Step]) -> list[BandGroup]:
    """`steps` are in order."""
    if sum(isinstance(step, KernelStep) for step in steps) < 2:
        return []
    uses = Counter(storage.owner for step in steps for storage in (*step.reads(), *step.writes()))
    groups: list[BandGroup] = []
    group: BandGroup | None = None
    for number, step in enumerate(steps):
        if not (isinstance(step, KernelStep) and _may_join(step)):
            group = None
        elif group and (window := _link(group, step, uses)):
            groups += [] if group.windows else [group]
            group.steps.append(step)
            group.windows.append(window)
        elif _widening(step) > 0 and step.value.row_window(step.operands, True):
            group = BandGroup(number, [step], [])
        else:
            group = None
    return groups


def _may_join(step: KernelStep) -> bool:
    """A write in place could replace rows that a later band has yet to read."""
    has_own_axes = step.loop is not None and keys(step.loop.shape) == keys(step.value.shape)
    return has_own_axes and step.value.ndim >= 2 and not any(storage.shares for storage in step.writes())


def _widening(step: KernelStep) -> int:
    """How many more channels its result has than its input; -1 if that may change."""
    inputs, outputs = key(step.operands[0].shape[-1]), key(step.value.shape[-1])
    return outputs - inputs if isinstance(inputs, int) and isinstance(outputs, int) else -1


def _weight_bytes(step: KernelStep) -> int:
    weights = [layout.storage.weight for layout in [*step.operands[1:], *([step.twin.b] if step.twin else [])]]
    return sum(math.prod(weight.shape) * weight.dtype.itemsize for weight in weights if weight is not None)


def _link(group: BandGroup, reader: KernelStep, uses: Counter[Storage]) -> RowWindow | None:
    writer, read = group.steps[-1], reader.operands[0]
    if len(group.steps) == MOST_BAND_STEPS or _widening(writer) < 0 or reader.value.ndim != writer.value.ndim:
        return None
    if group.weight_bytes + _weight_bytes(reader) > _MOST_WEIGHT_BYTES:
        return None
    assert writer.loop is not None
    is_private = read.storage.kind is BufferKind.arena and uses[read.storage] == 2
    if not is_private or len(writer.loop.stores) != 1 or not _is_all_of(read, writer):
        return None
    return reader.value.row_window(reader.operands, False)


def _is_all_of(read: Layout, writer: KernelStep) -> bool:
    """Whether it shows all that the step stores, as the step stores it: with no gaps, and in C order."""
    assert writer.loop is not None
    ((term, stored),) = writer.loop.stores
    dense = dense_layout(read.storage, writer.value.shape, term.dtype.itemsize)
    return read.same_elements(dense) and stored.same_elements(dense)
