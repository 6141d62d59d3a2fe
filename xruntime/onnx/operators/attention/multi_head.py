"""ONNX Runtime's MultiHeadAttention, and its Attention, which is the same after one projection."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from xruntime import ops
from xruntime.errors import ShapeError
from xruntime.graph.sizes import Dim, assume, require
from xruntime.graph.value import Value
from xruntime.onnx.operators.attention.standard import after, heads_as_in, split_heads
from xruntime.onnx.operators.creation import positions
from xruntime.onnx.operators.float16 import computes
from xruntime.onnx.operators.table import Integers, contrib
from xruntime.primitives.maps import constant
from xruntime.primitives.views import narrow, with_shape

HIDDEN_SCORE = -10000.0  # what a mask adds by default


@contrib("MultiHeadAttention", float16=computes(0, 0, 0))
def multi_head_attention(
    query: Value,
    key: Value,
    value: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    score_bias: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    _past_sequence_length: None = None,
    _cache_indirection: None = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = HIDDEN_SCORE,
) -> list[Value]:
    require(query.ndim == 3, "the query has rank 3")
    parts = [query, key, value]
    if bias is not None:
        # Keys and values of rank 4 come from a cache, and have had their bias.
        widths = [x.shape[2] if x.ndim == 3 else x.shape[1] * x.shape[3] for x in parts]
        parts = [x + own if x.ndim == 3 else x for x, own in zip(parts, _cut(bias, widths), strict=True)]
    q, k, v = (split_heads(x, num_heads) for x in parts)
    k, v = after(past_key, k), after(past_value, v)
    if mask is not None:
        masked = ops.where(_kept(mask, q.shape[0], k.shape[2]), constant(0, q.dtype), mask_filter_value)
        score_bias = masked if score_bias is None else score_bias + masked
    causal = bool(unidirectional)
    if causal:
        new = k.shape[2] - (0 if past_key is None else past_key.shape[2])
        require((new == q.shape[2]) | (q.shape[2] == 1), "unidirectional attention takes one new key for each query")
    factor = scale or 1 / math.sqrt(q.shape[3] or 1)
    return [heads_as_in(query, ops.attention(q, k, v, score_bias, causal=causal, scale=factor)), k, v]


@contrib("Attention", float16=computes(0, 0), do_rotary=(0,), past_present_share_buffer=(0,))
def projected_attention(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    past: Value | None = None,
    score_bias: Value | None = None,
    _past_sequence_length: None = None,
    *,
    outputs: int,
    num_heads: int,
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = HIDDEN_SCORE,
    qkv_hidden_sizes: Integers = (),
    do_rotary: int = 0,
    rotary_embedding_dim: int = 0,
    past_present_share_buffer: int = 0,
) -> list[Value]:
    packed = x @ weight if bias is None else x @ weight + bias
    options = {"scale": scale, "unidirectional": unidirectional, "mask_filter_value": mask_filter_value}
    return packed_attention(packed, qkv_hidden_sizes, mask, past, score_bias, outputs, num_heads=num_heads, **options)


def packed_attention(
    packed: Value,
    widths: Integers,
    mask: Value | None,
    past: Value | None,
    score_bias: Value | None,
    outputs: int,
    **options: Any,
) -> list[Value]:
    """The queries, keys and values lie side by side in `packed`. A cache stacks the keys on the values."""
    require(past is None or (past.ndim == 5 and past.shape[0] == 2), "past is (2, batch, heads, tokens, depth)")
    query, key, value = _cut(packed, widths or [packed.shape[-1] // 3] * 3)
    past_key, past_value = (None, None) if past is None else (past[0], past[1])
    result, k, v = multi_head_attention(query, key, value, None, mask, score_bias, past_key, past_value, **options)
    return [result, ops.stack([k, v])] if outputs > 1 else [result]


def _cut(x: Value, widths: Sequence[Dim]) -> list[Value]:
    """The parts for the queries, the keys and the values, along the last axis."""
    *starts, total = itertools.accumulate(widths, initial=0)
    fits = x.ndim > 0 and len(widths) == 3 and min(widths) >= 0 and x.shape[-1] == total
    require(fits, f"shape {x.shape} does not end in queries, keys and values of widths {tuple(widths)}")
    return [narrow(x, x.ndim - 1, start, width) for start, width in zip(starts, widths, strict=True)]


def _kept(mask: Value, batch: Dim, keys: Dim) -> Value:
    """Which keys a mask keeps, as (batch, 1, queries or 1, keys)."""
    if mask.ndim in (2, 3):
        return ops.expand_dims(mask > 0, tuple(range(1, 5 - mask.ndim)))
    column, count = positions((1, 1, 1, keys), 3), mask.size

    def bounds(first: Dim) -> Value:
        return with_shape(narrow(mask, 0, first, batch), (batch, 1, 1, 1))

    if mask.ndim == 1 and (assume(count == batch, True) or count == 3 * batch + 2):
        return column < bounds(0)
    if mask.ndim == 1 and count == 2 * batch:
        return (column < bounds(0)) & (column >= bounds(batch))
    raise ShapeError(f"a mask of shape {mask.shape} is neither lengths, nor ends and starts, nor a flag for each key")
