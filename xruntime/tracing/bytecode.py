"""Reads, and never changes, the user's bytecode to learn what it will do with a thing that it loads.

A stand-in for `float` or `np.float32` is right when it is called and wrong beside `is`. Source
positions tell the two apart in the same way on every version of Python. Without them every use is
`VALUE`, which is the cautious answer.
"""

from __future__ import annotations

import bisect
import dis
import enum
import functools
import os
import sys
from collections.abc import Iterator
from itertools import pairwise
from types import CodeType, FrameType
from typing import Any

from xruntime.tracing.kinds import is_library_scope

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_CALLS = {"CALL", "CALL_KW", "CALL_FUNCTION_EX"}
_CONSTANTS = {"LOAD_CONST", "LOAD_COMMON_CONSTANT"}
_TYPE_TESTS = {"isinstance", "issubclass"}
_REPORTERS = {"print", "pprint", "debug", "info", "warning", "warn", "error", "log", "write"}

Span = tuple[tuple[int, int], tuple[int, int]]


class Use(enum.Enum):
    VALUE = enum.auto()  # anything may happen to it
    CALL = enum.auto()
    ATTRIBUTE = enum.auto()
    UPDATE = enum.auto()  # the target of `+=` or its kin
    TYPE_TEST = enum.auto()  # an argument of isinstance


def _span(instruction: dis.Instruction) -> Span | None:
    if instruction.positions is None or None in instruction.positions:
        return None
    line, last_line, column, last_column = (position or 0 for position in instruction.positions)
    return (line, column), (last_line, last_column)


class Listing:
    """The instructions of one code object."""

    def __init__(self, code: CodeType) -> None:
        everything = list(dis.get_instructions(code))
        self.instructions = [i for i in everything if i.opname not in ("PRECALL", "EXTENDED_ARG")]
        self._offsets = [instruction.offset for instruction in self.instructions]
        self._calls_early = {i.offset for i in everything if i.opname == "PRECALL"}  # Python 3.11
        self._by_start: dict[tuple[int, int], list[tuple[Span, dis.Instruction]]] = {}
        for instruction in self.instructions:
            if span := _span(instruction):
                self._by_start.setdefault(span[0], []).append((span, instruction))
        self._type_tests = self._calls_to(_TYPE_TESTS)
        raises = [span for i in self.instructions if i.opname == "RAISE_VARARGS" and (span := _span(i))]
        self._reports = self._calls_to(_REPORTERS) + raises

    def index(self, offset: int) -> int:
        return bisect.bisect_right(self._offsets, offset) - (offset not in self._calls_early)

    def use(self, index: int) -> Use:
        """What happens to the result of an instruction."""
        around = [instruction for _, instruction in self._enclosing(self.instructions[index])]
        if any(instruction.opname in _CALLS for instruction in around):
            return Use.CALL
        if any(instruction.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR") for instruction in around):
            return Use.ATTRIBUTE
        if any(instruction.opname == "BINARY_OP" and instruction.argrepr.endswith("=") for instruction in around):
            return Use.UPDATE
        return Use.TYPE_TEST if self._is_within(index, self._type_tests) else Use.VALUE

    def is_reported(self, index: int) -> bool:
        return self._is_within(index, self._reports)

    def is_discarded(self, index: int) -> bool:
        return self.instructions[index].opname in _CALLS and self.instructions[index + 1].opname == "POP_TOP"

    def _enclosing(self, instruction: dis.Instruction) -> list[tuple[Span, dis.Instruction]]:
        """The instructions of the smallest expression that begins with this one."""
        span = _span(instruction)
        longer = [entry for entry in self._by_start[span[0]] if entry[0] > span] if span else []
        return [entry for entry in longer if entry[0] == min(other for other, _ in longer)]

    def _calls_to(self, names: set[str]) -> list[Span]:
        loads = [i for i in self.instructions if i.opcode in dis.hasname and i.argval in names]
        return [span for load in loads for span, outer in self._enclosing(load) if outer.opname in _CALLS]

    def _is_within(self, index: int, spans: list[Span]) -> bool:
        span = _span(self.instructions[index])
        return span is not None and any(start <= span[0] and span[1] <= end for start, end in spans)


listing = functools.lru_cache(maxsize=512)(Listing)


def is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_PACKAGE)


def user_frame() -> FrameType:
    frame = sys._getframe(1)
    while frame.f_back and is_ours(frame):
        frame = frame.f_back
    return frame


def _running() -> tuple[Listing, int]:
    frame = user_frame()
    code = listing(frame.f_code)
    return code, code.index(frame.f_lasti)


def current_use() -> Use:
    """What the user's code will do with the thing that it is loading now."""
    return Listing.use(*_running())


def is_loading(attribute: str) -> bool:
    """Whether the user's code has this attribute spelled out where it is now."""
    code, index = _running()
    return code.instructions[index].opname.startswith("LOAD") and code.instructions[index].argval == attribute


def is_text_used(caller: FrameType) -> bool:
    """Whether a string that `caller` asks for may go on to choose something, and is not just printed or raised."""
    return not is_library_scope(caller.f_globals) and not Listing.is_reported(*_running())


def is_result_discarded() -> bool:
    """Whether the call that the user's code is making is a statement of its own."""
    return Listing.is_discarded(*_running())


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def uses_of(code: CodeType, variable: str) -> set[Use]:
    """Everything that a function, and those inside it, do with a closure variable that they read."""
    return {
        part.use(index)
        for part in map(listing, nested_code(code))
        for index, instruction in enumerate(part.instructions)
        if instruction.opname.endswith("DEREF")
        and instruction.opname.startswith("LOAD")
        and instruction.argval == variable
    }


def names_loaded(code: CodeType, *opnames: str) -> set[str]:
    parts = map(listing, nested_code(code))
    return {i.argval for part in parts for i in part.instructions if i.opname in opnames}


def _neighbours(code: CodeType) -> Iterator[tuple[dis.Instruction, dis.Instruction]]:
    return (pair for part in nested_code(code) for pair in pairwise(listing(part).instructions))


def has_except(code: CodeType) -> bool:
    """Whether it has an `except` clause, with a type or bare."""
    pairs = {(first.opname, second.opname) for first, second in _neighbours(code)}
    return ("PUSH_EXC_INFO", "POP_TOP") in pairs or any(second == "CHECK_EXC_MATCH" for _, second in pairs)


def identity_tests(code: CodeType) -> set[Any]:
    """What stands to the right of each `is`: None, True, False, or `Use.VALUE` for anything else."""
    operands = [operand for operand, test in _neighbours(code) if test.opname == "IS_OP"]
    return {operand.argval if operand.opname in _CONSTANTS else Use.VALUE for operand in operands}
