"""Nodes: an op with its arguments as the user wrote them, so that its rule can be run again."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from xruntime.errors import BoundsError, DTypeError, Error, ShapeError
from xruntime.graph.dtypes import DType, as_dtype
from xruntime.graph.sizes import hint
from xruntime.graph.value import Value, ValueOf, check_rank, current_node
from xruntime.graph.weight import Weight

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep

# Where the running rule leaves the checks that it wants made on every call.
pending_checks: ContextVar[list[Value]] = ContextVar("pending_checks")


def user_line() -> str:
    """`file:line` of the innermost caller outside this package."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


@dataclass(eq=False, slots=True)
class Slot:
    """A tensor's declaration. Nodes refer to slots, which hold nothing of the subgraph."""

    kind: str  # "input", "constant", "declared" (waits for an `out=`) or "result"
    name: str | None = None
    dtype: DType | None = None
    shape: tuple[int | str | None, ...] = ()  # of an input
    pinned: bool = False  # an input's rank and integers may not change
    weak: bool = False
    weight: Weight | None = None
    where: str = ""
    made_by: str = ""
    labels: tuple[str, ...] = ()  # what an ONNX file calls an input's axes; unlike names in `shape`, they bind nothing

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        for name, value in state[1].items():
            # An unpickled dtype is a copy, and dtypes are compared with `is`.
            setattr(self, name, as_dtype(value) if name == "dtype" and value is not None else value)

    def __str__(self) -> str:
        if self.name is not None:
            return repr(self.name)
        if self.kind == "result":
            return f"the result of {self.made_by}"
        return "a constant" if self.kind == "constant" else f"the internal tensor from {self.where}"

    @property
    def labelled_shape(self) -> list[int | str | None]:
        """An input's declared shape, with the labels of its open axes."""
        labels = self.labels or ("",) * len(self.shape)
        return [(label or None) if size is None else size for size, label in zip(self.shape, labels, strict=True)]


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """A copy of nested lists, tuples, dicts and slices, with `function` applied to all else."""
    if isinstance(tree, (tuple, list)):
        items = [map_leaves(function, item) for item in tree]
        return items if isinstance(tree, list) else tuple(items)
    if isinstance(tree, dict):
        return {name: map_leaves(function, item) for name, item in tree.items()}
    if isinstance(tree, slice):
        return slice(function(tree.start), function(tree.stop), function(tree.step))
    return function(tree)


@dataclass(eq=False, slots=True)
class Node:
    name: str
    rule: Callable[..., Any]
    args: tuple[Any, ...]  # tensors are replaced by their slots
    kwargs: dict[str, Any]
    inputs: list[Slot]
    where: str
    outputs: list[Slot] = field(default_factory=list)

    def run(self, bind: Callable[[Any], Any], checks: list[Value]) -> Any:
        """Runs the rule on `bind` of each argument. Every error gets its context here."""
        node, pending = current_node.set(self), pending_checks.set(checks)
        try:
            kwargs = map_leaves(bind, self.kwargs) if self.kwargs else self.kwargs
            result = self.rule(*map_leaves(bind, self.args), **kwargs)
            values = [result] if isinstance(result, Value) else result
            if self.outputs and len(values) != len(self.outputs):
                raise ShapeError(f"it gives {len(values)} results, not {len(self.outputs)}")
            for value in values:
                check_rank(len(value.shape))
            for slot, value in zip(self.outputs, values, strict=False):
                if slot.kind == "declared" and slot.dtype is not None and slot.dtype is not value.dtype:
                    raise DTypeError(f"the result is {value.dtype}, but {slot} was declared {slot.dtype}")
        except (Error, ValueError, TypeError, IndexError, ArithmeticError) as error:
            raise _as_ours(error)(f"{self.describe(bind)}: {self._problem(error)}") from None
        finally:
            current_node.reset(node)
            pending_checks.reset(pending)
        return result

    def _problem(self, error: Exception) -> str:
        """If the arguments did not fit the rule, the message says which would."""
        if type(error) is TypeError:
            parameters = inspect.signature(self.rule).parameters.values()
            signature = inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])
            try:
                signature.bind(*self.args, **self.kwargs)
            except TypeError as mismatch:
                return f"{mismatch}; write {self.name}{signature}"
        return str(error)

    def describe(self, bind: Callable[[Slot], Value], value_of: ValueOf | None = None) -> str:
        operands = ", ".join(f"{slot}: {describe_value(bind(slot), value_of)}" for slot in self.inputs)
        names = ", ".join(str(slot) for slot in self.outputs if slot.name is not None)
        return f"{self.name}({operands}){f' -> {names}' if names else ''} at {self.where}"


def describe_value(value: Value, value_of: ValueOf | None = None) -> str:
    sizes = [(value_of or hint)(dim) for dim in value.shape]
    shown = ", ".join("?" if size is None else str(size) for size in sizes)
    return f"{value.dtype} ({shown}{',' * (len(sizes) == 1)})"


def _as_ours(error: Exception) -> type[Exception]:
    if isinstance(error, (Error, ArithmeticError)):
        return type(error)
    if isinstance(error, ValueError):
        return ShapeError
    return DTypeError if isinstance(error, TypeError) else BoundsError
