"""Refuses at load the weights that do not fit their node, such as packed ones of the wrong length."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

from xruntime.errors import BoundsError, DTypeError, GraphError, ShapeError
from xruntime.graph.node import Node, Slot
from xruntime.graph.rules import run_rule
from xruntime.graph.value import Constant, Value
from xruntime.onnx.operators.stored_types import WIDEN
from xruntime.onnx.operators.table import OPERATORS, NodeRule

_parameters = functools.cache(lambda function: list(inspect.signature(function).parameters))


def check_weights(nodes: list[Node], title: str) -> None:
    """Writers come before readers in `nodes`."""
    weights: dict[Slot, Value] = {}

    def bind(leaf: Any) -> Any:
        return weights[leaf] if isinstance(leaf, Slot) else leaf

    for node in nodes:
        rule = node.rule
        if not isinstance(rule, NodeRule):
            continue
        operator = OPERATORS[rule.op_type]
        if rule.op_type != WIDEN and not operator.weight_check:
            continue
        weights |= {slot: Constant(slot.weight) for slot in node.inputs if slot.weight is not None}
        if not operator.weight_check:
            if weights.keys() >= set(node.inputs):
                (weights[node.outputs[0]],) = run_rule(node, bind, [])
            continue
        given = {name: parameter.default for name, parameter in operator.attributes.items()} | rule.attributes
        given |= dict(zip([parameter.name for parameter in operator.inputs], node.args, strict=False))
        arguments = {name: given.get(name) for name in _parameters(operator.weight_check)}
        slots = [leaf for leaf in arguments.values() if isinstance(leaf, Slot)]
        if weights.keys() >= set(slots):
            check = functools.partial(_call, operator.weight_check, arguments, bind)
            try:
                run_rule(dataclasses.replace(node, rule=check, args=(), inputs=slots, outputs=[]), bind, [])
            except (ShapeError, DTypeError, BoundsError) as error:
                raise GraphError(f"{title} has weights that do not fit: {error}") from None


def _call(check: Callable[..., Any], arguments: dict[str, Any], bind: Callable[[Any], Any]) -> list[Value]:
    check(**{name: bind(argument) for name, argument in arguments.items()})
    return []
