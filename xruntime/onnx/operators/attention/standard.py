"""Attention and rotary embedding."""

from __future__ import annotations

import math

from xruntime import ops
from xruntime.graph.dtypes import BOOL, FLOAT64
from xruntime.graph.sizes import Dim, assume, require
from xruntime.graph.value import Value
from xruntime.onnx.element_types import DTYPE_OF
from xruntime.onnx.operators.creation import positions
from xruntime.onnx.operators.float16 import computes
from xruntime.onnx.operators.table import contrib, operator
from xruntime.ops.reductions import reduce_over
from xruntime.ops.transformer import attend
from xruntime.primitives.maps import cast, constant
from xruntime.primitives.views import permute, with_shape


def split_heads(x: Value, heads: int) -> Value:
    """(batch, heads, tokens, depth), from that or from (batch, tokens, heads * depth)."""
    if x.ndim == 4:
        return x
    require(x.ndim == 3 and heads > 0, "it takes rank 4, or rank 3 with the number of heads")
    return permute(ops.reshape(x, (*x.shape[:2], heads, x.shape[2] // heads)), (0, 2, 1, 3))


def heads_as_in(given: Value, x: Value) -> Value:
    batch, heads, tokens, depth = x.shape
    return x if given.ndim == 4 else with_shape(permute(x, (0, 2, 1, 3)), (batch, tokens, heads * depth))


@operator("RotaryEmbedding", 23, float16=computes(0, tables=(1, 2)))
def rotary_embedding(
    x: Value,
    cos: Value,
    sin: Value,
    position_ids: Value | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Value:
    heads = split_heads(x, num_heads)
    pairs = (rotary_embedding_dim or heads.shape[-1]) // 2
    cos, sin = ((table if position_ids is None else table[position_ids])[:, None, :, :pairs] for table in (cos, sin))
    return heads_as_in(x, ops.rotary_embedding(heads, cos, sin, interleaved=bool(interleaved)))


@contrib("RotaryEmbedding", float16=computes(0, tables=(2, 3)))
def rotary_embedding_by_position(
    x: Value,
    position_ids: Value,
    cos: Value,
    sin: Value,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,  # ONNX Runtime ignores it too
    is_packed_batching: int = 0,
) -> Value:
    require(x.ndim in (3, 4) and cos.ndim == 2, "it takes rank 3 or 4, and tables of rank 2")
    if position_ids.ndim < 2:
        require(position_ids.size == 1, "position_ids is the first position, or has shape (batch, tokens)")
        position_ids = with_shape(position_ids, ()) + positions((1, x.shape[-2]), 1)
    width = rotary_embedding_dim or 2 * int(cos.shape[1])
    require(width > 0, "it rotates no feature")
    heads = num_heads or int(x.shape[-1]) // width
    return rotary_embedding(
        x, cos, sin, position_ids, interleaved=interleaved, num_heads=heads, rotary_embedding_dim=width
    )


@operator("Attention", 23, float16=computes(0, 1, 2, 0), qk_matmul_output_mode=range(4))
def attention(
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    valid_keys: Value | None = None,
    *,
    opset: int,
    outputs: int,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 0,
    qk_matmul_output_mode: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> list[Value]:
    q = split_heads(query, q_num_heads)
    k, v = (after(past, split_heads(x, kv_num_heads)) for past, x in ((past_key, key), (past_value, value)))
    queries, keys = q.shape[2], k.shape[2]
    factor = 1 / math.sqrt(q.shape[3] or 1) if scale is None else scale
    offset = 0 if past_key is None else past_key.shape[2]
    wider_softmax = DTYPE_OF.get(softmax_precision) is FLOAT64 and q.dtype is not FLOAT64
    spelled_out = softcap > 0 or outputs > 3 or wider_softmax
    unmasked = mask is None and valid_keys is None and left_window_size < 0
    if is_causal and unmasked and not spelled_out and assume(offset == keys - queries, False):
        return [heads_as_in(query, cast(ops.attention(q, k, v, causal=True, scale=factor), query.dtype)), k, v]

    reach = left_window_size, 0 if is_causal else right_window_size
    added = None if mask is None else _mask_as_bias(mask, q, keys, opset)
    starts, ends = _spans(queries, offset, valid_keys, reach)
    if added is None and not spelled_out:
        result = attend(q, k, v, scale=factor, starts=starts, ends=ends)
        if starts is not None or ends is not None:
            last = keys if ends is None else ops.minimum(ends, keys)
            result = ops.where(ops.less_equal(last, 0 if starts is None else ops.maximum(starts, 0)), 0, result)
        return [heads_as_in(query, cast(result, query.dtype)), k, v]

    bias = hidden_unless(added, within(keys, starts, ends), q)
    sees_nothing = None if bias is None else ops.isneginf(reduce_over("max", bias, [bias.ndim - 1]))
    stages = []
    if spelled_out:
        scores = scaled_scores(q, k, factor)
        capped = soft_capped(scores, softcap)
        biased = capped if bias is None else capped + bias
        precise = cast(biased, FLOAT64) if wider_softmax else biased
        weights = _zero_where(sees_nothing, cast(ops.softmax(precise), q.dtype))
        result, stages = weights @ for_each_head(v, q), [(scores, capped, biased, weights)[qk_matmul_output_mode]]
    else:
        result = _zero_where(sees_nothing, attend(q, k, v, added, scale=factor, starts=starts, ends=ends))
    return [heads_as_in(query, cast(result, query.dtype)), k, v, *[cast(stage, query.dtype) for stage in stages]]


def for_each_head(x: Value, q: Value) -> Value:
    """Keys or values, repeated for the heads of `q` that share them."""
    return ops.repeat(cast(x, q.dtype), q.shape[1] // x.shape[1], 1)


def scaled_scores(q: Value, k: Value, factor: float) -> Value:
    root = math.sqrt(abs(factor))  # each side takes half of the scale, lest their product overflow
    scores: Value = (q * math.copysign(root, factor)) @ ops.matrix_transpose(for_each_head(k, q) * root)
    return scores


def soft_capped(scores: Value, softcap: float) -> Value:
    return softcap * ops.tanh(scores / softcap) if softcap > 0 else scores


def after(past: Value | None, x: Value) -> Value:
    return x if past is None else ops.concatenate([past, x], 2)


def _zero_where(condition: Value | None, x: Value) -> Value:
    return x if condition is None else ops.where(condition, 0, x)


def _spans(queries: Dim, offset: Dim, valid_keys: Value | None, reach: tuple[int, int]) -> list[Value | None]:
    """Where the keys that each query sees start and end. `reach` limits how far back and ahead, unless negative."""
    valid = None if valid_keys is None else with_shape(valid_keys, (valid_keys.size, 1, 1, 1))
    row = positions((queries, 1), 0) + (offset if valid is None else valid - queries)
    back, ahead = (min(distance, 1 << 62) for distance in reach)
    ends = valid if ahead < 0 else row + (ahead + 1) if valid is None else ops.minimum(row + (ahead + 1), valid)
    return [None if back < 0 else row - back, ends]


def within(keys: Dim, starts: Value | None, ends: Value | None) -> list[Value]:
    """The conditions under which a query sees a key."""
    column = positions((1, keys), 1)
    return [*([] if starts is None else [column >= starts]), *([] if ends is None else [column < ends])]


def _mask_as_bias(mask: Value, q: Value, keys: Dim, opset: int) -> Value:
    """A short last axis is padded, except that opset 23 broadcasts one of size 1."""
    bias = ops.where(mask, constant(0, q.dtype), -math.inf) if mask.dtype is BOOL else cast(mask, q.dtype)
    if not bias.ndim:
        return with_shape(bias, (1,))
    if assume(bias.shape[-1] == keys, True) or (opset < 24 and assume(bias.shape[-1] == 1, False)):
        return bias
    return ops.pad(bias, [(0, 0)] * (bias.ndim - 1) + [(0, keys - bias.shape[-1])], constant_values=-math.inf)


def hidden_unless(bias: Value | None, conditions: list[Value], q: Value) -> Value | None:
    for condition in conditions:
        bias = ops.where(condition, constant(0, q.dtype) if bias is None else bias, -math.inf)
    return bias
