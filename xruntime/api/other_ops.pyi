"""The ops that NumPy lacks, most of which are layers of neural networks."""

import numpy as np
from numpy.typing import DTypeLike

from xruntime.api.results import Out, TensorOrArray
from xruntime.api.types import Index, IntLike, Ints, Padding, TensorLike

def leaky_relu(x: TensorLike, negative_slope: TensorLike = 0.01, *, out: Out = None) -> TensorOrArray:
    """`x`, or `negative_slope * x` below zero."""

def elu(x: TensorLike, alpha: TensorLike = 1.0, *, out: Out = None) -> TensorOrArray:
    """`x`, or `alpha * (exp(x) - 1)` below zero."""

def gelu(x: TensorLike, approximate: str | bool = "none", *, out: Out = None) -> TensorOrArray:
    """`x` times the normal distribution function. `approximate="tanh"` or `True` gives the usual approximation."""

def softmax(x: TensorLike, axis: Ints = -1, *, out: Out = None) -> TensorOrArray:
    """`exp(x) / sum(exp(x))` over the given axes. A row that is all -inf, or holds NaN or +inf, gives NaN."""

def log_softmax(x: TensorLike, axis: Ints = -1, *, out: Out = None) -> TensorOrArray:
    """The logarithm of `softmax`, without underflow."""

def logsumexp(x: TensorLike, axis: Ints | None = None, keepdims: bool = False, *, out: Out = None) -> TensorOrArray:
    """`log(sum(exp(x)))`, without overflow. It is -inf if there are no elements."""

def layer_norm(
    x: TensorLike,
    gain: TensorLike | None = None,
    bias: TensorLike | None = None,
    *,
    axis: Ints = -1,
    eps: TensorLike = 1e-05,
    out: Out = None,
) -> TensorOrArray:
    """`(x - mean) / sqrt(var + eps) * gain + bias`, over one axis or a tuple of them."""

def rms_norm(
    x: TensorLike, gain: TensorLike | None = None, *, axis: Ints = -1, eps: TensorLike = 1e-06, out: Out = None
) -> TensorOrArray:
    """`x / sqrt(mean(x * x) + eps) * gain`, over one axis or a tuple of them."""

def fully_connected(
    x: TensorLike, weight: TensorLike, bias: TensorLike | None = None, *, out: Out = None
) -> TensorOrArray:
    """`x @ weight.T + bias`, for a weight of shape [outputs, inputs]."""

def attention(
    q: TensorLike,
    k: TensorLike,
    v: TensorLike,
    mask: TensorLike | None = None,
    *,
    causal: bool = False,
    scale: TensorLike | None = None,
    out: Out = None,
) -> TensorOrArray:
    """`softmax(q @ k.mT * scale + mask) @ v`, on tensors of shape (..., heads, tokens, depth).

    `q` has one head, or a multiple of the heads of `k` and `v`. A bool mask is True where a query attends.
    With `causal`, the last query sees every key and each earlier one a key less, as decoding with a
    cache needs. `scale` defaults to `1 / sqrt(depth)`. A query that sees no key gives NaN.
    """

def rotary_embedding(
    x: TensorLike, cos: TensorLike, sin: TensorLike, *, interleaved: bool = False, out: Out = None
) -> TensorOrArray:
    """Rotates pairs of features: `(a, b)` becomes `(a * cos - b * sin, b * cos + a * sin)`.

    `cos` and `sin` broadcast against `x`, and their last axis has one entry for each pair; features
    beyond those pairs pass through. Tables as wide as `x` have one entry for each feature instead.
    A pair is two neighbours if `interleaved`, and else one feature from each half.
    """

def conv(
    x: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    *,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: IntLike = 1,
    channels_last: bool = False,
    out: Out = None,
) -> TensorOrArray:
    """PyTorch's `conv1d` to `conv3d`, for a weight of shape [outputs, inputs / groups, *kernel].

    `padding` is a number, one for each axis, a pair for each axis, "valid", or "same", which puts an odd element at
    the end and takes any stride. `channels_last` moves the channels of `x` and of the result, not of the weight.
    """

def conv_transpose(
    x: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    *,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: IntLike = 1,
    channels_last: bool = False,
    output_padding: Ints = 0,
    out: Out = None,
) -> TensorOrArray:
    """PyTorch's `conv_transpose1d` to `conv_transpose3d`, for a weight of shape [inputs, outputs / groups, *kernel].

    The options are those of `conv`. `padding` crops the result, and "same" makes it `stride` times the input.
    """

def max_pool(
    x: TensorLike,
    kernel: Ints,
    *,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    channels_last: bool = False,
    out: Out = None,
) -> TensorOrArray:
    """PyTorch's `max_pool1d` to `max_pool3d`. `stride` defaults to `kernel`, and `padding` is as in `conv`.

    Padding takes no part, and a window that holds NaN gives NaN.
    """

def avg_pool(
    x: TensorLike,
    kernel: Ints,
    *,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    channels_last: bool = False,
    count_include_pad: bool = True,
    out: Out = None,
) -> TensorOrArray:
    """PyTorch's `avg_pool1d` to `avg_pool3d`, with the options of `max_pool`. Integers become float64.

    Padding counts as zeros, or without `count_include_pad` takes no part.
    """

def resize(
    x: TensorLike,
    size: Ints | None = None,
    *,
    scale: TensorLike | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    antialias: bool = False,
    channels_last: bool = False,
    out: Out = None,
) -> TensorOrArray:
    """PyTorch's `interpolate`, of a tensor (batch, channels, ...) with one to three spatial axes.

    Give the result's `size`, or a `scale`: one number, or one for each spatial axis. `mode` is "nearest", which
    takes any dtype, or "linear" or "cubic", which take floats and uint8. With `channels_last`, `x` and the result
    are (batch, ..., channels).
    """

def quantize(
    x: TensorLike,
    scale: TensorLike,
    zero_point: TensorLike = 0,
    *,
    dtype: DTypeLike = np.int8,
    axis: IntLike | None = None,
    out: Out = None,
) -> TensorOrArray:
    """`rint(x / scale) + zero_point`, saturated to an integer `dtype` of 8 or 16 bits. Ties round to even; NaN gives 0.

    `scale` and `zero_point` are numbers, or have one element for each index along `axis`.
    """

def dequantize(
    q: TensorLike, scale: TensorLike, zero_point: TensorLike = 0, *, axis: IntLike | None = None, out: Out = None
) -> TensorOrArray:
    """`(q - zero_point) * scale`, in the dtype of `scale`; in float32 if that is a Python number.

    `scale` and `zero_point` are numbers, or have one element for each index along `axis`.
    """

def top_k(
    x: TensorLike, k: IntLike, *, axis: IntLike = -1, largest: bool = True
) -> tuple[TensorOrArray, TensorOrArray]:
    """The k largest or smallest values along an axis, best first, and their indices.

    Of equal values the earlier comes first. NaN is larger than any number.
    """

def getitem(x: TensorLike, index: Index, *, out: Out = None) -> TensorOrArray:
    """The result of indexing, `x[index]`."""

def setitem(
    x: TensorLike, index: Index, value: TensorLike, *, combine: str = "replace", out: Out = None
) -> TensorOrArray:
    """A copy of `x` after `x[index] = value`.

    With `combine` as "add", "multiply", "minimum" or "maximum", it combines the old and the new elements, as that
    ufunc's `at` does.
    """
