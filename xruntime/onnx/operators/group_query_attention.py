"""ONNX Runtime's GroupQueryAttention: rotary embedding, a write to the cache, and causal attention over that.

Each sequence of a batch keeps its keys and values at the start of its own row of the cache, and `last_places` says
where they end. Usually all rows are full, and the new cache is the old one followed by the new tokens.
"""

from __future__ import annotations

import math

from xruntime import ops
from xruntime.errors import ShapeError, UnsupportedError
from xruntime.graph import sizes
from xruntime.graph.dtypes import INT64
from xruntime.graph.sizes import Dim, assume, require
from xruntime.graph.value import Value
from xruntime.onnx.operators.attention import (
    after,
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
    lengths = with_shape(cast(last_places, INT64), (batch, 1)) + 1
    starts = _starts(lengths, held, tokens, k.shape[2], total)
    places = positions((1, tokens), 1) + (total - tokens if starts is None else starts)

    if do_rotary:
        if cos is None or sin is None:
            raise ShapeError("do_rotary needs cos_cache and sin_cache")
        cos, sin = (_angles(table, position_ids, None if starts is None else places, q, total) for table in (cos, sin))
        q = ops.rotary_embedding(q, cos, sin, interleaved=bool(rotary_interleaved))
        if assume(k.shape[2] == tokens, True):
            k = ops.rotary_embedding(k, cos, sin, interleaved=bool(rotary_interleaved))
    presents = [_present(past, new, starts, tokens, total) for past, new in ((past_key, k), (past_value, v))]

    window = local_window_size if local_window_size > 0 else None
    first = sizes.maximum(total - tokens - window + 1, 0) if window and starts is None else 0
    k, v = (narrow(x, 2, first, total - first) for x in presents)
    row = places[:, None, :, None] - first
    spelled_out = softcap > 0 or head_sink is not None or smooth_softmax == 1
    by_diagonal = bool(causal) and starts is None and not spelled_out
    oldest = row - (window - 1) if window else None
    ends = None if by_diagonal else row + 1 if causal else lengths[:, :, None, None] - first
    if bias is not None:
        require(bias.ndim == 4 and bias.shape[3] >= total, f"attention_bias has rank 4, and {total} columns")
        bias = narrow(bias, 3, first, total - first)
    factor = scale or 1 / math.sqrt(q.shape[3] or 1)
    if spelled_out:
        bias = hidden_unless(bias, within(total - first, oldest, ends), q)
        sink = constant(0, q.dtype) if head_sink is None and smooth_softmax == 1 else head_sink
        result = _weights(soft_capped(scaled_scores(q, k, factor), softcap) + bias, sink) @ for_each_head(v, q)
    else:
        result = attend(q, k, v, bias, causal=by_diagonal, scale=factor, starts=oldest, ends=ends)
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


def _starts(lengths: Value, held: Dim, tokens: Dim, new: Dim, total: Dim) -> Value | None:
    """Each sequence's place for its first query, as (batch, 1). None if the cache and the new rows are all there is.

    A prompt starts at 0 whatever its length, since its padding is on the right.
    """
    # The first guard makes the caches of all layers one size, and the second makes each new cache that of the mask.
    fills = assume(held == total - new, True) and assume(held + new == total, True)
    if fills and assume(lengths.shape[0] == 1, True):
        message = "a lone sequence that continues its cache must not be padded"
        refuse(ops.not_equal(lengths, total) & (tokens != total), UnsupportedError, message)
        return None
    if assume(tokens == total, False):
        return None if fills else ops.zeros(lengths.shape, INT64)
    message = "seqlens_k + 1 counts a sequence's new tokens and those in its cache, up to total_sequence_length"
    refuse((lengths < tokens) | (lengths > sizes.minimum(total, held + new)), ShapeError, message)
    return lengths - tokens


def _angles(table: Value, position_ids: Value | None, places: Value | None, q: Value, total: Dim) -> Value:
    """The rows of a table of sines or cosines, as (batch, 1, tokens, pairs)."""
    tokens, depth = q.shape[2:]
    require(table.ndim == 2 and 2 * table.shape[1] <= depth, f"the rotary tables do not fit heads of {depth}")
    if position_ids is not None:
        require(position_ids.ndim == 2 and position_ids.shape[1] >= tokens, "position_ids is (batch, tokens)")
        places = position_ids[:, :tokens]
    if places is not None:
        return ops.expand_dims(table[places], 1)
    require(total <= table.shape[0], f"{total} tokens are more than the {table.shape[0]} rows of the rotary tables")
    return narrow(table, 0, total - tokens, tokens)


def _present(past: Value | None, new: Value, starts: Value | None, tokens: Dim, total: Dim) -> Value:
    """The cache with the new rows. What lies beyond a sequence's end becomes 0."""
    if past is None:
        past = narrow(new, 2, 0, 0) if starts is not None else None
    else:
        new = cast(new, past.dtype)
    if past is None or starts is None:
        return after(past, new)
    for axis in (0, 1, 3):
        require(past.shape[axis] == new.shape[axis], f"the cache and the new rows differ along axis {axis}")
    places = stretch((starts + (tokens - new.shape[2]))[:, :, None, None], (*new.shape[:2], 1, 1))
    return Heads([Part(new, past=past, starts=places, length=sizes.maximum(total, past.shape[2]))])


def _weights(scores: Value, sink: Value | None) -> Value:
    """A softmax, in which each head's sink takes a share that goes to no key."""
    if sink is None:
        return ops.softmax(scores)
    column = stretch(with_shape(sink, (sink.size, 1, 1)), (*scores.shape[:3], 1))
    return narrow(ops.softmax(ops.concatenate([scores, column], 3)), 3, 0, scores.shape[3])
