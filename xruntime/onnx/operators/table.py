"""The table of ONNX operators.

An operator is a function on values. Its positional parameters are the node's inputs, and its
keyword-only ones the attributes, by ONNX's names. It may also ask for `opset`, for `outputs`, the
number of the node's outputs, and for `in_norm`, whether it is the mean in a spelled-out norm.
A node that gives an input whose parameter starts with an underscore is refused at load.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

import numpy as np

from xruntime.errors import DTypeError
from xruntime.graph.dtypes import NARROW_FLOATS, OBJECT
from xruntime.graph.rules import rule_of
from xruntime.graph.value import Value
from xruntime.onnx.lazy import lazy_attribute
from xruntime.onnx.operators.bounds import check_growth
from xruntime.onnx.operators.float16 import Operands, Policy, computes
from xruntime.primitives.known import is_settled, settle

Rule = TypeVar("Rule", bound=Callable[..., Any])
Integers = tuple[int, ...]  # an attribute of the type INTS
Texts = list[str]  # of the type STRINGS
CONTEXT = ("opset", "outputs", "in_norm")
_ARITHMETIC = computes(0)
_ATTRIBUTE_TYPES: dict[str, list[type]] = {
    "bool": [bool],
    "int": [int],
    "float": [float, int],
    "str": [str],
    "Integers": [tuple],
    "Texts": [list],
    "NDArray": [np.ndarray],
}


class Operator:
    """`since` is the oldest opset with this meaning, and `choices` the values that some attributes may have."""

    def __init__(
        self, rule: Callable[..., Any], since: int, float16: Policy, choices: Mapping[str, Collection[Any]]
    ) -> None:
        self.rule, self.since, self.float16, self.choices = rule, since, float16, choices
        self.is_users = False
        self.takes_objects = False  # sequences and optionals
        self.weight_check: Callable[..., Any] | None = None

    @lazy_attribute
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(rule_of(self.rule)).parameters.values())

    @lazy_attribute
    def inputs(self) -> list[inspect.Parameter]:
        return [p for p in self._parameters if p.kind is not p.KEYWORD_ONLY]

    @lazy_attribute
    def attributes(self) -> dict[str, inspect.Parameter]:
        return {p.name: p for p in self._parameters if p.kind is p.KEYWORD_ONLY}

    @lazy_attribute
    def context(self) -> list[str]:
        """What it asks for besides attributes. One that has `choices` is an attribute, whatever its name."""
        return [name for name in CONTEXT if name in self.attributes and name not in self.choices]

    def accepts(self, attribute: str, value: Any) -> bool:
        """Whether the value has a type that the rule's annotation names. A user's rule takes any."""
        if self.is_users:
            return True
        names = self.attributes[attribute].annotation.split(" | ")
        return any(type(value) in _ATTRIBUTE_TYPES.get(name, ()) for name in names)


OPERATORS: dict[str, Operator] = {}


def operator(
    op_type: str, since: int = 1, float16: Policy = _ARITHMETIC, **choices: Collection[Any]
) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        OPERATORS[op_type] = Operator(rule, since, float16, choices)
        return rule

    return register


def contrib(name: str, float16: Policy = _ARITHMETIC, **choices: Collection[Any]) -> Callable[[Rule], Rule]:
    """One of ONNX Runtime's own operators. It runs them even if a file does not import their domain."""
    return operator(f"com.microsoft.{name}", 0, float16, **choices)


def add_operator(name: str, domain: str, rule: Callable[..., Any]) -> None:
    """A user's operator, for any opset. It replaces one of the same name."""
    entry = Operator(rule, 0, _ARITHMETIC, {})
    entry.is_users = True
    OPERATORS[f"{domain}.{name}" if domain not in ("", "ai.onnx") else name] = entry


def with_attributes_of(other: Callable[..., Any]) -> Callable[[Rule], Rule]:
    """The rule's `**attributes` are the keyword-only parameters of `other`, but for its context."""

    def extend(rule: Rule) -> Rule:
        own = [p for p in inspect.signature(rule).parameters.values() if p.kind is not p.VAR_KEYWORD]
        more = [p for p in inspect.signature(other).parameters.values() if p.kind is p.KEYWORD_ONLY]
        vars(rule)["__signature__"] = inspect.Signature([*own, *[p for p in more if p.name not in CONTEXT]])
        return rule

    return extend


def checked_at_load(check: Callable[..., Any]) -> Callable[[Rule], Rule]:
    """Gives the operators of a rule a check, which runs at load if all the inputs that it takes are weights.

    Its parameters are some of the rule's, by name.
    """

    def attach(rule: Rule) -> Rule:
        for entry in OPERATORS.values():
            if entry.rule is rule:
                entry.weight_check = check
        return rule

    return attach


class NodeRule:
    """An operator with one node's attributes. It pickles by the operator's name."""

    __slots__ = ("attributes", "op_type", "wanted")

    def __init__(self, op_type: str, attributes: dict[str, Any], wanted: tuple[int, ...]) -> None:
        self.op_type, self.attributes = op_type, attributes
        self.wanted = wanted  # which of the operator's results the node names

    def __call__(self, *operands: Value | None) -> list[Value]:
        dtypes = {operand.dtype for operand in operands if operand is not None}
        if OBJECT in dtypes and not OPERATORS[self.op_type].takes_objects:
            raise DTypeError("it needs tensors, not a sequence or an optional")
        if not dtypes.isdisjoint(NARROW_FLOATS):
            results = OPERATORS[self.op_type].float16(self._run, operands, self.attributes)
        else:
            results = self._run(operands)
        if self.wanted[-1] >= len(results):
            raise ValueError(f"it gives {len(results)} results, not {self.wanted[-1] + 1}")
        return [results[place] for place in self.wanted]

    def _run(self, operands: Operands) -> list[Value]:
        result = OPERATORS[self.op_type].rule(*operands, **self.attributes)
        results = [result] if isinstance(result, Value) else list(result[: self.wanted[-1] + 1])
        check_growth(results, operands)
        # Arithmetic on shapes is folded into symbolic sizes now, so that it costs no step in a run.
        if all(operand is None or is_settled(operand) for operand in operands):
            return [settle(value) for value in results]
        return results
