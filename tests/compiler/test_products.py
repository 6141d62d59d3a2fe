"""Products that share an input become one, and a slice of a product's rows is taken first."""

import pickle
import re
import weakref

import numpy as np
import pytest
from support import assert_same, sample, whole_numbers

import xruntime as xrt


def graph_of(function, width=32):
    graph = xrt.Subgraph()
    for result in function(graph.input("x", ["batch", "tokens", width]), graph):
        graph.mark_output(result)
    return graph


def products(function, *shapes, width=32):
    """The extents of the products for the first shape. All must give the bits of separate steps."""
    fused, plain = (xrt.Runtime(graph_of(function, width), fuse=fuse) for fuse in (True, False))
    for shape in shapes:
        x = sample((*shape, width))
        np.testing.assert_equal(fused(x), plain(x))
    lines = str(fused.explain(sample((*shapes[0], width)))).splitlines()
    return [
        line.split("matmul ")[1].split(" in ")[0] for line in lines if line.startswith("step") and " matmul " in line
    ]


def heads(y):
    return y.reshape(*y.shape[:-1], y.shape[-1] // 8, 8).swapaxes(-2, -3)


def weight(columns, seed=0, rows=32):
    return sample((rows, columns), seed=seed)


def quantized(g, columns, seed):
    levels, scales = sample((columns, 32), np.int8, seed), abs(sample(columns, seed=seed))
    return xrt.dequantize(g.constant(levels), scales, axis=0).T


SHAPES = (2, 3), (1, 1), (1, 40), (0, 2)
PROJECTIONS = {
    "plain": lambda x, g, n, seed: x @ weight(n, seed),
    "biased": lambda x, g, n, seed: xrt.fully_connected(x, weight(n, seed).T.copy(), sample(n, seed=seed)),
    "as rows": lambda x, g, n, seed: x.reshape(-1, 32) @ weight(n, seed),
    "quantized": lambda x, g, n, seed: x @ quantized(g, n, seed),
}


@pytest.mark.parametrize("name", PROJECTIONS)
def test_projections_become_one(name):
    def function(x, g):
        return [heads(PROJECTIONS[name](x, g, n, seed)) for seed, n in enumerate([64, 80, 72])]

    assert products(function, *SHAPES) == ["6 x 32 @ 32 x 216"]


def test_projections_of_projections():
    def function(x, g):
        q, k = (heads(x @ weight(32, seed)) for seed in (0, 1))
        y = (q * 2).swapaxes(1, 2).reshape(x.shape)
        return [k, *[heads(y @ weight(16, seed)) for seed in (2, 3)]]

    assert len(products(function, *SHAPES)) == 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x, g: [np.tanh(x @ weight(16)), np.tanh(x @ weight(16, 1))],
        lambda x, g: [heads(x @ weight(16)), heads(x[::-1] @ weight(16, 1))],
        lambda x, g: [heads(x @ weight(16) + x[..., :16]), heads(x @ weight(16, 1) + x[..., 16:])],
        lambda x, g: [heads(x @ (w := g.constant(weight(16)))), heads(x @ weight(16, 1)), w + x[0, 0, :16]],
        lambda x, g: [heads(x @ weight(16)), heads(x @ quantized(g, 16, 1))],
    ],
)
def test_products_that_stay_apart(function):
    assert len(products(function, *SHAPES[:3])) == 2


def test_joined_weights_are_held_once_and_can_be_had_back():
    arrays = [weight(128, seed) for seed in range(3)]
    graph = graph_of(lambda x, g, ws=arrays: [heads(x @ g.constant(w, copy=False)) for w in ws])
    weights = [slot.weight for node in graph.nodes for slot in node.inputs if slot.weight]
    originals = [weakref.ref(w.peek()) for w in weights]
    arrays.clear()
    runtimes, x = [xrt.Runtime(graph), xrt.Runtime(graph)], sample((1, 2, 32))
    assert all(original() is not None for original in originals)
    results = [runtime(x) for runtime in runtimes]
    assert [original() for original in originals] == [None] * 3
    (first,), (second,) = (runtime._plan(x).kept[0] for runtime in runtimes)
    assert first is second
    for other in (pickle.loads(pickle.dumps(runtimes[0])), xrt.Runtime(graph, fuse=False)):
        list(map(assert_same, other(x), results[0]))


@pytest.mark.parametrize(
    ("function", "rows"),
    [
        (lambda x, g: [(x @ weight(20))[:, -1]], 2),
        (lambda x, g: [np.minimum(x @ weight(20) + sample(20), x[..., :20])[1:, ::-2]], 2),
        (lambda x, g: [(x.reshape(-1, 32) @ weight(20) + sample(20)).reshape(*x.shape[:2], 20)[:, -1:]], 2),
        (lambda x, g: [(y := x @ weight(20))[:, -1], y], 6),
        (lambda x, g: [(x @ weight(20))[:, -1, 1:]], 6),
        (lambda x, g: [(x @ x[:, :1, :].mT.repeat(20, -1))[:, -1]], 6),
    ],
)
def test_only_the_rows_that_are_kept_are_computed(function, rows):
    assert products(function, *SHAPES[:3]) == [f"{rows} x 32 @ 32 x 20"]


def test_a_sliced_product_reads_its_input_before_a_write():
    w = xrt.constant(whole_numbers((32, 32)))

    def function(x):
        y = x @ w
        x[1:] = 2
        x[:2] = (x @ w)[1:3]
        return y[-2:] + 1

    ours, theirs = whole_numbers((4, 32)), whole_numbers((4, 32))
    np.testing.assert_equal([xrt.compile(function, strict=True)(ours), ours], [function(theirs), theirs])


def test_branches_that_only_share_a_residual_are_each_an_epilogue():
    def branches(x, g):
        return [np.tanh(x @ weight(32, seed) + x) for seed in range(3)]

    assert len(products(branches, (2, 5), (1, 1))) == 3
    assert "another matmul" not in xrt.Runtime(graph_of(branches)).explain(sample((2, 5, 32)))


@pytest.mark.parametrize("precision", [None, "bfloat16", "int8", "int4"])
@pytest.mark.parametrize("is_one_short", [False, True])
def test_the_two_products_of_a_gated_layer_are_one_step(native_backend, precision, is_one_short):
    gate, up = weight(150, 1, 416), weight(150, 2, 416)
    up = np.float32(np.float16(up)) if is_one_short else up
    graph = graph_of(lambda x, g: [np.maximum(x @ gate + weight(150)[0], 0) * (x @ up - 1)], 416)
    fused, plain = (
        xrt.Runtime(graph, backend=native_backend, precision=precision, fuse=fuse, threads=3) for fuse in (True, False)
    )
    for shape in (1, 1), (2, 7), (0, 3), (1, 230):
        x = sample((*shape, 416))
        assert_same(fused(x), plain(x))
    assert len(re.findall(r"\nstep \d+: matmul", fused.explain(x))) == 1


def test_products_of_different_inputs_or_read_differently_stay_apart():
    assert len(products(lambda x, g: [(x @ weight(32)) * (np.abs(x) @ weight(32, 1))], (2, 5))) == 2
    assert len(products(lambda x, g: [(x @ weight(32)) * (x @ weight(32, 1))[..., ::-1]], (2, 5))) == 2
    assert len(products(lambda x, g: [(x @ weight(32)) * (x @ weight(32, 1)) * (x @ weight(32, 2))], (2, 5))) == 2
