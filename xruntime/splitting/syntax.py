"""Small tools for syntax trees."""

from __future__ import annotations

import ast
import pickle
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

Node = TypeVar("Node", bound=ast.AST)
Span = tuple[int, int, int, int]
PREFIX = "_xrt_"  # of every name that is added to a function
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


class Slot(NamedTuple):
    """A place in a tree that holds an expression."""

    parent: ast.AST
    field: str
    position: int | None = None

    @property
    def node(self) -> ast.expr:
        held = getattr(self.parent, self.field)
        return held if self.position is None else held[self.position]

    def put(self, node: ast.expr) -> None:
        if self.position is None:
            setattr(self.parent, self.field, node)
        else:
            getattr(self.parent, self.field)[self.position] = node


def span(node: Any) -> Span:
    """Identifies a piece of source. Copies of it, and a temporary that stands for it, have the same span."""
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def clone(node: Node) -> Node:
    return pickle.loads(pickle.dumps(node))  # several times quicker than deepcopy


def located(node: Node, like: ast.AST) -> Node:
    return ast.fix_missing_locations(ast.copy_location(node, like))


def parsed(source: str, like: ast.AST) -> list[Any]:
    """Statements that all claim to be at the start of `like`."""
    statements = ast.parse(source).body
    line, column, *_ = span(like)
    for node in [node for statement in statements for node in ast.walk(statement)]:
        vars(node).update(lineno=line, end_lineno=line, col_offset=column, end_col_offset=column)
    return statements


def loaded_names(node: ast.AST) -> set[str]:
    """The names that must be bound for it to run."""
    names = set()
    for part in ast.walk(node):
        if isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Store):
            names.add(part.id)
        elif isinstance(part, ast.AugAssign) and isinstance(part.target, ast.Name):
            names.add(part.target.id)
    return names


def stored_names(nodes: Iterable[ast.AST]) -> set[str]:
    names = [part for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name)]
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def dotted(node: ast.expr) -> list[str] | None:
    """["np", "linalg", "norm"] for `np.linalg.norm`."""
    if isinstance(node, ast.Attribute):
        base = dotted(node.value)
        return base and [*base, node.attr]
    return [node.id] if isinstance(node, ast.Name) else None


def blocks(statement: ast.stmt) -> Iterator[list[ast.stmt]]:
    """The lists of statements directly inside one, unless they have a scope of their own."""
    if not isinstance(statement, DEFINITIONS):
        for holder in [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]:
            yield from filter(None, [getattr(holder, field, None) for field in ("body", "orelse", "finalbody")])


def statements_in(block: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in block:
        yield statement
        for inner in blocks(statement):
            yield from statements_in(inner)


def leaves(slot: Slot) -> list[Slot]:
    """The slot, or the members of the tuple, list or slice in it. Building one of those has no effect."""
    node = slot.node
    if isinstance(node, (ast.Tuple, ast.List)) and not any(isinstance(x, ast.Starred) for x in node.elts):
        members = [Slot(node, "elts", i) for i in range(len(node.elts))]
    elif isinstance(node, ast.Slice):
        members = [Slot(node, field) for field in ("lower", "upper", "step") if getattr(node, field)]
    else:
        return [slot]
    return [leaf for member in members for leaf in leaves(member)]


def evaluated_first(node: ast.expr) -> list[Slot]:
    """The parts that Python always evaluates, in this order, before the node itself does anything."""
    match node:
        case ast.BinOp():
            slots = [Slot(node, "left"), Slot(node, "right")]
        case ast.UnaryOp():
            slots = [Slot(node, "operand")]
        case ast.Compare():
            slots = [Slot(node, "left"), Slot(node, "comparators", 0)]
        case ast.BoolOp():
            slots = [Slot(node, "values", 0)]
        case ast.IfExp():
            slots = [Slot(node, "test")]
        case ast.Subscript():
            slots = [Slot(node, "value"), Slot(node, "slice")]
        case ast.Attribute() | ast.Yield(value=ast.expr()) | ast.Await():
            slots = [Slot(node, "value")]
        case ast.Dict() if all(isinstance(key, ast.Constant) for key in node.keys):
            slots = [Slot(node, "values", i) for i in range(len(node.values))]
        case ast.Call() if not unpacks(node):
            slots = [Slot(node, "func"), *[Slot(node, "args", i) for i in range(len(node.args))]]
            slots += [Slot(keyword, "value") for keyword in node.keywords]
        case _:
            slots = []
    return [leaf for slot in slots for leaf in leaves(slot)]


def unpacks(call: ast.Call) -> bool:
    return any(isinstance(x, ast.Starred) for x in call.args) or any(not keyword.arg for keyword in call.keywords)


def function_def(name: str, parameters: list[str], body: list[ast.stmt], like: ast.AST) -> ast.FunctionDef:
    definition = parsed(f"def {name}({', '.join(parameters)}): pass", like)[0]
    definition.body = body
    return definition
