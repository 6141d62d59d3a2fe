"""The part of `numpy.linalg` that needs no factorisation."""

from numpy.typing import DTypeLike

from xruntime.api.numpy_ops import cross as cross
from xruntime.api.numpy_ops import matmul as matmul
from xruntime.api.numpy_ops import matrix_transpose as matrix_transpose
from xruntime.api.numpy_ops import tensordot as tensordot
from xruntime.api.numpy_ops import vecdot as vecdot
from xruntime.api.results import Out, TensorOrArray
from xruntime.api.types import IntLike, Ints, TensorLike

def norm(
    x: TensorLike, ord: float | str | None = None, axis: Ints | None = None, keepdims: bool = False, *, out: Out = None
) -> TensorOrArray:
    """The norm of a vector or a matrix. Matrix norms that need singular values are not supported."""

def vector_norm(
    x: TensorLike, *, axis: Ints | None = None, keepdims: bool = False, ord: float | str = 2, out: Out = None
) -> TensorOrArray:
    """The norm of the vectors along the given axes, or of the flattened tensor."""

def matrix_norm(x: TensorLike, *, keepdims: bool = False, ord: float | str = "fro", out: Out = None) -> TensorOrArray:
    """The norm of the matrices in the last two axes. `ord` is "fro", 1, -1, inf or -inf."""

def matrix_power(a: TensorLike, n: IntLike, *, out: Out = None) -> TensorOrArray:
    """A square matrix to the power `n`, which must not be negative."""

def outer(x1: TensorLike, x2: TensorLike, *, out: Out = None) -> TensorOrArray:
    """The outer product of two vectors."""

def diagonal(x: TensorLike, *, offset: IntLike = 0, out: Out = None) -> TensorOrArray:
    """A diagonal of the matrices in the last two axes."""

def trace(x: TensorLike, *, offset: IntLike = 0, dtype: DTypeLike | None = None, out: Out = None) -> TensorOrArray:
    """The sum of a diagonal of the matrices in the last two axes."""
