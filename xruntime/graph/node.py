"""Nodes: an op with its arguments as the user wrote them, so that its rule can be run again for other shapes."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from xruntime.graph.dtypes import DType, as_dtype
from xruntime.graph.weight import Weight

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep

# The only ops whose results may be returned as Python objects. They give an ONNX classifier's labels.
STRING_LABELS, MAPS_OF_LABELS = "xruntime.Strings", "xruntime.ZipMap"


def user_line() -> str:
    """`file:line` of the innermost caller outside this package."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


@dataclass(eq=False, slots=True)
class Slot:
    """A tensor's declaration. It does not refer to its subgraph, so nodes can outlive that, and be pickled."""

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
        items = [function(item) if type(item) is Slot else map_leaves(function, item) for item in tree]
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
    is_traced: bool = False  # then its casts wrap as NumPy's do, and even indices that nothing needs are checked
    is_eager: bool = False  # its operands are plain arrays, and it is computed at once
    sized_by: tuple[Slot, ...] = ()  # the tensors that the sizes among its arguments come from
    bodies: tuple[Body, ...] = ()  # of a branch or a loop

    @property
    def reads(self) -> list[Slot]:
        return [*self.inputs, *self.sized_by] if self.sized_by else self.inputs


class Body:
    """Nodes that run only when the node around them says so. They may read any tensor from outside."""

    def __init__(self, params: list[Slot], nodes: list[Node], results: list[Slot]) -> None:
        self.params, self.nodes, self.results = params, nodes, results
        own = {*params, *[slot for node in nodes for slot in node.outputs]}
        read = dict.fromkeys([*[slot for node in nodes for slot in node.reads], *results])
        self.captured = [slot for slot in read if slot not in own and slot.weight is None]


def with_inner_nodes(nodes: Iterable[Node]) -> Iterator[Node]:
    """Each node after those of its bodies."""
    for node in nodes:
        for body in node.bodies:
            yield from with_inner_nodes(body.nodes)
        yield node
