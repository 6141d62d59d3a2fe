"""What every ufunc shares: NumPy's choice of dtypes, and its keyword arguments."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from xruntime.errors import DTypeError, UnsupportedError
from xruntime.graph import registry
from xruntime.graph.dtypes import FLOAT64, FLOATS, TRAITS, DType, result_dtype
from xruntime.graph.op import Op
from xruntime.graph.subgraph import Tensor
from xruntime.graph.symbolic import Symbolic
from xruntime.graph.value import Value
from xruntime.ops.arguments import as_operand, check_cast, check_mask, only_default, promotion_type, widened
from xruntime.primitives.maps import cast, elementwise

UfuncLoop = Callable[..., Any]  # computes a ufunc from operands that already have their dtypes


def _method(name: str) -> Any:
    def method(self: Ufunc, *args: Any, **kwargs: Any) -> Any:
        return registry.call(f"{self.name}.{name}", *args, **kwargs)

    method.__name__, method.__doc__ = name, f"As `numpy.ufunc.{name}`."
    return method


class Ufunc(Op):
    """An elementwise op whose dtypes are those of the NumPy ufunc `model`."""

    may_keep_byte_order = False

    def __init__(self, name: str, model: Any, loop: UfuncLoop, prepare: Callable[..., Any] | None) -> None:
        def rule(
            *operands: Any,
            dtype: Any = None,
            casting: str = "same_kind",
            order: str = "K",
            subok: bool = True,
            signature: None = None,
        ) -> Any:
            only_default("signature", signature, None)
            if len(operands) != model.nin:
                raise DTypeError(f"it takes {model.nin} operands, not {len(operands)}")
            if dtype is not None and _lacks_integer_loop(model, dtype := result_dtype(dtype)):
                return self._through_float64(operands, dtype)
            if prepare:
                operands = prepare(*operands)
            return loop(*_resolved(model, operands, dtype, casting))

        super().__init__(name, rule, None if model.nout == 1 else lambda *args, **kwargs: model.nout)
        self.nin: int = model.nin

    def __call__(self, *args: Any, out: Any = None, where: Any = True, **kwargs: Any) -> Any:
        if len(args) > self.nin and out is None:
            args, out = args[: self.nin], args[self.nin :] if len(args) > self.nin + 1 else args[self.nin]
        if self.results and out is not None:
            out = self._all_or_none(out)
        if where is True or where is np.True_:
            return super().__call__(*args, out=out, **kwargs)
        if out is None or self.results or (isinstance(out, Tensor) and out.slot.kind == "declared"):
            raise UnsupportedError(
                f"{self.name}(where=...) needs one out= that already holds values; "
                f"write np.where(condition, {self.name}(...), otherwise)"
            )
        check_mask(where)
        if self.name == "power":
            args = (*args[:-1], _exponent_under(where, args[-1]))
        result = super().__call__(*args, **kwargs)
        result = registry.call("astype", result, out.dtype, casting=kwargs.get("casting", "same_kind"))
        return registry.call("where", where, result, out, out=out)

    reduce, accumulate, reduceat, outer, at = map(_method, ("reduce", "accumulate", "reduceat", "outer", "at"))

    def _all_or_none(self, out: Any) -> Any:
        given = [target for target in (out if isinstance(out, (tuple, list)) else [out]) if target is not None]
        if len(given) == 1:
            raise UnsupportedError(f"{self.name} takes an out= for both of its results, or for neither")
        return out if given else None

    def _through_float64(self, operands: tuple[Any, ...], dtype: DType) -> Value:
        if self.name == "divide" and FLOATS.isdisjoint(np.dtype(promotion_type(x)) for x in operands):
            return elementwise("truncate_divide", *[as_operand(x, dtype) for x in operands])
        return cast(self.rule(*operands, dtype=FLOAT64), dtype)


def _exponent_under(mask: Any, exponent: Any) -> Any:
    """The exponent with 0 outside the mask, since a negative integer there must not raise."""
    if isinstance(exponent, (list, tuple)):
        exponent = registry.call("asarray", exponent)
    is_signed = isinstance(exponent, (Symbolic, np.ndarray)) and exponent.dtype.kind == "i" and exponent.ndim > 0
    return registry.call("where", mask, exponent, 0) if is_signed else exponent


def _lacks_integer_loop(model: Any, dtype: DType) -> bool:
    results = {loop[-1] for loop in model.types}
    return dtype.kind in "iu" and model.nout == 1 and "d" in results and dtype.char not in results


def _resolved(model: Any, operands: tuple[Any, ...], dtype: DType | None, casting: str) -> list[Value]:
    given = [promotion_type(x) for x in operands]
    signature = (None,) * model.nin + (dtype,) * model.nout
    chosen = model.resolve_dtypes((*given, *[None] * model.nout), signature=signature, casting=casting)
    for source, target in zip(given, chosen, strict=False):
        if source is float and target.kind in "iu":
            check_cast(FLOAT64, target, casting)
    return [as_operand(x, result_dtype(target)) for x, target in zip(operands, chosen, strict=False)]


def ufunc(
    name: str, *aliases: str, loop: UfuncLoop | None = None, like: Any = None, prepare: Callable[..., Any] | None = None
) -> Ufunc:
    """Registers a ufunc: by default, the native functor of that name with the dtypes of NumPy's function.

    `prepare` may replace the operands before their dtypes are chosen.
    """
    defined = Ufunc(name, like or getattr(np, name), loop or functor(name), prepare)
    registry.OPS.update(dict.fromkeys((name, *aliases), defined))
    return defined


def functor(name: str) -> UfuncLoop:
    return functools.partial(elementwise, name)


def by_kind(otherwise: UfuncLoop, **loops: UfuncLoop) -> UfuncLoop:
    """Chooses a loop by the first operand's kind. A keyword lists kinds, such as `biu` for bools and integers."""
    table = {kind: loop for kinds, loop in loops.items() for kind in kinds}
    return lambda *operands: table.get(TRAITS[operands[0].dtype].kind, otherwise)(*operands)


def rounded_once(loop: UfuncLoop) -> UfuncLoop:
    """Runs a formula of several steps in the working dtype, so that float16 rounds only at the end."""
    return lambda x, *others: cast(loop(widened(x), *map(widened, others)), x.dtype)
