"""What the user's tensors and the compiler's values share: facts about their shape, and Python's operators."""

from __future__ import annotations

from typing import Any

from xruntime.errors import UnsupportedError
from xruntime.graph import registry
from xruntime.graph.dtypes import DType
from xruntime.graph.sizes import Dim, Shape, product


def operator_for(name: str) -> Any:
    """The method of a Python operator that calls the op of this name."""
    return lambda *operands: registry.call_operator(name, *operands)


def _both_ways(name: str) -> tuple[Any, Any]:
    return operator_for(name), lambda self, other: registry.call_operator(name, other, self)


def needs_values(what: str, advice: str) -> Any:
    """A method that refuses, since it would have to read elements."""

    def refuse(self: Symbolic, *args: Any, **kwargs: Any) -> Any:
        raise UnsupportedError(f"{what} needs a tensor's values, which exist only in a run; {advice}")

    return refuse


class Symbolic:
    """An array whose elements exist only in a run. Its operators call ops, except `==` and `!=`: see `Array`."""

    __slots__ = ()
    shape: Shape
    dtype: DType
    weak: bool  # stands for a Python number, and is promoted like one

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> Dim:
        """The number of elements, as a symbolic size."""
        return product(self.shape)

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> Dim:
        """The bytes of all elements, as a symbolic size."""
        return self.size * self.itemsize

    def __getitem__(self, index: Any) -> Any:
        return registry.call("getitem", self, index)

    __add__, __radd__ = _both_ways("add")
    __sub__, __rsub__ = _both_ways("subtract")
    __mul__, __rmul__ = _both_ways("multiply")
    __truediv__, __rtruediv__ = _both_ways("divide")
    __floordiv__, __rfloordiv__ = _both_ways("floor_divide")
    __mod__, __rmod__ = _both_ways("remainder")
    __divmod__, __rdivmod__ = _both_ways("divmod")
    __pow__, __rpow__ = _both_ways("power")
    __matmul__, __rmatmul__ = _both_ways("matmul")
    __and__, __rand__ = _both_ways("bitwise_and")
    __or__, __ror__ = _both_ways("bitwise_or")
    __xor__, __rxor__ = _both_ways("bitwise_xor")
    __lshift__, __rlshift__ = _both_ways("left_shift")
    __rshift__, __rrshift__ = _both_ways("right_shift")
    __neg__, __pos__, __abs__, __invert__ = map(operator_for, ("negative", "positive", "absolute", "invert"))
    __lt__, __le__, __gt__, __ge__ = map(operator_for, ("less", "less_equal", "greater", "greater_equal"))

    __bool__ = needs_values("`if`, `and`, `or` or `not`", "write np.where(condition, a, b), `&`, `|` or `~`")
    __float__ = needs_values("float()", "keep it a tensor with x.astype(np.float64), and use np.sqrt, not math.sqrt")
    __int__ = __index__ = needs_values("int()", "keep it a tensor with x.astype(np.int64)")
    __array__ = needs_values("conversion to a NumPy array", "use the ops in docs/ops.md, such as np.stack or np.take")
