"""Recognises the part of an epilogue that a kernel can do in its registers, with the same bits."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from xruntime._native import Role
from xruntime.graph.dtypes import FLOAT32, FLOATS, INT8, INT32, UINT8, UINT32
from xruntime.loops.operands import Operand, Operands
from xruntime.loops.operations import Cast, Literal, Load, Operation
from xruntime.program.records import QuantizedSum

_ONE = int(np.float32(1).view(UINT32))


class FoundPostOps(NamedTuple):
    """The operations that `PostOps` reads, and the bits of its constants."""

    last: Operation
    scale: Operation | None
    addends: tuple[Operation | None, Operation | None]
    low: int | None
    high: int | None
    row_scale: Operation | None
    zero_point: int | None
    residual: Operation | None
    rounds: bool
    sum: QuantizedSum | None
    item: int

    def operands(self, out: Operation, operands: Operands) -> list[Operand | None]:
        """For the fields of `PostOps`. The constants are added to `operands`."""

        def home(operation: Operation | None) -> Operand | None:
            return operands.homes[operation] if operation else None

        def constant(bits: int | None) -> Operand | None:
            return None if bits is None else operands.add(Operand(Role.constant, self.item, bits=bits))

        limits = constant(self.low), constant(self.high)
        quantized = home(self.row_scale), constant(self.zero_point), home(self.residual)
        return [*map(home, (out, self.scale, *self.addends)), *limits, *quantized]


def block_of(order: list[Operation]) -> Operation | None:
    return next(filter(_is_block, order), None)


def leading_post_ops(order: list[Operation], results: list[Operation]) -> FoundPostOps | None:
    """The most post-ops that an epilogue starts with, if no other op needs a value from among them."""
    readers: dict[Operation, list[Operation]] = defaultdict(list)
    for reader in order:
        for arg in reader.args:
            readers[arg].append(reader)
    found, operation = None, block_of(order)
    while operation and len(readers[operation]) == 1 and readers[operation][0] not in results:
        (operation,) = readers[operation]
        if (longer := as_post_ops(operation)) and longer.zero_point is None:
            found = longer
    return found


def as_post_ops(result: Operation) -> FoundPostOps | None:
    """It takes the ops off the result from the last to the first, and must then be left with the block of sums."""
    rest, zero_point = _without_bytes(result.args[0] if result.applies("copy") else result)
    rest, rounds, low, high = _without_rounding(rest)
    residual = quantized_sum = None
    if zero_point is not None:
        if not rounds or low is None or high is None or not _stay_within(result, low, high, zero_point):
            return None
        if found := _without_quantized_sum(rest, low, high):
            rest, residual, quantized_sum = found
            rest, rounds, low, high = _without_rounding(rest)
    rest, last_addend = _without_operand(rest, "add", Load)
    rest, earlier_addend = _without_operand(rest, "add", Load)
    rest, last_factor = _without_operand(rest, "multiply", Load, Literal)
    rest, earlier_factor = _without_operand(rest, "multiply", Load, Literal)
    scale, row_scale = (earlier_factor, last_factor) if earlier_factor else (last_factor, None)
    if _is_converted_block(rest):
        item = FLOAT32.itemsize
    elif _is_block(rest) and rest.dtype in FLOATS and row_scale is None:
        item = rest.dtype.itemsize
    else:
        return None
    addends = (earlier_addend, last_addend) if earlier_addend else (last_addend, None)
    return FoundPostOps(result, scale, addends, low, high, row_scale, zero_point, residual, rounds, quantized_sum, item)


def _without_rounding(operation: Operation) -> tuple[Operation, bool, int | None, int | None]:
    """What is left without a `rint` and the limits before it; whether there is a `rint`; and the limits' bits."""
    rounds = operation.applies("rint") and operation.dtype is FLOAT32
    rest, high = _without_limit(operation.args[0] if rounds else operation, "at_most")
    rest, low = (rest.args[0], 0) if rest.applies("rectify") else _without_limit(rest, "at_least")
    return rest, rounds, low, high


def _without_quantized_sum(total: Operation, low: int, high: int) -> tuple[Operation, Load, QuantizedSum] | None:
    """If it adds scaled, rounded results to dequantised bytes: those results, the bytes and the constants."""
    if not total.applies("add"):
        return None
    terms = [_without_constant(term, "multiply", _ONE) for term in total.args]
    for (levels, gain), (other, residual_gain) in (terms, terms[::-1]):
        zero = 0
        if other.applies("subtract") and isinstance(zero_point := other.args[1], Literal):
            other, zero = other.args[0], zero_point.bits
        source, is_signed = _converted_bytes(other)
        # The kernel shifts signed bytes and their zero point alike, which must be exact.
        if levels.applies("rint") and isinstance(source, Load) and _as_floats(zero)[0] in range(-128, 256):
            return levels, source, QuantizedSum(is_signed, gain, zero, residual_gain, low, high)
    return None


def _converted_bytes(operation: Operation) -> tuple[Operation | None, bool]:
    """The bytes that it converts to floats, if any, and whether they are signed."""
    if isinstance(operation, Cast) and operation.source in (INT8, UINT8):
        return operation.args[0], operation.source is INT8
    is_widened = operation.applies("to_float") and operation.args[0].applies("widen")
    return operation.args[0].args[0] if is_widened else None, False


def _without_bytes(operation: Operation) -> tuple[Operation, int | None]:
    """If it adds a zero point to a float32 and casts that to a byte, the float and the zero point's bits."""
    if not (isinstance(operation, Cast) and operation.source is FLOAT32 and operation.dtype.itemsize == 1):
        return operation, None
    return _without_constant(operation.args[0], "add", 0)


def _without_constant(operation: Operation, functor: str, otherwise: int) -> tuple[Operation, int]:
    """If it is that functor with a constant on either side, the other side and the constant's bits."""
    rest, constant = _without_operand(operation, functor, Literal)
    return rest, constant.bits if isinstance(constant, Literal) else otherwise


def _as_floats(*bits: int) -> list[float]:
    return [float(number) for number in np.array(bits, UINT32).view(FLOAT32)]


def _stay_within(result: Operation, low: int, high: int, zero_point: int) -> bool:
    """Whether the limits leave the cast nothing to saturate. These are the bits of floats."""
    if not isinstance(result, Cast):
        return False
    least, most, shift = _as_floats(low, high, zero_point)
    limits = np.iinfo(result.dtype)
    return bool(limits.min <= least + shift <= most + shift <= limits.max and shift.is_integer())


def _is_converted_block(operation: Operation) -> bool:
    is_cast = isinstance(operation, Cast) and (operation.source, operation.dtype) == (INT32, FLOAT32)
    return (is_cast or operation.applies("to_float")) and _is_block(operation.args[0])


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
