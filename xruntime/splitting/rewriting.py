"""Writes the body that runs in place of the user's: the same statements, with a site in front of each region.

The statements of a region stay in the function, so whatever is not native runs in the user's own frame and lines.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from xruntime.splitting.flattening import TEMPORARY
from xruntime.splitting.planning import Plan
from xruntime.splitting.region import Region
from xruntime.splitting.site import Site
from xruntime.splitting.syntax import (
    DEFINITIONS,
    PREFIX,
    blocks,
    clone,
    dotted,
    loaded_names,
    located,
    parsed,
    span,
    stored_names,
)

_OUTCOME, _RANGE, _PASSES = (f"{PREFIX}{name}" for name in ("outcome", "range", "passes"))
_TEMPLATE = f"""
if not ({{is_on}}):
    pass
else:
    try:
        {_OUTCOME} = {{site}}.attempt({{inputs}})
    except {PREFIX}NameError:  # as written, it is raised in its turn
        {_OUTCOME} = None
    if {_OUTCOME} is None:
        pass
    elif {_OUTCOME}.__class__ is {PREFIX}tuple:
        [{{results}}] = {_OUTCOME}
        {{unused}} = None
    else:
        {_OUTCOME}.finish()
"""


class Rewriter:
    """`call_site_for` gives None for a call that is to stay as it is."""

    def __init__(
        self, plan: Plan, site_for: Callable[[Region], Site], call_site_for: Callable[[ast.Call], Any]
    ) -> None:
        self._plan, self._site_for, self._call_site_for = plan, site_for, call_site_for
        self._regions = {region.statements[0]: region for region in plan.regions}
        self._loops = 0  # around the block that is being written
        self.free_variables: dict[str, Any] = {}

    def block(self, block: list[ast.stmt]) -> list[ast.stmt]:
        written: list[ast.stmt] = []
        position = 0
        while position < len(block):
            region = self._regions.get(block[position])
            statements = region.statements if region else [block[position]]
            position += len(statements)
            release = self._release_temporaries(statements)
            if region:
                written += self._guarded(region)
            elif (
                isinstance(loop := statements[0], ast.For)
                and (body := self._regions.get(loop.body[0]))
                and body.counter
            ):
                written += self._repeated(loop, body)
            else:
                written.append(self._python(statements[0]))
            written += release
        return written

    def _repeated(self, loop: ast.For, body: Region) -> list[ast.stmt]:
        """The site takes passes off the loop's iterator as it makes them."""
        site = self._site_for(body)
        self._wrap_calls(loop.iter, set())
        before = parsed(f"{_RANGE} = 0; {_PASSES} = {self._name(site)}.begin({_RANGE})", loop)
        before[0].value, loop.iter = loop.iter, parsed(f"{_PASSES} or {_RANGE}", loop)[0].value
        self._loops += 1
        loop.body = [*self._guarded(body, site), *self._release_temporaries(body.statements)]
        self._loops -= 1
        return [*before, loop]

    def _guarded(self, region: Region, site: Site | None = None) -> list[ast.stmt]:
        site = site or self._site_for(region)
        self.free_variables |= {f"{PREFIX}NameError": NameError, f"{PREFIX}tuple": tuple}
        # As written, the names that fuse away would let go of what they held.
        unused = sorted(stored_names(region.statements) - self._plan.live[region.statements[-1]])
        name = self._name(site)
        is_on, inputs, results = f"{name}.on", ", ".join(site.inputs), ", ".join(site.results)
        if region.counter:
            is_on, results = f"{_PASSES} and {is_on}", region.counter
            inputs += f", loop=({_PASSES}, {_RANGE}.step, {region.counter})"
        text = _TEMPLATE.format(
            site=name, is_on=is_on, inputs=inputs, results=results, unused=" = ".join([_OUTCOME, *unused])
        )
        [whole] = parsed(text, region.statements[0])
        choice = whole.orelse[-1]
        whole.body = choice.body = region.statements
        choice.orelse[0].orelse[:0] = [x for statement in region.statements for x in _observed(clone(statement))]
        if region.is_guess and self._loops and len(region.statements) > 1:
            # The loop may be too long to wait for the next call's plan, so each statement gets a chance of its own.
            whole.body = parsed(f"if {name}.holds_array_code: pass", whole)
            whole.body[0].body = [x for statement in region.statements for x in self._alone(statement)]
            whole.body[0].orelse = region.statements
        return [whole]

    def _alone(self, statement: ast.stmt) -> list[ast.stmt]:
        region = Region(self._plan.classifier, [statement])
        return self._guarded(region) if region.gains else [statement]

    def _python(self, statement: ast.stmt) -> ast.stmt:
        inner = list(blocks(statement))
        self._wrap_calls(statement, {id(child) for block in inner for child in block})
        is_loop = isinstance(statement, (ast.For, ast.While, ast.AsyncFor))
        self._loops += is_loop
        for block in inner:
            block[:] = self.block(block)
        self._loops -= is_loop
        return statement

    def _wrap_calls(self, node: ast.AST, skipped: set[int]) -> None:
        """A nested function is split when it is called, so it keeps its code."""
        if isinstance(node, DEFINITIONS) or id(node) in skipped:
            return
        site = self._call_site_for(node) if isinstance(node, ast.Call) else None
        for child in ast.iter_child_nodes(node):
            self._wrap_calls(child, skipped)
        if isinstance(node, ast.Call) and site:
            name, function = self._name(site), node.func
            choice = parsed(f"{name}.resolve(0) if {name}.on else 0", function)[0].value
            choice.body.args, choice.orelse = [function], function
            node.func = choice if dotted(function) else choice.body

    def _name(self, site: object) -> str:
        name = f"{PREFIX}site{len(self.free_variables)}"
        self.free_variables[name] = site
        return name

    def _release_temporaries(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        """They must not keep an array any longer than Python's stack would."""
        last = statements[-1]
        if not isinstance(last, (ast.Assign, ast.AugAssign, ast.Expr)):
            return []
        read = {name for statement in statements for name in loaded_names(statement) if name.startswith(TEMPORARY)}
        dead = sorted(read - self._plan.live[last])
        return parsed(f"{' = '.join(dead)} = None", last) if dead else []


def _observed(statement: ast.stmt) -> list[ast.stmt]:
    before = []
    if isinstance(statement, ast.AugAssign) and isinstance(target := statement.target, ast.Name):
        before = [located(ast.Expr(_reporting(located(ast.Name(target.id, ast.Load()), target))), target)]
    return [*before, _Observer().visit(statement)]


def _reporting(node: ast.expr) -> ast.expr:
    where: Any = span(node)
    return located(ast.Call(ast.Name(_OUTCOME, ast.Load()), [ast.Constant(where), node], []), node)


class _Observer(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        node = self.generic_visit(node)
        is_value = isinstance(node, (ast.Name, ast.Attribute, ast.Subscript)) and isinstance(node.ctx, ast.Load)
        if is_value or isinstance(node, (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call)):
            return _reporting(node)  # type: ignore[arg-type]
        return node
