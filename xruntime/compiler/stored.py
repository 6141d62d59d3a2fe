"""Decides which values are written to memory. All others are computed in the loop that reads them."""

from __future__ import annotations

from collections.abc import Hashable

from xruntime.compiler.buffers import Buffers
from xruntime.compiler.in_place import InPlace
from xruntime.compiler.rewriting import copy_of
from xruntime.compiler.steps import FUSIBLE, GIVEN
from xruntime.graph.dtypes import INT8, UINT8
from xruntime.graph.sizes import keys
from xruntime.graph.value import Value, in_order
from xruntime.primitives.maps import Iota, Map
from xruntime.primitives.movement import Assemble, Gather
from xruntime.primitives.reductions import AlongRows, Reduce
from xruntime.primitives.step import Result, StepValue
from xruntime.primitives.views import Reshape, View, base_of
from xruntime.program.layout import joins_axes

_CHEAP = frozenset(["add", "subtract", "multiply", "negative", "absolute", "square", "cast", "bitcast", "copy"])
_COMPUTED_IN_LOOPS = (*FUSIBLE, View)
_LONGEST_PATH = 12  # views pushed through one expression


class Stored:
    """`reasons` holds each fusible value that is stored all the same, and why. It may explain others too."""

    def __init__(self, order: list[Value], in_place: InPlace, reasons: dict[Value, str]) -> None:
        self.order, self.reasons, self._in_place = order, reasons, in_place
        self.apart: set[Value] = set()  # their readers stay out of their loops

    def __contains__(self, value: Value) -> bool:
        return value in self.reasons or not isinstance(value, _COMPUTED_IN_LOOPS)

    def add(self, value: Value, reason: str) -> None:
        if not isinstance(value, View):
            self.reasons.setdefault(value, reason)

    def levels(self) -> dict[Value, int]:
        """For each computed value, how many passes over memory must end before its own can start."""
        in_step: dict[Value, int] = {}  # the first level that can read a value element by element
        anyhow: dict[Value, int] = {}
        levels: dict[Value, int] = {}
        highest = -1
        for value in self.order:
            if isinstance(value, GIVEN):
                in_step[value] = anyhow[value] = 0
                continue
            aligned = in_step if isinstance(value, (Map, Reduce, AlongRows)) else anyhow
            level = max([0, *map(aligned.__getitem__, value.operands)])
            if isinstance(value, Result):
                in_step[value] = anyhow[value] = level
            elif value in self:
                if self._in_place.writes(value):  # it waits for every earlier value, and so for all readers
                    level = max(level, highest + 1)
                levels[value], anyhow[value], highest = level, level + 1, max(highest, level)
                in_step[value] = level if isinstance(value, FUSIBLE) and value not in self.apart else level + 1
            else:
                levels[value] = level
                in_step[value], anyhow[value] = level, max([0, *map(anyhow.__getitem__, value.operands)])
        return levels


def decide_stored(
    sequence: list[Value], order: list[Value], buffers: Buffers, must_store: dict[Value, str], fuse: bool
) -> Stored:
    """`order` is `in_order(sequence)`."""
    stored = Stored(order, buffers.in_place, must_store)
    if _allow_reshapes(stored, buffers) | _close_gaps(stored, buffers):
        stored.order = in_order(sequence)
    for value in stored.order:
        if not fuse and isinstance(value, FUSIBLE):
            stored.add(value, "fuse=False")
        if not isinstance(value, Result):
            for operand in value.operands[len(_fused_operands(value)) :]:
                stored.add(base_of(operand), f"{_name_of_reader(value)} reads it from memory")
    _store_narrowed_products(stored)
    _store_shared(stored)
    _leave_to_epilogues(stored)
    return stored


def _name_of_reader(value: Value) -> str:
    return value.name if isinstance(value, StepValue) else value.origin.name if value.origin else "a step"


def _fused_operands(value: Value) -> tuple[Value, ...]:
    """The operands that a loop computes on its way. A step finds all others in memory."""
    if isinstance(value, (Map, View, Reduce, AlongRows, Assemble)):
        return value.operands
    return value.operands[:1] if isinstance(value, StepValue) and value.updates_first_operand else ()


def _allow_reshapes(stored: Stored, buffers: Buffers) -> bool:
    """A reshape that joins axes needs them evenly spaced in every operand that it reaches. Returns if it copied."""
    joining = {value for value in stored.order if isinstance(value, Reshape) and joins_axes(value)}
    reached = {value.operands[0] for value in joining}
    for value in reversed(stored.order):
        if value in reached and base_of(value) not in stored:
            reached.update(value.operands)
    even: set[Value] = set()  # computed from such operands alone
    copied = False
    for value in stored.order:
        if value in joining and (source := value.operands[0]) not in even:
            is_in_memory = isinstance(source, FUSIBLE) or base_of(source) in stored
            if not is_in_memory or buffers.layout_if_strided(value) is None:
                value.operands, copied = (copy_of(source),), True
                stored.add(value.operands[0], "a reshape joins axes that are not adjacent")
                even.add(value.operands[0])
            elif isinstance(source, FUSIBLE):
                stored.add(source, "a reshape joins its axes")
        if value not in reached:
            continue
        if base_of(value) in stored:
            layout = buffers.layout_if_strided(value)
            is_even = layout is not None and layout.reshaped((value.size,), commit=False) is not None
        else:
            is_even = isinstance(value, (Map, Reshape, Iota)) and all(x in even for x in value.operands)
            is_even &= value not in buffers.axis_orders
        if is_even:
            even.add(value)
    return copied


def _close_gaps(stored: Stored, buffers: Buffers) -> bool:
    """Copies the operands whose last axis a step needs adjacent, where it is not. Returns if it copied."""
    copies: dict[Value, Value] = {}
    for value in stored.order:
        if not isinstance(value, StepValue):
            continue
        for position, operand in enumerate(value.operands):
            if value.needs_adjacent(position) and not buffers.layout(operand).commit_to_adjacent(operand.itemsize):
                copy = copies.setdefault(operand, copy_of(operand))
                stored.add(copy, f"{value.name} reads it with channels last")
                value.operands = (*value.operands[:position], copy, *value.operands[position + 1 :])
    return bool(copies)


def _store_shared(stored: Stored) -> None:
    """Stores what would otherwise be computed more than once, unless that is cheaper than a pass."""
    levels, cheap = stored.levels(), _cheap_values(stored)
    # Who reads a value: the loop, the views on the way, how many they are, and whether one repeats elements.
    demands: dict[Value, set[tuple[Hashable, int, int, bool]]] = {}
    paths: dict[tuple[int, int], int] = {}
    for value in reversed(stored.order):
        wanted = demands.pop(value, set())
        if isinstance(value, View):
            wanted = {
                (loop, paths.setdefault((id(value), path), len(paths) + 1), length + 1, repeated or value.repeats)
                for loop, path, length, repeated in wanted
            }
        elif isinstance(value, (Map, Gather, Iota)) and value not in stored:
            if any(repeated for *_, repeated in wanted):
                stored.add(value, "it is smaller than the op that reads it")
            elif isinstance(value, Iota):  # which reads nothing, so every reader may count for itself
                continue
            elif len(wanted) > (4 if value in cheap else 1) or any(w[2] > _LONGEST_PATH for w in wanted):
                stored.add(value, "several steps read it, or one step at several places")
        for position, operand in enumerate(_fused_operands(value)):
            if operand in stored:
                continue
            if value in stored:
                is_alone = isinstance(value, (Assemble, StepValue))
                wanted = {((levels[value], (id(value), position) if is_alone else keys(operand.shape)), 0, 0, False)}
            demands.setdefault(operand, set()).update(wanted)


def _store_narrowed_products(stored: Stored) -> None:
    """Where two products meet, one must wait in memory. If it has become bytes on the way, those are what waits."""
    product_of: dict[Value, Value] = {}
    bytes_of: dict[Value, Value] = {}
    for value in stored.order:
        if isinstance(value, StepValue) and value.takes_epilogue:
            product_of[value] = value
        elif isinstance(value, (Map, View)) and value not in stored:
            reached = [x for x in value.operands if x in product_of]
            narrowed = [x for x in reached if x in bytes_of]
            if narrowed and len({product_of[x] for x in reached}) > 1:
                stored.add(bytes_of[narrowed[0]], "its reader is the epilogue of another matmul")
                stored.apart.add(bytes_of[narrowed[0]])
                reached.remove(narrowed[0])
            if reached:
                product_of[value] = product_of[reached[0]]
                if isinstance(value, Map) and value.dtype in (INT8, UINT8):
                    bytes_of[value] = value
                elif reached[0] in bytes_of:
                    bytes_of[value] = bytes_of[reached[0]]


def _leave_to_epilogues(stored: Stored) -> None:
    """A product cannot take in a loop that reduces. So if its activation is stored anyway, the reduction waits."""
    from_product: set[Value] = set()  # with nothing stored on the way
    activations: dict[Value, set[Value]] = {}  # that a value is computed from, likewise
    for value in stored.order:
        if isinstance(value, StepValue) and value.takes_epilogue:
            from_product.add(value)
        elif isinstance(value, Reduce):
            stored.apart.update(activations.get(value.operands[0], ()))
        elif isinstance(value, (Map, View)):
            is_from_product = not from_product.isdisjoint(value.operands)
            if is_from_product and value in stored:
                activations[value] = {value}
            elif is_from_product:
                from_product.add(value)
            elif value not in stored and (found := [activations[x] for x in value.operands if x in activations]):
                activations[value] = set().union(*found)


def _cheap_values(stored: Stored) -> set[Value]:
    """At most two light ops on one operand of full size."""
    costs: dict[Value, tuple[int, int]] = {}
    for value in stored.order:
        if isinstance(value, Iota) or (isinstance(value, View) and value.repeats):
            costs[value] = (0, 0)
        elif value in stored:
            costs[value] = (0, 1)
        elif isinstance(value, View) or (isinstance(value, Map) and value.functor in _CHEAP):
            parts = [costs.get(operand, (9, 9)) for operand in dict.fromkeys(value.operands)]
            ops, loads = sum(p[0] for p in parts) + isinstance(value, Map), sum(p[1] for p in parts)
            if ops <= 2 and loads <= 1:
                costs[value] = (ops, loads)
    return set(costs)
