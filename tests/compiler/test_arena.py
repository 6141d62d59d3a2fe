import itertools
from unittest import mock

import numpy as np
import pytest
from random_graphs import Formula
from support import build, sample

import xruntime as xrt
from xruntime import _native

PADDING = 64 + _native.ARENA_GAP


def buffers(rt, *arrays, groups=()):
    """The arena's size, and each buffer in it as (steps in which it lives, its bytes)."""
    plan, registers, _ = rt._inspect(arrays, {}, False)
    value_of, found = plan.value_of(registers), {}
    for index, step in enumerate(plan.steps):
        for buffer in (buffer for buffer in step.reads + step.writes if buffer.kind is _native.BufferKind.arena):
            first, start = found[buffer][0].start if buffer in found else index, value_of(buffer.offset)
            found[buffer] = range(first, index + 1), range(start, start + value_of(buffer.nbytes))
    for group in groups:  # the last step of a group may begin to write with its first
        for buffer in found.keys() & plan.steps[group.first_step + len(group.links)].writes:
            found[buffer] = range(group.first_step, found[buffer][0].stop), found[buffer][1]
    return value_of(plan.arena_bytes), list(found.values())


def chain(x, length=200):
    for step in range(length):
        x = x * 0.5 if step % 2 else x + 1
    return x


@pytest.mark.parametrize(("fuse", "count"), [(True, 0), (False, 2)])
def test_a_chain_needs_no_arena_fused_and_two_buffers_unfused(fuse, count):
    rt = xrt.Runtime(build(chain, sample(3)), fuse=fuse)
    for length in (4096, 0, 100_000):
        rt.reshape_input("x", [length])
        rt.reshape_runtime()
        assert count * 4 * length <= rt.arena_bytes <= count * (4 * length + PADDING)


def test_a_chain_whose_every_size_differs_reuses_its_buffers():
    def shrinking(x):
        for _ in range(300):
            x = x[1:] + 1
        return x

    assert xrt.Runtime(build(shrinking, sample(5000)), fuse=False).arena_bytes <= 2 * (4 * 5000 + PADDING)


def transformer(x, width=64, heads=4):
    batch, tokens, _ = x.shape
    for layer in range(4):
        q, k, v, out, up, down = (
            sample(shape, seed=10 * layer + seed) / 8
            for seed, shape in enumerate([(width, width)] * 4 + [(width, 4 * width), (4 * width, width)])
        )
        h = xrt.layer_norm(x, sample(width), sample(width))
        q, k, v = ((h @ w).reshape(batch, tokens, heads, width // heads).transpose(0, 2, 1, 3) for w in (q, k, v))
        mixed = xrt.softmax(q @ k.mT / 4, -1) @ v
        x = x + mixed.transpose(0, 2, 1, 3).reshape(batch, tokens, width) @ out
        x = x + xrt.gelu(xrt.layer_norm(x, sample(width), sample(width)) @ up + sample(4 * width)) @ down
    return x


def test_a_transformer_copies_nothing_and_its_arena_is_near_its_live_bytes():
    graph = build(transformer, sample((1, 1, 64)))
    with mock.patch.object(_native, "Program", wraps=_native.Program) as link:
        rt = xrt.Runtime(graph)
        rt(sample((1, 1, 64)))
    groups = link.call_args.args[0].band_groups
    for shape in [(1, 1, 64), (1, 9, 64), (8, 33, 64), (2, 500, 64)]:
        x = sample(shape)
        steps = [step.kind for step in rt._plan(x).steps]
        assert steps == ["rows", "matmul", "attention", "matmul", "rows", "matmul", "matmul"] * 4
        total, found = buffers(rt, x, groups=groups)
        alive = [sum(len(place) + PADDING - 64 for life, place in found if step in life) for step in range(len(steps))]
        assert total <= 1.1 * max(alive)
    assert rt._variant_count == 1


@pytest.mark.parametrize("seed", range(30))
def test_buffers_alive_together_never_overlap(seed, fuse):
    formula = Formula(seed)
    rt = xrt.Runtime(formula.subgraph(), fuse=fuse)
    for arrays in filter(formula.expected, itertools.islice(formula.stream(2000), 8)):
        total, found = buffers(rt, *arrays)
        assert all(place.start % 64 == 0 and 0 <= place.start <= place.stop <= total for _, place in found)
        for first, second in itertools.combinations(found, 2):
            assert not all(
                np.less(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True)
            )
