"""Rotary embedding and the writes to a cache, as one step."""

import numpy as np
import pytest
from plain_attention import attention
from support import assert_close, assert_same, before_guard_page, build, check, sample

import xruntime as xrt


def rotated(x, cos, sin, cut=None):
    half = x.shape[-1] // 2
    cut = half if cut is None else cut
    return x * cos + np.concatenate([-x[..., cut:], x[..., :cut]], -1) * sin


def kinds(function, *arrays):
    graph = xrt.Subgraph()
    inputs = [graph.input(f"x{i}", [None, *x.shape[1:]], x.dtype) for i, x in enumerate(arrays)]
    for result in function(*inputs):
        graph.mark_output(result)
    runtime = xrt.Runtime(graph)
    return [step.kind for step in runtime._plan(*arrays).steps], runtime(*arrays)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_spelled_out_form_is_one_step_with_numpys_bits(dtype):
    arrays = sample((2, 5, 44), dtype), sample((5, 44), dtype, 1), sample((2, 1, 44), dtype, 2)
    arrays[0][0, 0, :3] = np.nan, np.inf, -0.0
    steps, result = kinds(lambda *xs: [rotated(*xs)], *arrays)
    assert steps == ["rotary"]
    assert_same(result, rotated(*arrays))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, c, s: rotated(x, c, s, 3),
        lambda x, c, s: x * c + np.concatenate([x[..., 4:], -x[..., :4]], -1) * s,
        lambda x, c, s: x * c + np.concatenate([-x[..., :4], x[..., 4:]], -1) * s,
        lambda x, c, s: x * c + np.concatenate([-s[..., 4:], s[..., :4]], -1) * c,
        lambda x, c, s: x * c + np.concatenate([-x[::-1, 4:], x[::-1, :4]], -1) * s,
    ],
)
def test_what_only_looks_like_it(function):
    arrays = [sample((3, 8), seed=seed) for seed in range(3)]
    assert_same(kinds(lambda *xs: [function(*xs)], *arrays)[1], function(*arrays))


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("width", [9, 20, 40])
def test_any_strides_and_threads(native_backend, interleaved, width):
    x, cos, sin = sample((3, 2, 300, 40)), sample((300, width), seed=1), sample((300, width), seed=2)
    expected = xrt.rotary_embedding(x, cos, sin, interleaved=interleaved)
    graph = build(lambda *xs: xrt.rotary_embedding(*xs, interleaved=interleaved), x, cos, sin)
    runtime = xrt.Runtime(graph, backend=native_backend, threads=7)
    assert_same(runtime(*map(before_guard_page, (x, cos, sin))), expected)
    assert_same(runtime(np.asfortranarray(x), cos[:, ::-1].copy()[:, ::-1], sin), expected)
    assert_same(runtime(x, cos, sin, out=np.empty_like(x, order="F")), expected)
    assert_same(runtime(x, cos, sin, out=x), expected)


def layer(x, past, angles, attend=xrt.attention):
    q, k = (rotated(part, np.cos(angles), np.sin(angles)) for part in (x[:, :4], x[:, 4:6]))
    k, v = np.concatenate([past, k], 2), np.concatenate([past, x[:, 6:]], 2)
    return [attend(q, k, v), k, v]


def test_a_layer_prepares_its_heads_in_one_step():
    arrays = sample((2, 8, 3, 16)), sample((2, 2, 5, 16), seed=1), sample((3, 16), seed=2)
    assert kinds(layer, *arrays)[0] == ["elementwise", "rotary", "attention"]
    sizes = [(2, 3, 5), (1, 1, 0), (1, 0, 4), (0, 2, 2), (3, 70, 400)]
    calls = [(sample((b, 8, m, 16)), sample((b, 2, n, 16), seed=1), sample((m, 16), seed=2)) for b, m, n in sizes]
    check(layer, *calls, expected=lambda *xs: layer(*xs, attention), compare=assert_close)


def test_rotations_that_depend_on_each_other_stay_apart():
    def function(x, c, s):
        once = xrt.rotary_embedding(x, c, s)
        return [xrt.rotary_embedding(once + 1, c, s), xrt.rotary_embedding(x[:1], s, c, interleaved=True)]

    arrays = sample((2, 3, 8)), sample((3, 4), seed=1), sample((3, 4), seed=2)
    steps, results = kinds(function, *arrays)
    assert steps.count("rotary") == 2
    list(map(assert_same, results, function(*arrays)))


def test_a_joined_step_reads_each_array_before_its_write():
    def function(x, y, c, s):
        first = rotated(x, c, s)
        x[0] = 1
        y[1:] += 2
        y[:] = rotated(y, c, s)
        return first

    ours, theirs = ([sample((3, 8), seed=seed) for seed in range(4)] for _ in range(2))
    np.testing.assert_equal([xrt.compile(function, strict=True)(*ours), ours], [function(*theirs), theirs])
