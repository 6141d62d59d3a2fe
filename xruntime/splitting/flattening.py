"""Takes a statement that mixes array code with other Python apart, into statements that are one or the other.

    return np.abs(np.fft.rfft(x * w)) ** 2   ->   t1 = x * w;  t2 = np.fft.rfft(t1);  t3 = np.abs(t2) ** 2;  return t3

Everything is still evaluated in Python's order: when a part moves out, so do the parts before it.
"""

from __future__ import annotations

import ast
from collections.abc import Callable

from xruntime.splitting.classifier import LEAVES, Classifier, PythonAssign, assignments
from xruntime.splitting.operations import Kind
from xruntime.splitting.syntax import (
    PREFIX,
    Slot,
    Span,
    blocks,
    clone,
    evaluated_first,
    leaves,
    located,
    parsed,
    span,
    statements_in,
    stored_names,
)

TEMPORARY = f"{PREFIX}t"


def flatten(body: list[ast.stmt], classifier: Classifier, wanted: Callable[[Span], bool]) -> dict[ast.stmt, Span]:
    """Edits the statements whose spans are wanted, in place. Returns the statement that each piece came from."""
    origins: dict[ast.stmt, Span] = {}
    statements, body[:] = body[:], []
    for statement in statements:
        for block in blocks(statement):
            origins |= flatten(block, classifier, wanted)
        nested = set(statements_in([statement])) - {statement}
        pieces = _Flattener(classifier).statement(statement) if wanted(span(statement)) else [statement]
        origins |= dict.fromkeys(set(statements_in(pieces)) - nested, span(statement))
        body += _with_test_inside(pieces[:-1], statement) if isinstance(statement, ast.While) else pieces
    return origins


def _with_test_inside(pieces: list[ast.stmt], loop: ast.While) -> list[ast.stmt]:
    if pieces:
        leave = located(ast.If(loop.test, [ast.Pass()], [ast.Break()]), loop.test)
        loop.test, loop.body = located(ast.Constant(True), loop.test), [*pieces, leave, *loop.body]
    return [loop]


class _Flattener:
    def __init__(self, classifier: Classifier) -> None:
        self._classifier = classifier
        self._pieces: list[ast.stmt] = []

    def statement(self, statement: ast.stmt) -> list[ast.stmt]:
        if any(isinstance(node, ast.NamedExpr) for node in ast.walk(_head(statement))):
            return [statement]
        match statement:
            case ast.AnnAssign(ast.Name() as target, _, ast.expr() as value):
                return self.statement(located(ast.Assign([target], value), statement))
            case ast.Assign():
                self._assign(statement)
            case ast.AugAssign():
                return self._update(statement)
            case ast.Return(ast.expr()) | ast.Expr():
                self._for_python(leaves(Slot(statement, "value")))
            case ast.If() | ast.While(orelse=[]):
                self._for_python(leaves(Slot(statement, "test")))
            case ast.For():
                self._for_python(leaves(Slot(statement, "iter")))
        return [*self._pieces, statement]

    def _assign(self, statement: ast.Assign) -> None:
        pairs = assignments(statement)
        targets = [target for targets, _ in pairs for target in targets]
        value = Slot(statement, "value")
        if any(map(self._classifier.target_obstacle, targets)) or (len(pairs) == 1 and leaves(value) != [value]):
            self._for_python(leaves(value))
        elif all(isinstance(target, ast.Name) for target in targets):
            if len(pairs) == 1 and self._classifier.kind(value.node) is None:
                self._expression(value)
            else:
                self._for_region(leaves(value))
        else:
            self._for_store(value)

    def _update(self, statement: ast.AugAssign) -> list[ast.stmt]:
        """Python reads the target before it evaluates the value."""
        target, value = statement.target, Slot(statement, "value")
        is_whole = self._is_pure(value.node) and not self._may_raise_midway(value.node)
        if (is_whole and not self._classifier.target_obstacle(target)) or not self._has_work(value.node):
            return [statement]
        name = isinstance(target, ast.Name)
        for slot in [] if name else evaluated_first(target):
            self._spill(slot, PythonAssign)
        current = clone(target)
        current.ctx = ast.Load()
        if name and is_whole:
            self._spill(value)
            return [*self._pieces, statement]
        statement.target = current
        self._spill(Slot(statement, "target"), PythonAssign)
        updated = clone(statement.target)
        statement.target.ctx = ast.Store()
        self._for_store(value)
        return [*self._pieces, statement, located(PythonAssign([target], updated), statement)]

    def _for_store(self, value: Slot) -> None:
        self._for_region([value])
        if self._may_raise_midway(value.node):
            self._spill(value)

    def _expression(self, slot: Slot) -> None:
        node = slot.node
        kind = self._classifier.kind(node)
        if isinstance(node, ast.ListComp) and self._has_work(node):
            self._loop_for(slot, node)
        elif kind is None:
            self._for_python(evaluated_first(node))
        elif kind not in LEAVES:
            self._for_region(self._classifier.arguments(node))

    def _loop_for(self, slot: Slot, comprehension: ast.ListComp) -> None:
        """A region is made of statements, so the comprehension becomes a loop, with variables of its own."""
        [generator], element = comprehension.generators, comprehension.elt
        result, member, own = _temporary(comprehension), _temporary(element), stored_names([generator.target])
        for node in [node for part in (generator.target, element, *generator.ifs) for node in ast.walk(part)]:
            if isinstance(node, ast.Name) and node.id in own:
                node.id = f"{result}_{node.id}"
        body = _Flattener(self._classifier).statement(
            located(ast.Assign([ast.Name(member, ast.Store())], element), element)
        )
        body += parsed(f"{result}.append({member})", element)
        for test in reversed(generator.ifs):
            body = [located(ast.If(test, body, []), test)]
        self._pieces += parsed(f"{result} = []", comprehension)
        self._pieces.append(located(ast.For(generator.target, generator.iter, body, []), comprehension))
        slot.put(located(ast.Name(result, ast.Load()), comprehension))

    def _for_region(self, slots: list[Slot]) -> None:
        """Moves out what Python must do."""
        if last := self._move_up_to_last(slots, lambda node: not self._is_pure(node)):
            self._expression(last)
            if not self._is_pure(last.node):
                self._spill(last)

    def _for_python(self, slots: list[Slot]) -> None:
        """Moves out the array code."""
        if last := self._move_up_to_last(slots, self._has_work):
            self._expression(last)
            if self._is_pure(last.node):
                self._spill(last)

    def _move_up_to_last(self, slots: list[Slot], must_move: Callable[[ast.expr], bool]) -> Slot | None:
        moving = [position for position, slot in enumerate(slots) if must_move(slot.node)]
        if not moving:
            return None
        *earlier, last = slots[: moving[-1] + 1]
        for position, slot in enumerate(earlier):
            if not self._can_wait(slot.node, [later.node for later in slots[position + 1 : moving[-1] + 1]]):
                self._expression(slot)
                self._spill(slot)
        return last

    def _can_wait(self, node: ast.expr, overtaking: list[ast.expr]) -> bool:
        scope = self._classifier.scope
        if self._classifier.kind(node) is Kind.CONSTANT or scope.is_in_library(node):
            return True
        is_own = isinstance(node, ast.Name) and node.id in scope.variables and node.id not in scope.shared
        return (is_own or callable(scope.resolve(node))) and all(map(self._is_pure, overtaking))

    def _spill(self, slot: Slot, assign: type[ast.Assign] = ast.Assign) -> None:
        node = slot.node
        name = _temporary(node)
        if not isinstance(node, ast.Constant) and getattr(node, "id", None) != name:
            self._pieces.append(located(assign([ast.Name(name, ast.Store())], node), node))
            slot.put(located(ast.Name(name, ast.Load()), node))

    def _is_pure(self, node: ast.expr) -> bool:
        return self._classifier.obstacle(node) is None

    def _may_raise_midway(self, node: ast.expr) -> bool:
        return any(map(self._classifier.may_raise_midway, self._classifier.parts(node)))

    def _has_work(self, node: ast.expr) -> bool:
        if isinstance(node, ast.ListComp):
            return _is_simple(node) and self._has_work(node.elt)
        found = self._classifier.operation(node)
        if not isinstance(found, str) and found.passes and not self._classifier.is_number(node):
            return True
        return any(self._has_work(leaf.node) for leaf in evaluated_first(node))


def _temporary(node: ast.expr) -> str:
    return TEMPORARY + "_".join(map(str, span(node)))


def _is_simple(comprehension: ast.ListComp) -> bool:
    """Whether it has one loop, and nothing inside that could capture its variables."""
    parts = list(ast.walk(comprehension))
    loops = [part for part in parts if isinstance(part, ast.comprehension)]
    return len(loops) == 1 and not loops[0].is_async and not any(isinstance(part, ast.Lambda) for part in parts)


def _head(statement: ast.stmt) -> ast.AST:
    return getattr(statement, "test", None) or getattr(statement, "iter", statement)
