"""The program that native code runs on every call, to find a trace's inputs and check what it assumed."""

from __future__ import annotations

from typing import Any

from xruntime.graph.node import user_line
from xruntime.tracing.held import hold

Probe = tuple[str, int, Any]
ARGS, KWARGS = 0, 1  # the registers that a call fills; probe i writes register i + 2


def _name(op: str, source: int, payload: Any) -> tuple[Any, ...]:
    by_value = type(payload) in (str, int) or op in ("keys", "item")
    return op, source, by_value, payload if by_value else id(payload)


class Probes:
    """Builds the program. Each probe appears once, and `add` gives the register that it writes."""

    def __init__(self) -> None:
        self.program: list[Probe] = []
        self.lines: list[str] = []  # the user's line that needed each probe
        self.blamed_line: str | None = None  # stands for it while none of the user's code is running
        self._registers: dict[tuple[Any, ...], int] = {}

    def add(self, op: str, source: int, payload: Any = None) -> int:
        name = _name(op, source, payload)
        register = self._registers.get(name)
        if register is None:
            register = self._registers[name] = len(self.program) + 2
            self.program.append((op, source, hold(payload) if op in ("is", "root") else payload))
            self.lines.append(self.line())
        return register

    def find(self, op: str, source: int, payload: Any) -> int | None:
        return self._registers.get(_name(op, source, payload))

    def line(self) -> str:
        return self.blamed_line or user_line()

    def root(self, thing: Any) -> int:
        return self.add("root", ARGS, thing)
