"""The subgraph that a function is traced into."""

from __future__ import annotations

from typing import Any

import numpy as np

from xruntime.errors import ShapeError
from xruntime.graph.array import Array
from xruntime.graph.dtypes import NDArray, as_dtype
from xruntime.graph.node import Node, Slot, map_leaves, user_line
from xruntime.graph.op import Op
from xruntime.graph.registry import OPS
from xruntime.graph.sizes import Size, key, keys
from xruntime.graph.subgraph import Tensor
from xruntime.ops.arguments import check_cast
from xruntime.ops.dispatch import Ufunc
from xruntime.tracing import indexing, places
from xruntime.tracing.arrays import Traced
from xruntime.tracing.held import held_view
from xruntime.tracing.integers import TracedSize
from xruntime.tracing.kinds import is_singleton
from xruntime.tracing.masks import Masked, apply_masked
from xruntime.tracing.numpy_calls import call_numpy, leaves_of
from xruntime.tracing.places import Link, Place
from xruntime.tracing.proxies import capture_of
from xruntime.tracing.state import WRITE_COST, Limits, TraceState
from xruntime.tracing.variables import Variables

# Their results of rank 0 are arrays. Those of other ops are NumPy scalars.
_KEEP_RANK_0 = {"array", "asarray", "copy", "where", "broadcast_to", "zeros", "ones", "empty", "full"}
_KEEP_RANK_0 |= {"zeros_like", "ones_like", "empty_like", "full_like", "tensordot", "cov", "isin", "broadcast_arrays"}


_OPERANDS = (Array, Size, np.ndarray, np.generic, np.dtype, int, float, complex, str, range, type)


class Trace(TraceState):
    """Gives ops NumPy's meaning for views and `out=`."""

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self.sizes.size_type = TracedSize
        self.sources: list[Traced] = []  # each input, as the function sees it
        self.variables = Variables()
        self.writes: dict[int, Slot] = {}
        self._constants: dict[int, Traced] = {}

    def release(self) -> None:
        """Lets go of the call's arrays. The definition's sizes keep the rest alive."""
        self.examples, self.numpy, self.refusal = [], lambda: np, None

    def add_node(self, node: Node) -> None:
        super().add_node(node)
        self.variables.note_callers()
        self.spend(WRITE_COST if node.name == "setitem" else 1)

    def take_input(self, source: Any, array: NDArray, register: int, name: str) -> Traced:
        """An array or a number that the probes find on every call."""
        index, number = len(self.inputs), type(source) in (int, float)
        slot = Slot("input", name, as_dtype(array.dtype), (None,) * array.ndim, True, number, where=self.probes.line())
        self.probes.add("input", register, index)
        self.examples.append(array)
        self.registers.append(register)
        place = Place(self, self.add_input(slot, array.shape), frozenset([index]))
        traced = Traced(place, scalar=number or isinstance(source, np.generic))
        place.outside, traced.number, traced.register = True, number, register
        self.sources.append(traced)
        if not traced.scalar:
            self.dynamic.add(slot)
        return traced

    def take_constant(self, array: NDArray, name: str) -> Traced:
        """An array that will never change."""
        if id(array) not in self._constants:  # the probes keep it alive, so its id stays its own
            place = Place(self, self.constant(held_view(array), name=name, copy=False), places.CONTIGUOUS)
            place.read_only = True
            self._constants[id(array)] = Traced(place)
        return self._constants[id(array)]

    def snapshot(self, leaf: Any) -> Any:
        """What an array holds now, as a tensor that later writes leave alone."""
        return leaf.place.read() if isinstance(leaf, Traced) else leaf

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if function is np.fromfunction and args:  # its first argument is traced code, and no operand
            return call_numpy(self, function, args, kwargs)
        return call_numpy(self, function, *map_leaves(self._checked, (args, kwargs)))

    def select(self, array: Traced, index: Any) -> Any:
        return indexing.select(array, map_leaves(self._checked, index))

    def assign(self, array: Traced, index: Any, value: Any) -> None:
        indexing.assign(array, *map_leaves(self._checked, (index, value)))

    def apply(
        self, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any], out: Any = None, where: str | None = None
    ) -> Any:
        args, kwargs = map_leaves(self._checked, (args, kwargs))
        leaves = leaves_of((args, kwargs))
        if any(isinstance(leaf, Masked) for leaf in leaves):
            return apply_masked(op, args, kwargs, leaves, out)
        if out is not None:
            return self._apply_into(out, op, args, kwargs)
        arguments = map_leaves(self.snapshot, (args, kwargs))
        result = super().apply(op, *arguments)
        several = not isinstance(result, Tensor)
        tensors = list(result) if several else [result]
        if not self.dynamic.isdisjoint(self.nodes[-1].inputs):
            self.dynamic.update(tensor.slot for tensor in tensors)
        pairs = [pair for pair in zip(leaves, leaves_of(arguments), strict=True) if isinstance(pair[0], Traced)]
        arrays = []
        for position, tensor in enumerate(tensors):
            own = pairs[position:] if op.name == "broadcast_arrays" or op.name.startswith("atleast") else pairs
            arrays.append(self._array(op, arguments, own, tensor, position if several else None))
        return type(result)(arrays) if several else arrays[0]

    def are_same(self, first: Any, second: Any, depth: int = 6) -> bool:
        """Whether two arguments are plainly the same thing, or the same computation."""
        first, second = (x.slot if isinstance(x, Tensor) else x for x in (first, second))
        if first is second or type(first) is not type(second):
            return first is second
        if isinstance(first, Slot):
            a, b = self._writers.get(first), self._writers.get(second)
            if not (a and b and depth and a.rule is b.rule and len(a.outputs) == 1):
                return False
            return self.are_same((a.args, [*a.kwargs.items()]), (b.args, [*b.kwargs.items()]), depth - 1)
        if isinstance(first, slice):
            first, second = ((x.start, x.stop, x.step) for x in (first, second))
        if isinstance(first, (tuple, list)):
            return len(first) == len(second) and all(map(self.are_same, first, second, [depth] * len(first)))
        return key(first) == key(second) if isinstance(first, Size) else np.isscalar(first) and first == second

    def _checked(self, leaf: Any) -> Any:
        """NumPy would run the methods of any other kind of operand."""
        if issubclass(type(leaf), _OPERANDS) or is_singleton(leaf):
            return leaf
        if capture := capture_of(leaf):
            capture.refuse("an array op on")
        raise self.refuse(f"an array op on a {type(leaf).__name__} has to run as Python")

    def _array(self, op: Op, arguments: Any, operands: list[Any], tensor: Tensor, position: int | None) -> Traced:
        """An op's result, as a view of its first operand or as a new array."""
        args, kwargs = arguments
        parent: Any = operands[0][0] if operands else None
        if parent is not None and not parent.scalar and places.makes_view(op.name, args, kwargs, tensor):
            if op.name in places.CONVERSIONS and (*args, kwargs.get("dtype"))[1] is not None:
                self.converted.add(parent.place.root)
            is_conversion = op.name in places.CONVERSIONS and tensor.ndim == parent.ndim
            if is_conversion and not places.copies_if_strided(op.name, args, kwargs):
                return parent
            if op.name != "getitem" or args[0] is operands[0][1]:
                link = Link(parent.place, op, operands[0][1], arguments, position, certain=True)
                return Traced(places.view_of(link, tensor))
        layout = places.fresh_layout(op.name, tensor.ndim, args, kwargs, [traced.place for traced, _ in operands])
        keeps_array = op.name in _KEEP_RANK_0 or (op.name == "astype" and parent is not None and not parent.scalar)
        traced = Traced(Place(self, tensor, layout), scalar=not tensor.ndim and not keeps_array)
        traced.number = op.name in ("weaken", "allclose", "array_equal")
        return traced

    def _apply_into(self, out: Any, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        targets = list(out) if isinstance(out, (tuple, list)) else [out]
        if not all(isinstance(target, Traced) and not target.scalar for target in targets):
            raise self.refuse("out= or an operator such as += cannot write to this; assign the result to a name")
        if op.name in ("concatenate", "stack"):  # each piece goes straight to the target's dtype
            kwargs = {"dtype": targets[0].dtype, **kwargs}
        results = self.apply(op, args, kwargs)
        for target, result in zip(targets, results if op.results else [results], strict=True):
            broadcasts = isinstance(op, Ufunc) or op.name in ("clip", "where")
            if result.dtype is not target.dtype:
                if not broadcasts and op.name not in ("matmul", "concatenate", "stack"):
                    raise self.refuse(f"{op.name} gives {result.dtype}, but out= is {target.dtype}; pass dtype= too")
                check_cast(result.dtype, target.dtype, kwargs.get("casting", "same_kind"))
                result = OPS["astype"](result, target.dtype)
            if keys(result.shape) != keys(target.shape):
                if not broadcasts and result.shape != target.shape:
                    raise ShapeError(
                        f"{user_line()}: {op.name} gives shape {result.shape}, but out= has {target.shape}"
                    )
                result = OPS["broadcast_to"](result, target.shape)
            target.place.write(self.snapshot(result))
        return tuple(targets) if op.results else targets[0]
