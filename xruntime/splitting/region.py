"""A run of array statements: what it reads, which memory its names share, and what NumPy spends on it.

A native call returns new arrays. So a region may end only where each live name that it has bound holds memory of its
own, and a live view or alias is left for Python to bind. A failed native call is run again as written, to raise
NumPy's own error. So a region either writes to its operands or checks values, never both. Native code computes only
the elements that are needed, so whatever is checked must go whole into a result.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from xruntime.splitting import costs
from xruntime.splitting.classifier import Classifier, assignments, index_entries
from xruntime.splitting.facts import Category
from xruntime.splitting.operations import OPERATOR, Kind, Operation
from xruntime.splitting.syntax import dotted, loaded_names

_DIVISIONS = (ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.LShift, ast.RShift)  # Python's numbers may refuse these


class _Value(NamedTuple):
    memory: Hashable  # an operand's source text, or a token for memory that the region allocates
    is_selection: bool = False  # its size depends on a mask
    checks: frozenset[ast.AST] = frozenset()  # the operations that computing it is sure to check in full


class Region:
    def __init__(self, classifier: Classifier, statements: Iterable[ast.stmt] = (), counter: str | None = None) -> None:
        """`counter` is the variable of a loop over a range, if the statements are all of that loop's body."""
        self.classifier, self.counter = classifier, counter
        self.statements: list[ast.stmt] = []
        self.inputs: dict[str, None] = {}  # the variables that it reads, in order
        self.operands: dict[str, list[ast.expr]] = {}  # what Python evaluates for it, by source text
        self.library_names: list[ast.expr] = []
        self.selections: list[ast.expr] = []
        self.obstacle: str | None = None
        self.writes = self.is_guess = False
        self._checks: set[ast.AST] = set()  # operations that may raise for some values
        self.passes = self.overhead_ns = self._elements = 0
        self._bound: dict[str, _Value] = {}
        for statement in statements:
            self.add(statement)

    @property
    def numpy_ns(self) -> float:
        return self.overhead_ns + self._elements * costs.ELEMENT_NS

    @property
    def repeats(self) -> bool:
        """Whether one native call can make many passes of its loop: only the counter differs between them."""
        others = [nodes[0] for text, nodes in self.operands.items() if text != self.counter]
        changing = self._bound.keys() | {name for node in others for name in loaded_names(node)}
        return self.counter is not None and self.counter not in changing and self.writes

    @property
    def gains(self) -> bool:
        return self.gains_alone or (self.repeats and self.overhead_ns >= costs.LEAST_OVERHEAD_OF_PASS_NS)

    @property
    def gains_alone(self) -> bool:
        return self.passes >= costs.FEWEST_PASSES or (self.passes > 0 and self.overhead_ns >= costs.LEAST_OVERHEAD_NS)

    def results(self, live: Iterable[str]) -> list[str]:
        return sorted(self._bound.keys() & live)

    def obstacle_to_ending(self, live: Iterable[str]) -> str | None:
        seen, unchecked = set(), set(self._checks)
        for name in self.results(live):
            memory, is_selection, checks = self._bound[name]
            if is_selection:
                return "the size of its result depends on a mask"
            if memory in seen or isinstance(memory, str):
                return "it binds a view or an alias"
            seen.add(memory)
            unchecked -= checks
        return self.obstacle or ("it could fail in a part that nothing reads" if unchecked else None)

    def add(self, statement: ast.stmt) -> None:
        self.statements.append(statement)
        self.obstacle = self.obstacle or self.classifier.statement_obstacle(statement)
        if self.obstacle:
            return
        if isinstance(statement, ast.AugAssign):
            self._update(statement)
        elif isinstance(statement, ast.Assign):
            evaluated = [(targets, node, self._evaluate(node)) for targets, node in assignments(statement)]
            for targets, node, value in evaluated:
                for target in targets:
                    self._assign(target, node, value)
        if self.writes and self._checks:
            self.obstacle = "it could fail after it has written"

    def _assign(self, target: ast.expr, node: ast.expr, value: _Value) -> None:
        if isinstance(target, ast.Subscript):
            self._store(target, node)
        elif isinstance(target, ast.Name):
            self._bound[target.id] = value

    def _update(self, statement: ast.AugAssign) -> None:
        target, classifier = statement.target, self.classifier
        current = self._evaluate(target) if isinstance(target, ast.Name) else None
        value = self._evaluate(statement.value)
        if isinstance(statement.op, ast.Pow):
            base = target.value if isinstance(target, ast.Subscript) else target
            self._check_if(classifier.may_be_negative_power(base, statement.value), statement)
        if isinstance(target, ast.Subscript):
            self._store(target, statement.value)
            self.overhead_ns += costs.SCALAR_NS if self._is_one_element(target) else costs.UFUNC_NS
        elif isinstance(target, ast.Name) and current:
            self._count(OPERATOR, [target, statement.value])
            if classifier.is_a(target, Category.ARRAY):
                self.writes |= isinstance(current.memory, str)
            else:
                self._check_if(classifier.is_number(target) and isinstance(statement.op, _DIVISIONS), statement)
                checks = current.checks | value.checks | (self._checks & {statement})
                self._bound[target.id] = _Value(object(), value.is_selection, checks)

    def _store(self, target: ast.Subscript, value: ast.expr) -> None:
        array, *_ = [self._evaluate(slot.node) for slot in self.classifier.arguments(target)]
        self.writes |= isinstance(array.memory, str)
        self._overwrite(array.memory)
        if self._is_one_element(target):
            self.overhead_ns += costs.SCALAR_NS
            return
        fact = self.classifier.fact(target.value if self.classifier.kind(target) is Kind.SELECTION else value)
        self.passes += 1
        self.overhead_ns += costs.VIEW_NS
        self._elements += fact.size if fact else 0

    def _overwrite(self, memory: Hashable) -> None:
        for name, value in self._bound.items():
            if value.memory == memory:
                self._bound[name] = value._replace(checks=frozenset())

    def _check_if(self, may_raise: bool, node: ast.AST) -> None:
        if may_raise:
            self._checks.add(node)

    def _is_one_element(self, target: ast.Subscript) -> bool:
        array, entries = self.classifier.fact(target.value), index_entries(target)
        return array is not None and len(array.shape) == len(entries) and all(map(self.classifier.is_number, entries))

    def _evaluate(self, node: ast.expr) -> _Value:
        classifier = self.classifier
        operation, fact = classifier.operation(node), classifier.fact(node)
        assert isinstance(operation, Operation)
        self.is_guess |= fact is None
        if operation.kind is Kind.CONSTANT:
            self._use_library(node)
            return _Value(object())
        if isinstance(node, ast.Name) and node.id in self._bound:
            value = self._bound[node.id]
        elif operation.kind in (Kind.NAME, Kind.MEMBER) or self._is_float_arithmetic(node):
            value = self._read(node)
        else:
            value = self._apply(operation, node)
        return value if fact is None or fact.category is Category.ARRAY else _Value(object(), checks=value.checks)

    def _read(self, node: ast.expr) -> _Value:
        scope = self.classifier.scope
        parts = [part for part in ast.walk(node) if isinstance(part, ast.Name)]
        names = {part.id for part in parts if part.id in scope.variables or not scope.is_in_library(part)}
        if names & self._bound.keys():
            self.obstacle = "it reads a member of what the line before it binds"
        text = ast.unparse(node)
        self.inputs |= dict.fromkeys(sorted(names))
        self.operands.setdefault(text, []).append(node)
        return _Value(text)

    def _apply(self, operation: Operation, node: ast.expr) -> _Value:
        classifier, kind = self.classifier, operation.kind
        if isinstance(node, ast.Call) and not classifier.is_method_call(node):
            self._use_library(node.func)
        arguments = [slot.node for slot in classifier.arguments(node)]
        values = list(map(self._evaluate, arguments))
        self._count(operation, [node, *arguments])
        is_selection = any(value.is_selection for value in values)
        if isinstance(node, ast.BinOp) and isinstance(node.op, _DIVISIONS) and classifier.is_number(node):
            self._check_if(not isinstance(node.right, ast.Constant), node)
        self._check_if(classifier.may_raise_midway(node) or (is_selection and operation.refuses_empty), node)
        read_whole = values[isinstance(node, ast.Subscript) or kind is Kind.SIZE :]
        checks = frozenset(self._checks & {node}).union(*[value.checks for value in read_whole])
        if is_selection and kind not in (Kind.ELEMENTWISE, Kind.REDUCTION):
            self.obstacle = "it needs the size of what a mask selects"
        if kind is Kind.SELECTION:
            self.selections.append(node)
        if values and (kind is Kind.VIEW or (kind is Kind.GATHER and not operation.passes)):
            return values[0]._replace(checks=checks)
        return _Value(object(), kind is Kind.SELECTION or (is_selection and kind is Kind.ELEMENTWISE), checks)

    def _use_library(self, node: ast.expr) -> None:
        if names := dotted(node):
            self.library_names.append(node)
            if names[0] in self.classifier.scope.variables:
                self.inputs[names[0]] = None

    def _is_float_arithmetic(self, node: ast.expr) -> bool:
        """Such as `dt / dx**2`, which Python works out before the call, with its own rules and errors."""
        fact = self.classifier.fact(node)
        return fact is not None and fact.type is float and self._is_arithmetic(node) and bool(loaded_names(node))

    def _is_arithmetic(self, node: ast.expr) -> bool:
        if not self.classifier.is_number(node):
            return False
        if isinstance(node, (ast.BinOp, ast.UnaryOp)):
            return all(self._is_arithmetic(slot.node) for slot in self.classifier.arguments(node))
        is_leaf = self.classifier.kind(node) in (Kind.CONSTANT, Kind.NAME, Kind.MEMBER)
        return is_leaf and not loaded_names(node) & self._bound.keys()

    def _count(self, operation: Operation, nodes: list[ast.expr]) -> None:
        facts = [self.classifier.fact(node) for node in nodes]
        sizes = [fact.size for fact in facts if fact and fact.category is Category.ARRAY]
        is_element = operation.kind is Kind.VIEW and facts[0] and facts[0].category is not Category.ARRAY
        if (sizes or None in facts) and not is_element:
            self.passes += operation.passes
            self.overhead_ns += operation.overhead_ns
            self._elements += operation.passes * max(sizes, default=0)
        elif not self.classifier.is_number(nodes[0]):
            self.overhead_ns += costs.SCALAR_NS
