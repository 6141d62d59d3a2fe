"""Layers that run band by band give the bits of layers that run whole."""

import numpy as np
import pytest
from programs import records_of
from support import assert_same, before_guard_page, build, sample

import xruntime as xrt
from xruntime import _native


def layer(x, outputs, kernel=1, *, groups=1, **options):
    spatial = (kernel,) * (x.ndim - 2)
    weight, bias = sample((outputs, int(x.shape[-1]) // groups, *spatial), seed=outputs), sample(outputs)
    return xrt.conv(x, weight, bias, groups=groups, channels_last=True, **options)


def bottleneck(x, kernel=3, activation=lambda x: np.clip(x, 0, 6), **options):
    return layer(activation(layer(activation(layer(x, 48)), 48, kernel, groups=48, **options)), 8)


def perceptron(x):
    return xrt.gelu(x @ sample((8, 100))) @ sample((100, 8))


def pool(x, kernel, **options):
    return xrt.max_pool(x, kernel, channels_last=True, **options)


IMAGE = (41, 29, 8)
# The network, an image's shape, and the steps of each group.
NETWORKS = {
    "residual": (lambda x: x + bottleneck(x, padding=1), IMAGE, [3]),
    "strided": (lambda x: bottleneck(x, 5, xrt.silu, stride=2, padding=2), IMAGE, [3]),
    "dilated": (lambda x: bottleneck(x, dilation=2, padding=[(5, 0), (0, 1)]), (90, 15, 8), [3]),
    "skipping rows": (lambda x: bottleneck(x, 2, stride=3), (90, 40, 8), [3]),
    "pointwise with padding": (lambda x: layer(layer(x, 40), 8, stride=2, padding=3), IMAGE, [2]),
    "two in a row": (lambda x: bottleneck(bottleneck(x, padding=1), padding=1), IMAGE, [3, 3]),
    "windows on windows": (lambda x: layer(pool(layer(x, 24, 3, padding=1), 3, stride=1), 9, 2), (90, 25, 3), [3]),
    "longer than a group": (lambda x: layer(layer(layer(layer(layer(x, 16), 17), 18), 19), 8), IMAGE, [4]),
    "volumes": (lambda x: bottleneck(x, padding=1), (40, 6, 5, 8), [3]),
    "sound": (lambda x: layer(layer(x, 48, 5, padding=2, stride=2), 8), (3000, 8), [2]),
    "tokens": (perceptron, (700, 8), [2]),
    "rows": (lambda x: perceptron(x[0]), (700, 8), [2]),
    "another reader": (lambda x: layer(wide := layer(x, 48), 8) + wide[..., :8], IMAGE, []),
    "a transposed reader": (lambda x: layer(layer(x, 48).swapaxes(1, 2), 8), IMAGE, []),
    "large weights": (lambda x: x @ sample((8, 20_000)) @ sample((20_000, 8)), (3, 8), []),
    "narrow in the middle": (lambda x: layer(layer(x, 8), 48), (41, 29, 48), []),
}


@pytest.fixture
def small_caches(use_cpu):
    use_cpu(_native.CpuInfo(l2_bytes=64 << 10))


def groups_of(rt, x, threads=1, cpu=None):
    plan, registers, _ = rt._inspect((x,), {}, False)
    return _native.plan_bands(plan.program, registers, threads, cpu)


def graph_of(network, shape):
    g = xrt.Subgraph()
    g.mark_output(network(g.input("x", [*[None] * len(shape), shape[-1]])))
    return g


@pytest.mark.usefixtures("small_caches")
@pytest.mark.parametrize("name", NETWORKS)
def test_bands_change_no_bits(name, native_backend):
    network, shape, sizes = NETWORKS[name]
    graph = graph_of(network, shape)
    whole = xrt.Runtime(graph, backend=native_backend, fuse=False)
    for threads, images in [(1, 2), (2, 1), (3, 5), (16, 7)]:
        rt, x = xrt.Runtime(graph, backend=native_backend, threads=threads), sample((images, *shape))
        assert_same(rt(before_guard_page(x)), whole(x))
    assert [steps for _, steps, _ in groups_of(rt, x)] == sizes
    assert len(records_of(xrt.Runtime(graph), x)[-1].band_groups) == len(sizes)


@pytest.mark.usefixtures("small_caches")
def test_a_write_in_place_waits_for_all_bands():
    weights = xrt.constant(sample((48, 8, 3, 3))), xrt.constant(sample((8, 48, 1, 1)))

    def network(x):
        return xrt.conv(xrt.conv(x, weights[0], padding=1, channels_last=True), weights[1], channels_last=True)

    def update(x):
        x[...] = network(x)

    x = sample((1, *IMAGE))
    expected = xrt.Runtime(graph_of(network, IMAGE), fuse=False)(x)
    xrt.compile(update, strict=True, threads=1)(x)
    assert_same(x, expected)


@pytest.mark.usefixtures("small_caches")
def test_a_fault_in_a_band_leaves_the_runtime_usable():
    table = sample((50, 8))

    def network(x, rows):
        return perceptron(x) + xrt.take(table, rows, 0)

    x, rows = sample((3000, 8)), np.arange(3000) % 50
    rt = xrt.Runtime(build(network, x, rows))
    expected = rt(x, rows)
    with pytest.raises(IndexError, match="index 50"):
        rt(x, np.where(np.arange(3000) == 2900, 50, rows))
    assert_same(rt(x, rows), expected)
    assert all(seconds > 0 for seconds in rt._inspect((x, rows), {}, True)[2])


def test_each_call_decides_from_its_sizes_and_its_cores():
    network, shape, _ = NETWORKS["residual"]
    rt, cpu = xrt.Runtime(graph_of(network, shape)), _native.CpuInfo(l2_bytes=1 << 20)
    small, large, many = (np.zeros((*sizes, 8), np.float32) for sizes in [(1, 14, 14), (1, 300, 200), (128, 56, 56)])
    assert groups_of(rt, small, 1, cpu) == []
    assert groups_of(rt, np.zeros((2, 28, 28, 8), np.float32), 2, cpu) == []
    assert groups_of(rt, np.zeros((1, 28, 28, 8), np.float32), 2, cpu) == [(0, 3, 2)]  # or cores would pass rows
    ((_, _, bands),) = groups_of(rt, large, 2, cpu)
    assert "bands   steps 1 to 3 run together, in" in rt.explain(np.zeros((1, 3000, 200, 8), np.float32))
    assert "bands" not in rt.explain(small[:, :4, :4]).replace(__file__, "")
    assert bands % 2 == 0 or bands > 32
    assert 300 / bands * 200 * 48 * 4 * 2 < 1 << 20
    assert groups_of(rt, large, 128, cpu) == []  # three rows a thread would repeat too many
    assert groups_of(rt, many, 64, cpu) != []
