"""Where each stored value lives: in a caller's array, a weight or the arena, and with which strides."""

from __future__ import annotations

import dataclasses

from xruntime._native import BufferKind
from xruntime.compiler.in_place import InPlace
from xruntime.compiler.rewriting import Graph, copy_of
from xruntime.compiler.state import find_extensions
from xruntime.compiler.steps import FUSIBLE, GIVEN
from xruntime.graph.sizes import SizeTable
from xruntime.graph.value import Constant, Input, SizeScalar, Value
from xruntime.primitives.views import Reshape, Transpose, View, base_of, split_views, viewed_if_possible
from xruntime.program.layout import AxisOrder, Layout, Storage, dense_layout, dense_strides


class Buffers:
    """Gives a value its storage when it is first asked for. The arena's offsets are planned later."""

    def __init__(self, table: SizeTable, in_place: InPlace) -> None:
        self.in_place = in_place
        self.axis_orders: dict[Value, AxisOrder] = {}
        self.externals: dict[int, Storage] = {}
        self.extensions: dict[Value, int] = {}  # outputs whose first piece, that input, is there already
        self._table = table
        self._layouts: dict[Value, Layout] = {}

    def bind_outputs(self, graph: Graph) -> tuple[Graph, dict[Value, str]]:
        """Has the step that makes an output write the caller's array. Also returns the values to store for that."""
        outputs = [self._bind_output(index, output) for index, output in enumerate(graph.outputs, len(graph.inputs))]
        self.extensions = find_extensions(graph, outputs)
        return dataclasses.replace(graph, outputs=outputs), dict.fromkeys(outputs, "it is an output")

    def layout(self, value: Value) -> Layout:
        """Of a stored value, or of a view of one."""
        base, views = split_views(value)
        layout = self._layouts.get(base) or self._allocate(base)
        for view in views:
            layout = view.strided(layout)
        return layout

    def layout_if_strided(self, value: Value) -> Layout | None:
        """The same, or None if a reshape on the way would need a copy."""
        base, views = split_views(value)
        return viewed_if_possible(self.layout(base), views)

    def _allocate(self, value: Value) -> Layout:
        # A run of updates can be long, so its layouts are found from the oldest on, with no recursion.
        waiting = [value]
        while waiting:
            settled = waiting[-1].operands[: self.in_place.settled.get(waiting[-1], 0)]
            if missing := [base for base in map(base_of, settled) if base not in self._layouts]:
                waiting += missing
            elif (ready := waiting.pop()) not in self._layouts:
                self._layouts[ready] = self._next_version(ready, settled) if settled else self._new_buffer(ready)
        return self._layouts[value]

    def _next_version(self, update: Value, settled: tuple[Value, ...]) -> Layout:
        before = self.layout(settled[0])
        if self.in_place.writes(update):
            storage = Storage(before.storage.kind, value=update, shares=before.storage.owner)
        else:
            storage = self.layout(settled[-1]).storage
        return dataclasses.replace(before, storage=storage)

    def _new_buffer(self, value: Value) -> Layout:
        if isinstance(value, Input):
            return self._external(value.index, value)
        if isinstance(value, SizeScalar):
            return Layout(Storage(BufferKind.size, size=value.dim), (), ())
        if isinstance(value, Constant):
            return dense_layout(Storage(BufferKind.weight, weight=value.weight), value.shape, value.itemsize)
        storage = Storage(BufferKind.arena, value.nbytes, value=value)
        return dense_layout(storage, value.shape, value.itemsize, self.axis_orders.get(value))

    def _external(self, index: int, value: Value) -> Layout:
        storage = Storage(BufferKind.external, external=index, dense=dense_strides(value.shape, value.itemsize))
        self.externals[index] = storage
        return Layout(storage, value.shape, tuple([self._table.leaf("stride", index, i) for i in range(value.ndim)]))

    def _bind_output(self, index: int, output: Value) -> Value:
        """The value under the output's views is written through their inverse, where they have one."""
        layout = self._external(index, output)
        value = output
        while isinstance(value, Reshape):
            value = value.operands[0]
        if value is not output:
            reshaped = layout.reshaped(value.shape, even=True)
            assert reshaped is not None
            layout = reshaped
        if (
            isinstance(value, Transpose)
            and not isinstance(value.operands[0], FUSIBLE)
            and self._is_free(value.operands[0])
        ):
            layout, value = layout.along([value.order.index(axis) for axis in range(value.ndim)]), value.operands[0]
        owner = self.in_place.first_versions.get(value)
        if owner is None or owner in self._layouts or value is not output:
            owner = value = value if self._is_free(value) else copy_of(value)
        self._layouts[owner], layout.storage.value = layout, owner
        return value

    def _is_free(self, value: Value) -> bool:
        """Whether a step of its own writes it, to wherever it is told."""
        is_version = value in self.in_place.settled or value in self.in_place.overwritten_by
        return not (isinstance(value, (*GIVEN, View)) or value in self._layouts or is_version)
