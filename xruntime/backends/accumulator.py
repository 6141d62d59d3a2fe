"""Code for the accumulator machine: one run of ops, with the values that are needed soonest kept in the banks."""

from __future__ import annotations

import functools
import math

from xruntime import _native
from xruntime.backends.lanes import NATIVE_DTYPE, UNSIGNED, Operation
from xruntime.backends.ports import CONSTANT, LOAD, TEMPORARY, Port, Ports, Stage
from xruntime.graph.dtypes import DType

# These follow native/kernels/machine_code.h and banks.h.
ACCUMULATE, REVERSED, MEMORY, ALONE = range(4)
PORT, IMMEDIATE = -1, -2
_MOST_BANKS = 3


@functools.cache
def _handler(
    backend: _native.Backend, functor: str, dtype: DType, form: int = ACCUMULATE, bank: int = 0, source: int = PORT
) -> int:
    return backend.handler(functor, NATIVE_DTYPE[dtype], form, bank, source)


def heavy_handler(backend: _native.Backend, operation: Operation) -> int:
    """0 if the operation runs in registers."""
    functor, dtype = operation.detail, operation.dtype
    if functor == "copy" or (not operation.per_row and _handler(backend, functor, dtype)):
        return 0
    return _handler(backend, functor, dtype, MEMORY)


class RunAssembler:
    def __init__(self, backend: _native.Backend, ports: Ports, stage: Stage) -> None:
        self._backend, self._ports, self._stage = backend, ports, stage
        self._lane = UNSIGNED[stage.operations[0].width]
        self._banks: list[Operation | None] = [None for bank in range(_MOST_BANKS) if self._move("store", bank)]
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
            if handler := heavy_handler(self._backend, operation):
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
        self._uses = {operation: [] for operation in operations}
        for place in reversed(range(len(operations))):
            for arg in operations[place].args:
                self._uses.setdefault(arg, []).append(place)
        for operation in operations:
            if operation.detail == "to_bool":
                self._narrow(operation)
            else:
                bank = self._widen(operation) if operation.detail == "widen" else self._compute(operation)
                self._banks[bank] = operation
                if operation in self._ports.homes or len(self._uses[operation]) < len(self._ports.readers[operation]):
                    self._store(bank)
            self._banks = [value if value and self._uses[value] else None for value in self._banks]
            self._finish(operation)

    def _widen(self, operation: Operation) -> int:
        bank, port = self._vacate(), self._ports.read(operation.args[0], self._stage)
        self._stage.narrow.add(port)
        self._emit(self._move("widen", bank), port)
        return bank

    def _narrow(self, operation: Operation) -> None:
        (mask,) = operation.args
        if mask not in self._banks:
            self._load(mask, self._vacate())
        self._uses[mask].pop()
        port = self._ports.write(operation, self._stage)
        self._stage.narrow.add(port)
        self._emit(self._move("to_bool", self._banks.index(mask)), None, None, port)

    def _compute(self, operation: Operation) -> int:
        """Returns the bank of the result."""
        functor, args = operation.detail, operation.args
        first = min(args, key=self._cost_to_overwrite)
        form, others = (ACCUMULATE, args[1:]) if first is args[0] else (REVERSED, args[:1])
        self._uses[first].pop()
        bank = self._take(first)
        handler_for = functools.partial(_handler, self._backend, functor, operation.dtype, form, bank)
        if others:
            self._apply(handler_for, others[0], operation, bank)
        elif functor != "copy":
            self._emit(handler_for(PORT))
        return bank

    def _cost_to_overwrite(self, value: Operation) -> tuple[bool, ...]:
        is_away, is_wanted = value not in self._banks, len(self._uses[value]) > 1
        return value.kind == "constant", is_away and None not in self._banks, is_wanted, is_away

    def _take(self, value: Operation) -> int:
        """A bank that holds the value, and may be overwritten."""
        if value not in self._banks:
            self._load(value, self._vacate())
        bank = self._banks.index(value)
        if not self._uses[value] or value.kind == "constant":
            return bank
        spare = self._vacate()
        if spare != bank:
            self._emit(self._move("load", spare, bank))
        return spare

    def _apply(self, handler_for: functools.partial[int], other: Operation, result: Operation, bank: int) -> None:
        self._banks[bank] = result
        self._uses[other].pop()
        if other not in self._banks:
            port = self._ports.read(other, self._stage)
            if port.role == CONSTANT:
                return self._emit(handler_for(IMMEDIATE) or handler_for(PORT), port)
            # An operand in memory arrives sooner through a load of its own.
            if None not in self._banks or not (port.role == LOAD or self._uses[other]):
                return self._emit(handler_for(PORT), port)
            self._load(other, self._banks.index(None))
        self._emit(handler_for(self._banks.index(other)))

    def _vacate(self) -> int:
        """A free bank; else the one whose value is in memory too, or is wanted last."""

        def gain(bank: int) -> tuple[bool, float]:
            value = self._banks[bank]
            return (value in self._ports.homes, self._uses[value][-1]) if value else (True, math.inf)

        bank = max(range(len(self._banks)), key=gain)
        if self._banks[bank] and self._banks[bank] not in self._ports.homes:
            self._store(bank)
        self._banks[bank] = None
        return bank

    def _load(self, value: Operation, bank: int) -> None:
        port = self._ports.read(value, self._stage)
        own = self._move(f"load{port.index}", bank) if port.role == LOAD else 0
        self._emit(own or self._move("load", bank), port)
        self._banks[bank] = value

    def _store(self, bank: int) -> None:
        value = self._banks[bank]
        assert value is not None
        self._emit(self._move("store", bank), None, None, self._ports.write(value, self._stage, from_registers=True))

    def _finish(self, operation: Operation) -> None:
        for arg in operation.args:
            self._ports.unread[arg] -= 1
        self._ports.release(operation.args, TEMPORARY)

    def _move(self, name: str, bank: int = 0, source: int = PORT) -> int:
        return _handler(self._backend, name, self._lane, ACCUMULATE, bank, source)

    def _emit(self, handler: int, a: Port | None = None, b: Port | None = None, out: Port | None = None) -> None:
        assert handler, "an op has no kernel for its dtype"
        self._stage.code.append((handler, a, b, out))
