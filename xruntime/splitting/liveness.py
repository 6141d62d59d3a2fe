"""Which variables may still be read after each statement. It errs only towards "may"."""

from __future__ import annotations

import ast
from typing import NamedTuple

from xruntime.splitting.syntax import blocks, loaded_names

Names = frozenset[str]


class _Jumps(NamedTuple):
    """What is live where control may go, other than to the next statement."""

    on_error: Names
    on_break: Names = frozenset()
    on_continue: Names = frozenset()


def live_after(body: list[ast.stmt], always: set[str]) -> dict[ast.stmt, Names]:
    liveness = _Liveness()
    liveness.block(body, frozenset(), _Jumps(frozenset(always)))
    return liveness.after


def _bound_names(targets: list[ast.expr]) -> set[str]:
    return {part.id for target in targets for part in getattr(target, "elts", [target]) if isinstance(part, ast.Name)}


class _Liveness:
    def __init__(self) -> None:
        self.after: dict[ast.stmt, Names] = {}

    def block(self, block: list[ast.stmt], live: Names, jumps: _Jumps) -> Names:
        for statement in reversed(block):
            self.after[statement] = live = live | jumps.on_error
            live = self._before(statement, live, jumps)
        return live

    def _before(self, statement: ast.stmt, live: Names, jumps: _Jumps) -> Names:
        match statement:
            case ast.Assign(targets):
                return live - _bound_names(targets) | loaded_names(statement)
            case ast.Return() | ast.Raise():
                return frozenset(loaded_names(statement))
            case ast.Break():
                return jumps.on_break
            case ast.Continue():
                return jumps.on_continue
            case ast.If(test, body, orelse):
                return self.block(body, live, jumps) | self.block(orelse, live, jumps) | loaded_names(test)
            case ast.While() | ast.For() | ast.AsyncFor():
                return self._loop(statement, live, jumps)
            case ast.With(items, body) | ast.AsyncWith(items, body):
                inside = self.block(body, live, jumps._replace(on_error=live))  # it may swallow an error
                return live.union(inside, *map(loaded_names, items))
            case ast.Try() | ast.TryStar():
                return self._try(statement, live, jumps)
        return live.union(loaded_names(statement), *[self.block(case, live, jumps) for case in blocks(statement)])

    def _try(self, statement: ast.Try | ast.TryStar, live: Names, jumps: _Jumps) -> Names:
        leaving = live | jumps.on_break | jumps.on_continue
        escape = leaving.union(*map(loaded_names, [*statement.handlers, *statement.finalbody]))
        self.block(statement.finalbody, leaving, jumps)
        inside = jumps._replace(on_error=escape)
        for handler in statement.handlers:
            self.block(handler.body, escape, inside)
        return self.block(statement.body, self.block(statement.orelse, escape, inside), inside) | escape

    def _loop(self, loop: ast.While | ast.For | ast.AsyncFor, live: Names, jumps: _Jumps) -> Names:
        each_pass = loop.test if isinstance(loop, ast.While) else loop.target
        head = self.block(loop.orelse, live, jumps) | loaded_names(each_pass)
        bound = set() if isinstance(loop, ast.While) else _bound_names([loop.target])
        for _ in range(2):  # the first pass finds what the body reads, which is then live at its end
            head |= self.block(loop.body, head, jumps._replace(on_break=live, on_continue=head)) - bound
        return head if isinstance(loop, ast.While) else head | loaded_names(loop.iter)
