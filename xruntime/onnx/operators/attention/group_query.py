"""ONNX Runtime's GroupQueryAttention: rotary embedding, a write to the cache, and causal attention over that.

Each sequence of a batch keeps its keys and values at the start of its own row of the cache, and `last_places` says
where they end. That is data, so even a lone sequence may be shorter than its cache. One plan serves all lengths.
"""

from __future__ import annotations

import math

from xruntime import ops
from xruntime.errors import ShapeError
from xruntime.graph import sizes
from xruntime.graph.dtypes import INT64
from xruntime.graph.sizes import Dim, assume, require
from xruntime.graph.value import Value
from xruntime.onnx.operators.attention.standard import (
    for_each_head,
    heads_as_in,
    hidden_unless,
    scaled_scores,
    soft_capped,
    split_heads,
    within,
)
from xruntime.onnx.operators.bounds import dim_of
from xruntime.onnx.operators.creation import positions
from xruntime.onnx.operators.float16 import computes
from xruntime.onnx.operators.table import contrib
from xruntime.ops.transformer import attend
from xruntime.primitives.checks import refuse
from xruntime.primitives.heads import Heads, Part
from xruntime.primitives.maps import cast, constant
from xruntime.primitives.views import narrow, stretch, with_shape


@contrib(
    "GroupQueryAttention",
    float16=computes(0, 0, 0, tables=(3, 4, 7, 8)),
    qk_output=(0,),
    sliding_window_cache=(0,),
    k_quant_type=("NONE",),
    v_quant_type=("NONE",),
)
def group_query_attention(
    query: Value,
    key: Value | None,
    value: Value | None,
    past_key: Value | None,
    past_value: Value | None,
    last_places: Value,
    total_length: Value,
    cos: Value | None = None,
    sin: Value | None = None,
    position_ids: Value | None = None,
    bias: Value | None = None,
    head_sink: Value | None = None,
    _k_scale: None = None,
    _v_scale: None = None,
    _q_norm_weight: None = None,
    _k_norm_weight: None = None,
    _query_seqlens: None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    causal: int = 1,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = 0,
    qk_output: int = 0,
    sliding_window_cache: int = 0,
    k_quant_type: str = "NONE",
    v_quant_type: str = "NONE",
    kv_cache_bit_width: int = 0,
    qk_norm_epsilon: float = 1e-6,
) -> list[Value]:
    q, k, v = _heads(query, key, value, num_heads, kv_num_heads)
    batch, tokens, total = q.shape[0], q.shape[2], dim_of(total_length)
    held = _cache_length(past_key, past_value)
    require(last_places.size == batch, f"seqlens_k has one length for each of the {batch} sequences")
    require(tokens <= total, f"total_sequence_length is {total}, but there are {tokens} new tokens")
    require(past_key is not None or k.shape[2] == total, f"without a cache it takes {total} new keys")
    lengths = with_shape(cast(last_places, INT64), (batch, 1)) + 1
    starts = _starts(lengths, held, tokens, k.shape[2], total)
    places = positions((1, tokens), 1) + starts

    if do_rotary:
        if cos is None or sin is None:
            raise ShapeError("do_rotary needs cos_cache and sin_cache")
        if position_ids is None:
            require(total <= cos.shape[0], f"{total} tokens are more than the {cos.shape[0]} rows of the rotary tables")
        else:
            require(position_ids.ndim == 2 and position_ids.shape[1] >= tokens, "position_ids is (batch, tokens)")
        rows = places if position_ids is None else position_ids[:, :tokens]
        cos, sin = (_angles(table, rows, q.shape[3]) for table in (cos, sin))
        q = ops.rotary_embedding(q, cos, sin, interleaved=bool(rotary_interleaved))
        if assume(k.shape[2] == tokens, True):
            k = ops.rotary_embedding(k, cos, sin, interleaved=bool(rotary_interleaved))
    kept = starts + (tokens - k.shape[2])
    presents = [_present(past_key, k, kept, total), _present(past_value, v, kept, total)]

    k, v = (narrow(x, 2, 0, total) for x in presents)
    row = places[:, None, :, None]
    oldest = row - (local_window_size - 1) if local_window_size > 0 else None
    ends = row + 1 if causal else lengths[:, :, None, None]
    if bias is not None:
        require(bias.ndim == 4 and bias.shape[3] >= total, f"attention_bias has rank 4, and {total} columns")
        bias = narrow(bias, 3, 0, total)
    factor = scale or 1 / math.sqrt(q.shape[3] or 1)
    if softcap > 0 or head_sink is not None or smooth_softmax == 1:
        bias = hidden_unless(bias, within(total, oldest, ends), q)
        sink = constant(0, q.dtype) if head_sink is None and smooth_softmax == 1 else head_sink
        result = _weights(soft_capped(scaled_scores(q, k, factor), softcap) + bias, sink) @ for_each_head(v, q)
    else:
        result = attend(q, k, v, bias, scale=factor, starts=oldest, ends=ends)
    return [heads_as_in(query, result), *presents]


def _heads(query: Value, key: Value | None, value: Value | None, heads: int, shared: int) -> list[Value]:
    """The queries, keys and values, each (batch, heads, tokens, depth)."""
    require(query.ndim == 3, "the query has rank 3")
    require(min(heads, shared) > 0 and heads % shared == 0, "num_heads is not a multiple of kv_num_heads")
    if key is not None and value is not None:
        parts = [split_heads(query, heads), split_heads(key, shared), split_heads(value, shared)]
        new = parts[1].shape[2]  # none where a layer reads the cache of another
        require(assume(new == query.shape[1], True) or new == 0, "the query and the key differ in length")
        return parts
    require(key is None and value is None, "it takes both a key and a value, or neither")
    packed = split_heads(query, heads + 2 * shared)
    return [narrow(packed, 1, *span) for span in ((0, heads), (heads, shared), (heads + shared, shared))]


def _cache_length(keys: Value | None, values: Value | None) -> Dim:
    if keys is None or values is None:
        require(keys is values, "it takes both past_key and past_value, or neither")
        return 0
    require(keys.ndim == values.ndim == 4, "a cache is (batch, heads, tokens, depth)")
    require(keys.shape[2] == values.shape[2], "past_key and past_value differ in length")
    return keys.shape[2]


def _starts(lengths: Value, held: Dim, tokens: Dim, new: Dim, total: Dim) -> Value:
    """Each sequence's place for its first query, as (batch, 1). A prompt starts at 0: its padding comes last."""
    # The first guard makes the caches of all layers one size, and the second makes each new cache that of the mask.
    fills = assume(held == total - new, True) and assume(held + new == total, True)
    starts = ops.where(tokens == total, 0, lengths - tokens)
    room = total if fills else sizes.minimum(total, held + new)
    message = "seqlens_k + 1 counts a sequence's new tokens and those in its cache, up to total_sequence_length"
    refuse((starts < 0) | (starts > room - tokens), ShapeError, message)
    return starts


def _angles(table: Value, places: Value, depth: Dim) -> Value:
    """The rows of a table of sines or cosines, as (batch, 1, tokens, pairs)."""
    require(table.ndim == 2 and 2 * table.shape[1] <= depth, f"the rotary tables do not fit heads of {depth}")
    return ops.expand_dims(table[places], 1)


def _present(past: Value | None, new: Value, ends: Value, total: Dim) -> Value:
    """The cache with the new rows after each sequence's `ends` old ones. What lies beyond those becomes 0."""
    if past is None:
        return new
    for axis in (0, 1, 3):
        require(past.shape[axis] == new.shape[axis], f"the cache and the new rows differ along axis {axis}")
    places = stretch(ends[:, :, None, None], (*new.shape[:2], 1, 1))
    length = total if assume(past.shape[2] + new.shape[2] == total, True) else sizes.maximum(total, past.shape[2])
    return Heads([Part(cast(new, past.dtype), past=past, starts=places, length=length)])


def _weights(scores: Value, sink: Value | None) -> Value:
    """A softmax, in which each head's sink takes a share that goes to no key."""
    if sink is None:
        return ops.softmax(scores)
    column = stretch(with_shape(sink, (sink.size, 1, 1)), (*scores.shape[:3], 1))
    return narrow(ops.softmax(ops.concatenate([scores, column], 3)), 3, 0, scores.shape[3])
