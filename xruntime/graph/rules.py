"""Running a node's rule, which turns the node into values, and saying which node an error came from."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from xruntime.errors import BoundsError, DTypeError, Error, ShapeError
from xruntime.graph.node import Node, Slot, map_leaves
from xruntime.graph.value import Value, ValueOf, check_rank, current_node, describe_value

# Where the running rule leaves the checks that it wants made on every call.
pending_checks: ContextVar[list[Value]] = ContextVar("pending_checks")


def run_rule(node: Node, bind: Callable[[Any], Any], checks: list[Value]) -> Any:
    """Runs a node's rule, with `bind` applied to each argument. An error's message then names the node."""
    outer, pending = current_node.set(node), pending_checks.set(checks)
    try:
        kwargs = map_leaves(bind, node.kwargs) if node.kwargs else node.kwargs
        result = node.rule(*map_leaves(bind, node.args), **kwargs)
        values = [result] if isinstance(result, Value) else result
        if node.outputs and len(values) != len(node.outputs):
            raise ShapeError(f"it gives {len(values)} results, not {len(node.outputs)}")
        for value in values:
            check_rank(len(value.shape))
        for slot, value in zip(node.outputs, values, strict=False):
            if slot.kind == "declared" and slot.dtype is not None and slot.dtype is not value.dtype:
                raise DTypeError(f"the result is {value.dtype}, but {slot} was declared {slot.dtype}")
    except (Error, ValueError, TypeError, IndexError, ArithmeticError) as error:
        raise _as_ours(error)(f"{describe_node(node, bind)}: {_problem(node, error)}") from None
    finally:
        current_node.reset(outer)
        pending_checks.reset(pending)
    return result


def rule_of(op: Callable[..., Any]) -> Callable[..., Any]:
    """The function within an op, which lacks the `out=` of the op's public signature. A function is its own."""
    return op if inspect.isroutine(op) else getattr(op, "__wrapped__", op)


def _problem(node: Node, error: Exception) -> str:
    """If the arguments did not fit the rule, the message says which would."""
    if type(error) is TypeError:
        parameters = inspect.signature(rule_of(node.rule)).parameters.values()
        signature = inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])
        try:
            signature.bind(*node.args, **node.kwargs)
        except TypeError as mismatch:
            return f"{mismatch}; write {node.name}{signature}"
    return str(error)


def describe_node(node: Node, bind: Callable[[Slot], Value], value_of: ValueOf | None = None) -> str:
    operands = ", ".join(f"{slot}: {describe_value(bind(slot), value_of)}" for slot in node.inputs)
    names = ", ".join(str(slot) for slot in node.outputs if slot.name is not None)
    return f"{node.name}({operands}){f' -> {names}' if names else ''} at {node.where}"


def _as_ours(error: Exception) -> type[Exception]:
    if isinstance(error, (Error, ArithmeticError)):
        return type(error)
    if isinstance(error, ValueError):
        return ShapeError
    return DTypeError if isinstance(error, TypeError) else BoundsError
