"""nGraph's ops on empty tensors of ten dtypes, all in one subgraph. Its ops keep their operand's dtype."""

import numpy as np
import pytest
from support import INTEGERS, as_list, assert_same

import xruntime as xrt

TEN_DTYPES = [np.dtype(np.float32), np.dtype(np.float64), *INTEGERS]
UNARY = ["abs", "ceil", "erf", "exp", "floor", "log", "negative", "sign", "sqrt"]
TRIGONOMETRIC = ["sin", "sinh", "cos", "cosh", "tan", "tanh", "asin", "acos", "atan"]
BINARY = ["add", "divide", "maximum", "minimum", "multiply", "power", "subtract"]
COMPARISONS = ["equal", "greater", "greater_equal", "less", "less_equal", "not_equal"]


@pytest.mark.parametrize("name", [*UNARY, *TRIGONOMETRIC, *BINARY, *COMPARISONS, "logical_not"])
def test_empty_tensors(name, backend, fuse):
    op, graph = getattr(xrt, name), xrt.Subgraph()
    arrays, results = {}, {}
    for dtype in [np.dtype(bool)] if name == "logical_not" else TEN_DTYPES:
        result_type = np.dtype(bool) if name in COMPARISONS else dtype
        x, y = graph.input(f"{dtype} in", [0], dtype), graph.output(f"{dtype} out", [0], result_type)
        op(*[x] * op.nin, dtype=result_type, out=y)
        arrays[x], results[y] = np.empty(0, dtype), np.empty(0, result_type)
    runtime = xrt.Runtime(graph, backend=backend, fuse=fuse)
    runtime.setup(arrays | results)
    runtime.invoke()
    assert [runtime.shape(tensor) for tensor in (*arrays, *results)] == [(0,)] * 2 * len(arrays)
    for actual, expected in zip(as_list(runtime(*arrays.values())), results.values(), strict=True):
        assert_same(actual, expected)
