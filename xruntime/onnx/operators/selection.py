"""Operators that choose elements by their values."""

from __future__ import annotations

import functools

from xruntime import _native, ops
from xruntime.errors import DomainError
from xruntime.graph.dtypes import FLOAT32, INT64, NDArray
from xruntime.graph.sizes import require
from xruntime.graph.value import Value
from xruntime.onnx.operators.bounds import dim_of
from xruntime.onnx.operators.float16 import as_given, computes, moves
from xruntime.onnx.operators.table import operator
from xruntime.ops.arguments import as_axis
from xruntime.ops.layout import with_rank
from xruntime.ops.selection import unique_parts
from xruntime.primitives.callback import call_numpy, task, true_positions
from xruntime.primitives.checks import refuse
from xruntime.primitives.maps import cast, constant
from xruntime.primitives.views import flat


@operator("NonZero", 9, float16=as_given)
def non_zero(x: Value) -> Value:
    """As in ONNX Runtime, a scalar counts as a vector."""
    return true_positions(with_rank(x, 1))


@operator("Compress", 9, float16=moves)
def compress(x: Value, condition: Value, *, axis: int | None = None) -> Value:
    """ONNX Runtime ignores the part of the condition that is beyond the axis."""
    length = x.size if axis is None else x.shape[as_axis(axis, x.ndim)]
    return ops.compress(flat(condition)[:length], x, axis)


@operator("TopK", float16=computes(0))
def top_k(
    x: Value, count: Value | None = None, *, k: int | None = None, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[Value]:
    require((count is None) != (k is None), "it needs k, as an input or as an attribute")
    return list(ops.top_k(x, k if count is None else dim_of(count), axis=axis, largest=bool(largest)))


@operator("Unique", 11, float16=as_given)
def unique(x: Value, *, axis: int | None = None, sorted: int = 1) -> list[Value]:
    x, axis = (flat(x), None) if axis is None else (x, as_axis(axis, x.ndim))
    items, firsts, inverse, counts = unique_parts(x, axis, (True, True, True))
    if sorted:
        return [items, firsts, inverse, counts]
    order, ranks = call_numpy(_order_and_ranks, [firsts], *[(firsts.shape, INT64)] * 2)
    return [ops.take(items, order, axis), firsts[order], ranks[inverse], counts[order]]


@task
def _order_and_ranks(keys: NDArray) -> list[NDArray]:
    order = keys.argsort()
    return [order, order.argsort()]


@operator("NonMaxSuppression", 10, center_point_box=(0, 1))
def non_max_suppression(
    boxes: Value,
    scores: Value,
    most: Value | None = None,
    iou_threshold: Value | None = None,
    score_threshold: Value | None = None,
    *,
    center_point_box: int = 0,
) -> Value:
    require(boxes.ndim == 3 and scores.ndim == 3, "the boxes and the scores must have rank 3")
    fits = (boxes.shape[2] == 4) & (boxes.shape[0] == scores.shape[0]) & (boxes.shape[1] == scores.shape[2])
    require(fits, "the boxes must be (batch, n, 4), and the scores (batch, classes, n)")
    limits = [
        constant(0, INT64) if most is None else most,
        constant(0, FLOAT32) if iou_threshold is None else iou_threshold,
    ]
    limits += [] if score_threshold is None else [score_threshold]
    for limit in limits:
        require(limit.size == 1, f"a limit or a threshold has shape {limit.shape}")
    refuse((limits[1] < 0) | (limits[1] > 1), DomainError, "iou_threshold must be between 0 and 1")
    operands = [cast(boxes, FLOAT32), cast(scores, FLOAT32), *limits]
    return call_numpy(functools.partial(_suppressed, bool(center_point_box)), operands, ((None, 3), INT64))[0]


@task
def _suppressed(
    is_centered: bool, boxes: NDArray, scores: NDArray, most: NDArray, overlap: NDArray, least: NDArray | None = None
) -> list[NDArray]:
    lowest = None if least is None else least.item()
    return [_native.suppress_boxes(boxes, scores, int(most.item()), overlap.item(), lowest, is_centered)]
