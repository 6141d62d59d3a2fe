"""softmax(q @ k.mT * scale + bias) @ v, as people and exporters spell it."""

from __future__ import annotations

from typing import NamedTuple

from xruntime.compiler.patterns.reading import Found, either_order, number_of, operands_of, scalar_of, unstretched
from xruntime.graph.sizes import Shape, keys
from xruntime.graph.value import Value
from xruntime.primitives.attention import Attention, Factor
from xruntime.primitives.maps import constant, elementwise
from xruntime.primitives.matmul import MatMul
from xruntime.primitives.reductions import Softmax
from xruntime.primitives.views import Broadcast, Reshape, Transpose, permute, stretch, with_shape

_MAX_BIASES = 3
_MAX_SCALINGS = 2
_LONGEST_QUERY = 4096  # the kernel packs all keys at once, where a plain matmul goes block by block
_MODERATE = 64  # a stronger factor stays on q or k, where it may be what keeps their matmul in range


def find_attention(matmul: Value) -> Found | None:
    weights, v = matmul.operands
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
    scores, factors, scalings = _unscaled(scaled)
    q, k, factors, moved = _with_factors_moved(scores, factors)
    inner += [*sums, *scalings, *moved, scores]
    if not q.shape[-1] <= _LONGEST_QUERY:
        return None
    bias = _total(biases)
    groups = _repeated_heads(k)
    # The comparison adds the guards that make the groups of k and of v the same sizes.
    leading = groups if groups and groups == _repeated_heads(v) else matmul.shape[:-2]
    q, k, v = (with_shape(x, (*leading, *x.shape[-2:])) for x in (q, k, v))
    if bias is not None:
        bias = stretch(_split_heads(bias, leading), (*leading, *scores.shape[-2:]))
    return Found(with_shape(Attention(q, k, v, factors, bias, None, nan_as_zero), matmul.shape), inner)


def _replaces_nan_by_zero(value: Value) -> bool:
    if not operands_of(value, "where"):
        return False
    condition, replacement, x = value.operands
    return number_of(replacement) == 0 and any(tested is x for tested in operands_of(condition, "isnan"))


def _path_to_scores(value: Value, most_biases: int) -> tuple[list[Value], list[Value], Value] | None:
    """The sums on the way down, what they add, and the scaled matmul of queries and keys."""
    if isinstance(_unscaled(value).value, MatMul):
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


class _Unscaled(NamedTuple):
    value: Value
    factors: list[Factor]  # in the order in which they were applied to it
    scalings: list[Value]  # the ops that applied them


def _unscaled(value: Value, *, only_moderate: bool = False) -> _Unscaled:
    """The value without its scalar factors and divisors."""
    factors: list[Factor] = []
    scalings: list[Value] = []
    while len(factors) < _MAX_SCALINGS:
        quotient = operands_of(value, "divide")
        for rest, other in [quotient] if quotient else either_order(value, "multiply"):
            scalar = None if isinstance(other, MatMul) else scalar_of(other)
            if scalar is not None and (not only_moderate or _moderate_product([Factor(scalar)])):
                factors.insert(0, Factor(scalar, bool(quotient)))
                scalings.append(value)
                value = rest
                break
        else:
            break
    return _Unscaled(value, factors, scalings)


def _moderate_product(factors: list[Factor]) -> float | None:
    """None unless each is a constant of moderate size."""
    product = 1.0
    for value, divides in factors:
        number = number_of(value)
        if number is None or not 1 / _MODERATE <= abs(number) <= _MODERATE:
            return None
        product = product / number if divides else product * number
    return product


def _with_factors_moved(scores: Value, factors: list[Factor]) -> tuple[Value, Value, list[Factor], list[Value]]:
    """q and k without their factors where that is safe, the scores' factors then, and the ops that this saves.

    It is safe if the scores' own factors do not enlarge them: then the kernel's sums are no larger than the graph's.
    """
    q, k = scores.operands
    on_scores = _moderate_product(factors)
    if on_scores is None or abs(on_scores) > 1:
        return q, _transposed(k), factors, []
    queries, transposed = _unscaled(q, only_moderate=True), _unscaled(k, only_moderate=True)
    key_rows = _unscaled(_transposed(transposed.value), only_moderate=True)
    parts = queries, transposed, key_rows
    scale = _moderate_product([*factors, *[factor for part in parts for factor in part.factors]])
    moved = [scaling for part in parts for scaling in part.scalings]
    return queries.value, key_rows.value, [Factor(constant(scale, scores.dtype))], moved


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
