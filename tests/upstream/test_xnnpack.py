"""The scenario of XNNPACK's `reshape_runtime` test: run at the starting shapes, reshape, and run again."""

import numpy as np
from support import assert_same, sample

import xruntime as xrt


def test_a_runtime_runs_again_after_its_inputs_grow(backend, fuse):
    g = xrt.Subgraph()
    inputs = a, b, c = [g.input(name, [3]) for name in "abc"]
    y = g.output("y", [3])
    left, right = g.internal([1]), g.internal([1])
    xrt.add(a, b, out=left)
    xrt.add(a, c, out=right)
    xrt.multiply(left, right, out=y)
    rt = xrt.Runtime(g, backend=backend, fuse=fuse)

    def run_and_compare(length):
        A, B, C = (sample(length, seed=seed) for seed in range(3))
        Y = np.empty(rt.shape(y), np.float32)
        rt.setup({a: A, b: B, c: C, y: Y})
        rt.invoke()
        assert_same(Y, (A + B) * (A + C))
        assert rt.shape(left) == rt.shape(right) == (length,)

    run_and_compare(3)
    for tensor in inputs:
        rt.reshape_input(tensor, [400])
    rt.reshape_runtime()
    run_and_compare(400)
