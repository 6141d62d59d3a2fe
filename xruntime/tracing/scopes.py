"""Copies of the user's functions, whose globals, built-ins, closure variables and defaults are stand-ins."""

from __future__ import annotations

import builtins
import contextlib
import sys
from types import CellType, FunctionType
from typing import Any

from xruntime.tracing.bytecode import is_loading_callee
from xruntime.tracing.proxies import Reader


class Scope(dict[str, Any]):
    """Stands for a module's globals, which the interpreter reads through `__getitem__`."""

    def __init__(self, reader: Reader, real: dict[str, Any]) -> None:
        super().__init__(__name__=real.get("__name__"), __builtins__={"__import__": self._import})
        self._reader, self._real = reader, real

    def __getitem__(self, name: str) -> Any:
        probes = self._reader.trace.probes
        if name in self._real:
            thing, register = self._real[name], probes.add("item", probes.root(self._real), name)
        else:
            probes.add("absent", probes.root(self._real), name)
            thing = vars(builtins)[name]
            register = probes.root(thing)
        return self._reader.stand_in(thing, register, name, called=is_loading_callee())

    def _import(self, name: str, scope: Any, local: Any, members: Any, level: int) -> Any:
        trace = self._reader.trace
        if level or name not in sys.modules:
            trace.probes.add("absent", trace.probes.root(sys.modules), name)
            raise trace.refuse(f"importing {'.' * level}{name} has to run as Python")
        module = sys.modules[name if members else name.partition(".")[0]]
        return self._reader.stand_in(module, trace.probes.root(module), name)


def copy_function(reader: Reader, function: FunctionType, register: int) -> FunctionType:
    """The copy serves any function of the same code and globals that the probes find in the register."""
    probes, code = reader.trace.probes, function.__code__
    is_fixed = probes.is_fixed(register)
    cells = []
    for index, (name, cell) in enumerate(zip(code.co_freevars, function.__closure__ or (), strict=True)):
        cells.append(CellType())
        found = (
            probes.root(cell) if is_fixed else probes.add("item", probes.add("attr", register, "__closure__"), index)
        )
        for thing in _contents(cell):
            is_for_super = name == "__class__"
            cells[-1].cell_contents = thing if is_for_super else reader.stand_in(thing, probes.add("cell", found), name)
    copy = FunctionType(code, Scope(reader, function.__globals__), function.__name__, None, tuple(cells))
    for name in ("__defaults__", "__kwdefaults__"):
        if members := getattr(function, name):
            members = reader.stand_in(members, probes.add("attr", register, name), f"a default of {function.__name__}")
            setattr(copy, name, members if isinstance(members, tuple) else dict(members.items()))
    return copy


def _contents(cell: CellType) -> list[Any]:
    with contextlib.suppress(ValueError):
        return [cell.cell_contents]
    return []
