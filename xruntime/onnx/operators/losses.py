"""Classification losses."""

from __future__ import annotations

from xruntime import ops
from xruntime.graph.value import Value
from xruntime.onnx.operators.float16 import computes
from xruntime.onnx.operators.means import rescaled
from xruntime.onnx.operators.reductions import log_softmax
from xruntime.onnx.operators.table import operator
from xruntime.ops.arguments import as_axis
from xruntime.primitives.maps import cast, constant

_REDUCTIONS = ("none", "sum", "mean")


@operator("NegativeLogLikelihoodLoss", 12, reduction=_REDUCTIONS)
def negative_log_likelihood(
    scores: Value,
    labels: Value,
    class_weights: Value | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Value:
    ignored = constant(False) if ignore_index is None else ops.equal(labels, ignore_index)
    labels = ops.where(ignored, 0, labels)
    picked = ops.squeeze(ops.take_along_axis(scores, ops.expand_dims(labels, 1), 1), 1)
    weights = ops.ones_like(picked) if class_weights is None else ops.take(class_weights, labels)
    if reduction != "mean":
        losses = ops.where(ignored, 0, -picked * weights)
        return losses if reduction == "none" else ops.sum(losses)
    (picked, scale), (weights, _) = (rescaled(ops.where(ignored, 0, x), range(x.ndim)) for x in (picked, weights))
    return cast(-ops.sum(picked * weights) / ops.sum(weights) / ops.reshape(scale, ()), scores.dtype)


@operator("SoftmaxCrossEntropyLoss", 12, float16=computes(0, 0), reduction=_REDUCTIONS)
def softmax_cross_entropy(
    scores: Value,
    labels: Value,
    class_weights: Value | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> list[Value]:
    logs = log_softmax(scores, as_axis(1, scores.ndim))
    return [negative_log_likelihood(logs, labels, class_weights, ignore_index=ignore_index, reduction=reduction), logs]
