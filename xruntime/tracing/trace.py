"""The subgraph that a function is traced into."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from xruntime.errors import Error, GraphError, ShapeError, UnsupportedError
from xruntime.graph.dtypes import NDArray, as_dtype
from xruntime.graph.node import Node, Slot, map_leaves, user_line
from xruntime.graph.op import Op
from xruntime.graph.registry import OPS
from xruntime.graph.sizes import Dim, Size, key, keys
from xruntime.graph.subgraph import SWAPPED_ADVICE, Subgraph, Tensor
from xruntime.graph.value import Input, in_order, interpret, size_of
from xruntime.ops.arguments import as_dim, check_cast
from xruntime.ops.dispatch import Ufunc
from xruntime.tracing import indexing, places
from xruntime.tracing.arrays import Traced
from xruntime.tracing.held import held_view
from xruntime.tracing.integers import TracedSize
from xruntime.tracing.masks import Masked, apply_masked
from xruntime.tracing.numpy_calls import call_numpy, leaves_of
from xruntime.tracing.places import Link, Place
from xruntime.tracing.probes import Probes
from xruntime.tracing.variables import Variables

# Their results of rank 0 are arrays. Those of other ops are NumPy scalars.
_KEEP_RANK_0 = {"array", "asarray", "copy", "where", "broadcast_to", "zeros", "ones", "empty", "full"}
_KEEP_RANK_0 |= {"zeros_like", "ones_like", "empty_like", "full_like", "tensordot", "cov", "isin", "broadcast_arrays"}


class _Guards(list[tuple[Size, int]]):
    """Size guards, with the user's line that needed each."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def append(self, guard: tuple[Size, int]) -> None:
        size, expected = guard
        # A replay puts the expected value in the size's place, where a 1 would turn a mask into indices.
        super().append((size, bool(expected) if size.is_truth else expected))
        self.lines.append(user_line())


class Trace(Subgraph):
    """Gives ops NumPy's meaning for views and `out=`, and keeps the call that is being traced."""

    numpy: Callable[[], Any]  # gives the stand-in for the module

    def __init__(self) -> None:
        super().__init__()
        self.probes = Probes()
        self.sizes.guards = self.guards = _Guards()
        self.sizes.size_type = TracedSize
        self.examples: list[NDArray] = []  # each input's array in this call
        self.sources: list[Traced] = []  # each input, as the function sees it
        self.dynamic: set[Slot] = set()  # the tensors that depend on an input array's values
        self.refusal: Exception | None = None  # kept, since the function may catch it and go on
        self.closed = False
        self.needs_real_bools = False  # the code has an `is True` or `is False`, which no stand-in can answer
        self.catches_errors = False  # the code has an `except`, so a call that fails has to fail inside it
        self.converted: set[Place] = set()  # a conversion gives these back, but only in native byte order
        self.variables = Variables()
        self.writes: dict[int, Slot] = {}
        self._constants: dict[int, Traced] = {}

    def release(self) -> None:
        """Lets go of the call's arrays. The definition's sizes keep the rest alive."""
        self.examples, self.numpy = [], lambda: np

    def refuse(self, message: str, kind: type[Exception] = UnsupportedError) -> Exception:
        error = kind(f"{self.probes.line()}: {message}")
        self.refusal = self.refusal or error
        return error

    def add_node(self, node: Node) -> None:
        super().add_node(node)
        self.variables.note_callers()

    def take_input(self, source: Any, array: NDArray, register: int, name: str) -> Traced:
        """An array or a number that the probes find on every call."""
        index, number = len(self.inputs), type(source) in (int, float)
        slot = Slot("input", name, as_dtype(array.dtype), (None,) * array.ndim, True, number, where=self.probes.line())
        self.probes.add("input", register, index)
        self.examples.append(array)
        place = Place(self, self.add_input(slot, array.shape), frozenset([index]))
        traced = Traced(place, scalar=number or isinstance(source, np.generic))
        place.outside, traced.number, traced.register = True, number, register
        self.sources.append(traced)
        if not traced.scalar:
            self.dynamic.add(slot)
        return traced

    def take_frozen(self, array: NDArray, name: str) -> Traced:
        """An array that will never change."""
        if id(array) not in self._constants:  # the probes keep it alive, so its id stays its own
            place = Place(self, self.constant(held_view(array), name=name, copy=False), _layout_of(array))
            place.read_only = True
            self._constants[id(array)] = Traced(place)
        return self._constants[id(array)]

    def take_computed(self, array: NDArray) -> Traced:
        """An array that NumPy has just made, and that the function may write to."""
        place = Place(self, self.constant(array), _layout_of(array))
        place.read_only = not array.flags.writeable
        return Traced(place)

    def read_input(self, index: int) -> Any:
        array = self.examples[index]
        if self.inputs[index] in self.dynamic and (array.dtype.kind not in "iu" or array.ndim > 1):
            raise UnsupportedError(
                "a shape depends on an array's values; keep the shape, and choose with np.where or where="
            )
        return array

    def evaluate(self, slot: Slot) -> NDArray:
        """A static tensor's elements, under guards on the sizes and scalars that they came from."""
        order = in_order([self.values[slot]])
        for value in order:
            if isinstance(value, Input):
                int(value.element(0))
        array = interpret(order, order[-1:], self.examples.__getitem__, size_of)[0].view()
        array.flags.writeable = False
        return array

    def size_in(self, slot: Slot) -> Dim:
        """A static integer or bool scalar as a size."""
        try:
            return as_dim(self.values[slot])
        except UnsupportedError:
            return int(self.evaluate(slot))

    def decide(self, register: int, test: Callable[[Any], Any]) -> bool:
        """A test on a scalar argument. The guard is on the answer, so that the scalar stays data."""
        index = next(index for index, source in enumerate(self.sources) if source.register == register)
        source, array = self.sources[index], self.examples[index]
        answer = test(array.item() if source.number else array[()])
        self.probes.add("is", self.probes.add("call", register, test), answer)
        return bool(answer)

    def assume_contiguous(self, inputs: Iterable[int]) -> bool:
        for index in inputs:
            register = self.sources[index].register
            if register is None or not self.examples[index].flags.c_contiguous:
                return False
            self.probes.add(
                "is", self.probes.add("attr", self.probes.add("attr", register, "flags"), "c_contiguous"), True
            )
        return True

    def require_native_order(self, tensor: Tensor) -> None:
        """Every array counts, since one may have lent its dtype to another, as in `y.view(x.dtype)`."""
        if self._swapped:
            raise self.refuse(SWAPPED_ADVICE)
        for source in self.sources:
            self.assume_native_order(source)

    def assume_native_order(self, source: Traced) -> None:
        probes, register = self.probes, source.register
        if register is None or not any(probes.find("type", register, kind) for kind in (np.ndarray, np.memmap)):
            return  # numbers and DLPack tensors have no other order
        array = next(array for other, array in zip(self.sources, self.examples, strict=True) if other is source)
        if not array.dtype.isnative:
            raise self.refuse(SWAPPED_ADVICE)
        probes.add("is", probes.add("attr", probes.add("attr", register, "dtype"), "isnative"), True)

    def snapshot(self, leaf: Any) -> Any:
        """What an array holds now, as a tensor that later writes leave alone."""
        return leaf.place.read() if isinstance(leaf, Traced) else leaf

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return call_numpy(self, function, args, kwargs)

    def select(self, array: Traced, index: Any) -> Any:
        return indexing.select(array, index)

    def assign(self, array: Traced, index: Any, value: Any) -> None:
        indexing.assign(array, index, value)

    def apply(
        self, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any], out: Any = None, where: str | None = None
    ) -> Any:
        if self.closed:
            raise GraphError(f"{user_line()}: this array was kept from inside a compiled function; return it instead")
        leaves = leaves_of((args, kwargs))
        if any(isinstance(leaf, Masked) for leaf in leaves):
            return apply_masked(op, args, kwargs, leaves, out)
        if out is not None:
            return self._apply_into(out, op, args, kwargs)
        arguments = map_leaves(self._operand, (args, kwargs))
        result = self._add(op, *arguments)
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

    def _operand(self, leaf: Any) -> Any:
        if isinstance(leaf, Traced) and leaf.graph is not self:
            raise GraphError(f"{user_line()}: an array was kept from another call of a compiled function")
        return self.snapshot(leaf)

    def _add(self, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            return super().apply(op, args, kwargs)
        except UnsupportedError as error:
            self.refusal = self.refusal or error
            raise
        except (Error, ArithmeticError):
            # If the function catches this, what it does next is right for these sizes only.
            for leaf in leaves_of((args, kwargs)):
                for dim in leaf.shape if isinstance(leaf, Tensor) else [leaf] if isinstance(leaf, Size) else []:
                    int(dim)
            raise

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


def _layout_of(array: NDArray) -> places.Layout:
    return places.CONTIGUOUS if array.flags.c_contiguous else None
