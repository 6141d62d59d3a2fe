"""softmax(q @ k.mT * scale + bias) @ v, as people and exporters spell it."""

from __future__ import annotations

import math

import numpy as np

from xruntime.compiler.patterns.reading import Found, either_order, number_of, operands_of, scalar_of, unstretched
from xruntime.graph.sizes import Shape, keys
from xruntime.graph.value import Value
from xruntime.primitives.attention import Attention
from xruntime.primitives.maps import constant, elementwise
from xruntime.primitives.matmul import MatMul
from xruntime.primitives.reductions import Softmax
from xruntime.primitives.views import Broadcast, Reshape, Transpose, permute, stretch, with_shape

_MAX_BIASES = 3
_MAX_SCALINGS = 2
_DEEPEST = 4096  # the kernel packs all keys at once, where a plain product goes block by block
_MODERATE = 64  # a stronger factor stays on q or k, where it may be what keeps their product in range


def find_attention(product: Value) -> Found | None:
    weights, v = product.operands
    inner = [weights]
    nan_as_zero = _replaces_nan_by_zero(weights)
    if nan_as_zero:
        inner += weights.operands[::2]
        weights = weights.operands[2]
    if not isinstance(weights, Softmax) or weights.axis != weights.ndim - 1:
        return None
    path = _path_to_scores(weights.operands[0], _MAX_BIASES)
    if path is None:
        return None
    sums, biases, scaled = path
    scale = _Scale()
    scores = scale.take_from(scaled)
    inner += [*sums, *scale.steps, scores]
    q = scale.take_from(scores.operands[0], of_operand=True)
    k = _transposed(scale.take_from(scores.operands[1], of_operand=True))
    k = scale.take_from(k, of_operand=True)
    if (factor := scale.as_value(scores)) is None or not q.shape[-1] <= _DEEPEST:
        return None
    bias = _total(biases)
    groups = _repeated_heads(k)
    # The comparison adds the guards that make the groups of k and of v the same sizes.
    leading = groups if groups and groups == _repeated_heads(v) else product.shape[:-2]
    q, k, v = (with_shape(x, (*leading, *x.shape[-2:])) for x in (q, k, v))
    if bias is not None:
        bias = stretch(_split_heads(bias, leading), (*leading, *scores.shape[-2:]))
    return Found(with_shape(Attention(q, k, v, factor, bias, None, nan_as_zero), product.shape), inner)


def _replaces_nan_by_zero(value: Value) -> bool:
    if not operands_of(value, "where"):
        return False
    condition, replacement, x = value.operands
    return number_of(replacement) == 0 and any(tested is x for tested in operands_of(condition, "isnan"))


def _path_to_scores(value: Value, most_biases: int) -> tuple[list[Value], list[Value], Value] | None:
    """The sums on the way down, what they add, and the scaled product of queries and keys."""
    if isinstance(_Scale().take_from(value), MatMul):
        return [], [], value
    for rest, bias in either_order(value, "add"):
        if most_biases and (path := _path_to_scores(rest, most_biases - 1)):
            return [*path[0], value], [*path[1], bias], path[2]
    return None


def _total(biases: list[Value]) -> Value | None:
    """Their sum, no larger than they need it to be."""
    total = None
    for bias in map(unstretched, biases):
        total = bias if total is None else elementwise("add", total, bias)
    return total


class _Scale:
    """Collects the scalar factors of queries, keys and scores."""

    def __init__(self) -> None:
        self.number = 1.0
        self.varying: list[tuple[str, Value]] = []
        self.steps: list[Value] = []

    def take_from(self, value: Value, *, of_operand: bool = False) -> Value:
        """The value without its scalar factors and divisors. Of an operand, only moderate constants are taken."""
        for _ in range(_MAX_SCALINGS):
            rest = self._take_one(value, of_operand)
            if rest is None:
                break
            self.steps.append(value)
            value = rest
        return value

    def _take_one(self, value: Value, of_operand: bool) -> Value | None:
        divides = operands_of(value, "divide")
        for rest, factor in [divides] if divides else either_order(value, "multiply"):
            number = number_of(factor)
            if number and (1 / _MODERATE <= abs(number) <= _MODERATE if of_operand else math.isfinite(number)):
                self.number *= 1 / number if divides else number
                return rest
            if not of_operand and not isinstance(factor, MatMul) and (scalar := scalar_of(factor)) is not None:
                self.varying.append(("divide" if divides else "multiply", scalar))
                return rest
        return None

    def as_value(self, like: Value) -> Value | None:
        """None if the factors' product is out of the dtype's range."""
        limits = np.finfo(like.dtype)
        if not float(limits.tiny) <= abs(self.number) <= float(limits.max):
            return None
        result: Value = constant(self.number, like.dtype)
        for functor, scalar in self.varying:
            result = elementwise(functor, result, scalar)
        return result


def _transposed(x: Value) -> Value:
    """The last two axes swapped, undoing a swap that was made with the leading axes merged."""
    source = x.operands[0] if isinstance(x, Reshape) else None
    if isinstance(source, Transpose) and keys(source.shape[-2:]) == keys(x.shape[-2:]):
        return with_shape(_transposed(source), (*x.shape[:-2], x.shape[-1], x.shape[-2]))
    return permute(x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])


def _repeated_heads(x: Value) -> Shape | None:
    """The leading axes under which repeated heads are a stretched view, and need no copy."""
    repeated = x.operands[0] if isinstance(x, Reshape) else None
    if not isinstance(repeated, Broadcast) or repeated.ndim != x.ndim + 1 or x.ndim < 3:
        return None
    others_stay = keys(repeated.shape[:-4] + repeated.shape[-2:]) == keys(x.shape[:-3] + x.shape[-2:])
    return repeated.shape[:-2] if others_stay else None


def _split_heads(bias: Value, leading: Shape) -> Value:
    if bias.ndim - 2 == len(leading):
        return bias
    groups = (1, 1) if keys(bias.shape[-3:-2]) == (1,) else leading[-2:]
    return with_shape(bias, (*bias.shape[:-3], *groups, *bias.shape[-2:]))
