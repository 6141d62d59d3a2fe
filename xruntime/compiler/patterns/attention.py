"""softmax(q @ k.mT * scale + bias) @ v, as people and exporters spell it."""

from __future__ import annotations

from typing import NamedTuple

from xruntime.compiler.patterns.reading import Found, either_order, number_of, operands_of, scalar_of
from xruntime.graph.sizes import Shape, keys
from xruntime.graph.value import Value
from xruntime.primitives.attention import Attention, Factor, Masks
from xruntime.primitives.maps import constant, elementwise
from xruntime.primitives.matmul import MatMul
from xruntime.primitives.reductions import Softmax
from xruntime.primitives.views import Broadcast, Reshape, Transpose, stretch, swap_last_axes, unstretched, with_shape

_MAX_MASKS = 4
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
    path = _path_to_scores(weights.operands[0], _MAX_MASKS)
    if path is None:
        return None
    scaled, maskings = path
    scores, factors, scalings = _unscaled(scaled)
    q, k, factors, moved = _with_factors_moved(scores, factors)
    inner += [*[masking.result for masking in maskings], *scalings, *moved, scores]
    if not q.shape[-1] <= _LONGEST_QUERY:
        return None
    groups = _repeated_heads(k)
    # The comparison adds the guards that make the groups of k and of v the same sizes.
    leading = groups if groups and groups == _repeated_heads(v) else matmul.shape[:-2]
    q, k, v = (with_shape(x, (*leading, *x.shape[-2:])) for x in (q, k, v))
    kept, bias = (
        None if mask is None else stretch(_split_heads(mask, leading), (*leading, *scores.shape[-2:]))
        for mask in _combined(maskings)
    )
    fused = Attention(q, k, v, factors, Masks(kept, bias), None, nan_as_zero)
    return Found(with_shape(fused, matmul.shape), inner)


def _replaces_nan_by_zero(value: Value) -> bool:
    if not operands_of(value, "where"):
        return False
    condition, replacement, x = value.operands
    return number_of(replacement) == 0 and any(tested is x for tested in operands_of(condition, "isnan"))


class _Masking(NamedTuple):
    result: Value
    position: int  # of the scores among its operands


def _path_to_scores(value: Value, most: int) -> tuple[Value, list[_Masking]] | None:
    """The scaled matmul of queries and keys, and each `add` and `where` that leads from it to the value."""
    if isinstance(_unscaled(value).value, MatMul):
        return value, []
    positions = (0, 1) if operands_of(value, "add") else (1, 2) if operands_of(value, "where") else ()
    for position in positions if most else ():
        if path := _path_to_scores(value.operands[position], most - 1):
            return path[0], [*path[1], _Masking(value, position)]
    return None


def _combined(maskings: list[_Masking]) -> tuple[Value | None, Value | None]:
    """Which scores are kept, and the bias that the others become. Each is no larger than it needs to be."""
    kept: Value | None = None
    bias: Value | None = None
    for result, position in maskings:
        operands = list(map(unstretched, result.operands))
        if len(operands) == 2:
            bias = operands[1 - position] if bias is None else elementwise("add", bias, operands[1 - position])
            continue
        operands[position] = constant(0, result.dtype) if bias is None else bias
        bias = elementwise("where", *operands)
        keeps = operands[0] if position == 1 else elementwise("invert", operands[0])
        kept = keeps if kept is None else elementwise("bitwise_and", kept, keeps)
    return kept, bias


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
    return swap_last_axes(x)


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
