"""Finds a function's source, and compiles edited versions of it as if they stood in its place.

A file may have changed since it was imported, so source is trusted only if it compiles to the very code that the
function has. Both that check and the edited versions use one skeleton of the surroundings: the module's imports, a
function that holds the free variables, and the class that mangles private names.
"""

from __future__ import annotations
import __future__

import ast
import contextlib
import functools
import linecache
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

from xruntime.splitting.syntax import PREFIX, clone, function_def, located, parsed, statements_in

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_NAME = f"{PREFIX}function"
_SKELETON = f"{PREFIX}scope"
_FILE = "<xruntime>"
_IGNORE_OUR_FILE = ("ignore", None, Warning, re.compile(re.escape(_FILE)), 0)


@dataclass(frozen=True)
class Source:
    code: CodeType
    lines: list[str]
    definition: Definition  # without decorators, defaults and annotations, which belong to the scope around it
    class_name: str | None
    imports: tuple[str, ...]  # Python compiles `name.method()` differently if the module imports `name`

    def body(self) -> list[ast.stmt]:
        """A copy."""
        definition = clone(self.definition)
        if isinstance(definition, ast.Lambda):
            return [located(ast.Return(definition.body), definition.body)]
        return definition.body

    def compile(self, body: list[ast.stmt], new_free_names: Iterable[str]) -> CodeType:
        definition = clone(self.definition)
        if isinstance(definition, ast.Lambda):
            arguments, definition = definition.args, function_def(_NAME, [], body, definition)
            definition.args = arguments
        definition.body = body
        return self._compile(definition, new_free_names)

    def matches_code(self) -> bool:
        try:
            return self._compile(self.definition, ()).replace(co_flags=self.code.co_flags) == self.code
        except SyntaxError:
            return False

    def _compile(self, definition: Definition, new_free_names: Iterable[str]) -> CodeType:
        inner = located(ast.Expr(definition), definition) if isinstance(definition, ast.Lambda) else definition
        if self.class_name:
            # Mangling ignores leading underscores, and with them the class hides no name that the function uses.
            holder = parsed(f"class {'_' * 8}{self.class_name}: pass", definition)[0]
            holder.body, inner = [inner], holder
        scope = function_def(_SKELETON, [*self.code.co_freevars, *new_free_names], [inner], definition)
        names = [ast.alias(name) for name in self.imports]
        imports = [located(ast.Import(names), definition)] if names else []
        return compile_like(self.code, [*imports, scope], 3 if self.class_name else 2)


def compile_like(original: CodeType, module: list[ast.stmt], depth: int = 1) -> CodeType:
    """The code of the function that is so many definitions deep, under the original's names and file."""
    flags = original.co_flags & __future__.annotations.compiler_flag
    with _without_warnings():
        code = compile(ast.Module(module, []), _FILE, "exec", flags, dont_inherit=True)
    for _ in range(depth):
        code = next(constant for constant in code.co_consts if isinstance(constant, CodeType))
    return _renamed(code, code.co_qualname, original).replace(co_name=original.co_name)


@contextlib.contextmanager
def _without_warnings() -> Iterator[None]:
    """Python gave them when it first compiled this source. `catch_warnings` would affect other threads."""
    filters: Any = warnings.filters
    filters.insert(0, _IGNORE_OUR_FILE)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):
            filters.remove(_IGNORE_OUR_FILE)


def find_source(function: FunctionType) -> Source | None:
    if source := _find_in_linecache(function):
        return source
    linecache.checkcache(function.__code__.co_filename)  # the module may have been edited and reloaded
    return _find_in_linecache(function)


def _find_in_linecache(function: FunctionType) -> Source | None:
    code = function.__code__
    has_loader = getattr(function.__globals__.get("__spec__"), "loader", None)  # such as that of a zip file
    lines = linecache.getlines(code.co_filename, function.__globals__ if has_loader else None)
    module = _parse("".join(lines))
    if module is None:
        return None
    imports = _imported_names(module)
    for definition, class_name in _definitions_at(module, code, None):
        for known in dict.fromkeys([imports, ()]):  # a notebook compiles each statement of a cell by itself
            source = Source(code, lines, _bare(definition), class_name, known)
            if source.matches_code():
                return source
    return None


@functools.lru_cache(maxsize=8)
def _parse(text: str) -> ast.Module | None:
    try:
        with _without_warnings():
            return ast.parse(text, _FILE)
    except (SyntaxError, ValueError):
        return None


def _imported_names(module: ast.Module) -> tuple[str, ...]:
    imports = [node for node in statements_in(module.body) if isinstance(node, (ast.Import, ast.ImportFrom))]
    names = [(alias.asname or alias.name).partition(".")[0] for node in imports for alias in node.names]
    return tuple(name for name in names if name != "*")


def _definitions_at(node: ast.AST, code: CodeType, class_name: str | None) -> Iterator[tuple[Definition, str | None]]:
    for child in ast.iter_child_nodes(node):
        first = min(getattr(part, "lineno", 0) for part in [child, *getattr(child, "decorator_list", ())])
        if first and not first <= code.co_firstlineno <= getattr(child, "end_lineno", first):
            continue
        is_named_so = getattr(child, "name", "<lambda>") == code.co_name
        if isinstance(child, Definition) and first == code.co_firstlineno and is_named_so:
            yield child, class_name
        yield from _definitions_at(child, code, child.name if isinstance(child, ast.ClassDef) else class_name)


def _bare(definition: Definition) -> Definition:
    definition = clone(definition)
    arguments = definition.args
    arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    if not isinstance(definition, ast.Lambda):
        # The code's first line is that of the first decorator.
        decorators = [located(ast.Name(_NAME, ast.Load()), first) for first in definition.decorator_list[:1]]
        vars(definition).update(name=_NAME, decorator_list=decorators, returns=None, type_params=[])
    return definition


def _renamed(code: CodeType, prefix: str, original: CodeType) -> CodeType:
    """Functions and classes that are defined inside keep their qualified names too."""

    def renamed(constant: Any) -> Any:
        if isinstance(constant, CodeType):
            return _renamed(constant, prefix, original)
        is_qualified = isinstance(constant, str) and constant.startswith(prefix)
        return original.co_qualname + constant.removeprefix(prefix) if is_qualified else constant

    constants = tuple(map(renamed, code.co_consts))
    return code.replace(co_filename=original.co_filename, co_qualname=renamed(code.co_qualname), co_consts=constants)
