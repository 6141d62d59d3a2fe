"""What a trace knows of the call at hand, what it has assumed, and how much more it may do."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from xruntime.errors import UnsupportedError
from xruntime.graph.dtypes import NDArray
from xruntime.graph.node import Slot, user_line
from xruntime.graph.sizes import Dim, Size
from xruntime.graph.subgraph import SWAPPED_ADVICE, Subgraph, Tensor
from xruntime.graph.value import Input, in_order, interpret, size_of
from xruntime.ops.arguments import as_dim
from xruntime.tracing.probes import Probes

MOST_PASSES = 64  # of a loop that is unrolled
# What a trace's parts cost, in ops. Planning an op takes a few hundred microseconds.
READ_COST, WRITE_COST, ELEMENT_COST = 0.05, 3, 1e-5


@dataclass(frozen=True)
class Limits:
    most_ops: int
    allows_slow_ops: bool  # those that NumPy's own routine runs much faster


class _Guards(list[tuple[Size, int]]):
    """Size guards, with the user's line that needed each."""

    def __init__(self, spend: Callable[[float], None]) -> None:
        self.lines: list[str] = []
        self._spend = spend

    def append(self, guard: tuple[Size, int]) -> None:
        size, expected = guard
        # A replay puts the expected value in the size's place, where a 1 would turn a mask into indices.
        super().append((size, bool(expected) if size.is_truth else expected))
        self.lines.append(user_line())
        self._spend(1)


class TraceState(Subgraph):
    """The part of a trace that its arrays and sizes rely on."""

    is_traced = True

    # The rest of a trace. It needs the arrays, so a subclass provides it.
    call: Callable[..., Any]  # one of NumPy's functions
    select: Callable[[Any, Any], Any]
    assign: Callable[[Any, Any, Any], None]
    snapshot: Callable[[Any], Any]
    are_same: Callable[[Any, Any], bool]
    numpy: Callable[[], Any]  # gives the stand-in for the module

    def __init__(self, limits: Limits) -> None:
        super().__init__()
        self.limits, self.probes = limits, Probes()
        self.sizes.guards = self.guards = _Guards(self.spend)
        self.examples: list[NDArray] = []  # each input's array in this call
        self.registers: list[int] = []  # and where the probes find it
        self.dynamic: set[Slot] = set()  # the tensors that depend on an input array's values
        self.refusal: UnsupportedError | None = None  # kept, since C code may catch it and go on
        self.cost = 0.0
        self.closed = False
        self.converted: set[object] = set()  # places that a conversion gives back, but only in native byte order

    def refuse(
        self, reason: str, kind: type[UnsupportedError] = UnsupportedError, location: str | None = None
    ) -> UnsupportedError:
        """The error that abandons the trace."""
        error = kind.at(location or self.probes.line(), reason)
        self.refusal = self.refusal or error
        return error

    def spend(self, cost: float) -> None:
        self.cost += cost
        if self.cost > self.limits.most_ops and not self.closed:
            raise self.refuse(f"the function does more than the {self.limits.most_ops} ops that one plan may hold")

    def check_loop(self, passes: Dim) -> None:
        if passes > MOST_PASSES:
            raise self.refuse(f"a loop of more than {MOST_PASSES} passes is not unrolled")

    def read_input(self, index: int) -> Any:
        array = self.examples[index]
        if self.inputs[index] in self.dynamic and (array.dtype.kind not in "iu" or array.ndim > 1):
            raise UnsupportedError(
                "a shape depends on an array's values; keep the shape, and choose with np.where or where="
            )
        return array

    def evaluate(self, slot: Slot) -> NDArray:
        """A static tensor's elements, under guards on the sizes and scalars that they came from."""
        order = in_order([self.values[slot]])
        for value in order:
            if isinstance(value, Input):
                int(value.element(0))
        self.spend(sum(READ_COST + ELEMENT_COST * size_of(value.size) for value in order if value.operands))
        array = interpret(order, order[-1:], self.examples.__getitem__, size_of)[0].view()
        array.flags.writeable = False
        return array

    def size_in(self, slot: Slot) -> Dim:
        """A static integer or bool scalar as a size."""
        self.spend(READ_COST * len(in_order([self.values[slot]])))
        try:
            return as_dim(self.values[slot])
        except UnsupportedError:
            return int(self.evaluate(slot))

    def decide(self, register: int, test: Callable[[Any], Any]) -> bool:
        """A test on a scalar argument. The guard is on the answer, so that the scalar stays data."""
        index = self.registers.index(register)
        answer = test(self.examples[index].item() if self.inputs[index].weak else self.examples[index][()])
        self.probes.add("is", self.probes.add("call", register, test), answer)
        return bool(answer)

    def assume_contiguous(self, inputs: Iterable[int]) -> bool:
        return all(self._assume(index, "flags", "c_contiguous") for index in inputs)

    def require_native_order(self, tensor: Tensor) -> None:
        """Every array counts, since one may have lent its dtype to another, as in `y.view(x.dtype)`."""
        if self._swapped:
            raise self.refuse(SWAPPED_ADVICE)
        for index in range(len(self.inputs)):
            self.assume_native_order(index)

    def assume_native_order(self, index: int) -> None:
        if self._is_ndarray(index) and not self._assume(index, "dtype", "isnative"):
            raise self.refuse(SWAPPED_ADVICE)

    def _is_ndarray(self, index: int) -> bool:
        register = self.registers[index]
        return any(self.probes.find("type", register, kind) for kind in (np.ndarray, np.memmap))

    def _assume(self, index: int, part: str, flag: str) -> bool:
        """Guards a flag of an input array, either way."""
        if not self._is_ndarray(index):
            return not self.examples[index].ndim
        probes, answer = self.probes, getattr(getattr(self.examples[index], part), flag)
        probes.add("is", probes.add("attr", probes.add("attr", self.registers[index], part), flag), answer)
        return bool(answer)
