"""The ops that have the names and the arguments of NumPy's functions, apart from the ufuncs."""

# ruff: noqa: N803

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from xruntime.api.results import Out, TensorOrArray
from xruntime.api.types import IntLike, Ints, TensorLike

def reshape(
    a: TensorLike,
    shape: Ints | None = None,
    order: str = "C",
    *,
    newshape: Ints | None = None,
    copy: bool | None = None,
    out: Out = None,
) -> TensorOrArray:
    """The same elements in another shape. One size may be -1. `order` is "C" or "F"."""

def ravel(a: TensorLike, order: str = "C", *, out: Out = None) -> TensorOrArray:
    """The elements along one axis. `order` is "C" or "F"."""

def transpose(a: TensorLike, axes: Ints | None = None, *, out: Out = None) -> TensorOrArray:
    """The axes in the order of `axes`, or reversed."""

permute_dims = transpose
"""Another name for `transpose`."""

def swapaxes(a: TensorLike, axis1: IntLike, axis2: IntLike, *, out: Out = None) -> TensorOrArray:
    """The tensor with two axes exchanged."""

def matrix_transpose(x: TensorLike, *, out: Out = None) -> TensorOrArray:
    """The tensor with its last two axes exchanged."""

def moveaxis(a: TensorLike, source: Ints, destination: Ints, *, out: Out = None) -> TensorOrArray:
    """The tensor with the axes `source` moved to `destination`."""

def squeeze(a: TensorLike, axis: Ints | None = None, *, out: Out = None) -> TensorOrArray:
    """Removes the given axes of size 1, or all of them."""

def expand_dims(a: TensorLike, axis: Ints, *, out: Out = None) -> TensorOrArray:
    """Inserts axes of size 1."""

def broadcast_to(array: TensorLike, shape: Ints, subok: bool = False, *, out: Out = None) -> TensorOrArray:
    """The tensor repeated along its axes of size 1, and along new leading axes, to fill `shape`."""

def broadcast_arrays(*args: TensorLike, subok: bool = False) -> tuple[TensorOrArray, ...]:
    """The tensors, each broadcast to their common shape."""

def atleast_1d(x: TensorLike, *, out: Out = None) -> TensorOrArray:
    """The tensor, with a scalar made a vector."""

def atleast_2d(x: TensorLike, *, out: Out = None) -> TensorOrArray:
    """The tensor, with leading axes added up to rank 2."""

def atleast_3d(x: TensorLike, *, out: Out = None) -> TensorOrArray:
    """The tensor, with axes added up to rank 3: `(n,)` becomes `(1, n, 1)`, and `(m, n)` becomes `(m, n, 1)`."""

def flip(m: TensorLike, axis: Ints | None = None, *, out: Out = None) -> TensorOrArray:
    """Reverses the given axes, or all of them."""

def flipud(m: TensorLike, *, out: Out = None) -> TensorOrArray:
    """Reverses the first axis."""

def fliplr(m: TensorLike, *, out: Out = None) -> TensorOrArray:
    """Reverses the second axis."""

def rot90(m: TensorLike, k: IntLike = 1, axes: Ints = (0, 1), *, out: Out = None) -> TensorOrArray:
    """Turns the tensor by `k` quarter turns, from the first of `axes` towards the second."""

def tile(A: TensorLike, reps: Ints, *, out: Out = None) -> TensorOrArray:
    """The whole tensor, repeated `reps` times along each axis."""

def astype(
    x: TensorLike,
    dtype: DTypeLike,
    order: str = "K",
    casting: str = "unsafe",
    subok: bool = True,
    copy: bool = True,
    *,
    device: str | None = None,
    out: Out = None,
) -> TensorOrArray:
    """Converts to another dtype.

    A float becomes an integer by truncating and saturating, with NaN as 0. Under `compile`, a finite value gives
    NumPy's result.
    """

def view(
    x: TensorLike, dtype: DTypeLike = np.ndarray, type: type[np.ndarray] = np.ndarray, *, out: Out = None
) -> TensorOrArray:
    """The same bytes as another dtype of the same size."""

def real(val: TensorLike, *, out: Out = None) -> TensorOrArray:
    """The tensor itself, since all dtypes are real."""

def imag(val: TensorLike, *, out: Out = None) -> TensorOrArray:
    """Zeros, since all dtypes are real."""

def where(
    condition: TensorLike, x: TensorLike | None = None, y: TensorLike | None = None, *, out: Out = None
) -> TensorOrArray:
    """`x` where `condition` holds, and `y` elsewhere. With `condition` alone, it is `nonzero`."""

def select(
    condlist: Sequence[TensorLike], choicelist: Sequence[TensorLike], default: TensorLike = 0, *, out: Out = None
) -> TensorOrArray:
    """For each element, the choice of the first condition that holds, or else `default`."""

def choose(a: TensorLike, choices: Sequence[TensorLike], out: Out = None, mode: str = "raise") -> TensorOrArray:
    """For each element of `a`, the element of the choice that it numbers."""

def clip(
    a: TensorLike,
    a_min: TensorLike | None = None,
    a_max: TensorLike | None = None,
    out: Out = None,
    *,
    min: TensorLike | None = None,
    max: TensorLike | None = None,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
    order: str = "K",
    subok: bool = True,
) -> TensorOrArray:
    """Limits the elements to an interval. A bound may be None. NaN stays NaN."""

def round(a: TensorLike, decimals: IntLike = 0, out: Out = None) -> TensorOrArray:
    """Rounds to a number of decimals. Ties round to even."""

around = round
"""Another name for `round`."""

def nan_to_num(
    x: TensorLike,
    copy: bool = True,
    nan: TensorLike = 0.0,
    posinf: TensorLike | None = None,
    neginf: TensorLike | None = None,
    *,
    out: Out = None,
) -> TensorOrArray:
    """Replaces NaN with `nan`, and infinities with the given or the largest finite numbers."""

def isclose(
    a: TensorLike,
    b: TensorLike,
    rtol: TensorLike = 1e-05,
    atol: TensorLike = 1e-08,
    equal_nan: bool = False,
    *,
    out: Out = None,
) -> TensorOrArray:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`, for each element."""

def allclose(
    a: TensorLike,
    b: TensorLike,
    rtol: TensorLike = 1e-05,
    atol: TensorLike = 1e-08,
    equal_nan: bool = False,
    *,
    out: Out = None,
) -> TensorOrArray:
    """Whether `isclose` holds for every element."""

def array_equal(a1: TensorLike, a2: TensorLike, equal_nan: bool = False, *, out: Out = None) -> TensorOrArray:
    """Whether two tensors have the same shape and the same elements."""

def sinc(x: TensorLike, *, out: Out = None) -> TensorOrArray:
    """`sin(pi * x) / (pi * x)`, and 1 at 0."""

def polyval(p: TensorLike, x: TensorLike, *, out: Out = None) -> TensorOrArray:
    """The polynomial with the coefficients `p`, highest power first, at each `x`."""

def take(
    a: TensorLike, indices: TensorLike, axis: IntLike | None = None, out: Out = None, mode: str = "raise"
) -> TensorOrArray:
    """The elements at `indices` along an axis, or in the flattened tensor."""

def take_along_axis(arr: TensorLike, indices: TensorLike, axis: IntLike = -1, *, out: Out = None) -> TensorOrArray:
    """Looks up each row of `indices` in the matching row of `arr`."""

def repeat(a: TensorLike, repeats: TensorLike, axis: IntLike | None = None, *, out: Out = None) -> TensorOrArray:
    """Repeats each element, by one count or by a count for each."""

def concatenate(
    arrays: Sequence[TensorLike],
    axis: IntLike = 0,
    out: Out = None,
    *,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
) -> TensorOrArray:
    """Joins tensors along an axis that they have."""

concat = concatenate
"""Another name for `concatenate`."""

def stack(
    arrays: Sequence[TensorLike],
    axis: IntLike = 0,
    out: Out = None,
    *,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
) -> TensorOrArray:
    """Joins tensors of one shape along a new axis."""

def hstack(
    tup: Sequence[TensorLike], *, dtype: DTypeLike | None = None, casting: str = "same_kind", out: Out = None
) -> TensorOrArray:
    """Joins tensors along their second axis, or vectors end to end."""

def vstack(
    tup: Sequence[TensorLike], *, dtype: DTypeLike | None = None, casting: str = "same_kind", out: Out = None
) -> TensorOrArray:
    """Joins tensors along their first axis. A vector counts as one row."""

def dstack(tup: Sequence[TensorLike], *, out: Out = None) -> TensorOrArray:
    """Joins tensors along their third axis."""

def column_stack(tup: Sequence[TensorLike], *, out: Out = None) -> TensorOrArray:
    """Joins vectors and matrices as the columns of one matrix."""

def append(arr: TensorLike, values: TensorLike, axis: IntLike | None = None, *, out: Out = None) -> TensorOrArray:
    """`arr` followed by `values`, along an axis or flattened."""

def insert(
    arr: TensorLike, obj: IntLike, values: TensorLike, axis: IntLike | None = None, *, out: Out = None
) -> TensorOrArray:
    """A copy with `values` before the index `obj`, which is one integer."""

def delete(arr: TensorLike, obj: IntLike, axis: IntLike | None = None, *, out: Out = None) -> TensorOrArray:
    """A copy without the index `obj`, which is one integer."""

def roll(a: TensorLike, shift: Ints, axis: Ints | None = None, *, out: Out = None) -> TensorOrArray:
    """Shifts the elements along an axis. Those that leave one end enter at the other."""

def array_split(ary: TensorLike, indices_or_sections: Ints, axis: IntLike = 0) -> list[TensorOrArray]:
    """Cuts a tensor at the given indices, or into a number of nearly equal pieces."""

def split(ary: TensorLike, indices_or_sections: Ints, axis: IntLike = 0) -> list[TensorOrArray]:
    """Cuts a tensor at the given indices, or into a number of equal pieces."""

def vsplit(ary: TensorLike, indices_or_sections: Ints) -> list[TensorOrArray]:
    """`split` along the first axis."""

def hsplit(ary: TensorLike, indices_or_sections: Ints) -> list[TensorOrArray]:
    """`split` along the second axis, or along a vector."""

def dsplit(ary: TensorLike, indices_or_sections: Ints) -> list[TensorOrArray]:
    """`split` along the third axis."""

def unstack(x: TensorLike, *, axis: IntLike = 0) -> tuple[TensorOrArray, ...]:
    """One tensor for each index along an axis."""

def sum(
    a: TensorLike,
    axis: Ints | None = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: TensorLike | None = None,
    where: TensorLike = True,
) -> TensorOrArray:
    """The sum over the given axes, or over all. Floats are added pairwise."""

def prod(
    a: TensorLike,
    axis: Ints | None = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: TensorLike | None = None,
    where: TensorLike = True,
) -> TensorOrArray:
    """The product over the given axes, or over all."""

def nansum(
    a: TensorLike,
    axis: Ints | None = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: TensorLike | None = None,
    where: TensorLike = True,
) -> TensorOrArray:
    """`sum`, with NaN counted as 0."""

def nanprod(
    a: TensorLike,
    axis: Ints | None = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: TensorLike | None = None,
    where: TensorLike = True,
) -> TensorOrArray:
    """`prod`, with NaN counted as 1."""

def max(
    a: TensorLike,
    axis: Ints | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: TensorLike | None = None,
    where: TensorLike = True,
) -> TensorOrArray:
    """The largest element over the given axes, or over all. It is NaN if any element is."""

amax = max
"""Another name for `max`."""

def min(
    a: TensorLike,
    axis: Ints | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: TensorLike | None = None,
    where: TensorLike = True,
) -> TensorOrArray:
    """The smallest element over the given axes, or over all. It is NaN if any element is."""

amin = min
"""Another name for `min`."""

def nanmax(
    a: TensorLike,
    axis: Ints | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: TensorLike | None = None,
    where: TensorLike = True,
) -> TensorOrArray:
    """`max`, ignoring NaN."""

def nanmin(
    a: TensorLike,
    axis: Ints | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: TensorLike | None = None,
    where: TensorLike = True,
) -> TensorOrArray:
    """`min`, ignoring NaN."""

def any(
    a: TensorLike, axis: Ints | None = None, out: Out = None, keepdims: bool = False, *, where: TensorLike = True
) -> TensorOrArray:
    """Whether any element is non-zero, over the given axes or over all."""

def all(
    a: TensorLike, axis: Ints | None = None, out: Out = None, keepdims: bool = False, *, where: TensorLike = True
) -> TensorOrArray:
    """Whether every element is non-zero, over the given axes or over all."""

def argmax(a: TensorLike, axis: IntLike | None = None, out: Out = None, *, keepdims: bool = False) -> TensorOrArray:
    """The index of the first maximum along an axis, or in the flattened tensor."""

def argmin(a: TensorLike, axis: IntLike | None = None, out: Out = None, *, keepdims: bool = False) -> TensorOrArray:
    """The index of the first minimum along an axis, or in the flattened tensor."""

def nanargmax(a: TensorLike, axis: IntLike | None = None, out: Out = None, *, keepdims: bool = False) -> TensorOrArray:
    """`argmax`, ignoring NaN."""

def nanargmin(a: TensorLike, axis: IntLike | None = None, out: Out = None, *, keepdims: bool = False) -> TensorOrArray:
    """`argmin`, ignoring NaN."""

def count_nonzero(a: TensorLike, axis: Ints | None = None, *, keepdims: bool = False, out: Out = None) -> TensorOrArray:
    """The number of non-zero elements, over the given axes or over all."""

def ptp(a: TensorLike, axis: Ints | None = None, out: Out = None, keepdims: bool = False) -> TensorOrArray:
    """The maximum minus the minimum, over the given axes or over all."""

def mean(
    a: TensorLike,
    axis: Ints | None = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: TensorLike = True,
) -> TensorOrArray:
    """The mean over the given axes, or over all."""

def nanmean(
    a: TensorLike,
    axis: Ints | None = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: TensorLike = True,
) -> TensorOrArray:
    """`mean`, ignoring NaN."""

def var(
    a: TensorLike,
    axis: Ints | None = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    ddof: TensorLike = 0,
    keepdims: bool = False,
    *,
    where: TensorLike = True,
    mean: TensorLike | None = None,
    correction: TensorLike | None = None,
) -> TensorOrArray:
    """The variance over the given axes, or over all. The divisor is the count minus `ddof`."""

def std(
    a: TensorLike,
    axis: Ints | None = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    ddof: TensorLike = 0,
    keepdims: bool = False,
    *,
    where: TensorLike = True,
    mean: TensorLike | None = None,
    correction: TensorLike | None = None,
) -> TensorOrArray:
    """The standard deviation, which is the square root of `var`."""

def nanvar(
    a: TensorLike,
    axis: Ints | None = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    ddof: TensorLike = 0,
    keepdims: bool = False,
    *,
    where: TensorLike = True,
    mean: TensorLike | None = None,
    correction: TensorLike | None = None,
) -> TensorOrArray:
    """`var`, ignoring NaN."""

def nanstd(
    a: TensorLike,
    axis: Ints | None = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    ddof: TensorLike = 0,
    keepdims: bool = False,
    *,
    where: TensorLike = True,
    mean: TensorLike | None = None,
    correction: TensorLike | None = None,
) -> TensorOrArray:
    """`std`, ignoring NaN."""

def cov(
    m: TensorLike,
    y: TensorLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: TensorLike | None = None,
    fweights: None = None,
    aweights: None = None,
    *,
    dtype: DTypeLike | None = None,
    out: Out = None,
) -> TensorOrArray:
    """The covariance matrix of the rows, or with `rowvar=False` of the columns. Weights are not supported."""

def corrcoef(
    x: TensorLike, y: TensorLike | None = None, rowvar: bool = True, *, dtype: DTypeLike | None = None, out: Out = None
) -> TensorOrArray:
    """The matrix of correlation coefficients of the rows, or with `rowvar=False` of the columns."""

def matmul(
    x1: TensorLike,
    x2: TensorLike,
    out: Out = None,
    *,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
    order: str = "K",
    subok: bool = True,
) -> TensorOrArray:
    """The matrix product `x1 @ x2`. Leading axes broadcast."""

def vecdot(
    x1: TensorLike,
    x2: TensorLike,
    out: Out = None,
    *,
    axis: IntLike = -1,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
    order: str = "K",
    subok: bool = True,
) -> TensorOrArray:
    """The dot products of vectors along an axis. Other axes broadcast."""

def matvec(
    x1: TensorLike,
    x2: TensorLike,
    out: Out = None,
    *,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
    order: str = "K",
    subok: bool = True,
) -> TensorOrArray:
    """The products of the matrices in `x1` with the vectors in `x2`."""

def vecmat(
    x1: TensorLike,
    x2: TensorLike,
    out: Out = None,
    *,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
    order: str = "K",
    subok: bool = True,
) -> TensorOrArray:
    """The products of the vectors in `x1` with the matrices in `x2`."""

def vdot(a: TensorLike, b: TensorLike, *, out: Out = None) -> TensorOrArray:
    """The dot product of two flattened tensors."""

def tensordot(a: TensorLike, b: TensorLike, axes: IntLike | Sequence[Ints] = 2, *, out: Out = None) -> TensorOrArray:
    """The sum of products over the last `axes` axes of `a` and the first of `b`, or over two lists of axes."""

def dot(a: TensorLike, b: TensorLike, out: Out = None) -> TensorOrArray:
    """The sum of products over the last axis of `a` and the last but one of `b`, or the only one."""

def inner(a: TensorLike, b: TensorLike, *, out: Out = None) -> TensorOrArray:
    """The sum of products over the last axis of each tensor."""

def outer(a: TensorLike, b: TensorLike, out: Out = None) -> TensorOrArray:
    """The product of each element of `a` with each element of `b`, as a matrix."""

def kron(a: TensorLike, b: TensorLike, *, out: Out = None) -> TensorOrArray:
    """The Kronecker product: a copy of `b`, scaled, for each element of `a`."""

def cross(
    a: TensorLike,
    b: TensorLike,
    axisa: IntLike = -1,
    axisb: IntLike = -1,
    axisc: IntLike = -1,
    axis: IntLike | None = None,
    *,
    out: Out = None,
) -> TensorOrArray:
    """The cross product of vectors of three elements."""

def einsum(
    *arguments: str | TensorLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    casting: str = "safe",
    optimize: bool | str = False,
    out: Out = None,
) -> TensorOrArray:
    """A sum of products in Einstein's notation, as in `einsum("ij,jk->ik", a, b)`.

    It multiplies two operands at a time: from the left, or with `optimize` the cheapest pair first.
    """

def pad(
    array: TensorLike,
    pad_width: TensorLike | Mapping[int, Ints],
    mode: str = "constant",
    *,
    constant_values: TensorLike = 0,
    reflect_type: Literal["even"] = "even",
    out: Out = None,
) -> TensorOrArray:
    """Extends each axis at both ends.

    `mode` is "constant", "edge", "reflect", "symmetric", "wrap" or "empty". Give `constant_values` only with
    "constant", and `reflect_type` only with "reflect" or "symmetric".
    """

def eye(
    N: IntLike,
    M: IntLike | None = None,
    k: IntLike = 0,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: str | None = None,
    out: Out = None,
) -> TensorOrArray:
    """A matrix with ones on diagonal `k`, and zeros elsewhere."""

def identity(n: IntLike, dtype: DTypeLike | None = None, *, out: Out = None) -> TensorOrArray:
    """The identity matrix of `n` rows."""

def tri(
    N: IntLike, M: IntLike | None = None, k: IntLike = 0, dtype: DTypeLike | None = None, *, out: Out = None
) -> TensorOrArray:
    """A matrix with ones at and below diagonal `k`, and zeros above it."""

def tril(m: TensorLike, k: IntLike = 0, *, out: Out = None) -> TensorOrArray:
    """A copy with zeros above diagonal `k`."""

def triu(m: TensorLike, k: IntLike = 0, *, out: Out = None) -> TensorOrArray:
    """A copy with zeros below diagonal `k`."""

def diagonal(
    a: TensorLike, offset: IntLike = 0, axis1: IntLike = 0, axis2: IntLike = 1, *, out: Out = None
) -> TensorOrArray:
    """A diagonal of two axes, which becomes the last axis."""

def trace(
    a: TensorLike,
    offset: IntLike = 0,
    axis1: IntLike = 0,
    axis2: IntLike = 1,
    dtype: DTypeLike | None = None,
    out: Out = None,
) -> TensorOrArray:
    """The sum of a diagonal."""

def diag(v: TensorLike, k: IntLike = 0, *, out: Out = None) -> TensorOrArray:
    """Diagonal `k` of a matrix, or the matrix that has a vector on that diagonal."""

def full(
    shape: Ints,
    fill_value: TensorLike,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: str | None = None,
    out: Out = None,
) -> TensorOrArray:
    """A tensor filled with one value."""

def full_like(
    a: TensorLike,
    fill_value: TensorLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: Ints | None = None,
    *,
    device: str | None = None,
    out: Out = None,
) -> TensorOrArray:
    """A tensor filled with one value, with the shape and dtype of `a`."""

def zeros(
    shape: Ints, dtype: DTypeLike | None = None, order: str = "C", *, device: str | None = None, out: Out = None
) -> TensorOrArray:
    """A tensor of zeros, in float64 by default."""

def zeros_like(
    a: TensorLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: Ints | None = None,
    *,
    device: str | None = None,
    out: Out = None,
) -> TensorOrArray:
    """A tensor of zeros, with the shape and dtype of `a`."""

def ones(
    shape: Ints, dtype: DTypeLike | None = None, order: str = "C", *, device: str | None = None, out: Out = None
) -> TensorOrArray:
    """A tensor of ones, in float64 by default."""

def ones_like(
    a: TensorLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: Ints | None = None,
    *,
    device: str | None = None,
    out: Out = None,
) -> TensorOrArray:
    """A tensor of ones, with the shape and dtype of `a`."""

def empty(
    shape: Ints, dtype: DTypeLike | None = None, order: str = "C", *, device: str | None = None, out: Out = None
) -> TensorOrArray:
    """A new tensor. Unlike NumPy's, it holds zeros."""

def empty_like(
    a: TensorLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: Ints | None = None,
    *,
    device: str | None = None,
    out: Out = None,
) -> TensorOrArray:
    """A new tensor with the shape and dtype of `a`. Unlike NumPy's, it holds zeros."""

def asarray(
    a: TensorLike,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
    out: Out = None,
) -> TensorOrArray:
    """A tensor from a tensor, a number or nested lists of them."""

asanyarray = asarray
"""Another name for `asarray`."""

def array(
    object: TensorLike,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: str = "K",
    subok: bool = False,
    ndmin: IntLike = 0,
    ndmax: IntLike = 0,
    out: Out = None,
) -> TensorOrArray:
    """A new tensor from a tensor, a number or nested lists of them."""

def ascontiguousarray(a: TensorLike, dtype: DTypeLike | None = None, *, out: Out = None) -> TensorOrArray:
    """The tensor with at least one axis. Every result is C-contiguous anyway."""

def copy(a: TensorLike, order: str = "K", subok: bool = False, *, out: Out = None) -> TensorOrArray:
    """A tensor with the same elements."""

def arange(
    start: TensorLike | None = None,
    stop: TensorLike | None = None,
    step: TensorLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    out: Out = None,
) -> TensorOrArray:
    """The numbers from `start` up to but not including `stop`, `step` apart. One argument is `stop`."""

def logspace(
    start: TensorLike,
    stop: TensorLike,
    num: IntLike = 50,
    endpoint: bool = True,
    base: TensorLike = 10.0,
    dtype: DTypeLike | None = None,
    axis: IntLike = 0,
    *,
    out: Out = None,
) -> TensorOrArray:
    """`base` raised to each number of `linspace(start, stop, num, endpoint)`."""

def meshgrid(
    *xi: TensorLike, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[TensorOrArray, ...]:
    """For each vector of coordinates, a grid that holds that coordinate of every point."""

def cumsum(
    a: TensorLike, axis: IntLike | None = None, dtype: DTypeLike | None = None, out: Out = None
) -> TensorOrArray:
    """The running sum along an axis, or over the flattened tensor."""

def cumprod(
    a: TensorLike, axis: IntLike | None = None, dtype: DTypeLike | None = None, out: Out = None
) -> TensorOrArray:
    """The running product along an axis, or over the flattened tensor."""

def nancumsum(
    a: TensorLike, axis: IntLike | None = None, dtype: DTypeLike | None = None, out: Out = None
) -> TensorOrArray:
    """`cumsum`, with NaN counted as 0."""

def nancumprod(
    a: TensorLike, axis: IntLike | None = None, dtype: DTypeLike | None = None, out: Out = None
) -> TensorOrArray:
    """`cumprod`, with NaN counted as 1."""

def cumulative_sum(
    x: TensorLike,
    *,
    axis: IntLike | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
    out: Out = None,
) -> TensorOrArray:
    """The running sum along an axis. With `include_initial` it starts with 0."""

def cumulative_prod(
    x: TensorLike,
    *,
    axis: IntLike | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
    out: Out = None,
) -> TensorOrArray:
    """The running product along an axis. With `include_initial` it starts with 1."""

def diff(
    a: TensorLike,
    n: IntLike = 1,
    axis: IntLike = -1,
    prepend: TensorLike | None = None,
    append: TensorLike | None = None,
    *,
    out: Out = None,
) -> TensorOrArray:
    """The differences of neighbours along an axis, taken `n` times."""

def unwrap(
    p: TensorLike,
    discont: TensorLike | None = None,
    axis: IntLike = -1,
    *,
    period: TensorLike = 6.283185307179586,
    out: Out = None,
) -> TensorOrArray:
    """Removes the jumps of a periodic signal, by adding multiples of `period`."""

def vander(x: TensorLike, N: IntLike | None = None, increasing: bool = False, *, out: Out = None) -> TensorOrArray:
    """A matrix whose columns are the powers of `x`."""

def trapezoid(
    y: TensorLike, x: TensorLike | None = None, dx: TensorLike = 1.0, axis: IntLike = -1, *, out: Out = None
) -> TensorOrArray:
    """The integral along an axis, by the trapezoidal rule."""

def searchsorted(
    a: TensorLike, v: TensorLike, side: str = "left", sorter: TensorLike | None = None, *, out: Out = None
) -> TensorOrArray:
    """For each of `v`, the index at which to insert it to keep the vector `a` sorted."""

def digitize(x: TensorLike, bins: TensorLike, right: bool = False, *, out: Out = None) -> TensorOrArray:
    """For each of `x`, the index of its bin. `bins` must be sorted."""

def interp(
    x: TensorLike,
    xp: TensorLike,
    fp: TensorLike,
    left: TensorLike | None = None,
    right: TensorLike | None = None,
    period: None = None,
    *,
    out: Out = None,
) -> TensorOrArray:
    """Linear interpolation at `x`, between the points `(xp, fp)`. `period` is not supported."""

def isin(
    element: TensorLike,
    test_elements: TensorLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
    out: Out = None,
) -> TensorOrArray:
    """Whether each element is among `test_elements`. It compares every pair, so it suits few of those."""

def bincount(
    x: TensorLike, weights: TensorLike | None = None, minlength: IntLike = 0, *, out: Out = None
) -> TensorOrArray:
    """How often each non-negative integer occurs, or the sum of its weights.

    Given a `minlength`, the result has exactly that many elements, and a larger value raises an error.
    """

def nonzero(a: TensorLike) -> tuple[TensorOrArray, ...]:
    """The indices of the non-zero elements, as one vector for each axis."""

def flatnonzero(a: TensorLike, *, out: Out = None) -> TensorOrArray:
    """The indices of the non-zero elements of the flattened tensor."""

def argwhere(a: TensorLike, *, out: Out = None) -> TensorOrArray:
    """The indices of the non-zero elements, as one row for each element."""

def compress(condition: TensorLike, a: TensorLike, axis: IntLike | None = None, out: Out = None) -> TensorOrArray:
    """The slices along an axis for which the vector `condition` holds."""

def extract(condition: TensorLike, arr: TensorLike, *, out: Out = None) -> TensorOrArray:
    """The elements for which `condition` holds, as a vector."""

def sort(
    a: TensorLike,
    axis: IntLike = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
    out: Out = None,
) -> TensorOrArray:
    """A copy that is sorted along an axis, with NaN last."""

def argsort(
    a: TensorLike,
    axis: IntLike = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
    out: Out = None,
) -> TensorOrArray:
    """The indices that would sort along an axis. With `stable=True`, equal elements keep their order."""

def sliding_window_view(
    x: TensorLike,
    window_shape: Ints,
    axis: Ints | None = None,
    *,
    subok: bool = False,
    writeable: bool = False,
    out: Out = None,
) -> TensorOrArray:
    """Every window of the given shape, along new last axes. It copies nothing, and is never writable."""

def correlate(a: TensorLike, v: TensorLike, mode: str = "valid", *, out: Out = None) -> TensorOrArray:
    """The cross-correlation of two vectors. `mode` is "valid", "same" or "full"."""

def convolve(a: TensorLike, v: TensorLike, mode: str = "full", *, out: Out = None) -> TensorOrArray:
    """The convolution of two vectors. `mode` is "full", "same" or "valid"."""
