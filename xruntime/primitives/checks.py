"""Checks on data that a call must pass."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

from xruntime.graph.dtypes import BOOL, INT64, NDArray
from xruntime.graph.rules import pending_checks
from xruntime.graph.sizes import product
from xruntime.graph.value import Value, ValueOf
from xruntime.primitives.maps import Iota, constant, elementwise
from xruntime.primitives.reductions import Reduce
from xruntime.primitives.step import Cost, Label, Site, StepValue
from xruntime.primitives.views import with_shape
from xruntime.program.faults import Fault

_PASSED = 2**63 - 1


class CheckOptions(NamedTuple):
    fault: int
    has_position: bool


class Check(StepValue):
    """Raises its fault if any element of `truths` is true. Nothing reads it.

    Its operand is the first such flat position if the fault wants that, or else just whether there is one.
    """

    __slots__ = ("fault",)
    name = "check"

    def __init__(self, truths: Value, fault: Fault) -> None:
        if fault.searched:
            positions = with_shape(Iota(product(truths.shape)), truths.shape)
            found = Reduce("min", elementwise("where", truths, positions, constant(_PASSED, INT64)), range(truths.ndim))
        else:
            found = Reduce("max", truths, range(truths.ndim))
        super().__init__((), BOOL, with_shape(found, ()))
        self.fault = fault

    def attributes(self) -> Hashable:
        return self if self.fault.searched else tuple(self.fault)  # each layer may ask for the same check

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        if operands[0] != (_PASSED if self.fault.searched else False):
            raise self.fault.exception(int(operands[0]), 0, value_of)
        return True

    def lower(self, site: Site) -> None:
        options = CheckOptions(site.fault(self.fault), bool(self.fault.searched))
        site.emit("check", (), [site.access(site.operands[0], ())], options, Cost((), 0), Label(""))


def refuse(truths: Value, error: type[Exception], message: str) -> None:
    """From a rule: makes every call in which an element is true raise `error`."""
    pending_checks.get().append(Check(truths, Fault(error, "{subject}", message)))
