"""The rounding of a product's float32 operand to bytes, with a range for each row."""

from __future__ import annotations

from typing import Any

import numpy as np

from xruntime.graph.dtypes import FLOAT32, INT32, UINT8, NDArray
from xruntime.graph.value import Value, ValueOf
from xruntime.primitives.maps import saturating_cast
from xruntime.primitives.step import Cost, Label, Site, StepValue
from xruntime.program.layout import AxisOrder, long_axes

SCALE_OF_ZEROS = np.finfo(FLOAT32).smallest_normal


class QuantizeRows(StepValue):
    """Spreads each row's range, with 0, over 256 levels. NaN and infinity spoil the scale.

    Its results are the levels, and each row's scale and int32 zero point.
    """

    __slots__ = ()
    name = "quantize"

    def __init__(self, x: Value) -> None:
        each_row = (*x.shape[:-1], 1)
        super().__init__(x.shape, UINT8, x, others=[(each_row, FLOAT32), (each_row, INT32)])

    def reference(self, value_of: ValueOf, *operands: NDArray) -> Any:
        (x,) = operands
        below = x.min(-1, keepdims=True, initial=0) * (-1 / 255)
        scale = np.maximum(below + x.max(-1, keepdims=True, initial=0) * (1 / 255), SCALE_OF_ZEROS)
        zero = np.rint(below / scale * 255)
        return [saturating_cast(x * (1 / scale) + (zero + 0.5), UINT8), scale, saturating_cast(zero, INT32)]

    def operand_order(self, position: int) -> AxisOrder:
        return tuple(long_axes(self.shape))

    def needs_adjacent(self, position: int) -> bool:
        return True

    def lower(self, site: Site) -> None:
        accesses = [
            site.access(layout, layout.stretched(self.shape).strides) for layout in site.results + site.operands
        ]
        site.emit("quantize_rows", self.shape, accesses, (), Cost(self.shape, 0.06, 4), Label("each row to bytes", ()))
