"""What the traced function sees in place of a Python int."""

from __future__ import annotations

import operator
import sys
from typing import Any

from xruntime.graph import registry
from xruntime.graph.sizes import Size, resolve, select
from xruntime.tracing.bytecode import is_ours
from xruntime.tracing.numbers import check_division, check_power


def _arithmetic(forward: Any, reflected: Any, *, divides: bool = False) -> tuple[Any, Any]:
    """A bool counts as an int."""

    def side(inherited: Any, order: int) -> Any:
        def operate(self: TracedSize, other: Any) -> Any:
            if is_ours(sys._getframe(1)):
                return inherited(self, other)
            if divides:
                check_division(*(self, other)[::order])
            number = self.as_int()
            return inherited(number if isinstance(number, Size) else self, other)

        return operate

    return side(forward, 1), side(reflected, -1)


class TracedSize(Size):
    __slots__ = ()

    @property
    def plain_type(self) -> type:
        return bool if self.is_truth else int

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` and `match` consult. Our own code gets the truth."""
        return TracedSize if is_ours(sys._getframe(1)) else self.plain_type

    def as_int(self) -> Any:
        return select(self, 1, 0) if self.is_truth else self

    def __format__(self, spec: str) -> str:
        return format(self._shown(sys._getframe(1)), spec)

    def __repr__(self) -> str:
        return repr(self._shown(sys._getframe(1)))

    def _shown(self, caller: Any) -> Any:
        is_guarded = not self.table.graph.closed and not is_ours(caller)
        return self.plain_type(int(self) if is_guarded else self.hint)

    def __pow__(self, exponent: Any, modulus: Any = None) -> Any:
        if modulus is not None:
            return pow(int(self), int(exponent), int(modulus))
        result = Size.__pow__(self, exponent)
        if not is_ours(sys._getframe(1)):
            check_power(self, exponent, result)
        return result

    def __rpow__(self, base: Any) -> Any:
        exponent = resolve(self)
        if type(base) is int and isinstance(exponent, Size) and 0 <= exponent < 63 // max(base.bit_length(), 1):
            return registry.call_operator("power", base, exponent)
        result = Size.__rpow__(self, base)
        if not (type(base) is float and 0 < base <= 1 and self >= 0):
            check_power(base, self, result)
        return result

    def __and__(self, other: Any) -> Any:
        is_low_bits = type(other) is int and other > 0 and not other & (other + 1) and not self.is_truth
        return self % (other + 1) if is_low_bits else Size.__and__(self, other)

    def __getattr__(self, name: str) -> Any:
        """The rest of an int's methods, such as `bit_length`, get its value."""
        if name.startswith("_") or not hasattr(int, name) or is_ours(sys._getframe(1)):
            raise AttributeError(f"'int' object has no attribute {name!r}")
        return getattr(operator.index(self), name)

    __add__, __radd__ = _arithmetic(Size.__add__, Size.__radd__)
    __sub__, __rsub__ = _arithmetic(Size.__sub__, Size.__rsub__)
    __mul__, __rmul__ = _arithmetic(Size.__mul__, Size.__rmul__)
    __truediv__, __rtruediv__ = _arithmetic(Size.__truediv__, Size.__rtruediv__, divides=True)
    __floordiv__, __rfloordiv__ = _arithmetic(Size.__floordiv__, Size.__rfloordiv__, divides=True)
    __divmod__, __rdivmod__ = _arithmetic(Size.__divmod__, Size.__rdivmod__, divides=True)
    __mod__, __rmod__ = _arithmetic(Size.__mod__, Size.__rmod__, divides=True)
    __rand__ = __and__
