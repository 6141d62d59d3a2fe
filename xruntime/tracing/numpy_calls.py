"""A call of one of NumPy's functions during a trace: an op, a write, or a constant worked out now."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from xruntime.errors import UnsupportedError
from xruntime.graph import registry
from xruntime.graph.array import Array
from xruntime.graph.dtypes import NDArray
from xruntime.graph.node import map_leaves
from xruntime.graph.registry import OPS
from xruntime.graph.sizes import Size, broadcast_shapes, hint
from xruntime.ops import grids, in_place, special
from xruntime.tracing.arrays import Traced, take_computed
from xruntime.tracing.masks import Masked
from xruntime.tracing.numbers import check_integer
from xruntime.tracing.state import TraceState

_NEVER_COMPUTED = {"zeros", "ones", "empty", "full", "fromfunction"}  # cheaper as ops, or calls traced code
_READ_TYPES = {"result_type", "isscalar", "iscomplexobj", "isrealobj", "can_cast", "finfo", "iinfo", "iterable"}
# A function that takes part in NumPy's dispatch on arrays is pure, unless it uses files, memory, settings or warnings.
_IMPURE = {"save", "savez", "savez_compressed", "savetxt", "shares_memory", "may_share_memory", "array2string"}
_IMPURE |= {"array_repr", "array_str", "polyfit", "in1d"}
# These are pure too, but take no part in it.
_CREATORS = "array asarray asanyarray ascontiguousarray asfortranarray arange zeros ones empty full eye identity tri "
_CREATORS += "indices fromfunction require tril_indices triu_indices diag_indices bartlett blackman hamming hanning "
_CREATORS += "kaiser broadcast_shapes finfo iinfo isscalar iterable issubdtype isdtype promote_types"
_CREATOR_IDS = {id(getattr(np, name)) for name in _CREATORS.split()} | {id(np.fft.fftfreq), id(np.fft.rfftfreq)}
# `isin` compares every pair, where NumPy sorts or builds a table. That wins if either count is small.
_FEW_SOUGHT, _FEW_PAIRS = 4, 32768
_FEW_POINTS = 128


def leaves_of(tree: Any) -> list[Any]:
    leaves: list[Any] = []
    map_leaves(leaves.append, tree)
    return leaves


def numpy_name(function: Any) -> str:
    """The registry's name for one of NumPy's functions."""
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return f"{owner.__name__}.{function.__name__}"
    module = "numpy" if isinstance(function, np.ufunc) else getattr(function, "__module__", "numpy")
    return f"{module}.{function.__name__}".removeprefix("numpy.")


def is_pure_numpy(function: Any) -> bool:
    """Whether it is one of NumPy's, and depends on and changes nothing but its arguments."""
    owner = getattr(function, "__self__", function)
    if type(owner) is np.ufunc:
        return getattr(np, owner.__name__, None) is owner
    if type(function) is type(np.sum):
        return function.__module__.startswith("numpy") and function.__name__ not in _IMPURE
    is_scalar_type = isinstance(function, type) and issubclass(function, (np.number, np.bool_))
    return is_scalar_type or id(function) in _CREATOR_IDS or function is np.ndarray.astype


def _is_slow(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether NumPy's own routine is much faster than ours."""
    if name == "isin":
        operands = dict(zip(("element", "test_elements"), args, strict=False)) | kwargs
        sought = OPS["size"](operands["test_elements"])
        return bool(sought > _FEW_SOUGHT and sought * OPS["size"](operands["element"]) > _FEW_PAIRS)
    if name == "interp":  # NumPy starts each search where the last ended, and the points are usually in order
        return bool(OPS["size"](args[0] if args else kwargs["x"]) > _FEW_POINTS)
    return name == "bincount" or name.endswith(".at")


def _nan_to_num(x: Any, copy: bool = True, *args: Any, **kwargs: Any) -> Any:
    if not copy and isinstance(x, Masked):
        x.whole = OPS["nan_to_num"](x, True, *args, **kwargs).whole
        return x
    writes = not copy and isinstance(x, Traced) and not x.scalar
    return OPS["nan_to_num"](x, True, *args, **kwargs, out=x if writes else None)


def _bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    """Of no elements NumPy gives integers, even with weights."""
    counts = OPS["bincount"](x, weights, minlength)
    return counts if weights is None or OPS["size"](x) else counts.astype(np.intp)


def _covariance(name: str, *args: Any, dtype: Any = None, **kwargs: Any) -> Any:
    """Of no variables NumPy gives float64, whatever was asked for."""
    result = OPS[name](*args, dtype=dtype, **kwargs)
    return result if dtype is None or result.size else result.astype(np.float64)


def _require(a: Any, dtype: Any = None, requirements: Any = None) -> Any:
    if requirements not in (None, "C", ["C"], ("C",)):
        raise UnsupportedError("np.require takes only 'C' here; write np.array(a, dtype)")
    return OPS["ascontiguousarray" if requirements and OPS["ndim"](a) else "asarray"](a, dtype)


def _astype(x: Any, dtype: Any, *args: Any, copy: bool = True, **kwargs: Any) -> Any:
    return x.astype(dtype, copy=False) if not copy and x.dtype == dtype else OPS["astype"](x, dtype, *args, **kwargs)


# What is no op: it writes to an argument, gives one back, builds indices, or lets a size decide a dtype.
_SPECIAL: dict[str, Callable[..., Any]] = {
    "copyto": in_place.copyto,
    "putmask": in_place.putmask,
    "put": in_place.put,
    "put_along_axis": in_place.put_along_axis,
    "fill_diagonal": in_place.fill_diagonal,
    "nan_to_num": _nan_to_num,
    "astype": _astype,
    "require": _require,
    "indices": grids.indices,
    "meshgrid": grids.meshgrid,
    "bincount": _bincount,
    "cov": functools.partial(_covariance, "cov"),
    "corrcoef": functools.partial(_covariance, "corrcoef"),
    "asfortranarray": lambda a, dtype=None: OPS["ascontiguousarray"](OPS["transpose"](a), dtype).T,
    "fromfunction": lambda function, shape, *, dtype=float, **kwargs: function(*grids.indices(shape, dtype), **kwargs),
    "diag_indices": lambda n, ndim=2: (OPS["arange"](n),) * ndim,
    "diag_indices_from": grids.diag_indices_from,
    "ix_": grids.open_mesh,
    "broadcast_shapes": lambda *args: broadcast_shapes(*[tuple(s) if np.iterable(s) else (s,) for s in args]),
}


def _of_same_type(leaf: Any) -> Any:
    if isinstance(leaf, Traced):
        return leaf.plain_type(0) if leaf.scalar else np.zeros((0,) * leaf.ndim, leaf.dtype)
    return hint(leaf) if isinstance(leaf, Size) else leaf


def call_numpy(trace: TraceState, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if special.is_supported(function):
        return special.as_op(function)(*args, **_with_one_out(kwargs))
    if not is_pure_numpy(function):
        raise trace.refuse(f"calling {function.__name__} has to run as Python")
    name = numpy_name(function)
    if name in _READ_TYPES:
        return function(*map(_of_same_type, args), **kwargs)
    symbolic: list[Any] = [leaf for leaf in leaves_of((args, kwargs)) if isinstance(leaf, (Array, Size))]
    if not symbolic and name not in _NEVER_COMPUTED:
        return _computed_now(trace, function, args, kwargs)
    if not trace.limits.allows_slow_ops and _is_slow(name, args, kwargs):
        raise trace.refuse(f"NumPy's own np.{name} is faster")
    earlier = trace.refusal
    try:
        return _as_ops(function, name, args, kwargs)
    except UnsupportedError as error:
        if masked := [leaf for leaf in symbolic if isinstance(leaf, Masked)]:
            raise masked[0].refusal() from None
        if "out" in kwargs or not all(isinstance(leaf, Size) or leaf.is_static for leaf in symbolic):
            if trace.refusal is earlier:
                raise trace.refuse(str(error)) from None
            raise
    trace.refusal = earlier
    return _computed_now(trace, function, args, kwargs)


def _with_one_out(kwargs: dict[str, Any]) -> dict[str, Any]:
    out = kwargs.get("out")
    return {**kwargs, "out": out[0]} if isinstance(out, tuple) and len(out) == 1 else kwargs


def _as_ops(function: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    kwargs = {keyword: value for keyword, value in _with_one_out(kwargs).items() if keyword != "like"}
    args, kwargs = registry.first_by_position(function, args, kwargs)
    if isinstance(function, type) and issubclass(function, np.generic) and len(args) == 1:
        if isinstance(args[0], Traced) and args[0].plain_type is float and issubclass(function, np.integer):
            check_integer(args[0], np.dtype(function))
        array = OPS["asarray"](args[0], function)
        return array if array.ndim else array[()]
    return _SPECIAL[name](*args, **kwargs) if name in _SPECIAL else registry.call(name, *args, **kwargs)


def _computed_now(trace: TraceState, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Runs NumPy itself on what is the same in every call that the trace serves."""
    given: list[NDArray] = []

    def real(leaf: Any) -> Any:
        value = leaf.concrete() if isinstance(leaf, Traced) else int(leaf) if isinstance(leaf, Size) else leaf
        if isinstance(value, np.ndarray):
            given.append(value)
        return value

    def traced(result: Any) -> Any:
        if isinstance(result, (tuple, list)):
            items = map(traced, result)
            return result._make(items) if hasattr(result, "_make") else type(result)(items)
        if not isinstance(result, (np.ndarray, np.generic, np.dtype, int, float)):
            raise trace.refuse(f"np.{numpy_name(function)} gives a {type(result).__name__}")
        if not isinstance(result, np.ndarray):
            return result
        if any(np.may_share_memory(result, array) for array in given):
            raise trace.refuse(f"np.{numpy_name(function)} gives a view that no op can take")
        return take_computed(trace, result)

    args, kwargs = map_leaves(real, (args, kwargs))
    try:
        return traced(function(*args, **kwargs))
    except ValueError as error:
        if "read-only" not in str(error):
            raise
        raise trace.refuse(f"np.{numpy_name(function)} cannot write to its argument; write x[index] = values") from None
