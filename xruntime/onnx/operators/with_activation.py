"""The products and convolutions into which ONNX Runtime's optimiser has merged the activation after them."""

from __future__ import annotations

from typing import Any

from xruntime import ops
from xruntime.graph.dtypes import NDArray
from xruntime.graph.sizes import require
from xruntime.graph.value import Value
from xruntime.onnx.operators.convolution import conv
from xruntime.onnx.operators.matmuls import gemm
from xruntime.onnx.operators.sliding import AUTO_PADS
from xruntime.onnx.operators.table import OPERATORS, contrib, with_attributes_of

_AFTER_EITHER = ("", "Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid")
_AFTER_GEMM = (*_AFTER_EITHER, "Elu", "Selu", "Softplus", "Softsign", "ThresholdedRelu")


def _activated(x: Value, activation: str, attributes: dict[str, float | None]) -> Value:
    given = {name: number for name, number in attributes.items() if number is not None}
    result: Value = OPERATORS[activation].rule(x, **given) if activation else x
    return result


@contrib("FusedGemm", activation=_AFTER_GEMM)
@with_attributes_of(gemm)
def fused_gemm(
    a: Value,
    b: Value,
    addend: Value | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    **attributes: Any,
) -> Value:
    numbers = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    return _activated(gemm(a, b, addend, **attributes), activation, numbers)


@contrib("FusedConv", auto_pad=AUTO_PADS, activation=(*_AFTER_EITHER, "Clip", "HardSwish"))
@with_attributes_of(conv)
def fused_conv(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    addend: Value | None = None,
    *,
    activation: str = "",
    activation_params: NDArray | None = None,
    **attributes: Any,
) -> Value:
    result = conv(x, weight, bias, **attributes)
    result = result if addend is None else result + addend
    numbers = [] if activation_params is None else activation_params.tolist()
    if activation == "Clip":
        require(len(numbers) == 2, "Clip takes two activation_params")
        return ops.clip(result, *numbers)
    names = OPERATORS[activation].attributes if activation else {}
    return _activated(result, activation, dict(zip(names, numbers, strict=False)))
