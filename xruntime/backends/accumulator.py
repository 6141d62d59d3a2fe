"""Code for the accumulator machine: one run of ops, with what it needs again kept in the banks."""

from __future__ import annotations

import functools

from xruntime import _native
from xruntime.backends.lanes import NATIVE_DTYPE, UNSIGNED, Operation
from xruntime.backends.ports import CONSTANT, TEMPORARY, Port, Ports, Stage
from xruntime.graph.dtypes import DType

# These follow native/kernels/machine_code.h and in_registers.h.
ACCUMULATE, REVERSED, MEMORY, ALONE = range(4)
PORT, IMMEDIATE, FIRST_BANK, SECOND_BANK = range(4)
_LOADS = ("load0", "load1", "load2", "load3")
_MOVES = (*_LOADS, "store", "recall", "where", "stop")

_LONGEST_STAY = 16  # ops; a value that waits longer would keep several others out of its bank


@functools.cache
def _handler(backend: _native.Backend, functor: str, dtype: DType, form: int = ACCUMULATE, place: int = PORT) -> int:
    return backend.handler(functor, NATIVE_DTYPE[UNSIGNED[dtype.itemsize] if functor in _MOVES else dtype], form, place)


def _heavy_handler(backend: _native.Backend, operation: Operation) -> int:
    """0 if the operation runs in registers."""
    functor, dtype = operation.detail, operation.dtype
    if functor == "copy" or (not operation.per_row and _handler(backend, functor, dtype)):
        return 0
    return _handler(backend, functor, dtype, MEMORY)


class RunAssembler:
    def __init__(self, backend: _native.Backend, ports: Ports, stage: Stage) -> None:
        self._backend, self._ports, self._stage = backend, ports, stage
        self._dtype = stage.operations[0].dtype
        self._held: Operation | None = None
        self._banks: dict[int, Operation | None] = {
            bank: None for bank in (FIRST_BANK, SECOND_BANK) if self._move("store", bank)
        }
        self._streams: dict[int, Port] = {}  # what each handler has read
        self._loads = 0
        self.heavy: set[Operation] = set()  # the operations that loop over the strip
        # For each value, the places ahead where it is wanted in registers, before any heavy op loses them.
        self._uses: dict[Operation, list[int]] = {}

    def assemble(self) -> bool:
        """Returns whether the code ends with a sweep: the run's only op, as a plain loop."""
        only, *others = self._stage.operations
        sweep = 0 if others else _handler(self._backend, only.detail, only.dtype, ALONE)
        operands = [self._ports.homes[arg] for arg in only.args]
        light: list[Operation] = []
        for operation in self._stage.operations:
            if handler := _heavy_handler(self._backend, operation):
                self._in_registers(light)
                light = []
                self.heavy.add(operation)
                reads = [self._ports.read(arg, self._stage) for arg in operation.args]
                self._emit(handler, reads[0], reads[-1], self._ports.write(operation, self._stage, from_registers=True))
                self._finish(operation)
            else:
                light.append(operation)
        self._in_registers(light)
        self._emit(self._move("stop"))
        if sweep:
            self._emit(sweep, operands[0], operands[-1], self._ports.homes[only])
        return bool(sweep)

    def _in_registers(self, operations: list[Operation]) -> None:
        self._held, self._banks, self._uses = None, dict.fromkeys(self._banks), {}
        for place in reversed(range(len(operations))):
            operation = operations[place]
            for arg in operation.args[:1] if operation.detail == "where" else operation.args:
                self._uses.setdefault(arg, []).append(place)
        for place, operation in enumerate(operations):
            self._compute(operation, place)
            self._held = operation
            self._save(operation, place)
            self._finish(operation)

    def _compute(self, operation: Operation, place: int) -> None:
        functor, args = operation.detail, operation.args
        wanted = args[:1] if functor == "where" else args
        for arg in wanted:
            self._uses[arg].pop()
        if self._held not in wanted:
            self._take(min(wanted, key=self._load_rank), place, again=len(wanted) == 2 and args[0] is args[1])
        if functor == "where":
            self._emit(self._move("where"), *[self._ports.read(arg, self._stage) for arg in args[1:]])
        elif len(args) == 2:
            form, other = (ACCUMULATE, args[1]) if args[0] is self._held else (REVERSED, args[0])
            self._binary(functools.partial(_handler, self._backend, functor, operation.dtype, form), other, place)
        elif functor != "copy":
            self._emit(_handler(self._backend, functor, operation.dtype))
        for bank, value in self._banks.items():
            if value and not self._uses[value]:
                self._banks[bank] = None

    def _load_rank(self, value: Operation) -> tuple[bool, bool, bool]:
        """The accumulator had best take a stream that is not needed again."""
        return value.kind == "constant", value in self._banks.values(), bool(self._uses[value])

    def _take(self, value: Operation, place: int, *, again: bool) -> None:
        self._held = value
        if bank := self._bank_of(value):
            return self._emit(self._move("recall", bank))
        self._load(value, PORT)
        if (again or self._is_wanted_soon(value, place)) and (bank := self._bank_of(None)):
            self._keep(value, bank)

    def _binary(self, handler_for: functools.partial[int], other: Operation, place: int) -> None:
        if bank := self._bank_of(other):
            return self._emit(handler_for(bank))
        port = self._ports.read(other, self._stage)
        if port.role == CONSTANT:
            return self._emit(handler_for(IMMEDIATE) or handler_for(PORT), port)
        # A handler that reads two streams would hide both from the processor's prefetcher.
        is_taken = port.role != TEMPORARY and self._streams.setdefault(handler_for(PORT), port) is not port
        if (is_taken or self._is_wanted_soon(other, place)) and (bank := self._bank_of(None)):
            self._load(other, bank)
            self._banks[bank] = other
            return self._emit(handler_for(bank))
        self._emit(handler_for(PORT), port)

    def _save(self, result: Operation, place: int) -> None:
        uses = self._uses.get(result, [])
        needs_memory = result in self._ports.homes or len(uses) < len(self._ports.readers[result])
        if uses and uses != [place + 1]:
            bank = self._bank_of(None)
            if uses[0] > place + _LONGEST_STAY:
                bank = 0
            elif not bank and not needs_memory:
                spare = {self._uses[v][-1]: bank for bank, v in self._banks.items() if v and v in self._ports.homes}
                bank = spare[max(spare)] if spare else 0
            if bank:
                self._keep(result, bank)
            needs_memory |= not bank
        if needs_memory:
            self._emit(self._move("store"), None, None, self._ports.write(result, self._stage, from_registers=True))

    def _is_wanted_soon(self, value: Operation, place: int) -> bool:
        uses = self._uses[value]
        return value.kind != "constant" and bool(uses) and uses[-1] <= place + _LONGEST_STAY

    def _bank_of(self, value: Operation | None) -> int:
        for bank, kept in self._banks.items():
            if kept is value:
                return bank
        return 0

    def _keep(self, value: Operation, bank: int) -> None:
        self._emit(self._move("store", bank))
        self._banks[bank] = value

    def _load(self, value: Operation, place: int) -> None:
        self._emit(self._move(_LOADS[self._loads % len(_LOADS)], place), self._ports.read(value, self._stage))
        self._loads += 1

    def _finish(self, operation: Operation) -> None:
        for arg in operation.args:
            self._ports.unread[arg] -= 1
        self._ports.release(operation.args, TEMPORARY)

    def _move(self, name: str, place: int = PORT) -> int:
        return _handler(self._backend, name, self._dtype, ACCUMULATE, place)

    def _emit(self, handler: int, a: Port | None = None, b: Port | None = None, out: Port | None = None) -> None:
        assert handler, "an op has no kernel for its dtype"
        self._stage.code.append((handler, a, b, out))
