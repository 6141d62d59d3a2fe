"""`np.add.reduce`, `np.multiply.outer` and their kin."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from xruntime.graph.dtypes import BOOL
from xruntime.graph.op import define
from xruntime.graph.registry import OPS
from xruntime.graph.sizes import require
from xruntime.graph.value import Value
from xruntime.ops import installed, reductions, ufuncs
from xruntime.ops.arguments import as_axes, as_value, is_weak
from xruntime.ops.creation import asarray
from xruntime.ops.dispatch import Ufunc
from xruntime.ops.indexing import part, setitem
from xruntime.ops.joining import joined
from xruntime.ops.normalization import logsumexp
from xruntime.ops.reductions import as_initial, masked
from xruntime.ops.sequences import cumprod, cumsum, doubling_steps
from xruntime.primitives.views import with_shape


def _outer(ufunc: Ufunc) -> Callable[..., Any]:
    def rule(a: Any, b: Any, **options: Any) -> Value:
        if installed.OUTER_IS_WEAK and (is_weak(a) or is_weak(b)):
            return ufunc(a, b, **options)
        a, b = as_value(a), as_value(b)
        return ufunc(with_shape(a, (*a.shape, *[1] * b.ndim)), b, **options)

    return rule


def _reduce(reduction: Callable[..., Value], *, takes_dtype: bool = False) -> Callable[..., Any]:
    def rule(
        array: Any,
        axis: Any = 0,
        dtype: Any = None,
        out: None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Value:
        options = {"dtype": dtype} if takes_dtype else {}
        return reduction(asarray(array, dtype), axis, keepdims=keepdims, initial=initial, where=where, **options)

    return rule


def _with_initial(ufunc: Ufunc, reduction: Callable[..., Value], identity: Any) -> Callable[..., Value]:
    """Adds `initial` and `where` to a reduction that lacks them."""

    def extended(x: Value, axis: Any, keepdims: bool, initial: Any, where: Any) -> Value:
        result = reduction(masked(x, where, identity), axis, keepdims=keepdims)
        return result if initial is None else ufunc(result, as_initial(initial, result.dtype))

    return extended


def _parity(x: Value, axis: Any, keepdims: bool) -> Value:
    return ufuncs.equal(reductions.count_nonzero(x, axis, keepdims=keepdims) % 2, 1)


def _log_of_sum(x: Value, axis: Any, keepdims: bool, initial: Any, where: Any) -> Value:
    """Unlike `logsumexp`, it takes small integers to small floats."""
    x = asarray(x, ufuncs.logaddexp(x, x).dtype)
    return _with_initial(ufuncs.logaddexp, logsumexp, -float("inf"))(x, axis, keepdims, initial, where)


def _accumulate(running: Callable[..., Value]) -> Callable[..., Any]:
    def rule(array: Any, axis: Any = 0, dtype: Any = None, out: None = None) -> Value:
        x = as_value(array)
        axes = as_axes(axis, x.ndim)
        require(len(axes) == 1, f"it accumulates along one axis, not {len(axes)}")
        return running(x, *axes, dtype)

    return rule


def _by_doubling(ufunc: Ufunc, x: Value, axis: int, dtype: Any) -> Value:
    """A running result of an associative ufunc, in one pass for each bit of the length."""
    x = asarray(x, BOOL if ufunc.name.startswith("logical") else dtype)
    x = asarray(x, ufunc(x, x).dtype)
    for reach in doubling_steps(x.shape[axis]):
        combined = ufunc(part(x, axis, None, -reach), part(x, axis, reach, None))
        x = with_shape(joined([part(x, axis, None, reach), combined], axis), x.shape)
    return x


def _at(combine: str) -> Callable[..., None]:
    def update(a: Any, indices: Any, b: Any) -> None:
        setitem(a, indices, b, combine=combine, out=a)

    return update


def _register() -> None:
    for ufunc in {op for op in OPS.values() if isinstance(op, Ufunc) and op.nin == 2 and not op.results}:
        define(f"{ufunc.name}.outer", _outer(ufunc))
    define("add.reduce", _reduce(reductions.sum, takes_dtype=True))
    define("multiply.reduce", _reduce(reductions.prod, takes_dtype=True))
    others: dict[str, Callable[..., Value]] = {
        "maximum": reductions.max,
        "minimum": reductions.min,
        "fmax": reductions.nanmax,
        "fmin": reductions.nanmin,
        "logical_and": _with_initial(ufuncs.logical_and, reductions.all, 1),
        "logical_or": _with_initial(ufuncs.logical_or, reductions.any, 0),
        "logical_xor": _with_initial(ufuncs.logical_xor, _parity, 0),
        "logaddexp": _log_of_sum,
    }
    for name, reduction in others.items():
        define(f"{name}.reduce", _reduce(reduction))
    define("add.accumulate", _accumulate(cumsum))
    define("multiply.accumulate", _accumulate(cumprod))
    for name in (*others, "bitwise_and", "bitwise_or", "bitwise_xor"):
        define(f"{name}.accumulate", _accumulate(functools.partial(_by_doubling, getattr(ufuncs, name))))
    OPS.update({f"{name}.at": _at(name) for name in ("add", "multiply", "minimum", "maximum")})


_register()
