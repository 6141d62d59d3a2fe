"""The program that native code runs on every call, to find a trace's inputs and check what it assumed."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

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
        self.default_line = ""  # stands for it while none of the user's code is running
        self._fixed: set[int] = set()
        self._registers: dict[tuple[Any, ...], int] = {}

    def add(self, op: str, source: int, payload: Any = None) -> int:
        if op in ("is", "type", "equal") and self.is_fixed(source):
            return source
        name = _name(op, source, payload)
        register = self._registers.get(name)
        if register is None:
            register = self._registers[name] = len(self.program) + 2
            self.program.append((op, source, hold(payload) if op in ("is", "root") else payload))
            self.lines.append(self.line())
            if op in ("is", "root"):
                self._fixed.add(source if op == "is" else register)
        return register

    def find(self, op: str, source: int, payload: Any) -> int | None:
        return self._registers.get(_name(op, source, payload))

    def is_fixed(self, register: int) -> bool:
        """Whether it holds the very same object in every call."""
        return register in self._fixed

    def line(self) -> str:
        """`file:line` of the innermost traced code, which alone has a stand-in for its globals."""
        frame: FrameType | None = sys._getframe(1)
        while frame and type(frame.f_globals) is dict:
            frame = frame.f_back
        return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else self.default_line

    def root(self, thing: Any) -> int:
        return self.add("root", ARGS, thing)
