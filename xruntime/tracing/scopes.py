"""Copies of the user's functions, whose globals and closure variables are stand-ins."""

from __future__ import annotations

import builtins
from types import CellType, FunctionType
from typing import TYPE_CHECKING, Any

from xruntime.tracing.bytecode import Use, current_use, uses_of

if TYPE_CHECKING:
    from xruntime.tracing.captures import Captures

_EMPTY = object()


def is_counter(value: Any, use: Use) -> bool:
    """`calls += 1` is a side effect. It needs no guard unless something else reads the count."""
    return use is Use.UPDATE and type(value) in (int, float)


class Scope(dict[str, Any]):
    """Stands for a module's globals. The interpreter writes to the dict itself, and reads through `__getitem__`."""

    def __init__(self, captures: Captures, real: dict[str, Any]) -> None:
        super().__init__({name: real[name] for name in ("__name__", "__package__", "__spec__") if name in real})
        self._captures, self._real, self._counters = captures, real, set[str]()
        self["__builtins__"] = _Builtins(self, __import__=self._import)
        self._own = set(self)

    def __getitem__(self, name: str) -> Any:
        captures, use = self._captures, current_use()
        stored = dict.get(self, name, _EMPTY)
        if is_counter(self._real.get(name) if stored is _EMPTY else stored, use):
            self._counters.update([name] if stored is _EMPTY else [])
            return self._real[name] if stored is _EMPTY else stored
        captures.single_use |= name in self._counters
        if stored is not _EMPTY:
            return stored
        probes = captures.probes
        if name in self._real:
            return captures.stand_in(self._real[name], probes.add("item", probes.root(self._real), name), name, use)
        probes.add("absent", probes.root(self._real), name)
        return captures.builtin(vars(builtins)[name], use)

    def __contains__(self, name: Any) -> bool:
        return self.get(name, _EMPTY) is not _EMPTY

    def get(self, name: str, default: Any = None) -> Any:
        if name in self._real or super().__contains__(name):
            return super().__getitem__(name) if name in self._own else self[name]
        self._captures.probes.add("absent", self._captures.probes.root(self._real), name)
        return default

    def _import(self, name: str, scope: Any = None, local: Any = None, members: Any = (), level: int = 0) -> Any:
        return self._captures.module(builtins.__import__(name, self._real, None, members, level))

    def write_back(self) -> None:
        captures = self._captures
        for name, value in self.items():
            if name in self._own or captures.is_array_from(value, "item", captures.probes.root(self._real), name):
                continue
            self._real[name] = captures.export_assigned(value)


class _Builtins(dict[str, Any]):
    """A class body finds its globals here, since it reads the scope without `__getitem__`."""

    def __init__(self, scope: Scope, **members: Any) -> None:
        super().__init__(vars(builtins), **members)
        self._scope = scope

    def __getitem__(self, name: str) -> Any:
        return super().__getitem__(name) if name.startswith("__") else self._scope[name]


def contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _EMPTY


class Scopes:
    """Makes the copies, and hands their assignments on to the real variables."""

    def __init__(self, captures: Captures) -> None:
        self._captures = captures
        self._scopes: dict[int, Scope] = {}
        self._cells: dict[tuple[int, Use], tuple[CellType, CellType]] = {}  # the real one, and the copy
        self._initial: dict[int, Any] = {}  # what each copy held before the function ran
        self._copies: dict[FunctionType, FunctionType] = {}

    def copy(self, function: FunctionType, register: int | None = None) -> FunctionType:
        """With a register, the copy serves any function of the same code that is found there."""
        if isinstance(function.__globals__, Scope):
            return function
        if register is None and function in self._copies:
            return self._copies[function]
        captures, probes, code = self._captures, self._captures.probes, function.__code__
        captures.note_code(code)
        if id(function.__globals__) not in self._scopes:
            self._scopes[id(function.__globals__)] = Scope(captures, function.__globals__)
        variables = list(zip(code.co_freevars, function.__closure__ or (), strict=True))
        uses = [uses_of(code, name) for name, _ in variables]
        cells = [self._cell(cell, use) for (_, cell), use in zip(variables, uses, strict=True)]
        copy = FunctionType(code, self._scopes[id(function.__globals__)], function.__name__, None, tuple(cells))
        copy.__qualname__, copy.__doc__ = function.__qualname__, function.__doc__
        captures.remember(copy, function)
        self._copies[function] = copy
        for index, (name, cell) in enumerate(variables):
            value = contents(cell)
            if value is _EMPTY or name == "__class__" or all(is_counter(value, use) for use in uses[index]):
                continue
            found = (
                probes.root(cell)
                if register is None
                else probes.add("item", probes.add("attr", register, "__closure__"), index)
            )
            stand_in = captures.stand_in(value, probes.add("cell", found), name, _common(uses[index]))
            if cells[index].cell_contents is value:
                cells[index].cell_contents = self._initial[id(cells[index])] = stand_in
        for name in ("__defaults__", "__kwdefaults__"):
            if members := getattr(function, name):
                found = probes.add("attr", register or probes.root(function), name)
                members = captures.stand_in(members, found, f"a default of {function.__name__}")
                setattr(copy, name, members if isinstance(members, tuple) else dict(members.items()))
        return copy

    def _cell(self, real: CellType, uses: set[Use]) -> CellType:
        """Functions share a variable, but for one that holds a callable, whose stand-in depends on its use."""
        value = contents(real)
        name = (id(real), _common(uses) if callable(value) else Use.VALUE)
        if name not in self._cells:
            copy = CellType() if value is _EMPTY else CellType(value)
            self._cells[name], self._initial[id(copy)] = (real, copy), value
        return self._cells[name][1]

    def write_back(self) -> None:
        for real, copy in self._cells.values():
            if (value := contents(copy)) is not self._initial[id(copy)] and value is not _EMPTY:
                real.cell_contents = self._captures.export_assigned(value)
        for scope in self._scopes.values():
            scope.write_back()


def _common(uses: set[Use]) -> Use:
    return next(iter(uses)) if len(uses) == 1 else Use.VALUE
