"""A loop's terms as operations on lanes. Here bool disappears: in memory it is bytes, in registers a mask."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from xruntime.compiler.fusion import Loop, Term
from xruntime.graph.dtypes import BOOL, DTYPES, FLOAT32, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64, DType
from xruntime.graph.value import Constant, Value
from xruntime.primitives.maps import PREDICATES

SIGNED = {dtype.itemsize: dtype for dtype in (INT8, INT16, INT32, INT64)}
UNSIGNED = {dtype.itemsize: dtype for dtype in (UINT8, UINT16, UINT32, UINT64)}
NATIVE_DTYPE = {dtype: index for index, dtype in enumerate(DTYPES[1:])}  # as in native/kernels/dtype.h
_ON_BYTES = {"bitwise_or": "maximum", "bitwise_and": "minimum"}  # for any non-zero byte as true
_BY_LIMIT = {"minimum": "at_most", "maximum": "at_least"}


@dataclass(eq=False, slots=True)
class Operation:
    kind: str  # as a term's, but a "map" is either "run" (a functor on lanes of one width) or "cast"
    dtype: DType  # that picks its kernel; the result is as wide
    per_row: bool
    args: tuple[Operation, ...] = ()
    detail: Any = None  # a run's functor; a constant's bits; a cast's source dtype; else the term
    is_mask: bool = False
    depth: int = 0

    @property
    def width(self) -> int:
        """Of the lanes that it works on."""
        return (self.args[0] if self.kind == "run" and self.detail == "to_bool" else self).dtype.itemsize


def bits_of(scalar: Any) -> int:
    return int(scalar.view(f"u{scalar.itemsize}").item())


class Lanes:
    def __init__(self, loop: Loop) -> None:
        self._done: dict[Term, Operation] = {}
        self._converted: dict[tuple[Operation, int], Operation] = {}
        self._constants: dict[tuple[int, int], Operation] = {}
        self._has_chain = sum(term.kind == "map" for term in loop.terms) > 1  # alone, a cast is quicker than a run
        for term in loop.terms:
            self._done[term] = self._lower(term)
        self.stored = [self._plain(term) for term, _ in loop.stores]

    def _constant(self, array: Any) -> Operation:
        bits = bits_of(array)
        dtype = UINT8 if array.dtype == BOOL else array.dtype
        return self._constants.setdefault((bits, array.itemsize), Operation("constant", dtype, False, (), bits))

    def _run(self, functor: str, dtype: DType, per_row: bool, *args: Operation, is_mask: bool = False) -> Operation:
        return Operation("run", dtype, per_row, args, functor, is_mask, 1 + max([arg.depth for arg in args]))

    def _stage(self, kind: str, dtype: DType, per_row: bool, arg: Operation, detail: Any, level: bool) -> Operation:
        if arg.kind == "constant":
            arg = self._run("copy", arg.dtype, level, arg)
        return Operation(kind, dtype, per_row, (arg,), detail, arg.is_mask and kind == "cast", arg.depth + 1)

    def _resized(self, mask: Operation, width: int) -> Operation:
        if mask.dtype.itemsize == width:
            return mask
        if (mask, width) not in self._converted:
            source = SIGNED[mask.dtype.itemsize]
            self._converted[mask, width] = self._stage("cast", SIGNED[width], mask.per_row, mask, source, mask.per_row)
        return self._converted[mask, width]

    def _mask(self, term: Term, width: int) -> Operation:
        truth = self._done[term]
        if truth.kind == "constant":
            return self._constant(np.array(-(truth.detail != 0), SIGNED[width]))
        if not truth.is_mask:
            lane = UNSIGNED[width]
            number = truth if lane is UINT8 else self._run("widen", lane, truth.per_row, truth)
            zero = self._constant(np.zeros((), lane))
            tested = self._run("not_equal", lane, truth.per_row, number, zero, is_mask=True)
            truth = self._converted.setdefault((truth, lane.itemsize), tested)
        return self._resized(truth, width)

    def _as_number(self, term: Term, dtype: DType) -> Operation:
        one = self._constant(np.ones((), dtype))
        return self._run("bitwise_and", SIGNED[dtype.itemsize], term.per_row, self._mask(term, dtype.itemsize), one)

    def _plain(self, term: Term) -> Operation:
        """As it would be in memory."""
        operation = self._done[term]
        if not operation.is_mask:
            return operation
        if (operation, -1) not in self._converted:
            narrowed = self._run("to_bool", UINT8, operation.per_row, operation)
            self._converted[operation, -1] = narrowed if operation.width > 1 else self._as_number(term, INT8)
        return self._converted[operation, -1]

    def _lower(self, term: Term) -> Operation:
        dtype = UINT8 if term.dtype is BOOL else term.dtype
        if term.kind == "map":
            return self._map(term, dtype)
        if term.kind == "same":
            return self._done[term.args[0]]
        if term.kind == "constant":
            assert isinstance(term.value, Constant)
            return self._constant(term.value.array.reshape(()))
        if not term.args:
            return Operation(term.kind, dtype, term.per_row, (), term)
        return self._stage(term.kind, dtype, term.per_row, self._plain(term.args[0]), term, term.args[0].per_row)

    def _choose(self, mask: Operation, yes: Operation, no: Operation, *, per_row: bool) -> Operation:
        """In bitwise ops, which can all work on registers."""
        lane = UNSIGNED[mask.dtype.itemsize]

        def flipped(value: Operation) -> Operation:
            if value.kind == no.kind == "constant":
                return self._constant(np.array(value.detail ^ no.detail, lane))
            is_zero = no.kind == "constant" and not no.detail
            return value if is_zero else self._run("bitwise_xor", lane, per_row, value, no)

        return flipped(self._run("bitwise_and", lane, per_row, mask, flipped(yes)))

    def _map(self, term: Term, dtype: DType) -> Operation:
        functor: str = term.value.functor  # type: ignore[attr-defined]
        first, per_row = term.args[0], term.per_row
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
                wide = number if first.dtype == INT32 else self._run("widen", UINT32, per_row, number)
                return self._run("to_float", INT32, per_row, wide)
            return self._stage("cast", dtype, per_row, self._done[first], first.dtype, per_row)
        args = [self._done[arg] for arg in term.args]
        if first.dtype is BOOL and functor in _ON_BYTES and not any(arg.is_mask for arg in args):
            either = self._run(_ON_BYTES[functor], UINT8, per_row, *args)
            return self._run("minimum", UINT8, per_row, either, self._constant(np.uint8(1)))
        if first.dtype is BOOL:
            width = min([arg.dtype.itemsize for arg in args if arg.is_mask], default=1)
            masks = [self._mask(arg, width) for arg in term.args]
            return self._run(functor, SIGNED[width], per_row, *masks, is_mask=True)
        if functor == "multiply" and args[0] is args[1]:
            functor, args = "square", args[:1]
        if functor in _BY_LIMIT and dtype.kind == "f" and _is_plain_limit(term.args[1].value):
            functor = _BY_LIMIT[functor]
        if functor == "maximum" and dtype.kind == "f" and args[1].kind == "constant" and not args[1].detail:
            functor, args = "rectify", args[:1]
        return self._run(functor, first.dtype, per_row, *args, is_mask=functor in PREDICATES)


def _is_plain_limit(value: Value) -> bool:
    return isinstance(value, Constant) and value.size == 1 and abs(value.array.item()) > 0
