"""Activations."""

from __future__ import annotations

from xruntime import ops
from xruntime.graph.value import Value
from xruntime.onnx.operators.elementwise import number_beside
from xruntime.onnx.operators.table import contrib, operator
from xruntime.primitives.maps import cast

_APPROXIMATIONS = ("none", "tanh")


@operator("Relu", 6)
def relu(x: Value) -> Value:
    return ops.relu(x)


@operator("PRelu", 7)
def prelu(x: Value, slope: Value) -> Value:
    return ops.where(x < 0, x * slope, x)


@operator("LeakyRelu", 6)
def leaky_relu(x: Value, *, alpha: float = 0.01) -> Value:
    return ops.leaky_relu(x, alpha)


@operator("ThresholdedRelu", 10)
def thresholded_relu(x: Value, *, alpha: float = 1.0) -> Value:
    return ops.where(x > alpha, x, 0)


@operator("Elu", 6)
def elu(x: Value, *, alpha: float = 1.0) -> Value:
    return ops.elu(x, alpha)


@operator("Selu", 6)
def selu(x: Value, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Value:
    return gamma * elu(x, alpha=alpha)


@operator("Celu", 12)
def celu(x: Value, *, alpha: float = 1.0) -> Value:
    return ops.where(x < 0, alpha * ops.expm1(x / alpha), x)


@operator("HardSigmoid", 6)
def hard_sigmoid(x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return ops.clip(alpha * x + beta, 0, 1)


@operator("HardSwish", 14)
def hard_swish(x: Value) -> Value:
    return ops.hardswish(x)


@operator("Softplus")
def softplus(x: Value) -> Value:
    return ops.softplus(x)


@operator("Softsign")
def softsign(x: Value) -> Value:
    return x / (1 + abs(x))


@operator("Mish", 18)
def mish(x: Value) -> Value:
    return x * ops.tanh(ops.softplus(x))


@operator("Shrink", 9)
def shrink(x: Value, *, bias: float = 0.0, lambd: float = 0.5) -> Value:
    shift = number_beside(x, bias)
    return cast(ops.where(x < -lambd, x + shift, ops.where(x > lambd, x - shift, 0)), x.dtype)


@contrib("Gelu", approximate=("none",))
@operator("Gelu", 20, approximate=_APPROXIMATIONS)
def gelu(x: Value, *, approximate: str = "none") -> Value:
    return ops.gelu(x, approximate)


@contrib("BiasGelu")
def bias_gelu(x: Value, bias: Value) -> Value:
    return ops.gelu(x + bias)


@contrib("FastGelu")
def fast_gelu(x: Value, bias: Value | None = None) -> Value:
    return ops.gelu(x if bias is None else x + bias, "tanh")


@contrib("QuickGelu")
def quick_gelu(x: Value, *, alpha: float = 1.702) -> Value:
    return swish(x, alpha=alpha)


@operator("Swish", 24)
def swish(x: Value, *, alpha: float = 1.0) -> Value:
    return ops.silu(x) if alpha == 1 else x * ops.sigmoid(alpha * x)


@operator("GeGLU", 29, approximate=_APPROXIMATIONS)
def geglu(gate: Value, x: Value, *, approximate: str = "none") -> Value:
    return gelu(gate, approximate=approximate) * x


@operator("SwiGLU", 28)
def swiglu(gate: Value, x: Value, *, alpha: float = 1.0) -> Value:
    return swish(gate, alpha=alpha) * x
