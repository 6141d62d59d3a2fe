"""The table of ONNX operators.

An operator is a function on values. Its positional parameters are the node's inputs, and its
keyword-only ones the attributes, by ONNX's names. It may also ask for `opset`, and for `outputs`,
the number of the node's outputs.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from xruntime.graph.value import Value
from xruntime.primitives.known import is_settled, settle

Rule = TypeVar("Rule", bound=Callable[..., Any])
CONTEXT = ("opset", "outputs")


class Operator:
    """`since` is the oldest opset with this meaning, and `choices` the values that some attributes may have."""

    def __init__(self, rule: Callable[..., Any], since: int, choices: Mapping[str, Collection[Any]]) -> None:
        self.rule, self.since, self.choices = rule, since, choices

    @functools.cached_property
    def inputs(self) -> list[inspect.Parameter]:
        return [p for p in inspect.signature(self.rule).parameters.values() if p.kind is not p.KEYWORD_ONLY]

    @functools.cached_property
    def attributes(self) -> dict[str, inspect.Parameter]:
        return {p.name: p for p in inspect.signature(self.rule).parameters.values() if p.kind is p.KEYWORD_ONLY}


OPERATORS: dict[str, Operator] = {}


def operator(op_type: str, since: int = 1, **choices: Collection[Any]) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        OPERATORS[op_type] = Operator(rule, since, choices)
        return rule

    return register


class NodeRule:
    """An operator with one node's attributes. It pickles by the operator's name."""

    __slots__ = ("attributes", "op_type", "wanted")

    def __init__(self, op_type: str, attributes: dict[str, Any], wanted: tuple[int, ...]) -> None:
        self.op_type, self.attributes = op_type, attributes
        self.wanted = wanted  # which of the operator's results the node names

    def __call__(self, *operands: Value | None) -> list[Value]:
        result = OPERATORS[self.op_type].rule(*operands, **self.attributes)
        results = [result] if isinstance(result, Value) else result
        if self.wanted[-1] >= len(results):
            raise ValueError(f"it gives {len(results)} results, not {self.wanted[-1] + 1}")
        # Arithmetic on shapes is done here and now, so that no step is left of it.
        if all(operand is None or is_settled(operand) for operand in operands):
            return [settle(results[place]) for place in self.wanted]
        return [results[place] for place in self.wanted]
