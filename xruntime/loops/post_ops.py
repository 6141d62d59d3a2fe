"""Recognises the epilogues that a kernel can do in its registers, with the same bits."""

from __future__ import annotations

from xruntime._native import Role
from xruntime.graph.dtypes import FLOATS
from xruntime.loops.operands import Operand, Operands
from xruntime.loops.operations import Literal, Load, Operation


def find_post_ops(results: list[Operation], operands: Operands) -> list[Operand | None] | None:
    """The operands for the fields of `PostOps`, if post-ops are all that the loop does.

    It takes the ops off the result from the last to the first, and must then be left with the block of sums.
    """
    (result, *others) = results
    rest = result.args[0] if result.applies("copy") else result
    rest, high = _without_limit(rest, "at_most")
    rest, low = (rest.args[0], 0) if rest.applies("rectify") else _without_limit(rest, "at_least")
    rest, last_addend = _without_operand(rest, "add", Load)
    rest, earlier_addend = _without_operand(rest, "add", Load)
    rest, scale = _without_operand(rest, "multiply", Load, Literal)
    if others or not _is_block(rest) or rest.dtype != result.dtype:
        return None
    addends = (earlier_addend, last_addend) if earlier_addend else (last_addend, None)
    item = result.dtype.itemsize
    limits = [None if bits is None else operands.add(Operand(Role.constant, item, bits=bits)) for bits in (low, high)]
    return [*[operands.homes[x] if x else None for x in (result, scale, *addends)], *limits]


def _is_block(operation: Operation) -> bool:
    return isinstance(operation, Load) and operation.layout is None


def _without_limit(operation: Operation, functor: str) -> tuple[Operation, int | None]:
    """If it is that functor with a constant limit, its argument and the limit's bits."""
    if operation.applies(functor) and isinstance(limit := operation.args[1], Literal):
        return operation.args[0], limit.bits
    return operation, None


def _without_operand(operation: Operation, functor: str, *kinds: type[Operation]) -> tuple[Operation, Operation | None]:
    """If it is that functor with an operand of one of those kinds on either side, the other side and that operand."""
    if operation.applies(functor) and operation.dtype in FLOATS:
        for rest, operand in (operation.args, operation.args[::-1]):
            if isinstance(operand, kinds) and not _is_block(operand):
                return rest, operand
    return operation, None
