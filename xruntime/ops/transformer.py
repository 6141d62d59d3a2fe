"""Attention and rotary embedding."""

from __future__ import annotations

from typing import Any

import numpy as np

from xruntime.errors import DTypeError
from xruntime.graph import sizes
from xruntime.graph.dtypes import BOOL, FLOATS, INT64, DType
from xruntime.graph.op import op
from xruntime.graph.sizes import Shape, assume, broadcast_shapes, require
from xruntime.graph.value import Value
from xruntime.ops.arguments import as_operand, as_value, float_type, working_type
from xruntime.ops.layout import expand_dims, with_rank
from xruntime.ops.numeric import where
from xruntime.ops.ufuncs import rsqrt
from xruntime.primitives.attention import Attention, Factor, Masks
from xruntime.primitives.heads import Heads, Part
from xruntime.primitives.maps import cast, constant
from xruntime.primitives.views import stretch, with_shape


def _as_bias(mask: Value, dtype: DType) -> Value:
    if mask.dtype is BOOL:
        return where(mask, constant(0, dtype), -np.inf)
    if mask.dtype not in FLOATS:
        raise DTypeError(f"a mask is bool (True attends) or a float to add, not {mask.dtype}; write mask != 0")
    return cast(mask, dtype)


def _batched(x: Value, batch: Shape) -> Value:
    return stretch(x, (*batch, *x.shape[-2:]))


@op
def attention(q: Any, k: Any, v: Any, mask: Any = None, *, causal: bool = False, scale: Any = None) -> Value:
    return attend(q, k, v, mask, causal=causal, scale=scale)


def attend(
    q: Any,
    k: Any,
    v: Any,
    mask: Any = None,
    *,
    causal: bool = False,
    scale: Any = None,
    starts: Value | None = None,
    ends: Value | None = None,
) -> Value:
    """`attention`, in which a query sees only the keys from `starts` up to `ends`. Both are (..., queries, 1)."""
    dtype = float_type(*map(as_value, (q, k, v)))
    q, k, v = (as_operand(x, working_type(dtype)) for x in (q, k, v))
    require(min(q.ndim, k.ndim, v.ndim) >= 2, "q, k and v have shape (..., heads, tokens, depth)")
    require(q.shape[-1] == k.shape[-1], f"q has a depth of {q.shape[-1]}, and k of {k.shape[-1]}")
    require(k.shape[-2] == v.shape[-2], f"k has {k.shape[-2]} tokens, and v has {v.shape[-2]}")
    (queries, depth), keys = q.shape[-2:], k.shape[-2]
    q = with_rank(q, max(k.ndim, v.ndim))
    shared = broadcast_shapes(with_rank(k, q.ndim).shape[:-2], v.shape[:-2])
    head_axis = [sizes.select(dim == 1, shared[-1], dim) for dim in q.shape[-3:-2]]
    batch = grouped = (*broadcast_shapes(q.shape[:-3], shared[:-1]), *head_axis)
    if batch and not assume(batch[-1] == shared[-1], True):
        heads, kv_heads = batch[-1], shared[-1]
        message = f"the {heads} heads of q are not a multiple of the {kv_heads} of k and v"
        require(kv_heads != 0, message)
        require(heads % kv_heads == 0, message)
        grouped = (*batch[:-1], kv_heads, heads // kv_heads)
        k, v = expand_dims(k, -3), expand_dims(v, -3)

    def by_group(x: Value, last: sizes.Dim) -> Value:
        return with_shape(stretch(x, (*batch, queries, last)), (*grouped, queries, last))

    bias = None if mask is None else by_group(_as_bias(as_value(mask), q.dtype), keys)
    result = Attention(
        by_group(q, depth),
        _batched(k, grouped),
        _batched(v, grouped),
        [Factor(_as_scale(rsqrt(sizes.maximum(depth, 1)) if scale is None else scale, q.dtype))],
        Masks(None, bias, *[None if bound is None else by_group(cast(bound, INT64), 1) for bound in (starts, ends)]),
        keys - queries if causal else None,
    )
    return cast(with_shape(result, (*batch, queries, v.shape[-1])), dtype)


def _as_scale(scale: Any, dtype: DType) -> Value:
    value = as_operand(scale, dtype)
    require(value.size == 1, f"the scale is one number, not a tensor of shape {value.shape}")
    return with_shape(value, ())


@op
def rotary_embedding(x: Any, cos: Any, sin: Any, *, interleaved: bool = False) -> Value:
    dtype = float_type(as_value(x), cos, sin)
    x, cos, sin = (as_operand(operand, working_type(dtype)) for operand in (x, cos, sin))
    require(min(x.ndim, cos.ndim, sin.ndim) >= 1, "x, cos and sin need a last axis of features")
    depth, width = x.shape[-1], cos.shape[-1]
    require(width == sin.shape[-1], f"cos has {width} entries, and sin has {sin.shape[-1]}")
    per_feature = assume(width == depth, False)
    pairs = depth // 2 if per_feature else width
    require(2 * pairs == depth if per_feature else 2 * pairs <= depth, f"{width} angles do not fit {depth} features")
    shape, x = x.shape, with_rank(x, 2)
    require(max(cos.ndim, sin.ndim) <= len(shape), "cos and sin have more axes than x")
    cos, sin = (stretch(table, (*x.shape[:-1], width)) for table in (cos, sin))
    rotated = Heads([Part(x, cos, sin, interleaved=bool(interleaved), per_feature=per_feature)])
    return cast(with_shape(rotated, shape), dtype)
