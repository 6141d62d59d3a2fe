"""Define a subgraph once, run it, reshape its inputs, and run it again."""

import numpy as np

import xruntime as xrt


def main() -> None:
    g = xrt.Subgraph()
    a, b, c = (g.input(name, [3]) for name in "abc")
    y = g.mark_output((a + b) * (a + c), "y")
    rt = xrt.Runtime(g)
    print(rt)

    rng = np.random.default_rng(0)
    for shapes in ([(3,)] * 3, [(400,)] * 3, [(1000, 384), (384,), (1000, 1)]):
        A, B, C = (rng.standard_normal(shape, np.float32) for shape in shapes)
        for tensor, shape in zip((a, b, c), shapes, strict=True):
            rt.reshape_input(tensor, shape)
        rt.reshape_runtime()
        Y = np.empty(rt.shape(y), np.float32)
        rt.setup({a: A, b: B, c: C, y: Y})
        rt.invoke()
        np.testing.assert_array_equal(Y, (A + B) * (A + C))
        np.testing.assert_array_equal(Y, rt(A, B, C))
        print(f"{shapes} -> {Y.shape}: NumPy's bits, with {rt.arena_bytes} bytes of intermediates")


if __name__ == "__main__":
    main()
