"""A loop's terms as operations on lanes. Here bool disappears: in memory it is bytes, in registers a mask."""

from __future__ import annotations

from typing import Any

import numpy as np

from xruntime._native import Combine
from xruntime.compiler.steps import Loop, Term
from xruntime.graph.dtypes import BOOL, FLOAT32, FLOATS, INT8, INT32, SIGNED, TRAITS, UINT8, UINT32, UNSIGNED, DType
from xruntime.graph.value import Constant, Value
from xruntime.loops.operations import (
    Cast,
    Counter,
    Elementwise,
    LinkTable,
    Literal,
    Load,
    Lookup,
    Operation,
    Reduction,
    RowBroadcast,
    RowNormalize,
    RowSoftmax,
    bits_of,
)
from xruntime.primitives.maps import PREDICATES, Map
from xruntime.primitives.reductions import Normalize, Reduce

_ON_BYTES = {f"bitwise_{name}": f"logical_{name}" for name in ("and", "or", "xor")} | {"invert": "logical_not"}
_ON_INTEGERS = {"bitwise_and": "both", "bitwise_or": "either", "bitwise_xor": "just_one"}
_BY_LIMIT = {"minimum": "at_most", "maximum": "at_least"}


class Lanes:
    def __init__(self, loop: Loop, link_table: LinkTable) -> None:
        self._link_table = link_table
        self._done: dict[Term, Operation] = {}
        self._converted: dict[tuple[Operation, int], Operation] = {}
        self._constants: dict[tuple[int, int], Operation] = {}
        self._has_chain = sum(term.kind == "map" for term in loop.terms) > 1  # alone, a cast is quicker than a chain
        for term in loop.terms:
            self._done[term] = self._lower(term)
        self.stored = [self._plain(term) for term, _ in loop.stores]

    def _constant(self, array: Any) -> Operation:
        bits = bits_of(array)
        dtype = TRAITS[array.dtype].stored
        return self._constants.setdefault((bits, array.itemsize), Literal(dtype, False, (), bits))

    def _apply(self, functor: str, dtype: DType, per_row: bool, *args: Operation, is_mask: bool = False) -> Operation:
        return Elementwise(dtype, per_row, args, functor, is_mask=is_mask)

    def _as_tile(self, arg: Operation, per_row: bool) -> tuple[Operation]:
        """Only a chain can read a literal."""
        return (self._apply("copy", arg.dtype, per_row, arg) if isinstance(arg, Literal) else arg,)

    def _cast(self, arg: Operation, source: DType, target: DType, per_row: bool) -> Operation:
        return Cast(target, per_row, self._as_tile(arg, per_row), source, is_mask=arg.is_mask)

    def _resized(self, mask: Operation, width: int) -> Operation:
        if mask.dtype.itemsize == width:
            return mask
        if (mask, width) not in self._converted:
            source = SIGNED[mask.dtype.itemsize]
            self._converted[mask, width] = self._cast(mask, source, SIGNED[width], mask.per_row)
        return self._converted[mask, width]

    def _mask(self, term: Term, width: int) -> Operation:
        truth = self._done[term]
        if isinstance(truth, Literal):
            return self._constant(np.array(-(truth.bits != 0), SIGNED[width]))
        if not truth.is_mask:
            lane = UNSIGNED[width]
            number = truth if lane is UINT8 else self._apply("widen", lane, truth.per_row, truth)
            zero = self._constant(np.zeros((), lane))
            tested = self._apply("not_equal", lane, truth.per_row, number, zero, is_mask=True)
            truth = self._converted.setdefault((truth, lane.itemsize), tested)
        return self._resized(truth, width)

    def _as_number(self, term: Term, dtype: DType) -> Operation:
        one = self._constant(np.ones((), dtype))
        return self._apply("bitwise_and", SIGNED[dtype.itemsize], term.per_row, self._mask(term, dtype.itemsize), one)

    def _as_bytes(self, truth: Term) -> Operation | None:
        """Bytes that are not 0 where it is true, if there are such already."""
        operation = self._done[truth]
        if not operation.is_mask:
            return operation
        number = _tested_integer(operation)
        return number if number and operation.width == 1 else None

    def _plain(self, term: Term) -> Operation:
        """As it would be in memory."""
        operation = self._done[term]
        if not operation.is_mask:
            return operation
        if (operation, -1) not in self._converted:
            narrowed = self._apply("to_bool", UINT8, operation.per_row, operation)
            self._converted[operation, -1] = narrowed if operation.width > 1 else self._as_number(term, INT8)
        return self._converted[operation, -1]

    def _lower(self, term: Term) -> Operation:
        dtype = TRAITS[term.dtype].stored
        value, per_row = term.value, term.per_row
        match term.kind:
            case "map":
                return self._map(term, dtype)
            case "same":
                return self._done[term.args[0]]
            case "constant":
                assert isinstance(value, Constant)
                return self._constant(value.array.reshape(()))
            case "load" | "block":
                return Load(dtype, per_row, (), term.layouts[0] if term.layouts else None, term.is_moved)
            case "iota":
                return Counter(dtype, per_row, (), term.layouts)
            case "gather":
                return Lookup(dtype, per_row, (), term.layouts, self._link_table(term))
        args = self._as_tile(self._plain(term.args[0]), term.args[0].per_row)
        if term.kind == "broadcast":
            return RowBroadcast(dtype, per_row, args)
        if isinstance(value, Reduce):
            return Reduction(dtype, per_row, args, Combine[value.combine], value.of_truths)
        one = bits_of(np.ones((), dtype))
        if isinstance(value, Normalize):
            return RowNormalize(dtype, per_row, args, one, bits_of(np.array(value.epsilon, dtype)), value.centred)
        return RowSoftmax(dtype, per_row, args, one)

    def _choose(self, mask: Operation, yes: Operation, no: Operation, *, per_row: bool) -> Operation:
        """In bitwise ops, which can all work on registers."""
        lane = UNSIGNED[mask.dtype.itemsize]

        def flipped(value: Operation) -> Operation:
            if isinstance(value, Literal) and isinstance(no, Literal):
                return self._constant(np.array(value.bits ^ no.bits, lane))
            is_zero = isinstance(no, Literal) and not no.bits
            return value if is_zero else self._apply("bitwise_xor", lane, per_row, value, no)

        return flipped(self._apply("bitwise_and", lane, per_row, mask, flipped(yes)))

    def _map(self, term: Term, dtype: DType) -> Operation:
        assert isinstance(term.value, Map)
        functor, first, per_row = term.value.functor, term.args[0], term.per_row
        if functor == "copy":
            return self._done[first]
        if functor == "bitcast":
            return self._plain(first)
        if functor == "where":
            return self._choose(self._mask(first, dtype.itemsize), *map(self._plain, term.args[1:]), per_row=per_row)
        if functor == "cast":
            if first.dtype is BOOL:
                return self._as_number(first, dtype)
            if first.dtype.kind in "iu" and dtype.kind in "iu" and first.dtype.itemsize == dtype.itemsize:
                return self._done[first]
            if self._has_chain and dtype == FLOAT32 and first.dtype in (UINT8, INT32):
                number = self._done[first]
                wide = number if first.dtype == INT32 else self._apply("widen", UINT32, per_row, number)
                return self._apply("to_float", INT32, per_row, wide)
            return self._cast(self._done[first], first.dtype, dtype, per_row)
        args = [self._done[arg] for arg in term.args]
        if first.dtype is BOOL and functor in _ON_BYTES:
            bytes_ = [truth for arg in term.args if (truth := self._as_bytes(arg))]
            if len(bytes_) == len(args):
                return self._apply(_ON_BYTES[functor], UINT8, per_row, *bytes_)
            if functor == "invert" and isinstance(test := args[0], Elementwise) and test.applies("not_equal"):
                return self._apply("equal", test.dtype, per_row, *test.args, is_mask=True)
            numbers = [x for arg in args if arg.width == args[0].width and (x := _tested_integer(arg))]
            if len(numbers) == 2:
                return self._apply(_ON_INTEGERS[functor], UNSIGNED[args[0].width], per_row, *numbers, is_mask=True)
        if first.dtype is BOOL:
            width = min([arg.dtype.itemsize for arg in args if arg.is_mask], default=1)
            masks = [self._mask(arg, width) for arg in term.args]
            return self._apply(functor, SIGNED[width], per_row, *masks, is_mask=True)
        if functor == "multiply" and args[0] is args[1]:
            functor, args = "square", args[:1]
        if functor in _BY_LIMIT and dtype in FLOATS and _is_plain_limit(term.args[1].value):
            functor = _BY_LIMIT[functor]
        if functor == "maximum" and dtype in FLOATS and isinstance(args[1], Literal) and not args[1].bits:
            functor, args = "rectify", args[:1]
        return self._apply(functor, first.dtype, per_row, *args, is_mask=functor in PREDICATES)


def _tested_integer(truth: Operation) -> Operation | None:
    """The x of `x != 0`."""
    if truth.applies("not_equal") and truth.dtype.kind in "iu":
        number, zero = truth.args
        if isinstance(zero, Literal) and not zero.bits and not number.is_mask:
            return number
    return None


def _is_plain_limit(value: Value) -> bool:
    return isinstance(value, Constant) and value.size == 1 and abs(value.array.item()) > 0
