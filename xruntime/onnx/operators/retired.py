"""Operators that the standard dropped at opset 10. Old published files hold them, and ONNX Runtime still runs them."""

from __future__ import annotations

from xruntime import ops
from xruntime.graph.dtypes import NDArray
from xruntime.graph.sizes import require
from xruntime.graph.value import Value
from xruntime.onnx.operators.float16 import moves
from xruntime.onnx.operators.table import OPERATORS, Integers, operator
from xruntime.primitives.maps import constant
from xruntime.primitives.views import narrow


@operator("Affine")
def affine(x: Value, *, alpha: float = 1.0, beta: float = 0.0) -> Value:
    return x * alpha + beta


@operator("Scale")
def scaled(x: Value, *, scale: float = 1.0) -> Value:
    return x * scale


@operator("ImageScaler")
def image_scaler(x: Value, *, bias: NDArray, scale: float = 1.0) -> Value:
    require(x.ndim == 4 and x.shape[1] == len(bias), f"it takes images of {len(bias)} channels")
    return x * scale + constant(bias[:, None, None], x.dtype)


@operator("ScaledTanh")
def scaled_tanh(x: Value, *, alpha: float, beta: float) -> Value:
    return alpha * ops.tanh(beta * x)


@operator("ParametricSoftplus")
def parametric_softplus(x: Value, *, alpha: float, beta: float) -> Value:
    return alpha * ops.softplus(beta * x)


@operator("Crop", float16=moves)
def crop(x: Value, *, border: Integers, scale: Integers = ()) -> Value:
    """`border` is left, top, right and bottom. `scale` is the result's height and width, if it is given."""
    require(x.ndim == 4 and len(border) == 4 and len(scale) in (0, 2), "it takes images, four borders and two sizes")
    for axis, before, after in ((2, border[1], border[3]), (3, border[0], border[2])):
        length = scale[axis - 2] if scale else x.shape[axis] - before - after
        fits = min(before, after) >= 0 and length >= 0 and before + length <= x.shape[axis]
        require(fits, f"the crop does not fit axis {axis}")
        x = narrow(x, axis, before, length)
    return x


@operator("DynamicSlice", float16=moves)
def dynamic_slice(x: Value, starts: Value, ends: Value, axes: Value | None = None) -> Value:
    result: Value = OPERATORS["Slice"].rule(x, starts, ends, axes)
    return result
