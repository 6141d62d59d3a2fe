"""MatMul, Gemm and Einsum."""

from __future__ import annotations

from xruntime import ops
from xruntime.graph.sizes import require
from xruntime.graph.value import Value, current_node
from xruntime.onnx.operators.bounds import check_growth
from xruntime.onnx.operators.elementwise import number_beside
from xruntime.onnx.operators.table import contrib, operator
from xruntime.primitives.maps import cast
from xruntime.primitives.matmul import MatMul
from xruntime.primitives.reductions import Reduce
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
    left = ops.matrix_transpose(a) if transA and a.ndim > 1 else a
    result = _scaled(ops.matmul(left, ops.matrix_transpose(b) if transB else b), alpha)
    if addend is not None and beta:
        result = result + stretch(_scaled(addend, beta), result.shape)
    return cast(result, a.dtype)


@contrib("FusedMatMul")
@contrib("TransposeMatMul")
def fused_matmul(
    a: Value,
    b: Value,
    *,
    alpha: float = 1.0,
    transA: int = 0,  # noqa: N803
    transB: int = 0,  # noqa: N803
    transBatchA: int = 0,  # noqa: N803
    transBatchB: int = 0,  # noqa: N803
) -> Value:
    return _scaled(ops.matmul(_arranged(a, transBatchA, transA), _arranged(b, transBatchB, transB)), alpha)


def _arranged(x: Value, rows_first: int, transposed: int) -> Value:
    x = ops.moveaxis(x, 0, -2) if rows_first else x
    return ops.matrix_transpose(x) if transposed and x.ndim > 1 else x


def _scaled(x: Value, factor: float) -> Value:
    return x if factor == 1 else x * number_beside(x, factor)


@operator("Einsum", 12)
def einsum(*operands: Value, equation: str) -> Value:
    result = ops.einsum(equation.replace(" ", ""), *operands)
    check_growth(_partial_results(result, operands), operands)
    return cast(result, operands[0].dtype)


def _partial_results(result: Value, operands: tuple[Value, ...]) -> list[Value]:
    """The sums and matmuls on the way from the operands to the result."""
    found: list[Value] = []
    seen, waiting = set(operands), [result]
    while waiting:
        value = waiting.pop()
        if value not in seen and value.origin is current_node.get():
            seen.add(value)
            waiting += value.operands
            found += [value] if isinstance(value, (MatMul, Reduce)) else []
    return found
