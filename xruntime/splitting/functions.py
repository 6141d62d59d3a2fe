"""The versions of a function that run in its place.

A *twin* is a function with the original's globals, cells and defaults, and a rewritten body. The first twin guesses
at the regions. As its sites learn better, the body is rewritten for the next call, so code that gains nothing ends up
as it was written. A call in a twin asks its call site for the callee's twin, and so adds no frame.
"""

from __future__ import annotations

import ast
import functools
import sys
import sysconfig
from collections.abc import Callable, Hashable
from pathlib import Path
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from xruntime.splitting import costs
from xruntime.splitting.facts import Category, fact_of
from xruntime.splitting.planning import Knowledge, Plan, make_plan
from xruntime.splitting.region import Region
from xruntime.splitting.rewriting import Rewriter
from xruntime.splitting.scope import Scope
from xruntime.splitting.site import Settings, Site
from xruntime.splitting.source import Source, find_source
from xruntime.splitting.syntax import Span, span, stored_names

_NEVER_SPLIT = frozenset({"numpy", "scipy", "pandas", "xruntime"})
# Calls, expressions or blocks may be nested too deeply. Some Pythons also fail if threads switch mid-parse.
_PARSER_FAILURES = (RecursionError, SyntaxError, SystemError)
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


class Splitter:
    """A callable, and all that it has been seen to call."""

    def __init__(self, function: Callable[..., Any], settings: Settings) -> None:
        self.function, self.settings = function, settings
        self.functions: dict[int, SplitFunction] = {}  # by the identity of their code
        self._package: str | None = None
        self._calls = 0
        self._array_arguments: set[int | str] = set()

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        self._calls = calls = self._calls + 1
        if calls < costs.CALLS_WATCHED or not calls % costs.CALLS_BETWEEN_REVIEWS:
            self._watch([*enumerate(args), *kwargs.items()])
        return self.resolve(self.function, None)(*args, **kwargs)

    def __reduce__(self) -> Any:
        return Splitter, (self.function, self.settings)

    def _watch(self, arguments: list[tuple[int | str, Any]]) -> None:
        """Code that was left to Python gets another chance, once an array comes where there has never been one."""
        arrays = {key for key, value in arguments if fact_of(value).category is Category.ARRAY}
        if not arrays <= self._array_arguments:
            self._array_arguments |= arrays
            for function in list(self.functions.values()):
                function.start_again()

    def resolve(self, callee: Any, seen: set[SplitFunction] | None) -> Any:
        """What to call in its place."""
        kind = type(callee)
        if kind is FunctionType:
            split_function = self.functions.get(id(callee.__code__)) or self._add(callee)
            if seen is not None and split_function.source:
                seen.add(split_function)
            return split_function.twin(callee, keep=seen is None)
        if kind is MethodType:
            twin = self.resolve(callee.__func__, seen)
            return callee if twin is callee.__func__ else MethodType(twin, callee.__self__)
        if kind is functools.partial:
            twin = self.resolve(callee.func, seen)
            return callee if twin is callee.func else functools.partial(twin, *callee.args, **callee.keywords)
        for base in kind.__mro__:
            if (call := base.__dict__.get("__call__")) is not None:
                return MethodType(self.resolve(call, seen), callee) if type(call) is FunctionType else callee
        return callee

    def _add(self, function: FunctionType) -> SplitFunction:
        if len(self.functions) >= costs.MOST_FUNCTIONS:
            self.functions.clear()
        added = SplitFunction(function, self, self._is_users(function))
        return self.functions.setdefault(id(function.__code__), added)

    def _is_users(self, function: FunctionType) -> bool:
        """The package of the compiled function is the user's, even if it is installed."""
        package = str(function.__globals__.get("__name__")).partition(".")[0]
        path = Path(function.__code__.co_filename)
        is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
        is_with_python = path.is_relative_to(_STANDARD_LIBRARY) or path.name.startswith("<frozen")
        if package in _NEVER_SPLIT or (package in sys.stdlib_module_names and is_with_python):
            return False
        self._package = self._package or package
        return package == self._package or not is_installed


class _Version(NamedTuple):
    code: CodeType
    cells: tuple[CellType | int, ...]  # an int is a position in the original's closure


class SplitFunction:
    """One code object, what is known of it, and its latest rewritten version."""

    def __init__(self, function: FunctionType, splitter: Splitter, is_users: bool) -> None:
        self.code, self._globals, self._splitter = function.__code__, function.__globals__, splitter
        self.knowledge = Knowledge()
        self.sites: dict[Hashable, Site] = {}
        self.is_users, self.why_plain = is_users, "it belongs to a library"
        self.source: Source | None = None
        self._call_sites: dict[Span, CallSite] = {}
        self._version: _Version | None = None
        self._kept: tuple[FunctionType, FunctionType] | None = None
        self._rewrites = self._calls_with_news = 0
        if is_users:
            self._read(function)

    def _read(self, function: FunctionType) -> None:
        try:
            if (source := find_source(function)) is not None:
                self.scope = Scope(function, source.body())
        except _PARSER_FAILURES:
            source = None
        if source is None:
            self.why_plain = "its source is missing, or is not what Python compiled"
            return
        if self.scope.reads_own_frame:
            self.why_plain = "it looks at its own variables"
        else:
            self.source, self.knowledge.is_news = source, True

    def twin(self, function: FunctionType, keep: bool) -> FunctionType:
        if self.knowledge.is_news:
            self._rewrite_if_due()
        version = self._version
        if version is None or function.__globals__ is not self._globals:
            return function
        kept = self._kept
        if kept and kept[0] is function and kept[1].__code__ is version.code:
            twin = kept[1]
            if twin.__defaults__ is function.__defaults__ and twin.__kwdefaults__ is function.__kwdefaults__:
                return twin
        closure = function.__closure__ or ()
        cells = tuple([closure[cell] if isinstance(cell, int) else cell for cell in version.cells])
        twin = FunctionType(version.code, self._globals, function.__name__, function.__defaults__, cells)
        twin.__kwdefaults__, twin.__qualname__ = function.__kwdefaults__, function.__qualname__
        if keep or "<locals>" not in self.code.co_qualname:  # a nested function must be free to die, with its arrays
            self._kept = function, twin
        return twin

    def start_again(self) -> None:
        if self.source:
            self._call_sites, self._rewrites = {}, 0
            self.knowledge.forget_all_but_arrays()

    def leads_to_region(self, visited: set[SplitFunction]) -> bool:
        visited.add(self)
        if any(site.on and site.native for site in list(self.sites.values())):
            return True
        callees = [callee for site in list(self._call_sites.values()) for callee in list(site.callees)]
        return any(callee not in visited and callee.leads_to_region(visited) for callee in callees)

    def _rewrite_if_due(self) -> None:
        self._calls_with_news += 1
        if self.source is None or self._calls_with_news < 2 ** (self._rewrites - costs.PROMPT_REWRITES):
            return
        self.knowledge.is_news, self._calls_with_news = False, 0
        self._rewrites += 1
        try:
            plan = make_plan(self.source, self.scope, self.knowledge)
            sites: dict[Hashable, Site] = {}
            rewriter = Rewriter(plan, functools.partial(self._site_for, plan, sites), self._call_site_for)
            body, added = rewriter.block(plan.body), rewriter.free_variables
            code = self.source.compile(body, added) if added else None
        except _PARSER_FAILURES:
            return
        self.sites, own = sites, self.code.co_freevars
        self._version = code and _Version(
            code, tuple(CellType(added[name]) if name in added else own.index(name) for name in code.co_freevars)
        )

    def _site_for(self, plan: Plan, sites: dict[Hashable, Site], region: Region) -> Site:
        """A region that the last version had too keeps its site, and so its compiled code."""
        last = region.statements[-1]
        needed = plan.live[last] & stored_names(region.statements)
        key = span(last), needed, region.counter, tuple(map(ast.dump, region.statements))
        site = self.sites.get(key)
        if site is None or not site.on or not set(site.inputs) >= set(region.inputs):
            site = Site(plan, region, self.knowledge, self._splitter.settings)
        sites[key] = site
        return site

    def _call_site_for(self, call: ast.Call) -> CallSite | None:
        site = self._call_sites.get(span(call))
        if site is None:
            known = self.scope.resolve(call.func)
            if self.scope.is_in_library(call.func) or issubclass(type(known), (type, BuiltinFunctionType)):
                return None
            site = self._call_sites[span(call)] = CallSite(self._splitter, self.knowledge)
        return site if site.on and (site.callees or not site.calls) else None


class CallSite:
    """A call in a twin. It retires if no region is found behind it."""

    def __init__(self, splitter: Splitter, knowledge: Knowledge) -> None:
        self.on = True
        self.calls = 0
        self.callees: set[SplitFunction] = set()
        self._splitter, self._knowledge = splitter, knowledge

    def resolve(self, callee: Any) -> Any:
        self.calls += 1
        if self.on and not self.calls % costs.CALLS_BETWEEN_REVIEWS:
            visited: set[SplitFunction] = set()
            self.on = any(function.leads_to_region(visited) for function in list(self.callees))
            self._knowledge.is_news |= not self.on
        return self._splitter.resolve(callee, self.callees)
