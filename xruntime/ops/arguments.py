"""Reading an op's arguments: operands, sizes and axes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from xruntime.errors import DomainError, DTypeError, ShapeError, UnsupportedError
from xruntime.graph.dtypes import BOOL, FLOAT64, FLOATS, TRAITS, DType, as_dtype
from xruntime.graph.op import op
from xruntime.graph.registry import OPS
from xruntime.graph.sizes import Dim, Shape, Size, hint, require
from xruntime.graph.symbolic import Symbolic
from xruntime.graph.value import Constant, Value
from xruntime.graph.weight import Weight
from xruntime.ops.casting import converted
from xruntime.primitives.known import items_of
from xruntime.primitives.maps import cast, constant, size_value
from xruntime.primitives.views import Reshape

Function = TypeVar("Function", bound=Callable[..., Any])


def plain(function: Function) -> Function:
    """Registers a function that adds no node of its own: it reads a shape, or chooses which ops to call."""
    OPS[function.__name__] = function
    return function


def only_default(name: str, given: Any, *accepted: Any) -> None:
    """Refuses an option of NumPy's that has no counterpart here."""
    if isinstance(given, Value) or given not in accepted:
        raise UnsupportedError(f"{name}={given!r} is not supported; use {' or '.join(map(repr, accepted))}")


def ufunc_options(
    *, order: str | None = "K", subok: bool = True, signature: None = None, axes: None = None, where: Any = True
) -> None:
    """Checks the keywords that every ufunc has, and that change no value or have no counterpart here."""
    only_default("signature", signature, None)
    only_default("axes", axes, None)
    only_default("where", where, True)


def as_mode(mode: Any, *names: str) -> str:
    """One of `names`. As in NumPy, it may also be given by its index among them."""
    mode = as_number(mode)
    if isinstance(mode, (int, np.integer)) and 0 <= mode < len(names):
        return names[mode]
    if mode not in names:
        raise DomainError(f"mode is {' or '.join(map(repr, names))}, not {mode!r}")
    return mode


def index_mode(mode: Any) -> str:
    """What to do with an index that is out of range."""
    return "raise" if mode is None else as_mode(mode, "clip", "wrap", "raise")


def check_mask(where: Any) -> None:
    """NumPy takes any scalars or lists as `where=`, but an array only of bools."""
    if isinstance(where, (Symbolic, np.ndarray)) and where.dtype != BOOL and where.ndim:
        raise DTypeError(f"where= takes bools, not {where.dtype}")


def is_weak(x: Any) -> bool:
    """Whether it is promoted like a Python number: it takes the dtype of the tensor beside it."""
    return type(x) in (int, float) or (isinstance(x, Value) and x.weak) or (isinstance(x, Size) and not x.is_truth)


def holds_tensors(x: Any) -> bool:
    """Whether nested lists have a value or a size in them."""
    return any(map(holds_tensors, x)) if isinstance(x, (list, tuple)) else isinstance(x, (Value, Size))


def as_value(x: Any) -> Value:
    """An operand in its own dtype, as `np.asarray` would make it."""
    if isinstance(x, Value):
        return Reshape((), x.dtype, x) if x.weak else x
    if isinstance(x, Size):
        return cast(size_value(x), BOOL) if x.is_truth else size_value(x)
    if isinstance(x, (list, tuple)) and holds_tensors(x):
        return OPS["stack"]([as_value(item) for item in x])
    return Constant(Weight(x))


def promotion_type(x: Any) -> Any:
    """What `ufunc.resolve_dtypes` takes for an operand: `int` or `float` if it is weak, else its dtype."""
    if not is_weak(x):
        return x.dtype if isinstance(x, Value) else as_value(x).dtype
    return float if type(x) is float or (isinstance(x, Value) and x.dtype in FLOATS) else int


def result_type(*operands: Any) -> DType:
    kinds = [promotion_type(x) for x in operands]
    return as_dtype(np.result_type(*[kind(0) if isinstance(kind, type) else kind for kind in kinds]))


def as_operand(x: Any, dtype: DType) -> Value:
    """An operand in the dtype that promotion chose. A Python int that does not fit is an OverflowError."""
    if type(x) in (int, float) and not (type(x) is float and dtype.kind in "iu"):
        return constant(x, dtype)
    if isinstance(x, Size) and dtype.kind in "iu" and dtype != np.int64:
        require(fits(x, dtype), f"Python integer {x} out of bounds for {dtype}", OverflowError)
    return converted(as_value(x), dtype)


def as_choice(x: Any, dtype: DType, wraps: bool) -> Value:
    """`as_operand`, for the functions in which NumPy may wrap a Python int that does not fit."""
    return as_operand(as_value(x) if wraps and dtype.kind in "iu" else x, dtype)


def fits(number: Dim, dtype: DType) -> Dim:
    limits = np.iinfo(dtype)
    return (number >= limits.min) & (number <= (min(limits.max, 2**63 - 1) if isinstance(number, Size) else limits.max))


def float_type(*operands: Any) -> DType:
    """The operands' common dtype if it is a float, else float64. None is no operand."""
    dtype = result_type(*[x for x in operands if x is not None])
    return dtype if dtype in FLOATS else FLOAT64


def working_type(dtype: DType) -> DType:
    """A narrow float, such as float16, is computed in a wider one and rounded once."""
    return TRAITS[dtype].working


def widened(x: Value) -> Value:
    return cast(x, TRAITS[x.dtype].working)


def check_cast(source: DType, target: DType, casting: Any) -> None:
    if casting == "same_value":
        raise UnsupportedError("casting='same_value' is not supported; cast, and compare the result with its source")
    if not np.can_cast(source, target, casting):
        raise DTypeError(f"cannot cast {source} to {target} by the rule {casting!r}")


def as_number(x: Any) -> Any:
    """An argument as a Python number, for a rule to branch on. A size or a tensor is guarded to keep that value."""
    x = items_of(x).item() if isinstance(x, Value) else x
    return int(x) if isinstance(x, Size) else x


def as_whole(x: Any) -> Any:
    """Converts a whole float to an int, for the counts where NumPy takes one, such as `len(x) / 2`."""
    if isinstance(x, (list, tuple)):
        return [as_whole(item) for item in x]
    if isinstance(x, Value) and x.weak and x.dtype in FLOATS:
        x = as_number(x)
    if isinstance(x, float) and not x.is_integer():
        raise UnsupportedError(f"{x} is not a whole number; round it first")
    return int(x) if isinstance(x, float) else x


def decided_now(condition: Dim) -> Dim:
    """Guards on a condition that seldom changes, which simplifies the sizes. Without a call it stays symbolic."""
    return condition if hint(condition) is None else bool(condition)


def as_dim(x: Any) -> Dim:
    """An integer argument, which may be a size or a tensor of one element."""
    if isinstance(x, Size):
        return x
    if isinstance(x, Value):
        dims = as_dims(x)
        if len(dims) != 1:
            raise ShapeError(f"expected one integer, not a tensor of shape {x.shape}")
        return dims[0]
    return operator.index(x)


def as_dims(x: Any) -> Shape:
    """A sequence of integers, a tensor of them, or one."""
    if isinstance(x, Value):
        if x.dtype in FLOATS:
            raise DTypeError(f"expected integers, not a {x.dtype} tensor")
        return tuple(item if isinstance(item, Size) else int(item) for item in items_of(x).flat)
    return tuple(as_dim(item) for item in x) if isinstance(x, Iterable) else (as_dim(x),)


def as_list(x: Any) -> list[Any]:
    """The items of a sequence, or the rows of a tensor, whose count is then guarded."""
    if not isinstance(x, Value):
        return list(x)
    if not x.ndim:
        raise DTypeError("expected a sequence, not a scalar")
    return [x[row] for row in range(x.shape[0])]


def as_shape(x: Any) -> Shape:
    shape = as_dims(x)
    for dim in shape:
        require(dim >= 0, f"{shape} has a negative size")
    return shape


def as_axis(axis: Any, rank: int) -> int:
    index = int(as_dim(axis))
    if not -rank <= index < rank:
        raise ShapeError(f"axis {index} is out of bounds for rank {rank}")
    return index % rank


def as_axes(axes: Any, rank: int) -> tuple[int, ...]:
    """Non-negative axes, in the order given. None is every axis."""
    if axes is None:
        return tuple(range(rank))
    found = tuple(as_axis(axis, rank) for axis in as_dims(axes))
    if len(set(found)) < len(found):
        raise ShapeError(f"axes {found} repeat an axis")
    return found


def reduced_axes(x: Value, axis: Any) -> tuple[int, ...]:
    """As in NumPy's reductions and `squeeze`, a scalar takes the axis 0 or -1."""
    return () if not x.ndim and type(axis) is int and axis in (0, -1) else as_axes(axis, x.ndim)


@op
def weaken(x: Any) -> Value:
    """A scalar that is promoted like a Python number."""
    value = as_value(x)
    if value.dtype is BOOL:
        return value
    number = Reshape((), value.dtype, value)
    number.weak = True
    return number
