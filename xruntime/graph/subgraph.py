"""The builder: a subgraph and its tensors.

A `Tensor` is the user's handle on a `Slot`. Calling an op on tensors appends a `Node`, which refers to slots only.
The op's rule also runs at once, on symbolic sizes, so that the result has a shape and a dtype and mistakes raise at
the user's line. Those values are never compiled: `freeze` hands the nodes to a runtime, which replays them.

An input declared with integers alone may later change its rank. So the builder notes which shapes the user's code
has read, and a replay refuses a rank that would make them wrong.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from xruntime.errors import GraphError, ShapeError, UndeterminedError, UnsupportedError
from xruntime.graph import registry
from xruntime.graph.array import Array
from xruntime.graph.definition import Definition, TensorInfo, sort_nodes
from xruntime.graph.dtypes import BOOL, INT8, DType, NDArray, as_dtype, result_dtype
from xruntime.graph.node import Node, Slot, map_leaves, user_line
from xruntime.graph.op import Op, identity
from xruntime.graph.rules import run_rule
from xruntime.graph.scope import Scope, current_scope
from xruntime.graph.shapes import ShapeReading, WatchedShape
from xruntime.graph.sizes import LEAVES, Dim, Shape, Size, SizeTable, fold
from xruntime.graph.value import Constant, Input, Value, check_rank, describe_value
from xruntime.graph.weight import Weight, plain_array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from xruntime.api.methods import ArrayMethods
else:
    ArrayMethods = Array

DeclaredShape = Sequence[int | str | None]
SWAPPED_ADVICE = "an array is not in native byte order; convert it first, with x.astype(x.dtype.newbyteorder('='))"


class Tensor(ArrayMethods):
    """A tensor of a `Subgraph`. It has NumPy's operators, indexing and methods, but no elements until a run.

    Get one from `Subgraph.input` or from an op.
    """

    __slots__ = ("graph", "slot")

    def __init__(self, graph: Subgraph, slot: Slot) -> None:
        self.graph, self.slot = graph, slot

    @property
    def name(self) -> str | None:
        """The name that it was given, if any."""
        return self.slot.name

    @property
    def value(self) -> Value:
        value = self.graph.values.get(self.slot)
        if value is None:
            raise UndeterminedError(f"the shape and dtype of {self.slot} are not known until the subgraph runs")
        return value

    @property
    def shape(self) -> Shape:  # type: ignore[override]
        """The size of each axis. Sizes are symbolic, and ops take them wherever they take an integer."""
        return self.graph.watch(self.slot, self.value.shape)

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        """The NumPy dtype of the elements."""
        return self.value.dtype if self.slot.dtype is None else self.slot.dtype

    @property
    def weak(self) -> bool:  # type: ignore[override]
        return self.slot in self.graph.values and self.value.weak

    def __pow__(self, exponent: Any) -> Any:
        # ndarray's operator may call `square`, which gives bools another dtype than `power` does.
        if type(exponent) is int and exponent == 2:
            with contextlib.suppress(UndeterminedError):
                if self.dtype is BOOL and self.value.shape and (np.zeros(0, BOOL) ** 2).dtype == INT8:
                    return registry.call("square", self)
        return Array.__pow__(self, exponent)

    def __repr__(self) -> str:
        known = self.graph.values.get(self.slot)
        if self.slot.kind == "input":
            return f"<Tensor {self.slot}: {self.dtype} {self.slot.labelled_shape}>"
        return f"<Tensor {self.slot}{'' if known is None else f': {describe_value(known)}'}>"


class Subgraph:
    """A graph under construction. Declare inputs, call ops on them, mark outputs, and give it to a `Runtime`."""

    is_traced = False  # for its nodes

    def __init__(self) -> None:
        self.inputs: list[Slot] = []
        self.outputs: dict[str, Slot] = {}
        self.declared_outputs: dict[str, TensorInfo] = {}  # by a file
        self.nodes: list[Node] = []
        self.sizes = SizeTable(graph=self)
        self.values: dict[Slot, Value] = {}  # from running each rule once; missing where that needs a call
        self._names: dict[str, Slot] = {}
        self._declared: list[Slot] = []  # from `output` and `internal`, for an op's `out=` to fill
        self._writers: dict[Slot, Node] = {}
        self._sizes_in_use: dict[tuple[int], None] = {}
        self._fixed_ranks: set[int] = set()
        self._ranks_may_change = False
        self._readings: dict[Slot, ShapeReading] = {}
        self._copied: dict[tuple[Any, ...], Slot] = {}  # constants made of array operands, by address and layout
        self._swapped: set[Slot] = set()  # NumPy would hold these in the other byte order, and we do not
        self._sources: dict[int, Slot] = {}  # as in `Scope`
        self._closed: set[Slot] = set()  # of bodies that have been recorded
        self._open_bodies: list[list[Slot]] = []  # the parameters of those that are being recorded

    def input(
        self, name: str, shape: DeclaredShape, dtype: DTypeLike = np.float32, *, resizable: bool = True
    ) -> Tensor:
        """Declares an input.

        A shape of integers alone is only a starting shape: its sizes and its rank may change, unless
        `resizable=False`. In a shape such as `["batch", 384]`, only the named or None sizes may change, and
        sizes with the same name must agree.
        """
        declared = _declared_shape(shape)
        pinned = not resizable or not all(isinstance(size, int) for size in declared)
        slot = Slot("input", name, as_dtype(dtype), declared, pinned, where=user_line())
        if not np.dtype(dtype).isnative:
            self._swapped.add(slot)
        return self.add_named_input(name, slot)

    def add_named_input(self, name: str, slot: Slot) -> Tensor:
        self._claim(name, slot)
        return self.add_input(slot)

    def add_input(self, slot: Slot, example: Shape | None = None) -> Tensor:
        """Appends an input. A front end with a call at hand gives its shape as `example`."""
        index = len(self.inputs)
        shape: list[Dim] = [
            size
            if slot.pinned and isinstance(size, int)
            else self.sizes.leaf("dim", index, axis, None if example is None else int(example[axis]))
            for axis, size in enumerate(slot.shape)
        ]
        assert slot.dtype is not None
        self.inputs.append(slot)
        self._sources[index] = slot
        self._ranks_may_change |= not slot.pinned
        self.values[slot] = Input(index, tuple(shape), slot.dtype, self.sizes, self.read_input)
        self.values[slot].weak = slot.weak
        return Tensor(self, slot)

    def read_input(self, index: int) -> Any:
        """The array of an input whose values decide a shape. A trace has one; the builder has none."""
        return None

    def output(self, name: str, shape: DeclaredShape | None = None, dtype: DTypeLike | None = None) -> Tensor:
        """Declares an output, which one op must write through `out=`. The shape is only a hint."""
        self._check_name(name)
        return self.mark_output(self.internal(shape, dtype), name)

    def internal(self, shape: DeclaredShape | None = None, dtype: DTypeLike | None = None) -> Tensor:
        """Declares an intermediate tensor, which one op must write through `out=`. The shape is only a hint."""
        _declared_shape(() if shape is None else shape)
        dtype = None if dtype is None else result_dtype(dtype)
        self._declared.append(Slot("declared", dtype=dtype, where=user_line()))
        return Tensor(self, self._declared[-1])

    def constant(self, array: ArrayLike, *, name: str | None = None, copy: bool = True) -> Tensor:
        """A constant with the array's present value. With `copy=False` you promise never to change the array."""
        array = plain_array(array)
        weight = Weight(array, copy=copy)
        check_rank(len(weight.shape))
        slot = Slot("constant", name, weight.dtype, weight=weight)
        self.values[slot] = Constant(weight)
        if not array.dtype.isnative:
            self._swapped.add(slot)
        return Tensor(self, slot)

    def mark_output(self, tensor: Tensor, name: str | None = None) -> Tensor:
        """Makes any tensor an output. Returns the tensor by which `Runtime.setup` knows that output."""
        slot = self.own(tensor)
        if self._open_bodies:
            raise GraphError(
                f"a branch or a loop's body cannot mark an output; return {slot} instead (at {user_line()})"
            )
        is_external = slot.name is not None and self._names.get(slot.name) is slot
        if name is None:
            if is_external and slot.kind != "input":
                return tensor
            names = (f"output{k}" for k in range(len(self.outputs), len(self.outputs) + len(self._names) + 1))
            name = next(name for name in names if name not in self._names)
        self._check_name(name)
        if is_external:
            tensor = Subgraph.apply(self, identity, (tensor,), {})
        self._claim(name, tensor.slot)
        self.outputs[name] = tensor.slot
        return tensor

    def apply(
        self, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any], out: Any = None, where: str | None = None
    ) -> Any:
        """Adds a node. Its rule runs now too, if its operands are known, to catch mistakes early."""
        inputs: list[Slot] = []
        sized_by: dict[Slot, None] = {}

        def keep(leaf: Any) -> Any:
            if isinstance(leaf, Size):
                self._use_size(leaf)
                sized_by.update({} if self.is_traced else dict.fromkeys(self._sources_of(leaf)))
            elif isinstance(leaf, np.ndarray):
                leaf = self._as_constant(leaf)
            if not isinstance(leaf, Array):
                return leaf
            inputs.append(self.own(leaf))
            return inputs[-1]

        node = Node(op.name, op, map_leaves(keep, args), map_leaves(keep, kwargs), inputs, where or user_line())
        node.is_traced, node.sized_by = self.is_traced, tuple(sized_by)
        targets = [] if out is None else list(out) if isinstance(out, (tuple, list)) else [out]
        node.outputs = [self._target(target, op) for target in targets]
        if len(set(node.outputs)) < len(node.outputs):
            raise GraphError(f"{op.name} at {node.where} would write {node.outputs[0]} twice")
        result = self._try_rule(node)
        single = op.results is None
        if out is None:
            count = 1 if op.results is None else op.results(*args, **kwargs) if result is None else len(result)
            node.outputs = [Slot("result", where=node.where, made_by=op.name) for _ in range(count)]
        self.add_node(node)
        if op.may_keep_byte_order and not self._swapped.isdisjoint(inputs):
            self._swapped.update(node.outputs)
        if result is not None:
            self._keep_previews(node, [result] if single else result)
        if out is not None:
            return out
        tensors = [Tensor(self, slot) for slot in node.outputs]
        return tensors[0] if single else tuple(tensors) if isinstance(result, tuple) else tensors

    def add_node(self, node: Node) -> None:
        """Appends a node without running its rule."""
        self.nodes.append(node)
        self._writers.update(dict.fromkeys(node.outputs, node))

    def add_previewed(self, node: Node) -> list[Tensor]:
        """Appends a node that has its outputs, and returns them."""
        results = self._try_rule(node)
        self.add_node(node)
        if results is not None:
            self._keep_previews(node, results)
        return [Tensor(self, slot) for slot in node.outputs]

    @contextlib.contextmanager
    def body(self) -> Iterator[list[Node]]:
        """Takes the nodes that are added meanwhile. Their tensors cannot be used afterwards."""
        outer, self.nodes = self.nodes, []
        self._open_bodies.append([])
        try:
            yield self.nodes
        finally:
            self._closed.update(self._open_bodies.pop(), [slot for node in self.nodes for slot in node.outputs])
            self.nodes = outer

    def parameter(self, like: Tensor, *, is_row: bool = False) -> Tensor:
        """A tensor of the open body: a row of `like`, or a state that starts as `like` and keeps its rank."""
        slot, known = Slot("result", where=user_line(), made_by="a pass of a loop"), self.values.get(self.own(like))
        self._open_bodies[-1].append(slot)
        if known is not None:
            slot.pinned = not is_row
            self.values[slot] = self._unknown(slot, known, like.shape[1:] if is_row else [None] * known.ndim)
        return Tensor(self, slot)

    def watch(self, slot: Slot, shape: Shape) -> Shape:
        """A shape for the user's code. If that code reads it, a replay at another rank checks that it is the same."""
        if not self._ranks_may_change:
            return shape
        watched = WatchedShape(shape)
        watched.on_read = functools.partial(self._note_reading, slot, shape)
        return watched

    def require_native_order(self, tensor: Tensor) -> None:
        """Refuses to show a tensor's bytes where NumPy's would be in the other order."""
        if tensor.slot in self._swapped:
            raise UnsupportedError(f"view({tensor.slot}) at {user_line()}: {SWAPPED_ADVICE}")

    @property
    def has_unchecked_writes(self) -> bool:
        """Whether a node was defined before its operands were, so that its rule has not run."""
        return any(slot not in self.values for slot in self._declared)

    def freeze(self) -> Definition:
        """What the subgraph holds now, checked and in order. Later edits do not touch it."""
        for slot in self._declared:
            if slot not in self._writers:
                raise GraphError(f"{slot} is never written; give it to one op as out=")
        nodes = sort_nodes(self.nodes, self._writers) if self._declared else list(self.nodes)
        assumed = list(self.sizes.guards), set(self._fixed_ranks), dict(self._readings)
        sources, declared = dict(self._sources), dict(self.declared_outputs)
        return Definition(list(self.inputs), dict(self.outputs), nodes, *assumed, sources=sources, declared=declared)

    def _as_constant(self, array: NDArray) -> Tensor:
        """A constant for an array operand. The same unchanged array is copied only once."""
        place = array.ctypes.data, array.shape, array.strides, type(array)
        slot = self._copied.get(place)
        if slot is None or slot.weight is None or not slot.weight.holds(array):
            slot = self._copied[place] = self.constant(array).slot
        return Tensor(self, slot)

    def _try_rule(self, node: Node) -> Any:
        values = self.values
        if not all(slot in values for slot in node.inputs):
            return None
        token = current_scope.set(None if self.is_traced else Scope(self.sizes, values, self._sources))
        try:
            return run_rule(node, lambda leaf: values[leaf] if isinstance(leaf, Slot) else leaf, [])
        except UndeterminedError:
            return None
        finally:
            current_scope.reset(token)

    def _keep_previews(self, node: Node, results: Sequence[Value]) -> None:
        """A size that data decide gets a leaf of its own, which a replay can find: an axis of this result."""
        for slot, value in zip(node.outputs, results, strict=True):
            shape = [dim if self._can_find(dim) else None for dim in value.shape] if self.sizes.unknowns else ()
            self.values[slot] = self._unknown(slot, value, shape) if any(dim is None for dim in shape) else value

    def _unknown(self, slot: Slot, like: Value, shape: Sequence[Dim | None]) -> Value:
        value = Scope(self.sizes, {}, {}).unknown(shape, like.dtype, weak=like.weak)
        self._sources[value.index] = slot
        return value

    def _can_find(self, dim: Dim) -> bool:
        def is_found(size: Size, *args: Any) -> bool:
            if size.op not in LEAVES:
                return all(arg is not False for arg in args)
            source = self._sources.get(args[0])
            return args[0] >= 0 or (size.op == "dim" and source is not None and source not in self._closed)

        return not isinstance(dim, Size) or bool(fold(dim, {}, is_found))

    def _sources_of(self, size: Size) -> list[Slot]:
        found: list[Slot] = []
        fold(size, {}, lambda part, *args: found.append(self._sources[args[0]]) if part.op in LEAVES else None)
        return [self.own(Tensor(self, slot)) for slot in found]

    def _use_size(self, size: Size) -> None:
        """Notes that an op was given this size. The inputs that it comes from can then no longer change their rank."""
        if size.table is not self.sizes:
            raise GraphError("a size comes from a tensor of another subgraph")
        fold(size, self._sizes_in_use, lambda s, *args: self._fixed_ranks.add(args[0]) if s.op in LEAVES else None)

    def _note_reading(self, slot: Slot, shape: Shape) -> None:
        if slot not in self._readings:
            self._readings[slot] = ShapeReading(shape, user_line())

    def own(self, tensor: Any) -> Slot:
        if not isinstance(tensor, Tensor):
            raise GraphError(f"expected a tensor of this subgraph, not {type(tensor).__name__}")
        if tensor.graph is not self:
            raise GraphError(f"{tensor.slot} belongs to another subgraph (used at {user_line()})")
        if tensor.slot in self._closed:
            raise GraphError(f"{tensor.slot} exists only within a branch or a loop's body (used at {user_line()})")
        return tensor.slot

    def _target(self, tensor: Any, op: Op) -> Slot:
        slot = self.own(tensor)
        if writer := self._writers.get(slot):
            raise GraphError(
                f"{slot} is written twice: by {writer.name} at {writer.where} and by {op.name} at {user_line()}"
            )
        if self._open_bodies:
            raise GraphError(f"{op.name} at {user_line()} cannot take out= within a branch or a loop's body")
        if slot.kind != "declared":
            raise GraphError(f"{op.name} at {user_line()} cannot write {slot}: out= takes an output or an internal")
        return slot

    def _check_name(self, name: str) -> None:
        if not isinstance(name, str):
            raise GraphError(f"a tensor's name is a string, not {name!r}")
        if name in self._names:
            raise GraphError(f"the name {name!r} is already taken in this subgraph (at {user_line()})")

    def _claim(self, name: str, slot: Slot) -> None:
        self._check_name(name)
        self._names[name], slot.name = slot, name

    def __getstate__(self) -> dict[str, Any]:
        # Values nest too deep for pickle's recursion. They are only a preview, and a replay makes them again.
        return {**vars(self), "values": {}, "_copied": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.sizes.graph = self

    def __repr__(self) -> str:
        inputs = [slot.name for slot in self.inputs]
        return f"<Subgraph {inputs} -> {list(self.outputs)}, {len(self.nodes)} nodes>"


def _declared_shape(shape: DeclaredShape) -> tuple[int | str | None, ...]:
    try:
        if isinstance(shape, str):
            raise TypeError
        sizes = tuple(s if s is None or isinstance(s, str) else operator.index(s) for s in shape)
    except TypeError:
        raise ShapeError(f"a shape is a list of integers, names and None, not {shape!r}") from None
    check_rank(len(sizes))
    if any(isinstance(size, int) and not 0 <= size < 2**63 for size in sizes):
        raise ShapeError(f"shape {list(sizes)} has a size out of range; use a name or None for one that changes")
    return sizes
