"""What the traced function sees in place of a Python int."""

from __future__ import annotations

import operator
import sys
from typing import Any

from xruntime.graph import registry
from xruntime.graph.sizes import Size, resolve, select
from xruntime.tracing.bytecode import is_ours, is_text_used


def _comparison(inherited: Any) -> Any:
    def compare(self: Size, other: Any) -> Any:
        result = inherited(self, other)
        is_wanted = self.table.graph.needs_real_bools and not is_ours(sys._getframe(1))
        return bool(result) if is_wanted and getattr(result, "weak", False) else result

    return compare


def division(forward: Any, reflected: Any) -> tuple[Any, Any]:
    """Among Python's numbers a zero divisor raises, where a guard can tell: a constant, a size or an argument."""

    def check(dividend: Any, divisor: Any) -> None:
        is_python = all(type(x) in (bool, int, float) or getattr(x, "weak", False) is True for x in (dividend, divisor))
        is_guardable = is_python and getattr(divisor, "register", 0) is not None
        if is_guardable and not is_ours(sys._getframe(2)) and not divisor:
            raise ZeroDivisionError("division by zero")

    def divide(self: Any, other: Any) -> Any:
        check(self, other)
        return forward(self, other)

    def divide_other(self: Any, other: Any) -> Any:
        check(other, self)
        return reflected(self, other)

    return divide, divide_other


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
        is_guarded = not self.table.graph.closed and is_text_used(caller)
        return self.plain_type(int(self) if is_guarded else self.hint)

    def __rpow__(self, base: Any) -> Any:
        exponent = resolve(self)
        if type(base) is int and isinstance(exponent, Size) and 0 <= exponent < 63 // max(base.bit_length(), 1):
            return registry.call_operator("power", base, exponent)
        return Size.__rpow__(self, base)

    def __and__(self, other: Any) -> Any:
        is_low_bits = type(other) is int and other > 0 and not other & (other + 1) and not self.is_truth
        return self % (other + 1) if is_low_bits else Size.__and__(self, other)

    def bit_length(self) -> int:
        return operator.index(self).bit_length()

    __eq__, __ne__, __lt__ = map(_comparison, (Size.__eq__, Size.__ne__, Size.__lt__))
    __le__, __gt__, __ge__ = map(_comparison, (Size.__le__, Size.__gt__, Size.__ge__))
    __truediv__, __rtruediv__ = division(Size.__truediv__, Size.__rtruediv__)
    __floordiv__, __rfloordiv__ = division(Size.__floordiv__, Size.__rfloordiv__)
    __mod__, __rmod__ = division(Size.__mod__, Size.__rmod__)
    __hash__ = Size.__hash__
