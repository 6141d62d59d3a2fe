"""Replaces the nodes that compute large weights by their results, so that a runtime does not keep both.

Each variant folds its own constants anyway (`compiler/folding.py`). But a runtime replays its nodes for every new
variant, and so would have to hold the original weights beside the folded ones for good.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Any

from xruntime.compiler.folding import SMALL, Evaluator
from xruntime.compiler.pipeline import simplify
from xruntime.compiler.rewriting import duplicate
from xruntime.errors import Error
from xruntime.graph.definition import Definition, Replay
from xruntime.graph.dtypes import FLOATS, DType
from xruntime.graph.node import Node, Slot, map_leaves
from xruntime.graph.rules import run_rule
from xruntime.graph.sizes import Size, keys
from xruntime.graph.value import Constant, Value, in_order, size_of
from xruntime.primitives.maps import constant, elementwise
from xruntime.primitives.quantization import Conversion
from xruntime.primitives.reductions import Reduce
from xruntime.primitives.views import View, stretch


def with_folded_weights(definition: Definition, evaluator: Evaluator) -> Definition:
    values, on_weights = _run_constant_nodes(definition)
    needed = {slot for node in definition.nodes if node not in on_weights for slot in node.inputs}
    needed.update(definition.outputs.values())
    replaced: dict[Node, Node] = {}
    for node in reversed(on_weights):
        results = [_stand_for(slot, values[slot], slot in needed, evaluator) for slot in node.outputs]
        if None in results:
            needed.update(node.inputs)
        else:
            inputs = [result for result in results if isinstance(result, Slot)]
            replaced[node] = dataclasses.replace(node, rule=_given, args=tuple(results), kwargs={}, inputs=inputs)
    if not replaced:
        return definition
    readings = {slot: reading for slot, reading in definition.readings.items() if slot.weight is None}
    return dataclasses.replace(definition, nodes=[replaced.get(x, x) for x in definition.nodes], readings=readings)


def _stand_for(slot: Slot, value: Value, is_needed: bool, evaluator: Evaluator) -> Slot | tuple[Any, DType] | None:
    """A constant with the result's elements; or just its shape and dtype, if nothing reads it; or None if neither."""
    if (is_needed and isinstance(value, View)) or _has_nan(value, evaluator):
        return None
    if not is_needed:
        return keys(value.shape), value.dtype
    folded = _folded(value, evaluator)
    return None if folded is None else Slot("constant", slot.name, value.dtype, weight=folded.weight)


def _given(*results: Value | tuple[Any, DType]) -> list[Value]:
    """The rule of a node that was folded."""
    return [x if isinstance(x, Value) else stretch(constant(0, x[1]), x[0]) for x in results]


def _run_constant_nodes(definition: Definition) -> tuple[dict[Slot, Value], dict[Node, None]]:
    """The values that depend on constants alone, and among their nodes those that start from a large one."""
    fixed: set[Slot] = set()
    large: set[Slot] = set()
    nodes = []
    for node in definition.nodes:
        if all(slot.weight or slot in fixed for slot in node.inputs) and not _takes_sizes(node):
            nodes.append(node)
            fixed.update(node.outputs)
            if any(slot in large or (slot.weight and math.prod(slot.weight.shape) > SMALL) for slot in node.inputs):
                large.update(node.outputs)
    if not large:
        return {}, {}
    replay = Replay(definition, None)
    ran = [node for node in nodes if _try_to_run(node, replay)]
    return dict(replay.values), dict.fromkeys(node for node in ran if large.issuperset(node.outputs))


def _try_to_run(node: Node, replay: Replay) -> bool:
    """A node that fails, checks its data or converts narrow weights is left for the calls, with those that read it."""
    checks: list[Value] = []
    if not all(slot.weight or slot in replay.values for slot in node.inputs):
        return False
    try:
        result = run_rule(node, replay.bind, checks)
    except (Error, ArithmeticError):
        return False
    results = [result] if isinstance(result, Value) else result
    if checks or any(isinstance(value, Conversion) for value in in_order(results)):
        return False
    replay.values.update(zip(node.outputs, results, strict=True))
    return True


def _takes_sizes(node: Node) -> bool:
    leaves: list[object] = []
    map_leaves(leaves.append, (node.args, node.kwargs))
    return any(isinstance(leaf, Size) for leaf in leaves)


def _folded(value: Value, evaluator: Evaluator) -> Constant | None:
    (result,) = simplify([duplicate(value)], evaluator, fuse=False)
    return result if isinstance(result, Constant) else None


def _has_nan(value: Value, evaluator: Evaluator) -> bool:
    """Such a node stays, so that `nan_check` can name it whenever it is turned on. So does one that fails."""
    if value.dtype not in FLOATS or isinstance(value, View) or not size_of(value.size):
        return False
    found = _folded(Reduce("max", elementwise("isnan", value), range(value.ndim)), evaluator)
    return found is None or bool(found.array.any())
