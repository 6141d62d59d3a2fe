"""Classification losses."""

from __future__ import annotations

from xruntime import ops
from xruntime.graph.value import Value
from xruntime.onnx.operators.reductions import log_softmax
from xruntime.onnx.operators.table import operator
from xruntime.ops.arguments import as_axis
from xruntime.primitives.maps import constant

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
    ignored = constant(False) if ignore_index is None else labels == ignore_index
    labels = ops.where(ignored, 0, labels)
    picked = ops.take_along_axis(scores, ops.expand_dims(labels, 1), 1).squeeze(1)
    weights = ops.ones_like(picked) if class_weights is None else ops.take(class_weights, labels)
    losses = ops.where(ignored, 0, -picked * weights)
    if reduction == "none":
        return losses
    return losses.sum() if reduction == "sum" else losses.sum() / ops.where(ignored, 0, weights).sum()


@operator("SoftmaxCrossEntropyLoss", 12, reduction=_REDUCTIONS)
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
