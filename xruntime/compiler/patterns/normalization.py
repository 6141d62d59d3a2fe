"""x / sqrt(mean(x * x) + eps) along the last axes, where x may have had its mean taken off."""

from __future__ import annotations

from xruntime.compiler.patterns.reading import Found, either_order, number_of, operands_of
from xruntime.graph.sizes import key, product
from xruntime.graph.value import SizeScalar, Value
from xruntime.primitives.reductions import LONGEST_FUSED_ROW, Normalize, Reduce
from xruntime.primitives.views import base_of, unstretched

_SHORTEST_ROW = 16  # shorter ones are better packed end to end, as a spelled-out form has them


def find_normalization(top: Value) -> Found | None:
    if operands := operands_of(top, "divide"):
        return _over_root(operands[0], operands[1], [])
    for x, factor in either_order(top, "multiply"):
        inverse = unstretched(factor)
        if (operands := operands_of(inverse, "divide")) and number_of(operands[0]) == 1:
            return _over_root(x, operands[1], [factor, inverse])
    return None


def _over_root(x: Value, divisor: Value, inner: list[Value]) -> Found | None:
    root = unstretched(divisor)
    for padded in operands_of(root, "sqrt"):
        for variance, constant in either_order(padded, "add"):
            epsilon, total = number_of(constant), _sum_in_mean(variance)
            if epsilon is None or total is None:
                continue
            (squares,), axes = total.operands, total.axes
            factors = operands_of(squares, "square") or operands_of(squares, "multiply")
            if not factors or any(factor is not x for factor in factors) or not _suits_kernel(x, axes):
                return None
            inner += [divisor, root, padded, variance, total, squares]
            if operands := operands_of(x, "subtract"):
                source, mean = operands[0], unstretched(operands[1])
                total = _sum_in_mean(mean)
                if total is not None and total.operands[0] is source and total.axes == axes:
                    return Found(Normalize(source, axes, epsilon, True), [*inner, x, operands[1], mean, total])
            return Found(Normalize(x, axes, epsilon, False), inner)
    return None


def _sum_in_mean(mean: Value) -> Reduce | None:
    total, divisor = operands_of(mean, "divide") or (None, mean)
    if not isinstance(total, Reduce) or total.combine != "sum":
        return None
    length = key(product(total.operands[0].shape[axis] for axis in total.axes))
    if isinstance(length, int) and number_of(divisor) == length:
        return total
    sizes = operands_of(base_of(divisor), "cast")
    return total if any(isinstance(size, SizeScalar) and key(size.dim) == length for size in sizes) else None


def _suits_kernel(x: Value, axes: tuple[int, ...]) -> bool:
    if not axes or any(axis not in axes and key(x.shape[axis]) != 1 for axis in range(axes[0], x.ndim)):
        return False
    return bool(_SHORTEST_ROW <= product(x.shape[axis] for axis in axes) <= LONGEST_FUSED_ROW)
