"""Convolution, of floats or of bytes."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from xruntime._native import FEWEST_CHANNELS
from xruntime.graph.dtypes import FLOAT32, FLOAT64, INT32, INT64, NDArray
from xruntime.graph.sizes import Dim, Shape, assume, key, product
from xruntime.graph.value import Value, ValueOf
from xruntime.primitives.maps import constant
from xruntime.primitives.narrow_matmul import kernel_zeros, middle_of
from xruntime.primitives.quantization import Dequantize
from xruntime.primitives.stencil import Stencil, WindowAxis
from xruntime.primitives.views import permute

_LONGEST_EXACT_IN_FLOAT32 = (1 << 24) // 255**2


class Conv(Stencil):
    """Correlates (N, C, *spatial) with a weight of (O, C / groups, *kernel). Padding is zeros.

    Operands of 8 bits have zero points, as `kernel_zeros` gives them, and sums in int32. The zero points have the
    result's rank; one may differ by image, and the other by output channel.
    """

    __slots__ = ("groups",)

    def __init__(self, x: Value, weight: Value, axes: Sequence[WindowAxis], groups: Dim, *zeros: Value) -> None:
        super().__init__(weight.shape[0], axes, x, weight, *zeros)
        self.groups, self.dtype = groups, INT32 if zeros else x.dtype

    def attributes(self) -> Hashable:
        return super().attributes(), key(self.groups)

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        x, weight, *zeros = (operand.astype(FLOAT64) for operand in operands)
        if zeros:
            x -= zeros[0]
            weight -= zeros[1].swapaxes(0, 1) if len(zeros) > 1 else middle_of(self.operands[1])
        batch, outputs, *counts = shape = [value_of(dim) for dim in self.shape]
        groups, depth, places = value_of(self.groups), weight.shape[1], int(np.prod(counts))
        result = np.zeros((batch, groups, outputs // groups, places))
        for index, read in self.taps(value_of, x, 0):
            matrices = np.moveaxis(weight, (0, 1), (-2, -1))[index].reshape(groups, outputs // groups, depth)
            result += matrices @ read.reshape(batch, groups, depth, places)
        return (result.astype(INT64).astype(INT32) if zeros else result).reshape(shape)


def has_small_groups(weight: Shape, groups: Dim) -> bool:
    """Whether the depthwise kernel takes it. Larger groups fill the vectors of the matmul's."""
    outputs, channels = weight[:2]
    is_small = key(channels) in (2, 4, 8) and assume(groups > 1, False)
    return is_small and assume(outputs == groups * channels, False) and assume(outputs >= FEWEST_CHANNELS, False)


def suits_narrow_kernels(weight: Shape, groups: Dim) -> bool:
    """Any other layer is bound by memory, or fills no dot product."""
    if has_small_groups(weight, groups):
        return False
    if assume(weight[1] >= FEWEST_CHANNELS, True):
        return True
    is_wide = assume(weight[0] >= 2 * FEWEST_CHANNELS * groups, True)
    return is_wide and assume(weight[1] * weight[-1] >= FEWEST_CHANNELS, True)


def conv_of_bytes(
    x: Value, x_zero: Value, weight: Value, weight_zero: Value, axes: Sequence[WindowAxis], groups: Dim
) -> Value:
    """The exact sums of `x - x_zero` and `weight - weight_zero`, whose zero points have their rank.

    If it does not suit the kernels for integers, those for floats take it, and its sums are whole floats.
    """
    if suits_narrow_kernels(weight.shape, groups):
        by_channel = permute(weight_zero, [1, 0, *range(2, weight.ndim)])
        return Conv(x, weight, axes, groups, *kernel_zeros(x_zero, weight, by_channel))
    dtype = FLOAT32 if assume(product(weight.shape[1:]) <= _LONGEST_EXACT_IN_FLOAT32, True) else FLOAT64
    one = constant(np.ones((1,) * x.ndim), dtype)
    return Conv(Dequantize(x, one, x_zero), Dequantize(weight, one, weight_zero), axes, groups)
