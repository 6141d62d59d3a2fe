"""Matrix products."""

from __future__ import annotations

from xruntime import ops
from xruntime.graph.sizes import require
from xruntime.graph.value import Value
from xruntime.onnx.operators.table import operator
from xruntime.primitives.maps import cast
from xruntime.primitives.views import stretch


@operator("MatMul")
def matmul(a: Value, b: Value) -> Value:
    return ops.matmul(a, b)


@operator("Gemm", 7)
def gemm(
    a: Value,
    b: Value,
    addend: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,  # noqa: N803
    transB: int = 0,  # noqa: N803
) -> Value:
    require(b.ndim == 2, "B is not a matrix")
    result = ops.matmul(a.mT if transA and a.ndim > 1 else a, b.mT if transB else b)
    result = result if alpha == 1 else result * alpha
    if addend is not None and beta:
        result = result + stretch(addend if beta == 1 else addend * beta, result.shape)
    return cast(result, a.dtype)


@operator("Einsum", 12)
def einsum(*operands: Value, equation: str) -> Value:
    return cast(ops.einsum(equation.replace(" ", ""), *operands), operands[0].dtype)
