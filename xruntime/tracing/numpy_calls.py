"""A call of one of NumPy's functions during a trace: an op, a write, or a constant worked out now."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from xruntime.errors import BoundsError, ShapeError, UnsupportedError
from xruntime.graph import registry
from xruntime.graph.array import Array
from xruntime.graph.dtypes import DTYPES, DType
from xruntime.graph.node import map_leaves
from xruntime.graph.registry import OPS
from xruntime.graph.sizes import Size, broadcast_shapes, hint, key
from xruntime.ops.arguments import as_axis, check_cast, check_mask
from xruntime.tracing.arrays import Traced
from xruntime.tracing.failures import check_integer, is_python_number
from xruntime.tracing.masks import Masked
from xruntime.tracing.places import opaque_view

if TYPE_CHECKING:
    from xruntime.tracing.trace import Trace

_FILLS = {"zeros", "ones", "empty", "full"}  # cheaper as ops than as constants
_READ_TYPES = {"result_type", "isscalar", "iscomplexobj", "isrealobj", "can_cast", "finfo", "iinfo", "iterable"}
_SEE_MEMORY = {"shares_memory", "may_share_memory"}


def leaves_of(tree: Any) -> list[Any]:
    leaves: list[Any] = []
    map_leaves(leaves.append, tree)
    return leaves


def numpy_name(function: Any) -> str:
    """The registry's name for one of NumPy's functions."""
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return f"{owner.__name__}.{function.__name__}"
    module = "numpy" if isinstance(function, np.ufunc) else getattr(function, "__module__", "numpy")
    if module.startswith("scipy.special"):
        return f"scipy.special.{function.__name__}"
    return f"{module}.{function.__name__}".removeprefix("numpy.")


def _copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    check_cast(result_type(dst, src) if is_python_number(src) else result_type(src), dst.dtype, casting)
    check_mask(where)
    dst[...] = src if where is True else OPS["where"](where, OPS["asarray"](src, dst.dtype), dst)


def _putmask(a: Any, mask: Any, values: Any) -> None:
    if OPS["ndim"](values) and OPS["shape"](values) != a.shape:
        raise UnsupportedError("np.putmask needs one value, or one for each element; write np.where(mask, values, a)")
    casting = "safe" if isinstance(values, (Traced, np.ndarray)) and values.ndim else "unsafe"
    _copyto(a, values, casting, OPS["astype"](OPS["reshape"](mask, a.shape), bool))


def _put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    a.flat[OPS["put.places"](ind, a.size, mode).ravel()] = v


def _require_cube(a: Any) -> None:
    if a.ndim < 2 or any(dim != a.shape[0] for dim in a.shape):
        raise ShapeError(f"a diagonal needs two or more axes of one size, not shape {a.shape}")


def _diag_indices_from(arr: Any) -> tuple[Any, ...]:
    _require_cube(arr)
    return (OPS["arange"](arr.shape[0]),) * arr.ndim


def _fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    if a.ndim != 2:
        _require_cube(a)
    if a.ndim == 2 and not wrap and not OPS["ndim"](val):
        _copyto(a, val, "unsafe", OPS["eye"](*a.shape, dtype=bool))
    else:
        width = a.shape[-1]
        a.flat[: None if wrap else width**a.ndim : sum(width**power for power in range(a.ndim))] = val


def _put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    if indices.dtype.kind not in "iu":
        raise BoundsError(f"indices are integers, not {indices.dtype}")
    if indices.ndim != (1 if axis is None else arr.ndim):
        raise ShapeError(f"indices of shape {indices.shape} do not fit shape {arr.shape} along axis {axis}")
    if axis is None:
        arr.flat[indices] = values
        return
    index = list(_indices(arr.shape, sparse=True))
    index[as_axis(axis, arr.ndim)] = indices
    arr[tuple(index)] = values


def _nan_to_num(x: Any, copy: bool = True, *args: Any, **kwargs: Any) -> Any:
    if not copy and isinstance(x, Masked):
        x.whole = OPS["nan_to_num"](x, True, *args, **kwargs).whole
        return x
    in_place = not copy and isinstance(x, Traced) and not x.scalar
    return OPS["nan_to_num"](x, True, *args, **kwargs, out=x if in_place else None)


def _indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    grids = OPS["meshgrid"](*[OPS["arange"](dim, dtype=dtype) for dim in dimensions], indexing="ij", sparse=sparse)
    return grids if sparse else OPS["stack"](grids)


def _meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if copy or indexing not in ("xy", "ij"):
        return OPS["meshgrid"](*xi, sparse=sparse, indexing=indexing)
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    shapes = [[-1 if axis == own else 1 for axis in range(len(xi))] for own in axes]
    lines = [OPS["asarray"](x).reshape(shape) for x, shape in zip(xi, shapes, strict=True)]
    kind: Any = type(np.meshgrid(copy=False, sparse=True))  # a list or a tuple, by NumPy's release
    return kind(lines) if sparse else OPS["broadcast_arrays"](*lines)


def _bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    """Of no elements NumPy gives integers, even with weights."""
    counts = OPS["bincount"](x, weights, minlength)
    return counts if weights is None or OPS["size"](x) else counts.astype(np.intp)


def _covariance(name: str, *args: Any, dtype: Any = None, **kwargs: Any) -> Any:
    """Of no variables NumPy gives float64, whatever was asked for."""
    result = OPS[name](*args, dtype=dtype, **kwargs)
    return result if dtype is None or result.size else result.astype(np.float64)


def _open_mesh(*lines: Any) -> tuple[Any, ...]:
    """`np.ix_`, for which a mask stands for the places where it holds."""
    grids = []
    for axis, line in enumerate(map(OPS["asarray"], lines)):
        if line.ndim != 1:
            raise ValueError("Cross index must be 1 dimensional")
        places = np.flatnonzero(line) if line.dtype.kind == "b" else line
        places = places.astype(np.intp) if key(places.size) == 0 else places
        grids.append(places[(*[None] * axis, slice(None), *[None] * (len(lines) - axis - 1))])
    return tuple(grids)


def _require(a: Any, dtype: Any = None, requirements: Any = None) -> Any:
    if requirements not in (None, "C", ["C"], ("C",)):
        raise UnsupportedError("np.require takes only 'C' here; write np.array(a, dtype)")
    return OPS["ascontiguousarray" if requirements and OPS["ndim"](a) else "asarray"](a, dtype)


def _astype(x: Any, dtype: Any, *args: Any, copy: bool = True, **kwargs: Any) -> Any:
    return x.astype(dtype, copy=False) if not copy and x.dtype == dtype else OPS["astype"](x, dtype, *args, **kwargs)


# What is no op: it writes to an argument, gives one back, builds indices, lets a size decide a dtype, or is SciPy's.
_SPECIAL: dict[str, Callable[..., Any]] = {
    "copyto": _copyto,
    "putmask": _putmask,
    "put": _put,
    "put_along_axis": _put_along_axis,
    "fill_diagonal": _fill_diagonal,
    "nan_to_num": _nan_to_num,
    "astype": _astype,
    "require": _require,
    "indices": _indices,
    "meshgrid": _meshgrid,
    "bincount": _bincount,
    "cov": functools.partial(_covariance, "cov"),
    "corrcoef": functools.partial(_covariance, "corrcoef"),
    "asfortranarray": lambda a, dtype=None: OPS["ascontiguousarray"](OPS["transpose"](a), dtype).T,
    "ndtr": lambda x: 0.5 * OPS["erfc"](x * -(0.5**0.5)),
    "scipy.special.softmax": lambda x, axis=None: OPS["softmax"](x, axis),
    "scipy.special.log_softmax": lambda x, axis=None: OPS["log_softmax"](x, axis),
    "scipy.special.logsumexp": lambda a, axis=None, *, keepdims=False: OPS["logsumexp"](a, axis, keepdims=keepdims),
    "fromfunction": lambda function, shape, *, dtype=float, **kwargs: function(*_indices(shape, dtype), **kwargs),
    "diag_indices": lambda n, ndim=2: (OPS["arange"](n),) * ndim,
    "diag_indices_from": _diag_indices_from,
    "ix_": _open_mesh,
    "broadcast_shapes": lambda *args: broadcast_shapes(*[tuple(s) if np.iterable(s) else (s,) for s in args]),
}


def _of_same_type(leaf: Any) -> Any:
    if isinstance(leaf, Traced):
        return leaf.plain_type(0) if leaf.scalar else np.zeros((0,) * leaf.ndim, leaf.dtype)
    return hint(leaf) if isinstance(leaf, Size) else leaf


def result_type(*operands: Any) -> DType:
    arrays = [OPS["asarray"](x) if isinstance(x, (list, tuple)) else x for x in operands]
    return np.result_type(*map(_of_same_type, arrays))


def call_numpy(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = numpy_name(function)
    if name in _READ_TYPES:
        return function(*map(_of_same_type, args), **kwargs)
    if name in _SEE_MEMORY:
        raise trace.refuse(f"np.{name} cannot be answered, since compiled code decides where arrays live")
    symbolic: list[Any] = [leaf for leaf in leaves_of((args, kwargs)) if isinstance(leaf, (Array, Size))]
    if not symbolic and name not in _FILLS:
        return _computed_now(trace, function, args, kwargs)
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


def _as_ops(function: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if isinstance(out := kwargs.get("out"), tuple) and len(out) == 1:
        kwargs = {**kwargs, "out": out[0]}
    kwargs = {keyword: value for keyword, value in kwargs.items() if keyword != "like"}
    args, kwargs = registry.first_by_position(function, args, kwargs)
    if isinstance(function, type) and issubclass(function, np.generic) and len(args) == 1:
        if isinstance(args[0], Traced) and args[0].plain_type is float and issubclass(function, np.integer):
            check_integer(args[0], np.dtype(function))
        array = OPS["asarray"](args[0], function)
        return array if array.ndim else array[()]
    return _SPECIAL[name](*args, **kwargs) if name in _SPECIAL else registry.call(name, *args, **kwargs)


def _computed_now(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Runs NumPy itself on what is the same in every call that the trace serves."""
    given: list[tuple[Any, Any]] = []  # each array, and what the function holds for it

    def real(leaf: Any) -> Any:
        value = leaf.concrete() if isinstance(leaf, Traced) else int(leaf) if isinstance(leaf, Size) else leaf
        if isinstance(value, np.ndarray):
            given.append((value, leaf))
        return value

    def traced(result: Any) -> Any:
        if isinstance(result, (tuple, list)):
            items = map(traced, result)
            return result._make(items) if hasattr(result, "_make") else type(result)(items)
        if type(result) is not np.ndarray or result.dtype not in DTYPES:
            return result
        base = next((leaf for array, leaf in given if np.may_share_memory(result, array)), None)
        if isinstance(base, Traced):
            return Traced(opaque_view(base.place, trace.take_computed(result).place, numpy_name(function)))
        # A view of a real array stays real, and so goes on seeing writes to it.
        return trace.take_computed(result) if base is None else result

    args, kwargs = map_leaves(real, (args, kwargs))
    try:
        return traced(function(*args, **kwargs))
    except ValueError as error:
        if "read-only" not in str(error):
            raise
        raise trace.refuse(f"np.{numpy_name(function)} cannot write to its argument; write x[index] = values") from None
