"""The little that is read from a function's bytecode: what no stand-in would get to see.

A store to a global, an `except` clause and `is` involve no method of any object. Only the names of a few instructions
and their source positions are used, which are the same on every version of Python.
"""

from __future__ import annotations

import bisect
import dis
import functools
import os
import sys
from collections.abc import Iterator
from itertools import pairwise
from types import CodeType, FrameType

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_CALLS = {"CALL", "CALL_KW", "CALL_FUNCTION_EX"}
_CONSTANTS = {"LOAD_CONST", "LOAD_COMMON_CONSTANT"}
_SAFE_SPECIAL_NAMES = {"__array_namespace__", "__call__", "__name__"}
_ACT_FOR_USER = {f"xruntime.tracing.{name}" for name in ("allowed", "builtin_calls", "captures", "proxies")}

Span = tuple[tuple[int, int], tuple[int, int]]


def is_ours(frame: FrameType) -> bool:
    """Whether the frame is xruntime's own, and is not calling a built-in function on behalf of traced code."""
    return frame.f_code.co_filename.startswith(_PACKAGE) and frame.f_globals["__name__"] not in _ACT_FOR_USER


def user_frame() -> FrameType:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return frame


def is_unsafe_attribute(name: str) -> bool:
    """Whether it leads from a plain value to a file, or to objects that have no stand-ins."""
    return name in ("tofile", "dump") or (name.startswith("__") and name not in _SAFE_SPECIAL_NAMES)


def _steps(code: CodeType, outer: frozenset[str]) -> Iterator[tuple[dis.Instruction, dis.Instruction, frozenset[str]]]:
    """Each instruction, in nested functions too, with the next one and the closure variables from outside."""
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    yield from ((first, second, outer) for first, second in pairwise(instructions))
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _steps(inner, outer.intersection(inner.co_freevars))


def _objection(instruction: dis.Instruction, following: dis.Instruction, outer: frozenset[str]) -> str | None:
    opname, name = instruction.opname, instruction.argval
    if opname in ("STORE_GLOBAL", "DELETE_GLOBAL") or (opname in ("STORE_DEREF", "DELETE_DEREF") and name in outer):
        return f"it assigns to {name}, a variable outside the function"
    if opname == "PUSH_EXC_INFO" and following.opname != "WITH_EXCEPT_START":
        return "it has a `try` statement"
    if following.opname == "IS_OP" and opname in _CONSTANTS and type(name) is bool:
        return f"it tests `is {name}`"
    if opname == "LOAD_BUILD_CLASS":
        return "it defines a class"
    if opname in ("MATCH_SEQUENCE", "MATCH_MAPPING"):
        return "it matches a sequence or a mapping"
    if opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR") and is_unsafe_attribute(name):
        return f"it uses the attribute {name}"
    return None


def _line_that_waits(code: CodeType) -> int | None:
    """Of a loop that assigns to nothing. Only another thread can end it, which a trace would never see."""
    last_store = -1
    for instruction in dis.get_instructions(code):
        if "STORE_" in instruction.opname or instruction.opname in ("FOR_ITER", "SEND", "PUSH_EXC_INFO"):
            last_store = instruction.offset
        elif "JUMP_BACKWARD" in instruction.opname and instruction.argval > last_store:
            return (instruction.positions and instruction.positions.lineno) or code.co_firstlineno
    return None


@functools.lru_cache(maxsize=512)
def _first_objection(code: CodeType) -> tuple[int, str] | None:
    if code.co_freevars and (line := _line_that_waits(code)):
        return line, "it waits in a loop"
    for instruction, following, outer in _steps(code, frozenset(code.co_freevars)):
        if reason := _objection(instruction, following, outer):
            lines = [each.positions.lineno for each in (instruction, following) if each.positions]
            return next(filter(None, lines), code.co_firstlineno), reason
    return None


def objection_to(code: CodeType) -> tuple[str, str] | None:
    """The `file:line` at which a function may do something that a trace would miss, and what that is."""
    found = _first_objection(code)
    return found and (f"{code.co_filename}:{found[0]}", found[1])


@functools.lru_cache(maxsize=512)
def tests_identity(code: CodeType) -> bool:
    """Whether it has an `is` with anything but a constant, such as None, to its right."""
    steps = _steps(code, frozenset())
    return any(test.opname == "IS_OP" and operand.opname not in _CONSTANTS for operand, test, _ in steps)


def _span(instruction: dis.Instruction) -> Span | None:
    if instruction.positions is None or None in instruction.positions:
        return None
    line, last_line, column, last_column = (position or 0 for position in instruction.positions)
    return (line, column), (last_line, last_column)


@functools.lru_cache(maxsize=512)
def _callees(code: CodeType) -> tuple[list[int], list[bool]]:
    """Each instruction's offset, and whether the smallest expression that begins with it is a call."""
    instructions = list(dis.get_instructions(code))
    by_start: dict[tuple[int, int], list[tuple[Span, bool]]] = {}
    for instruction in instructions:
        if span := _span(instruction):
            by_start.setdefault(span[0], []).append((span, instruction.opname not in _CALLS))

    def is_callee(span: Span | None) -> bool:
        longer = [entry for entry in by_start[span[0]] if entry[0] > span] if span else []
        return bool(longer) and not min(longer)[1]

    return [each.offset for each in instructions], [is_callee(_span(each)) for each in instructions]


def is_loading_callee() -> bool:
    """Whether the user's code calls the thing that it is loading now. False if the code has no source positions."""
    frame = user_frame()
    offsets, callees = _callees(frame.f_code)
    return callees[bisect.bisect_right(offsets, frame.f_lasti) - 1]
