"""Says of each expression and statement whether a region can hold it, and if not, why.

Source alone cannot tell `a + b` of arrays from that of lists. So an expression that has not run yet is taken to be
array code, and facts from real runs correct that. No region runs natively on such a guess.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping

import numpy as np

from xruntime.splitting import costs
from xruntime.splitting.facts import Category, Fact, fact_of
from xruntime.splitting.operands import is_plain_attribute
from xruntime.splitting.operations import (
    ATTRIBUTES,
    KEYWORDS,
    METHODS,
    OPERATOR,
    PRODUCT,
    SUBSCRIPT,
    Kind,
    Operation,
    operation_of,
)
from xruntime.splitting.scope import UNKNOWN, Scope
from xruntime.splitting.syntax import Slot, Span, evaluated_first, leaves, span, unpacks

LEAVES = (Kind.CONSTANT, Kind.NAME, Kind.MEMBER)
RUNS_PYTHON = "reading the attribute or item may run Python"
_ORDERINGS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)


class PythonAssign(ast.Assign):
    """An assignment that must stay out of regions."""


class Classifier:
    def __init__(self, scope: Scope, facts: Mapping[Span, Fact], refusals: Mapping[Span, str]) -> None:
        self.scope, self._facts, self._refusals = scope, facts, refusals

    def fact(self, node: ast.expr) -> Fact | None:
        if isinstance(node, ast.Constant):
            return fact_of(node.value)
        return fact_of(self.scope.resolve(node)) if self._is_constant(node) else self._facts.get(span(node))

    def is_a(self, node: ast.expr, *categories: Category) -> bool:
        fact = self.fact(node)
        return fact is not None and fact.category in categories

    def is_number(self, node: ast.expr) -> bool:
        return self.is_a(node, Category.NUMBER)

    def operation(self, node: ast.expr) -> Operation | str:
        """What the node does, whatever its parts do; or why Python must do it."""
        found = self.by_syntax(node)
        if isinstance(found, str):
            return found
        if found.kind is not Kind.NAME and (refusal := self._refusals.get(span(node))):
            return refusal
        for part in [node] if found.kind in LEAVES else [*[slot.node for slot in self.arguments(node)], node]:
            if (fact := self.fact(part)) and not fact.is_operand:
                return f"{fact.description} is not a plain array or number"
        return found

    def kind(self, node: ast.expr) -> Kind | None:
        found = self.operation(node)
        return None if isinstance(found, str) else found.kind

    def arguments(self, node: ast.expr) -> list[Slot]:
        """Those of an operation, in order. A method's first is its array."""
        slots = evaluated_first(node)
        if isinstance(node, ast.Call):
            return [Slot(node.func, "value"), *slots[1:]] if self.is_method_call(node) else slots[1:]
        return slots

    def is_method_call(self, call: ast.Call) -> bool:
        return isinstance(call.func, ast.Attribute) and self.scope.resolve(call.func) is UNKNOWN

    def parts(self, node: ast.expr) -> Iterator[ast.expr]:
        """The node, and all below it down to the operands or to what Python must do."""
        yield node
        if self.kind(node) not in (None, *LEAVES):
            for slot in self.arguments(node):
                yield from self.parts(slot.node)

    def obstacle(self, node: ast.expr) -> str | None:
        """None if a region can hold all of it."""
        return next((found for part in self.parts(node) if isinstance(found := self.operation(part), str)), None)

    def statement_obstacle(self, statement: ast.stmt) -> str | None:
        if isinstance(statement, PythonAssign) or not isinstance(statement, (ast.Assign, ast.AugAssign)):
            return "it is not an assignment of arrays"
        for targets, value in assignments(statement):
            if found := self.obstacle(value) or next(filter(None, map(self.target_obstacle, targets)), None):
                return found
            if self.is_a(value, Category.OPTION):
                return "it computes no array"
        return self._refusals.get(span(statement))

    def target_obstacle(self, target: ast.expr) -> str | None:
        if isinstance(target, ast.Name):
            return self.obstacle(target)  # which has a fact if it is updated in place
        if not isinstance(target, ast.Subscript):
            return "it sets an attribute" if isinstance(target, ast.Attribute) else "it unpacks a sequence"
        if (fact := self.fact(target.value)) and fact.category is not Category.ARRAY:
            return f"{fact.description} is not a plain array"
        if self.kind(target) in (Kind.MEMBER, Kind.GATHER):
            return "NumPy stores by key or by an array of indices"
        return self.obstacle(target)

    def may_raise_midway(self, node: ast.expr) -> bool:
        """Whether the operation checks values, and so may fail after a native call has begun to write."""
        found, kind = self.operation(node), self.kind(node)
        if isinstance(found, Operation) and found.refuses_empty:
            return any(self.kind(part) is Kind.SELECTION for part in self.parts(node))  # it may select nothing
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
            return self.may_be_negative_power(node, node.right)
        if isinstance(node, ast.Call) and kind and self.scope.resolve(node.func) is np.power:
            return self.may_be_negative_power(node, node.args[-1])
        return kind is Kind.GATHER

    def may_be_negative_power(self, result: ast.expr, exponent: ast.expr) -> bool:
        fact = self.fact(result)
        is_integer = fact is not None and fact.dtype is not None and fact.dtype.kind != "f"
        return is_integer and not isinstance(exponent, ast.Constant)

    def _is_constant(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Name):
            return node.id in ("bool", "int", "float") and type(self.scope.resolve(node)) is type
        return isinstance(node, ast.Attribute) and self.scope.is_in_library(node)

    def by_syntax(self, node: ast.expr) -> Operation | str:
        if isinstance(node, ast.Constant) or self._is_constant(node):
            return Operation(Kind.CONSTANT)
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name) if name.startswith("__"):
                return f"{name} is a private or special name"
            case ast.Name():
                return Operation(Kind.NAME)
            case ast.Attribute() | ast.Subscript() if self._is_member(node):
                return Operation(Kind.MEMBER) if self._is_plain_member(node) else RUNS_PYTHON
            case ast.Attribute(attr=name) if name in ATTRIBUTES and not _is_display(node.value):
                return ATTRIBUTES[name]
            case ast.Subscript() if not _is_display(node.value):
                return self._indexing(node)
            case ast.Call() if not unpacks(node):
                return self._call(node)
            case ast.BinOp(left, operator, right) if not _is_display(left) and not _is_display(right):
                return PRODUCT if isinstance(operator, ast.MatMult) else OPERATOR
            case ast.Compare(left, [operator], [right]) if isinstance(operator, _ORDERINGS):
                return "it compares sequences" if _is_display(left) or _is_display(right) else OPERATOR
            case ast.UnaryOp(ast.USub() | ast.UAdd() | ast.Invert()):
                return OPERATOR
        return "it is not array code"

    def _is_member(self, node: ast.expr) -> bool:
        match node:
            case ast.Attribute(base, name) if not name.startswith("__"):
                is_lookup = name not in ATTRIBUTES or self.is_a(base, Category.FOREIGN)
            case ast.Subscript(base, ast.Constant(str())):
                is_lookup = True
            case ast.Subscript(base, ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant())):
                is_lookup = self.is_a(base, Category.CONTAINER)
            case ast.Subscript(base, ast.Name(key)) if not key.startswith("__"):
                is_lookup = self.is_a(base, Category.CONTAINER)
            case _:
                return False
        return is_lookup and (not base.id.startswith("__") if isinstance(base, ast.Name) else self._is_member(base))

    def _is_plain_member(self, node: ast.expr) -> bool:
        if not isinstance(node, (ast.Attribute, ast.Subscript)):
            return True
        if (owner := self.fact(node.value)) is None:
            return True
        if isinstance(node, ast.Attribute):
            return is_plain_attribute(owner.type, node.attr) and self._is_plain_member(node.value)
        return owner.category is Category.CONTAINER and self._is_plain_member(node.value)

    def _indexing(self, node: ast.Subscript) -> Operation | str:
        entries = index_entries(node)
        found = SUBSCRIPT
        for position, entry in enumerate(entries):
            fact = None if isinstance(entry, ast.Slice) else self.fact(entry)
            if isinstance(entry, ast.Slice):
                bounds = leaves(Slot(ast.Tuple(entries), "elts", position))
                if any(self.is_a(bound.node, Category.ARRAY, Category.SCALAR) for bound in bounds):
                    return "a slice's bound comes from an array"
            elif _is_display(entry) or (fact and fact.type in (bool, np.bool_)):
                return "it indexes with a sequence or a bool"
            elif fact and fact.dtype == np.bool_:
                if len(entries) > 1:
                    return "it selects along one axis"
                if _is_sparse(self.fact(node), self.fact(node.value)):
                    return "NumPy is quicker where a mask chooses few elements"
                found = Operation(Kind.SELECTION, costs.REDUCTION_NS, 1)
            elif fact and fact.dtype is not None:
                found = Operation(Kind.GATHER, costs.UFUNC_NS, int(fact.category is Category.ARRAY))
        return found

    def _call(self, call: ast.Call) -> Operation | str:
        function = call.func
        name = ast.unparse(function) if isinstance(function, ast.Name) else getattr(function, "attr", "a function")
        if isinstance(function, ast.Attribute) and self.is_method_call(call):
            found = None if _is_display(function.value) else METHODS.get(name)
        else:
            found = operation_of(self.scope.resolve(function))
        if found is None or self._has_another_meaning(call):
            return f"it calls {name}"
        if len(call.args) > found.most_arguments or any(keyword.arg not in KEYWORDS for keyword in call.keywords):
            return f"it calls {name} with such arguments"
        return found

    def _has_another_meaning(self, call: ast.Call) -> bool:
        """Of one array, `where` gives indices, and `einsum` may give a view."""
        function = self.scope.resolve(call.func)
        if function is np.einsum:
            return len(call.args) < 3 or not isinstance(call.args[0], ast.Constant)
        return function is np.where and len(call.args) < 3


def assignments(statement: ast.Assign | ast.AugAssign) -> list[tuple[list[ast.expr], ast.expr]]:
    """Each value with its targets. `a, b = c, d` has two."""
    match statement:
        case ast.AugAssign():
            return [([statement.target], statement.value)]
        case ast.Assign([ast.Tuple(names)], ast.Tuple(values)) if len(names) == len(values):
            if all(isinstance(name, ast.Name) for name in names):
                return [([name], value) for name, value in zip(names, values, strict=True)]
    return [(statement.targets, statement.value)]


def index_entries(node: ast.Subscript) -> list[ast.expr]:
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def _is_sparse(chosen: Fact | None, whole: Fact | None) -> bool:
    if chosen is None or whole is None:
        return False
    return whole.size >= costs.LARGE_SELECTION and chosen.size * costs.SPARSE_SELECTION < whole.size


def _is_display(node: ast.expr) -> bool:
    return isinstance(node, (ast.Tuple, ast.List))
