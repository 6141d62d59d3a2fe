"""ndarray's methods and NumPy's protocols, for the tensors that user code holds."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import Any

from xruntime.errors import DTypeError, UnsupportedError
from xruntime.graph import registry
from xruntime.graph.dtypes import BOOL, as_dtype
from xruntime.graph.symbolic import Symbolic, needs_values, operator_for


class _SignatureOf:
    """Lends `help` the signature of an op that is defined later."""

    def __init__(self, name: str) -> None:
        self._name = name

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(registry.OPS[self._name])


def _method(name: str) -> Any:
    def method(self: Array, *args: Any, **kwargs: Any) -> Any:
        return registry.call(name, self, *args, **kwargs)

    vars(method)["__wrapped__"] = _SignatureOf(name)
    return _named(method, name)


def _named(method: Any, name: str) -> Any:
    method.__name__, method.__doc__ = name, f"`xruntime.{name}` of this tensor, with that function's other arguments."
    return method


def _truth_method(name: str) -> Any:
    """Unlike `np.all` and `np.any`, the methods take a `dtype`, which can only be bool."""

    def method(self: Array, axis: Any = None, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
        if dtype is not None and as_dtype(dtype) is not BOOL:
            raise DTypeError(f"{name}() gives bool, not {as_dtype(dtype)}; convert its result with astype")
        return registry.call(name, self, axis, *args, **kwargs)

    return _named(method, name)


class Array(Symbolic):
    """Base of builder tensors and traced arrays. As on an ndarray, `==` compares elements."""

    __slots__ = ()
    __array_priority__ = 100

    @property
    def T(self) -> Any:  # noqa: N802
        """The tensor with its axes reversed."""
        return self.transpose()

    @property
    def mT(self) -> Any:  # noqa: N802
        """The tensor with its last two axes exchanged."""
        return self.swapaxes(-1, -2)

    @property
    def real(self) -> Any:
        """The tensor itself, since all dtypes are real."""
        return self

    @property
    def imag(self) -> Any:
        """Zeros, since all dtypes are real."""
        return registry.call("imag", self)

    def conj(self, out: Any = None, /) -> Any:
        """The tensor itself, since all dtypes are real."""
        return self if out is None else registry.call("conjugate", self, out=out)

    def reshape(self, *shape: Any, **kwargs: Any) -> Any:
        """The same elements in another shape, given as a tuple or as separate sizes."""
        if not shape:
            raise DTypeError("reshape() needs a shape; write x.reshape(()) for a scalar")
        return registry.call("reshape", self, shape[0] if len(shape) == 1 else shape, **kwargs)

    def transpose(self, *axes: Any) -> Any:
        """The axes in the given order, or reversed."""
        return registry.call("transpose", self, axes[0] if len(axes) == 1 else axes or None)

    def choose(self, *choices: Any, **kwargs: Any) -> Any:
        """For each element, the element of the choice that it numbers."""
        return registry.call("choose", self, *([choices] if len(choices) > 1 else choices), **kwargs)

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **kwargs: Any) -> Any:
        """Limits the elements to an interval."""
        return registry.call("clip", self, min, max, out=out, **kwargs)

    def flatten(self, order: str = "C") -> Any:
        """A copy of the elements along one axis."""
        return self.ravel(order).copy()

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

    all, any = map(_truth_method, ("all", "any"))
    argmax, argmin = map(_method, ("argmax", "argmin"))
    max, min, sum, prod = map(_method, ("max", "min", "sum", "prod"))
    mean, std, var, cumsum, cumprod = map(_method, ("mean", "std", "var", "cumsum", "cumprod"))
    astype, round, copy, searchsorted = map(_method, ("astype", "round", "copy", "searchsorted"))
    ravel, squeeze, swapaxes, repeat, take = map(_method, ("ravel", "squeeze", "swapaxes", "repeat", "take"))
    dot, diagonal, trace, view = map(_method, ("dot", "diagonal", "trace", "view"))
    argsort, nonzero = map(_method, ("argsort", "nonzero"))
    conjugate = conj

    __eq__, __ne__ = operator_for("equal"), operator_for("not_equal")
    __array_ufunc__ = registry.call_ufunc
    __array_function__ = registry.call_function

    item = tolist = needs_values("item() or tolist()", "return the tensor, and convert the result")
