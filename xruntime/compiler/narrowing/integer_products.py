"""Runs a product of two dequantised operands in integers, and rounds its result straight to the next integers.

The exact sums are scaled once. If they are then quantised, the new scale is divided into that scale and the bias
beforehand, which leaves a kernel no more than its post-ops to do.
"""

from __future__ import annotations

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from xruntime.compiler.narrowing.constants import array_of, is_fixed
from xruntime.compiler.narrowing.views import as_dequantized
from xruntime.compiler.patterns.reading import either_order, number_of
from xruntime.compiler.rewriting import improve
from xruntime.graph.dtypes import FLOAT32, NDArray
from xruntime.graph.sizes import key, product
from xruntime.graph.value import Value, in_order
from xruntime.primitives.convolution import Conv, conv_of_bytes
from xruntime.primitives.maps import Map, cast, constant, elementwise
from xruntime.primitives.matmul import MatMul
from xruntime.primitives.narrow_matmul import LONGEST_EXACT_K, IntegerMatMul, kernel_zeros
from xruntime.primitives.pooling import Pool
from xruntime.primitives.quantization import Dequantize, Quantize, clamped, is_all
from xruntime.primitives.views import base_of, permute, split_views, unstretched, viewed
from xruntime.program.layout import long_axes


class _Scaled(NamedTuple):
    """Whole numbers as floats, and their constant scale."""

    sums: Value
    scale: NDArray


def use_integer_products(roots: list[Value]) -> list[Value]:
    products = _Products()
    roots = improve(roots, {MatMul: products.matmul, Conv: products.conv, Quantize: products.requantize})
    return _without_round_trips(roots, products.requantized)


class _Products:
    def __init__(self) -> None:
        self._scaled: dict[Value, _Scaled] = {}
        self.requantized: set[Value] = set()  # each is a `Quantize` of finite numbers that are within its limits

    def matmul(self, value: MatMul) -> Value | None:
        a, b = map(_as_bytes, value.operands)
        if a is None or b is None:
            return None
        rank = a.ndim
        if rank - 1 in _varying_axes(a) or not _varying_axes(b) <= {rank - 1} or not a.shape[-1] <= LONGEST_EXACT_K:
            return None
        (x, x_scale, x_zero), (w, w_scale, w_zero) = a.operands, b.operands
        return self._scale(IntegerMatMul(x, w, *kernel_zeros(x_zero, w, w_zero)), x_scale, w_scale)

    def conv(self, conv: Conv) -> Value | None:
        a, b = map(_as_bytes, conv.operands[:2])
        if a is None or b is None:
            return None
        if not _varying_axes(a) | _varying_axes(b) <= {0} or not product(b.shape[1:]) <= LONGEST_EXACT_K:
            return None
        (x, x_scale, x_zero), (w, w_scale, w_zero) = a.operands, b.operands
        sums = conv_of_bytes(x, x_zero, w, w_zero, conv.axes, conv.groups)
        return self._scale(sums, x_scale, permute(w_scale, [1, 0, *range(2, w.ndim)]))

    def _scale(self, sums: Value, by_row: Value, by_column: Value) -> Value:
        sums = cast(sums, FLOAT32)
        if long_axes(by_row.shape) or not (is_fixed(by_row) and is_fixed(by_column)):
            return elementwise("multiply", elementwise("multiply", sums, by_column), by_row)
        with np.errstate(all="ignore"):
            scale = array_of(by_row) * array_of(by_column)
        result = elementwise("multiply", sums, constant(scale))
        self._scaled[result] = _Scaled(sums, scale)
        return result

    def requantize(self, quantize: Quantize) -> Value | None:
        x, scale, zero = quantize.operands
        divisor, shift = _number(scale), _number(zero)
        if divisor is None or shift is None or not 0 < divisor < math.inf:
            return None
        low, high = (limit - shift for limit in quantize.limits)
        while (bounded := _without_bound(x)) is not None:
            x, is_upper, bound = bounded
            bound = min(max(bound / divisor, low), high)
            low, high = (low, bound) if is_upper else (bound, high)
        levels = self._divided(x, np.float32(divisor))
        if levels is None:
            return None
        one = constant(np.ones((1,) * x.ndim, FLOAT32))
        result = Quantize(clamped(levels, low + 0.0, high), one, constant(array_of(zero)), quantize.limits)
        self.requantized.add(result)
        return result

    def _divided(self, x: Value, divisor: np.float32) -> Value | None:
        """`x / divisor` without a division, if it stays finite.

        It must be a scaled product with any biases, a maximum of levels, or a sum of two dequantised tensors.
        """
        base, views = split_views(x)
        result = None
        if base in self._scaled:
            sums, scale = self._scaled[base]
            result = _with_constant("multiply", sums, scale, divisor)
        elif isinstance(base, Pool) and base.combine == "max":
            source = as_dequantized(base.operands[0])
            if source is not None and source.dtype is FLOAT32 and _number(source.operands[1]) == divisor:
                result = base.with_operands([_levels_of(source)])
        for rest, bias in either_order(base, "add"):
            if is_fixed(unstretched(bias)) and (divided := self._divided(rest, divisor)) is not None:
                result = _with_constant("add", divided, array_of(unstretched(bias)), divisor)
        if isinstance(base, Map) and base.functor == "add" and result is None:
            first, second = (_dequantized_over(term, divisor) for term in base.operands)
            result = None if first is None or second is None else elementwise("add", first, second)
        return None if result is None else viewed(result, views)


def _as_bytes(value: Value) -> Dequantize | None:
    found = as_dequantized(value)
    if found is None or found.blocks or found.dtype is not FLOAT32:
        return None
    q, _, zero = found.operands
    return found if q.itemsize == 1 and zero.dtype is q.dtype else None


def _dequantized_over(value: Value, divisor: np.float32) -> Value | None:
    base, views = split_views(value)
    if not isinstance(base, Dequantize) or _as_bytes(base) is None or (number := _number(base.operands[1])) is None:
        return None
    q, scale, zero = base.operands
    ratio = number / float(divisor)
    return (
        viewed(Dequantize(q, constant(np.full((1,) * scale.ndim, ratio, FLOAT32)), zero), views)
        if abs(ratio) < 2.0**90
        else None
    )


def _varying_axes(x: Dequantize) -> set[int]:
    return {axis for parameter in x.operands[1:] for axis in long_axes(parameter.shape)}


def _number(x: Value) -> float | None:
    return float(array_of(x).item()) if key(x.size) == 1 and is_fixed(x) else None


def _levels_of(x: Dequantize) -> Value:
    q, scale, zero = x.operands
    return Dequantize(q, constant(np.ones((1,) * scale.ndim, scale.dtype)), zero)


def _with_constant(functor: str, x: Value, array: NDArray, divisor: np.float32) -> Value | None:
    with np.errstate(all="ignore"):
        divided = array / divisor
    return elementwise(functor, x, constant(divided)) if (np.abs(divided) < 2.0**90).all() else None


def _without_bound(x: Value) -> tuple[Value, bool, float] | None:
    """If it limits a value by a number: that value, whether the limit is an upper one, and the number."""
    for functor in "maximum", "minimum":
        for rest, bound in either_order(x, functor):
            if (number := number_of(bound)) is not None and not math.isnan(number):
                return rest, functor == "minimum", number
    return None


def _without_round_trips(roots: list[Value], requantized: set[Value]) -> list[Value]:
    """Levels that are only ever dequantised again need not become bytes on the way."""
    readers: dict[Value, list[Value]] = defaultdict(list)
    order = in_order(roots)
    for value in order:
        for operand in requantized.intersection(value.operands):
            readers[operand].append(value)

    def undoes(reader: Value, q: Value) -> bool:
        is_reader = isinstance(reader, Dequantize) and not reader.blocks and reader.dtype is FLOAT32
        return is_reader and reader.operands[0] is q and _number(reader.operands[2]) == _number(q.operands[2])

    needless = {q for q, found in readers.items() if q not in roots and all(undoes(reader, q) for reader in found)}
    # A sum of two products is the epilogue of only one. The other's result waits in memory, and so in bytes.
    for value in order:
        terms = [base_of(term) for term in value.operands] if isinstance(value, Map) else []
        if len(set(terms)) == 2 and all(isinstance(x, Dequantize) and x.operands[0] in needless for x in terms):
            needless.remove(terms[1].operands[0])

    def from_levels(value: Dequantize) -> Value | None:
        q, scale, _ = value.operands
        if q not in needless:
            return None
        levels = elementwise("rint", q.operands[0])
        return levels if is_all(scale, 1) else elementwise("multiply", levels, scale)

    return improve(roots, {Dequantize: from_levels}) if needless else roots
