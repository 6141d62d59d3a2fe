"""A frozen subgraph, and its replay into values for the shapes of one call.

A `Definition` is the list of nodes as the user wrote them, and knows no shapes but the declared ones. A `Replay` runs
each node's rule again, on inputs whose sizes are symbolic and have one call's sizes as hints. The result is a graph of
primitives for the compiler, and the guards under which it is right. A call that fails them gets a replay of its own.

The code that built the subgraph had sizes too, in the subgraph's own table. `Scope.adopt` translates those.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from xruntime.errors import GraphError, ShapeError, UndeterminedError
from xruntime.graph import sizes
from xruntime.graph.dtypes import DType
from xruntime.graph.node import Node, Slot
from xruntime.graph.scope import Scope
from xruntime.graph.shapes import ShapeReading
from xruntime.graph.sizes import LEAVES, Dim, Size, SizeTable
from xruntime.graph.value import Input, check_rank


class TensorInfo(NamedTuple):
    """An input or an output. None stands for a dtype, a rank or a size that only a call tells."""

    name: str
    dtype: DType | None
    shape: tuple[int | str | None, ...] | None


@dataclass
class Definition:
    inputs: list[Slot]
    outputs: dict[str, Slot]
    nodes: list[Node]  # writers before readers
    guards: list[tuple[Size, int]]  # the values of sizes that the building code relied on
    fixed_ranks: set[int]  # inputs whose sizes were given to an op, and whose rank so cannot change
    readings: dict[Slot, ShapeReading]  # the shapes that the building code read, if any rank may change
    variables: dict[str, Slot] = field(default_factory=dict)  # the names of a traced function's variables
    writes: dict[int, Slot] = field(default_factory=dict)  # what some inputs are to hold after a call, by position
    state: dict[int, int] = field(default_factory=dict)  # for a stream: the input that each of some outputs becomes
    sources: dict[int, Slot] = field(default_factory=dict)  # as in `Scope`, beyond the inputs
    declared: dict[str, TensorInfo] = field(default_factory=dict)  # what a file says of its outputs; it binds nothing

    def all_sources(self) -> dict[int, Slot]:
        return dict(enumerate(self.inputs)) | self.sources


def with_outputs(definition: Definition, names: Sequence[str]) -> Definition:
    """The same graph with only these outputs, and the nodes that they need."""
    outputs = {name: definition.outputs[name] for name in names}
    needed, nodes = set(outputs.values()), []
    for node in reversed(definition.nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.reads)
            nodes.append(node)
    return replace(definition, outputs=outputs, nodes=nodes[::-1])


def sort_nodes(nodes: list[Node], writers: dict[Slot, Node]) -> list[Node]:
    """Writers before readers, and otherwise in the order of definition."""
    order: list[Node] = []
    finished: dict[Node, bool] = {}
    for root in nodes:
        if root in finished:
            continue
        finished[root] = False
        stack = [(root, iter(root.reads))]
        while stack:
            node, operands = stack[-1]
            slot = next(operands, None)
            if slot is None:
                finished[node] = True
                order.append(stack.pop()[0])
            elif (writer := writers.get(slot)) and writer not in finished:
                finished[writer] = False
                stack.append((writer, iter(writer.reads)))
            elif writer and not finished[writer]:
                path = [step for step, _ in stack]
                cycle = path[path.index(writer) :]
                steps = " <- ".join(f"{step.outputs[0]} ({step.name} at {step.where})" for step in cycle[:8])
                raise GraphError(f"the subgraph has a cycle: {steps} <- {'...' if len(cycle) > 8 else slot}")
    return order


class Replay(Scope):
    """The values of a definition for one call. They serve every call that meets the guards in `table`.

    `shapes` are the inputs' shapes, or None to check what holds whatever the shapes. `read` gives
    the array of an input whose values decide a shape.
    """

    def __init__(
        self,
        definition: Definition,
        shapes: Sequence[tuple[int, ...]] | None,
        read: Callable[[int], Any] = lambda index: None,
    ) -> None:
        super().__init__(SizeTable(lowering=shapes is not None), {}, definition.all_sources())
        self.definition = definition
        self.inputs: list[Input] = []
        self.given = definition.inputs  # by the caller
        self._named: dict[str, tuple[Slot, Dim]] = {}
        self._at_other_rank: set[int] = set()  # the inputs whose rank is not the declared one
        for index, slot in enumerate(definition.inputs):
            shape = self._input_shape(index, slot, None if shapes is None else shapes[index])
            assert slot.dtype is not None
            self.values[slot] = value = Input(index, shape, slot.dtype, self.table, read)
            value.weak = slot.weak
            self.inputs.append(value)
        self._check_readings(definition.inputs)

    def meets_guards(self) -> bool:
        """Whether this call is one that the definition was built for."""
        try:
            return all(sizes.equal(self.adopt(size), expected) for size, expected in self.definition.guards)
        except (ShapeError, ZeroDivisionError):
            return False

    def run(self, after_node: Callable[[Node], None] | None = None) -> None:
        for node in self.definition.nodes:
            try:
                self.run_node(node)
            except UndeterminedError:
                if self.table.lowering:
                    raise
                return
            if after_node:
                after_node(node)

    def run_node(self, node: Node) -> None:
        super().run_node(node)
        self._check_readings(node.outputs)

    def _check_readings(self, slots: list[Slot]) -> None:
        """The code that built the graph may have made `x.ndim - 1` into a plain int, which is wrong at another rank."""
        for slot in slots if self._at_other_rank else ():
            reading, shape = self.definition.readings.get(slot), self.values[slot].shape
            if reading and not (len(reading.shape) == len(shape) and all(map(self._still_is, reading.shape, shape))):
                raise self._rank_refusal(slot, f" and is now {shape}")

    def _rank_refusal(self, slot: Slot, now: str = "") -> ShapeError:
        changed = " and ".join(str(self.definition.inputs[index]) for index in sorted(self._at_other_rank))
        reading = self.definition.readings[slot]
        return ShapeError(
            f"the rank of input {changed} cannot change, since {reading.where} read the shape or rank of "
            f"{slot}, which had rank {len(reading.shape)}{now}; count axes from the end instead"
        )

    def _still_is(self, before: Dim, now: Dim) -> bool:
        """Whether a size that the building code read is the same in this replay."""

        def is_lost(size: Size, *args: Any) -> bool:
            return args[0] in self._at_other_rank if size.op in LEAVES else any(arg is True for arg in args)

        # A size of an input whose rank has changed cannot be compared. `fixed_ranks` refuses any use of it by an op.
        return sizes.fold(before, {}, is_lost) is True or bool(sizes.equal(self.adopt(before), now))

    def _input_shape(self, index: int, slot: Slot, actual: tuple[int, ...] | None) -> tuple[Dim, ...]:
        hints = (None,) * len(slot.shape) if actual is None else actual
        shape = tuple(self.table.leaf("dim", index, axis, size) for axis, size in enumerate(hints))
        check_rank(len(shape))
        found = f"input {slot} has shape {actual}, but was declared {slot.labelled_shape} at {slot.where}"
        if len(shape) != len(slot.shape):
            if slot.pinned:
                raise ShapeError(f"{found}: its rank must be {len(slot.shape)}")
            if index in self.definition.fixed_ranks:
                raise ShapeError(f"{found}, and its rank cannot change since an op was given its sizes")
            self._at_other_rank.add(index)
        if not slot.pinned:
            return shape
        for axis, (dim, declared) in enumerate(zip(shape, slot.shape, strict=True)):
            if isinstance(declared, int):
                sizes.require(dim == declared, f"{found}: axis {axis} must be {declared}")
            elif declared is not None:
                other, first = self._named.setdefault(declared, (slot, dim))
                fault = f"axis {axis} differs, as {declared!r} is {first} in input {other}"
                sizes.require(dim == first, f"{found}: {fault}")
        return tuple(d if isinstance(d, int) else sizes.resolve(s) for s, d in zip(shape, slot.shape, strict=True))
