"""ndarray's operators and methods, for everything that stands for an array."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from xruntime.errors import UnsupportedError
from xruntime.graph import registry
from xruntime.graph.dtypes import DType
from xruntime.graph.sizes import Dim, Shape, product


def _operator(name: str) -> Any:
    return lambda *operands: registry.call_operator(name, *operands)


def _both_ways(name: str) -> tuple[Any, Any]:
    return _operator(name), lambda self, other: registry.call_operator(name, other, self)


def _method(name: str) -> Any:
    return lambda self, *args, **kwargs: registry.call(name, self, *args, **kwargs)


def _needs_values(what: str, advice: str) -> Any:
    def refuse(self: Array, *args: Any, **kwargs: Any) -> Any:
        raise UnsupportedError(f"{what} needs a tensor's values, which exist only in a run; {advice}")

    return refuse


class Array:
    """Base of builder tensors and of the values that ops' rules work on."""

    __slots__ = ()
    __array_priority__ = 100
    shape: Shape
    dtype: DType
    weak: bool  # stands for a Python number, and is promoted like one

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return product(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> Dim:
        return self.size * self.itemsize

    @property
    def T(self) -> Any:  # noqa: N802
        return self.transpose()

    @property
    def mT(self) -> Any:  # noqa: N802
        return self.swapaxes(-1, -2)

    @property
    def real(self) -> Any:
        return self

    @property
    def imag(self) -> Any:
        return registry.call("imag", self)

    def conj(self) -> Any:
        return self

    def reshape(self, *shape: Any, **kwargs: Any) -> Any:
        return registry.call("reshape", self, shape[0] if len(shape) == 1 else shape, **kwargs)

    def transpose(self, *axes: Any) -> Any:
        return registry.call("transpose", self, axes[0] if len(axes) == 1 else axes or None)

    def choose(self, *choices: Any, **kwargs: Any) -> Any:
        return registry.call("choose", self, *([choices] if len(choices) > 1 else choices), **kwargs)

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **kwargs: Any) -> Any:
        return registry.call("clip", self, min, max, out=out, **kwargs)

    def flatten(self, order: str = "C") -> Any:
        return self.ravel(order).copy()

    def __getitem__(self, index: Any) -> Any:
        return registry.call("getitem", self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        raise UnsupportedError("a builder tensor is written once; use y = xrt.setitem(x, index, value)")

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return iter([self[i] for i in range(len(self))])

    def __hash__(self) -> int:
        return id(self) >> 4

    all, any, argmax, argmin = map(_method, ("all", "any", "argmax", "argmin"))
    max, min, sum, prod = map(_method, ("max", "min", "sum", "prod"))
    mean, std, var, cumsum, cumprod = map(_method, ("mean", "std", "var", "cumsum", "cumprod"))
    astype, round, copy, searchsorted = map(_method, ("astype", "round", "copy", "searchsorted"))
    ravel, squeeze, swapaxes, repeat, take = map(_method, ("ravel", "squeeze", "swapaxes", "repeat", "take"))
    dot, diagonal, trace, view = map(_method, ("dot", "diagonal", "trace", "view"))
    conjugate = conj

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
    __neg__, __pos__, __abs__, __invert__ = map(_operator, ("negative", "positive", "absolute", "invert"))
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("less", "less_equal", "greater", "greater_equal"))
    __array_ufunc__ = registry.call_ufunc
    __array_function__ = registry.call_function

    __bool__ = _needs_values("`if`, `and`, `or` or `not`", "write np.where(condition, a, b), `&`, `|` or `~`")
    __float__ = _needs_values("float()", "keep it a tensor with x.astype(np.float64), and use np.sqrt, not math.sqrt")
    __int__ = __index__ = _needs_values("int()", "keep it a tensor with x.astype(np.int64)")
    item = tolist = _needs_values("item() or tolist()", "return the tensor, and convert the result")
    __array__ = _needs_values("conversion to a NumPy array", "use the ops in docs/ops.md, such as np.stack or np.take")
