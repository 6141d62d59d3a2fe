"""What the traced function sees in place of an array, a NumPy scalar or a Python float."""

from __future__ import annotations

import functools
import inspect
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from xruntime.graph import registry
from xruntime.graph.dtypes import BOOL, FLOAT64, INT64, DType, NDArray
from xruntime.graph.node import Slot
from xruntime.graph.sizes import Shape, product
from xruntime.graph.subgraph import Tensor
from xruntime.graph.value import Input, Value, describe_value, in_order
from xruntime.tracing.bytecode import is_ours
from xruntime.tracing.masks import Masked
from xruntime.tracing.numbers import check_division, check_integer, check_not_large, check_power, is_python_number
from xruntime.tracing.places import CONTIGUOUS, Place
from xruntime.tracing.state import TraceState

_NUMBER_TYPES = {"b": bool, "i": int, "f": float}


def _needs_values(what: str, advice: str, convert: Callable[[Any], Any]) -> Any:
    return lambda self: convert(self.concrete(what, advice))


def _in_place(name: str) -> Any:
    def update(self: Traced, other: Any) -> Any:
        return NotImplemented if self.scalar else registry.call(name, self, other, out=self)

    return update


def _comparison(name: str, mirrored: Callable[[Any, Any], bool]) -> Any:
    def compare(self: Traced, other: Any) -> Any:
        if other is None or isinstance(other, str):
            is_elementwise = name in ("equal", "not_equal") and not self.scalar
            return registry.call("full", self.shape, name == "not_equal") if is_elementwise else NotImplemented
        result = registry.call_operator(name, self, other)
        if self.scalar and self.register is not None and type(other) in (int, float):
            result.test = self.register, functools.partial(mirrored, other)
        return result

    return compare


def _counting(inherited: Any) -> Any:
    """Among Python's numbers a bool counts as an int, where NumPy's would stay a bool."""

    def operate(self: Traced, *others: Any) -> Any:
        is_python = self.number and not any(isinstance(x, Traced) and not x.number for x in others)
        widen = is_python and self.dtype is BOOL
        return inherited(registry.call("weaken", self.astype(INT64)) if widen else self, *others)

    return operate


def _product(inherited: Any) -> Any:
    """A scalar repeats a list, and a product of Python's ints may need more than 64 bits."""

    def operate(self: Traced, other: Any) -> Any:
        if self.scalar and isinstance(other, (list, tuple)):
            return self.concrete("repeating a list", "make the list an array") * other
        result = inherited(self, other)
        if type(result) is Traced and result.number and result.dtype is INT64 and not is_ours(sys._getframe(1)):
            check_not_large(self * 1.0 * other)
        return result

    return operate


def _shift(inherited: Any, exact: Callable[[Any, Any], Any]) -> Any:
    """Python's shifts have no width, so they get the values."""
    return lambda self, other: exact(self.concrete(), other) if _are_numbers(self, other) else inherited(self, other)


def _are_numbers(*operands: Any) -> bool:
    return all(map(is_python_number, operands))


def _power(inherited: Any, order: int) -> Any:
    def power(self: Traced, other: Any) -> Any:
        result = inherited(self, other)
        if _are_numbers(self, other):
            base, exponent = (self, other)[::order]
            check_power(base, exponent, result)
        return result

    return power


def _division(forward: Any, reflected: Any) -> tuple[Any, Any]:
    def side(inherited: Any, order: int) -> Any:
        def divide(self: Traced, other: Any) -> Any:
            if not is_ours(sys._getframe(1)):
                check_division(*(self, other)[::order])
            return inherited(self, other)

        return divide

    return side(forward, 1), side(reflected, -1)


def _cycled(values: Any, shape: Shape) -> Any:
    """As many of the values as fill a shape, starting again if they run out."""
    count = product(shape)
    return (values if values.size == count else values[registry.call("arange", count) % values.size]).reshape(shape)


class _Flat:
    def __init__(self, array: Traced) -> None:
        self._array = array

    def __getitem__(self, index: Any) -> Any:
        return self._array.flatten()[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        flat = self._array.flatten()
        has_several = not isinstance(value, Masked) and registry.call("ndim", value)
        if has_several and not registry.call("size", value):
            return
        if has_several and isinstance(chosen := flat[index], Traced):
            value = _cycled(registry.call("ravel", value), chosen.shape)
        flat[index] = value
        self._array[...] = flat.reshape(self._array.shape)

    def __iter__(self) -> Any:
        return iter(self._array.ravel())

    def __len__(self) -> int:
        return int(self._array.size)


def _rounding(name: str) -> Any:
    what = "round()" if name == "rint" else f"math.{name}()"
    return lambda self: (registry.call(name, self) if self.dtype.kind == "f" else self).as_number(INT64, what)


class Traced(Tensor):
    """A tensor with NumPy's meaning: it can be written to, and its views see that."""

    __slots__ = ("number", "place", "register", "scalar", "test")
    graph: TraceState

    def __init__(self, place: Place, *, scalar: bool = False) -> None:
        self.graph, self.place = place.trace, place
        self.scalar = scalar  # immutable, unlike an array of rank 0
        self.number = False  # a Python number, not NumPy's
        self.register: int | None = None  # where the probes find it, if it comes from outside
        self.test: tuple[int, Callable[[Any], Any]] | None = None  # how a probe would compute this truth

    @property
    def slot(self) -> Slot:  # type: ignore[override]
        return self.place.read().slot

    @property
    def value(self) -> Value:
        return self.place.tensor.value

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        raise self.graph.refuse("an array's shape cannot be assigned; write x = x.reshape(shape)")

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        return self.place.tensor.dtype

    @property
    def weak(self) -> bool:  # type: ignore[override]
        return self.number

    @property
    def plain_type(self) -> type:
        """The type of what the plain function would hold."""
        return _NUMBER_TYPES[self.dtype.kind] if self.number else self.dtype.type if self.scalar else np.ndarray

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` and `match` consult. Our own code gets the truth."""
        return Traced if is_ours(sys._getframe(1)) else self.plain_type

    @property
    def flat(self) -> _Flat:
        return _Flat(self)

    @flat.setter
    def flat(self, values: Any) -> None:
        _Flat(self)[:] = values

    @property
    def imag(self) -> Any:
        if self.scalar:
            return self.plain_type(0)
        zeros = registry.call("zeros_like", self)
        zeros.place.read_only = True
        return zeros

    @property
    def device(self) -> str:
        return "cpu"

    @property
    def is_static(self) -> bool:
        """Whether it follows from constants, sizes and scalar arguments alone."""
        return self.slot not in self.graph.dynamic

    def concrete(self, what: str = "this", advice: str = "use NumPy's functions") -> Any:
        """What the plain function would hold, under guards. Refused if an input array decides it."""
        self._require_static(what, advice)
        array = self.graph.evaluate(self.slot)
        return array.item() if self.number else array[()] if self.scalar else array

    def as_number(self, dtype: DType, what: str) -> Any:
        """`int(self)` or `float(self)`, still symbolic."""
        self._require_static(what, f"keep it an array with x.astype(np.{dtype}), and use NumPy's functions, not math's")
        if self.ndim:
            return _NUMBER_TYPES[dtype.kind](self.concrete())
        if dtype is INT64 and self.dtype.kind in "bi":
            return self.graph.size_in(self.slot) + 0
        if dtype is INT64 and any(isinstance(value, Input) for value in in_order([self.value])):
            check_integer(self, INT64, is_python_int=True)
        return registry.call("weaken", registry.call("astype", self, dtype))

    def _require_static(self, what: str, advice: str) -> None:
        if not self.is_static:
            raise self.graph.refuse(f"{what} needs an array's values, which a compiled function cannot see; {advice}")

    def __bool__(self) -> bool:
        if self.test is not None:
            return self.graph.decide(*self.test)
        if self.scalar and self.register is not None:
            return self.graph.decide(self.register, operator.truth)
        advice = "write np.where(condition, a, b), `&`, `|` or `~`"
        self._require_static("`if`, `while`, `and`, `or` or `not`", advice)
        if self.dtype is BOOL and not self.ndim:
            return bool(self.graph.size_in(self.slot))
        return bool(self.concrete())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        advice = "call that code before or after the compiled function, or write it with the ops in docs/ops.md"
        return np.array(self.concrete("code that asks for a real ndarray", advice), dtype, copy=copy or None)

    def __format__(self, spec: str) -> str:
        return self._text(lambda value: format(value, spec))

    def __str__(self) -> str:
        return self._text(str)

    def __repr__(self) -> str:
        return self._text(repr)

    def _text(self, show: Callable[[Any], str]) -> str:
        if self.graph.closed or is_ours(sys._getframe(2)):
            return f"<traced {describe_value(self.value)}>"
        return show(self.concrete("formatting", "return the array, and format the result"))

    def __hash__(self) -> int:
        if not self.scalar:
            raise TypeError("unhashable type: 'numpy.ndarray'")
        return hash(self.concrete("a key of a dict or set", "index an array with it"))

    def __round__(self, digits: int | None = None) -> Any:
        if digits is None:
            return _rounding("rint")(self)
        return round(self.concrete(), digits) if self.number else self.round(digits)

    def __iter__(self) -> Any:
        if self.ndim:
            self.graph.check_loop(self.shape[0])
        return super().__iter__()

    def __contains__(self, item: Any) -> bool:
        return bool((self == item).any())

    def __getitem__(self, index: Any) -> Any:
        return self.graph.select(self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        if self.scalar:
            raise TypeError(f"{self.plain_type.__name__!r} object does not support item assignment")
        self.graph.assign(self, index, value)

    argsort = property(lambda self: functools.partial(self.graph.call, np.argsort, self))
    nonzero = property(lambda self: functools.partial(self.graph.call, np.nonzero, self))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in Traced.__slots__ or not hasattr(self.plain_type, name):
            raise AttributeError(f"{name!r} is not an attribute of an array")
        if self.scalar and name in ("is_integer", "bit_length", "hex", "as_integer_ratio"):
            return getattr(self.concrete(f"{name}()", "use NumPy's functions"), name)
        if name == "put":
            return lambda indices, values, mode="raise": self.graph.call(np.put, self, indices, values, mode)
        if name == "sort":
            return lambda *args, **kwargs: self.__setitem__(..., self.graph.call(np.sort, self, *args, **kwargs))
        raise self.graph.refuse(f"ndarray.{name} is not supported; use it before or after the compiled function")

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        return self.graph.call(ufunc if method == "__call__" else getattr(ufunc, method), *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self.graph.call(function, *args, **kwargs)

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return self.graph.numpy()

    def copy(self, order: str = "C") -> Any:
        result = registry.call("copy", self)
        if order in ("C", "c"):
            result.place.layout = CONTIGUOUS
        elif order not in ("K", "k"):
            result.place.layout = None
        result.scalar = self.scalar
        return result

    def astype(self, dtype: Any, order: str = "K", *args: Any, copy: bool = True, **kwargs: Any) -> Any:
        if not copy and self.dtype == dtype:
            self.graph.converted.add(self.place.root)
            return self if order == "K" or self.scalar else registry.call("asarray", self, order=order)
        return self.graph.call(np.ndarray.astype, self, dtype, order, *args, **kwargs)

    def fill(self, value: Any) -> None:
        if registry.call("ndim", value):
            raise ValueError("fill takes one value, not a sequence")
        self[...] = value

    def item(self, *index: Any) -> Any:
        if index or self.ndim:
            return self.concrete("item()", "index the array instead").item(*index)
        return (
            self.as_number(FLOAT64 if self.dtype.kind == "f" else INT64, "item()") if self.dtype != BOOL else bool(self)
        )

    tolist = _needs_values("tolist()", "return the array, and convert the result", lambda x: x.tolist())
    __float__ = _needs_values("float()", "keep it an array, and use NumPy's functions, not math's", float)
    __int__ = _needs_values("int()", "keep it an array with x.astype(np.int64)", int)
    __index__ = _needs_values("range() or a list's index", "pass a Python int, or index an array", operator.index)
    __floor__, __ceil__, __trunc__ = map(_rounding, ("floor", "ceil", "trunc"))

    __add__, __radd__, __neg__ = map(_counting, (Tensor.__add__, Tensor.__radd__, Tensor.__neg__))
    __sub__, __rsub__, __invert__ = map(_counting, (Tensor.__sub__, Tensor.__rsub__, Tensor.__invert__))
    __mul__, __rmul__, __pos__, __abs__ = map(
        _counting, (Tensor.__mul__, Tensor.__rmul__, Tensor.__pos__, Tensor.__abs__)
    )
    __mul__, __rmul__ = _product(__mul__), _product(__rmul__)
    __pow__, __rpow__ = _power(Tensor.__pow__, 1), _power(Tensor.__rpow__, -1)
    __lshift__ = _shift(Tensor.__lshift__, operator.lshift)
    __rlshift__ = _shift(Tensor.__rlshift__, lambda count, number: number << count)
    __divmod__, __rdivmod__ = _division(Tensor.__divmod__, Tensor.__rdivmod__)
    __truediv__, __rtruediv__ = _division(Tensor.__truediv__, Tensor.__rtruediv__)
    __floordiv__, __rfloordiv__ = _division(Tensor.__floordiv__, Tensor.__rfloordiv__)
    __mod__, __rmod__ = _division(Tensor.__mod__, Tensor.__rmod__)
    __eq__, __ne__ = _comparison("equal", operator.eq), _comparison("not_equal", operator.ne)
    __lt__, __le__ = _comparison("less", operator.gt), _comparison("less_equal", operator.ge)
    __gt__, __ge__ = _comparison("greater", operator.lt), _comparison("greater_equal", operator.le)
    __iadd__, __isub__, __imul__, __itruediv__ = map(_in_place, ("add", "subtract", "multiply", "divide"))
    __ifloordiv__, __imod__, __ipow__, __imatmul__ = map(_in_place, ("floor_divide", "remainder", "power", "matmul"))
    __iand__, __ior__, __ixor__ = map(_in_place, ("bitwise_and", "bitwise_or", "bitwise_xor"))
    __ilshift__, __irshift__ = map(_in_place, ("left_shift", "right_shift"))


class _OfArraysOnly:
    """An attribute that Python's numbers lack."""

    def __init__(self, name: str) -> None:
        self._name, self._attribute = name, inspect.getattr_static(Traced, name)

    def __get__(self, traced: Traced | None, owner: type) -> Any:
        if traced is not None and traced.number and not is_ours(sys._getframe(1)):
            raise AttributeError(f"{traced.plain_type.__name__!r} object has no attribute {self._name!r}")
        return self._attribute.__get__(traced, owner)

    def __set__(self, traced: Traced, value: Any) -> None:
        self._attribute.__set__(traced, value)


for _name in {*dir(Traced)} & {*dir(np.ndarray)} - {*dir(float), *dir(int)}:
    if not _name.startswith("_"):
        setattr(Traced, _name, _OfArraysOnly(_name))


def take_computed(trace: TraceState, array: NDArray) -> Traced:
    """An array that NumPy has just made, and that the function may write to."""
    place = Place(trace, trace.constant(array), CONTIGUOUS if array.flags.c_contiguous else None)
    place.read_only = not array.flags.writeable
    return Traced(place)
