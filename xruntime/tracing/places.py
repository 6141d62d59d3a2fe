"""NumPy's memory, modelled on tensors that never change: what each array and each view of it holds now.

A write makes a new tensor for the array written to, and for each array that it is a view of. Other
views catch up when they are next read.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from xruntime.errors import ReadOnlyError
from xruntime.graph.node import map_leaves
from xruntime.graph.op import Op
from xruntime.graph.registry import OPS
from xruntime.graph.subgraph import Tensor
from xruntime.tracing.state import TraceState

# An array is C-contiguous if these inputs are. None: its layout is unknown.
Layout = frozenset[int] | None
CONTIGUOUS: Layout = frozenset()

_REORDERS = {"transpose", "permute_dims", "swapaxes", "moveaxis", "rollaxis", "matrix_transpose", "rot90"}
_REORDERS |= {"linalg.matrix_transpose", "flip", "fliplr", "flipud"}
_UNIT_AXES = {"squeeze", "expand_dims", "atleast_1d", "atleast_2d", "atleast_3d", "real"}
_UNIT_AXES |= {"asarray", "array", "diff"}
CONVERSIONS = {"asarray", "array", "ascontiguousarray"}
_COPY_IF_STRIDED = {"reshape", "ravel", "ascontiguousarray"}
_PARTS = {"split", "array_split", "hsplit", "vsplit", "dsplit", "unstack", "broadcast_arrays", "einsum"}
_READ_ONLY = {"broadcast_to", "diagonal", "linalg.diagonal", "diag", "sliding_window_view"}
_ALWAYS_CONTIGUOUS = {"zeros", "ones", "empty", "full", "eye", "identity", "tri", "ascontiguousarray", "ravel"}


@dataclass
class Link:
    """How a view is taken from its parent."""

    parent: Place
    op: Op
    source: Tensor  # the parent's tensor among the arguments
    arguments: tuple[tuple[Any, ...], dict[str, Any]]
    position: int | None  # among the op's results, if it has several
    certain: bool  # otherwise NumPy makes a view or a copy, depending on the parent's strides

    def take(self, whole: Any, function: Callable[..., Any] | None = None) -> Any:
        args, kwargs = map_leaves(lambda leaf: whole if leaf is self.source else leaf, self.arguments)
        result = (function or self.op)(*args, **kwargs)
        return result if self.position is None else result[self.position]

    def put(self, whole: Tensor, part: Tensor) -> Any:
        """`whole` with `part` in the place that the view shows."""
        name = self.op.name
        if name == "getitem":
            return OPS["setitem"](whole, self.arguments[0][1], part)
        if name == "view":
            return part.view(whole.dtype)
        if name in _UNIT_AXES or (name in _COPY_IF_STRIDED and _is_c_order(*self.arguments)):
            return part.reshape(whole.shape)
        if name in _REORDERS:
            model = self.take(np.empty((2,) * whole.ndim, bool), getattr(np, name.removeprefix("linalg.")))
            strides = np.array(model.strides)
            upright = OPS["flip"](part, tuple(np.flatnonzero(strides < 0).tolist()))
            return upright.transpose(np.argsort(-abs(strides)).tolist())
        places = self.take(OPS["arange"](whole.size).reshape(whole.shape))
        return OPS["setitem"](whole.ravel(), places, part).reshape(whole.shape)


class Place:
    """One array's contents."""

    def __init__(self, trace: TraceState, tensor: Tensor, layout: Layout, link: Link | None = None) -> None:
        self.trace, self.tensor, self.layout, self.link = trace, tensor, layout, link
        self.root: Place = link.parent.root if link else self
        self.read_only: bool = link is not None and (link.parent.read_only or link.op.name in _READ_ONLY)
        self.origin = tensor.slot
        self.outside = False  # the caller can see it
        # The uncertain views from here to the root, and for the root those that each write went through.
        self._doubts: frozenset[Place] = frozenset()
        if link:
            self._doubts = link.parent._doubts if link.certain else link.parent._doubts | {self}
        self.writes: list[frozenset[Place]] = []
        self._built = self._checked = len(self.root.writes)

    @property
    def is_behind(self) -> bool:
        """Whether it is a view that has not caught up with a write."""
        return self.link is not None and self._built != len(self.root.writes)

    def read(self) -> Tensor:
        writes = self.root.writes
        for doubts in writes[self._checked :]:
            for view in doubts ^ self._doubts:
                view._settle()
        self._checked = len(writes)
        return self._current()

    def write(self, tensor: Tensor) -> None:
        """Replaces the contents by a tensor of the same shape and dtype."""
        if self.read_only:
            raise self.trace.refuse("the destination is read-only; write into a copy", ReadOnlyError)
        if self.root.outside:
            for view in self._doubts:
                view._settle()
        self._store(tensor)
        self.root.writes.append(self._doubts)

    def _store(self, tensor: Tensor) -> None:
        place = self
        while True:
            place.tensor, place._built = tensor, len(self.root.writes) + 1
            if place.link is None:
                return
            tensor = self.trace.snapshot(place.link.put(place.link.parent._current(), tensor))
            place = place.link.parent

    def _current(self) -> Tensor:
        behind, place = [], self
        while place.link and place.is_behind:
            behind.append((place, place.link))
            place = place.link.parent
        for place, link in reversed(behind):
            place.tensor, place._built = self.trace.snapshot(link.take(link.parent.tensor)), len(self.root.writes)
        return self.tensor

    def _settle(self) -> None:
        """Makes sure that NumPy would have made a view here, now that it matters."""
        assert self.link is not None
        layout = self.link.parent.layout if _is_c_order(*self.link.arguments) else None
        if layout is None or not self.trace.assume_contiguous(layout):
            raise self.trace.refuse(
                f"whether the {self.link.op.name} at {self.tensor.slot.where} is a view or a copy depends on strides, "
                "and one side of it is read after the other was written; add .copy() before or after it"
            )


def _is_c_order(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return not any(isinstance(option, str) and option.upper() in ("F", "A") for option in (*args, *kwargs.values()))


def copies_if_strided(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether the operand's strides decide between a view and a copy."""
    has_order = any(isinstance(option, str) and option.upper() in ("C", "F") for option in (*args, *kwargs.values()))
    return name in _COPY_IF_STRIDED or (name in CONVERSIONS and has_order)


def index_items(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def is_basic(item: Any) -> bool:
    if isinstance(item, Tensor):
        return not item.ndim and item.dtype.kind in "iu"
    return not isinstance(item, (bool, list, tuple, range, np.ndarray, np.bool_))


def _keeps_contiguity(index: Any) -> bool:
    """Integers, then one plain slice, then whole axes."""
    items = [item for item in index_items(index) if item is not None]
    while items and not isinstance(items[0], slice) and items[0] is not ...:
        del items[0]
    return all(
        item is ... or (isinstance(item, slice) and item.step is None and (k == 0 or item.start is item.stop is None))
        for k, item in enumerate(items)
    )


def _sums_nothing(subscripts: str) -> bool:
    given, arrow, kept = subscripts.replace(" ", "").replace(".", "").partition("->")
    return set(given) == set(kept) if arrow else len(set(given)) == len(given)


def makes_view(name: str, args: tuple[Any, ...], kwargs: dict[str, Any], result: Tensor) -> bool:
    """Whether NumPy's result may share memory with an operand."""
    if name == "getitem":
        items = index_items(args[1])
        return all(map(is_basic, items)) and (result.ndim > 0 or any(item is ... for item in items))
    if kwargs.get("copy", name == "array") or not args or isinstance(args[0], (list, tuple)):
        return False
    if name == "diag":
        return bool(getattr(args[0], "ndim", 0) == 2)
    if name == "einsum":
        if isinstance(args[0], str):
            return len(args) == 2 and _sums_nothing(args[0])
        return len(args) < 4 and result.ndim >= len(set(args[1]) - {...})
    if name == "unstack":
        return result.ndim > 0
    if name == "diff":
        return bool((*args, kwargs.get("n", 1))[1] == 0)
    if name in CONVERSIONS:
        return bool(getattr(args[0], "dtype", None) is result.dtype)
    families = (_REORDERS, _UNIT_AXES, _COPY_IF_STRIDED, _PARTS, _READ_ONLY, {"view"})
    return any(name in family for family in families)


def view_of(link: Link, tensor: Tensor) -> Place:
    name, parent = link.op.name, link.parent
    if copies_if_strided(name, *link.arguments):
        link.certain = parent.layout == CONTIGUOUS or (name == "reshape" and parent.tensor.ndim < 2)
        link.certain &= _is_c_order(*link.arguments)
    kept = name in _UNIT_AXES or name in _COPY_IF_STRIDED
    kept = kept or (name == "getitem" and _keeps_contiguity(link.arguments[0][1]))
    layout = CONTIGUOUS if name in _ALWAYS_CONTIGUOUS else parent.layout if kept else None
    return Place(parent.trace, tensor, layout if _is_c_order(*link.arguments) else None, link)


def fresh_layout(name: str, rank: int, args: tuple[Any, ...], kwargs: dict[str, Any], operands: list[Place]) -> Layout:
    """The layout of a new array. NumPy's follows the operands'."""
    if rank < 2 or kwargs.get("order") == "C":
        return CONTIGUOUS
    if name in ("getitem", "einsum") or not _is_c_order(args, kwargs):
        return None
    layouts = [place.layout for place in operands if place.tensor.ndim > 1 and name not in _ALWAYS_CONTIGUOUS]
    return None if None in layouts else frozenset().union(*filter(None, layouts))
