"""Decides which values are written to memory, and where. All others are computed where they are read."""

from __future__ import annotations

from collections.abc import Hashable

from xruntime.compiler.layout import Layout, Storage, dense_strides, joins_axes
from xruntime.graph.sizes import SizeTable, keys
from xruntime.graph.value import Constant, Input, SizeScalar, Value, in_order
from xruntime.primitives.maps import Iota, Map
from xruntime.primitives.movement import Assemble, Gather, Scatter
from xruntime.primitives.products import Attention
from xruntime.primitives.reductions import AlongRows, Reduce
from xruntime.primitives.views import Broadcast, Reshape, Transpose, View, base_of

GIVEN = (Input, Constant, SizeScalar)
FUSIBLE = (Map, Gather, Iota)
_CHEAP = frozenset(["add", "subtract", "multiply", "negative", "absolute", "square", "cast", "bitcast", "copy"])
_LONGEST_PATH = 12  # views pushed through one expression


def copy_of(value: Value) -> Value:
    copy = Map("copy", value.dtype, value)
    copy.origin = value.origin
    return copy


def fused_operands(value: Value) -> tuple[Value, ...]:
    """The operands that a loop computes on its way; a step finds all others in memory."""
    if isinstance(value, (Map, View, Reduce, AlongRows, Assemble)):
        return value.operands
    return value.operands[:1] if isinstance(value, Scatter) else ()


class Placement:
    def __init__(self, table: SizeTable, inputs: int, checks: list[Value], outputs: list[Value], fuse: bool) -> None:
        self._table = table
        self.externals: dict[int, Storage] = {}
        self._layouts: dict[int, Layout] = {}
        self.reasons: dict[int, str] = {}  # of each stored value that could have been fused
        self.roots = checks + [self._place_output(inputs + i, output) for i, output in enumerate(outputs)]
        self.order = in_order(self.roots)
        if any(isinstance(value, Reshape) and joins_axes(value) for value in self.order):
            self._allow_reshapes()
            self.order = in_order(self.roots)
        for value in self.order:
            if not fuse:
                self._store(value, "fuse=False")
            for operand in value.operands[len(fused_operands(value)) :]:
                self._store(base_of(operand), f"{value.origin.name if value.origin else 'a step'} reads it from memory")
        self._store_shared()

    def is_stored(self, value: Value) -> bool:
        return id(value) in self.reasons or not isinstance(value, (*FUSIBLE, View))

    def layout(self, value: Value, *, commit: bool = True) -> Layout | None:
        """Of a stored value, or of a view of one."""
        views = []
        while isinstance(value, View):
            views.append(value)
            value = value.operands[0]
        if id(value) not in self._layouts:
            self._layouts[id(value)] = self._allocate(value)
        layout: Layout | None = self._layouts[id(value)]
        for view in reversed(views):
            layout = layout and layout.viewed(view, commit=commit, even=commit)
        return layout

    def in_memory(self, value: Value) -> Layout:
        layout = self.layout(value)
        assert layout is not None
        return layout

    def levels(self) -> dict[int, int]:
        """For each computed value, how many passes over memory must end before its own can start."""
        in_step: dict[int, int] = {}  # the first level that can read a value element by element
        anyhow: dict[int, int] = {}
        levels = {}
        for value in self.order:
            name = id(value)
            aligned = in_step if isinstance(value, (Map, Reduce, AlongRows)) else anyhow
            level = max([aligned[id(operand)] for operand in value.operands], default=0)
            if isinstance(value, GIVEN):
                in_step[name] = anyhow[name] = 0
            elif self.is_stored(value):
                levels[name], anyhow[name] = level, level + 1
                in_step[name] = level if isinstance(value, FUSIBLE) else level + 1
            else:
                levels[name] = level
                in_step[name], anyhow[name] = level, max([anyhow[id(x)] for x in value.operands], default=0)
        return levels

    def _store(self, value: Value, reason: str) -> None:
        if isinstance(value, FUSIBLE):
            self.reasons.setdefault(id(value), reason)

    def _external(self, index: int, value: Value) -> Layout:
        storage = Storage("external", external=index, dense=dense_strides(value.shape, value.itemsize))
        self.externals[index] = storage
        return Layout(storage, value.shape, tuple([self._table.leaf("stride", index, i) for i in range(value.ndim)]))

    def _allocate(self, value: Value) -> Layout:
        if isinstance(value, Input):
            return self._external(value.index, value)
        if isinstance(value, SizeScalar):
            return Layout(Storage("size", size=value.dim), (), ())
        if isinstance(value, Constant):
            storage = Storage("constant", weight=value.weight)
        else:
            storage = Storage("arena", value.nbytes, value=value)
        order = list(range(value.ndim))
        if isinstance(value, Attention) and value.ndim > 2:
            order.insert(int(value.ndim > 3), order.pop(-2))  # tokens before heads, as the next product wants them
        shape = tuple([value.shape[axis] for axis in order])
        layout = Layout(storage, shape, dense_strides(shape, value.itemsize))
        return layout.along([order.index(axis) for axis in range(value.ndim)])

    def _place_output(self, index: int, output: Value) -> Value:
        """Has the step that makes an output write the caller's array, through the inverse of its views."""
        layout = self._external(index, output)
        value = output
        while isinstance(value, Reshape):
            value = value.operands[0]
        if value is not output:
            reshaped = layout.reshaped(value.shape, even=True)
            assert reshaped is not None
            layout = reshaped
        if isinstance(value, Transpose):
            source = value.operands[0]
            if not isinstance(source, (*FUSIBLE, *GIVEN, View)) and id(source) not in self._layouts:
                layout, value = layout.along([value.order.index(axis) for axis in range(value.ndim)]), source
        if isinstance(value, (*GIVEN, View)) or id(value) in self._layouts:
            value = copy_of(value)
        self._layouts[id(value)], layout.storage.value = layout, value
        self._store(value, "it is an output")
        return value

    def _allow_reshapes(self) -> None:
        """A reshape that joins axes needs them evenly spaced in every operand that it reaches."""
        even: set[int] = set()  # computed from such operands alone
        for value in self.order:
            source = value.operands[0] if value.operands else value
            if isinstance(value, Reshape) and joins_axes(value) and id(source) not in even:
                if isinstance(source, FUSIBLE):
                    self._store(source, "a reshape joins its axes")
                elif isinstance(base_of(value), FUSIBLE) or self.layout(value, commit=False) is None:
                    value.operands = (copy_of(source),)
                    self._store(value.operands[0], "a reshape joins axes that are not adjacent")
                    even.add(id(value.operands[0]))
            base = base_of(value)
            if isinstance(value, Iota) or id(value) in self.reasons:
                is_even = True
            elif isinstance(base, FUSIBLE) and id(base) not in self.reasons:
                is_even = isinstance(value, (Map, Reshape)) and all(id(x) in even for x in value.operands)
            else:
                layout = self.layout(value, commit=False)
                is_even = layout is not None and layout.reshaped((value.size,), commit=False) is not None
            if is_even:
                even.add(id(value))

    def _store_shared(self) -> None:
        """Stores what would otherwise be computed more than once, unless that is cheaper than a pass."""
        levels, cheap = self.levels(), self._cheap_values()
        # Who reads a value: the loop, the views on the way, how many they are, and whether one broadcasts.
        demands: dict[int, set[tuple[Hashable, int, int, bool]]] = {}
        paths: dict[tuple[int, int], int] = {}
        for value in reversed(self.order):
            wanted = demands.pop(id(value), set())
            if isinstance(value, View):
                stretches = isinstance(value, Broadcast)
                wanted = {
                    (loop, paths.setdefault((id(value), path), len(paths) + 1), length + 1, stretched or stretches)
                    for loop, path, length, stretched in wanted
                }
            elif isinstance(value, (Map, Gather)) and id(value) not in self.reasons:
                if any(stretched for *_, stretched in wanted):
                    self._store(value, "it is smaller than the op that reads it")
                elif len(wanted) > (4 if id(value) in cheap else 1) or any(w[2] > _LONGEST_PATH for w in wanted):
                    self._store(value, "several steps read it, or one step at several places")
            for position, operand in enumerate(fused_operands(value)):
                if self.is_stored(value):
                    alone = isinstance(value, (Assemble, Scatter))
                    wanted = {
                        ((levels[id(value)], (id(value), position) if alone else keys(operand.shape)), 0, 0, False)
                    }
                if not self.is_stored(operand):
                    demands.setdefault(id(operand), set()).update(wanted)

    def _cheap_values(self) -> set[int]:
        """At most two light ops on one operand of full size."""
        costs: dict[int, tuple[int, int]] = {}
        for value in self.order:
            if isinstance(value, (Broadcast, Iota)):
                costs[id(value)] = (0, 0)
            elif self.is_stored(value):
                costs[id(value)] = (0, 1)
            elif isinstance(value, View) or (isinstance(value, Map) and value.functor in _CHEAP):
                parts = [costs.get(id(operand), (9, 9)) for operand in dict.fromkeys(value.operands)]
                ops, loads = sum(p[0] for p in parts) + isinstance(value, Map), sum(p[1] for p in parts)
                if ops <= 2 and loads <= 1:
                    costs[id(value)] = (ops, loads)
        return set(costs)
