"""The kernels for softmax, layer norm and RMS norm, with the neighbouring ops that they take in."""

import itertools

import numpy as np
import pytest
from support import as_list, assert_close, assert_equal, assert_same, before_guard_page, build, outcome, sample

import xruntime as xrt
from xruntime.compiler.match import match
from xruntime.compiler.simplify import merge_equal
from xruntime.graph.definition import Replay
from xruntime.graph.value import in_order
from xruntime.primitives.reductions import Normalize

NATIVE = [backend for backend in xrt.backends() if backend != "reference"]
DTYPES = [np.float32, np.float64]
LENGTHS = [16, 17, 31, 32, 33, 48, 63, 64, 65, 129, 511, 512, 513, 1025, 4099]


def mean(x, axis=-1):
    return x.mean(axis, keepdims=True)


def rms_norm(x, eps=1e-5, axis=-1):
    return x / np.sqrt(mean(x * x, axis) + eps)


def layer_norm(x, eps=1e-5, axis=-1):
    return rms_norm(x - mean(x, axis), eps, axis)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


KERNELS = [layer_norm, rms_norm, softmax]


def norms_in(function, x):
    definition = build(function, x).freeze()
    replay = Replay(definition, [x.shape])
    replay.run()
    values = in_order(match(merge_equal([replay.bind(slot) for slot in definition.outputs.values()])))
    return [value for value in values if isinstance(value, Normalize)]


def native(function, *examples, **options):
    graph = build(function, *examples)
    return [xrt.Runtime(graph, backend=backend, **options) for backend in NATIVE]


@pytest.mark.parametrize(
    ("function", "centred"),
    [
        (layer_norm, True),
        (xrt.layer_norm, True),
        (lambda x: xrt.layer_norm(x, axis=(1, 2)), True),
        (lambda x: (x - mean(x)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5), True),
        (lambda x: (x - mean(x)) / np.sqrt(1e-5 + mean((x - mean(x)) ** 2)), True),
        (lambda x: (x - mean(x)) * (1 / np.sqrt(x.var(-1, keepdims=True) + 1e-5)), True),
        (rms_norm, False),
        (xrt.rms_norm, False),
        (lambda x: x / np.sqrt(mean(np.square(x)) + 1e-6), False),
        (lambda x: 1 / np.sqrt(mean(x**2) + 1e-6) * x, False),
    ],
)
def test_usual_spellings_are_matched(function, centred):
    x = sample((2, 3, 40))
    assert [norm.centred for norm in norms_in(function, x)] == [centred]
    expected = xrt.Runtime(build(function, x), backend="reference", fuse=False)(x)
    for runtime in native(function, x):
        assert_close(runtime(x), expected)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x / np.sqrt((x * x).mean(-1) + 1e-5),  # broadcasts along the other axis
        lambda x: x / np.sqrt(mean(x * x).T + 1e-5),
        lambda x: x / np.sqrt((x * x).sum(-1, keepdims=True) / 19 + 1e-5),
        lambda x: x / np.sqrt(x.var(-1, keepdims=True) + 1e-5),
        lambda x: x / (np.sqrt(mean(x * x)) + 1e-2),
        lambda x: 2 / np.sqrt(mean(x * x) + 1e-5) * x,
        lambda x: rms_norm(x, axis=0),
        lambda x: rms_norm(x, np.linspace(1, 2, 20, dtype=np.float32)[:, None]),
        lambda x: rms_norm(x - mean(x, 0)),
        lambda x: rms_norm(x - x.mean(-1)),
        lambda x: rms_norm(mean(x) - x),
        lambda x: [layer_norm(x), mean(x), x - mean(x)],
    ],
)
def test_lookalikes_keep_their_meaning(function):
    x = sample((20, 20))
    for runtime in native(function, x):
        for actual, expected in zip(as_list(runtime(x)), as_list(function(x)), strict=True):
            assert_close(actual, expected)


def squared_errors(function, x, expected, **options):
    return np.array([np.square(runtime(x) - expected).sum() for runtime in native(function, x, **options)])


@pytest.mark.parametrize(("op", "quotient"), [(xrt.layer_norm, layer_norm), (xrt.rms_norm, rms_norm)])
@pytest.mark.parametrize("length", [16, 100, 768, 5000])
def test_norms_are_as_accurate_as_their_spelled_out_form(op, quotient, length):
    x = sample((max(200, 100_000 // length), length))
    expected = quotient(x.astype(np.float64))
    assert norms_in(op, x)
    errors = [squared_errors(lambda x: op(x, eps=1e-5), x, expected, fuse=fuse) for fuse in (True, False)]
    np.testing.assert_array_less(*errors)


@pytest.mark.parametrize("function", [layer_norm, rms_norm])
@pytest.mark.parametrize("length", [16, 100, 768, 5000])
def test_norms_are_as_accurate_as_a_division_by_the_root(function, length):
    """Without fused multiply-adds the kernel has the same roundings in another order; with them it has fewer."""
    x = sample((max(200, 100_000 // length), length))
    expected = function(x.astype(np.float64))
    rounding = np.square(expected.astype(np.float32) - expected).sum()
    kernel, spelled = (squared_errors(function, x, expected, fuse=fuse) for fuse in (True, False))
    np.testing.assert_array_less(kernel, spelled + rounding * (np.array(NATIVE) == "baseline"))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("function", [*KERNELS, lambda x: layer_norm(x, 0.0), lambda x: rms_norm(x, 0.0)])
def test_special_values_stay_in_their_rows(function, dtype):
    info = np.finfo(dtype)
    runtimes = native(function, sample((1, 16), dtype))
    for length in (16, 19, 70, 1100):
        x = sample((24, length), dtype)
        for row, value in enumerate([np.nan, np.inf, -np.inf, info.max / 2]):
            x[3 * row, 0] = x[3 * row + 1, -1] = value
        x[13], x[15], x[17], x[19] = 0, 2, -np.inf, x[19] * info.tiny
        (expected,) = outcome(function, x)
        for runtime in runtimes:
            assert_close(runtime(x), expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("function", KERNELS)
def test_bits_depend_on_the_row_alone(function, dtype):
    example = sample((1, 16), dtype)
    pairs = list(zip(native(function, example, threads=1), native(function, example, threads=2), strict=True))
    for length, (alone, shared) in itertools.product([1, 9, 15, *LENGTHS], pairs):
        x = sample((37 + 30_000 // length, length), dtype)
        whole = alone(x)
        assert_close(whole, function(x.astype(np.float64)).astype(dtype))
        assert_same(shared(x), whole)
        assert_same(shared(np.asfortranarray(x)), whole)
        for rows in (slice(5, 6), slice(1, 3), slice(2, 19), slice(None, None, -2)):
            assert_same(alone(x[rows]), whole[rows])


NEIGHBOURS = [
    (lambda x, y, z: x * 0.3 + y, lambda unit, x, y, z: unit),
    (lambda x, y, z: y + x, lambda unit, x, y, z: z + y * unit),
    (lambda x, y, z: x * -2 + x, lambda unit, x, y, z: unit * y + y),
    (lambda x, y, z: x * 2 + y * 3, lambda unit, x, y, z: unit * x + z),
    (lambda x, y, z: x + x, lambda unit, x, y, z: (unit + z) * y),
    (lambda x, y, z: x, lambda unit, x, y, z: unit * y * z + x + y),
    (lambda x, y, z: x + y, lambda unit, x, y, z: [unit * z, unit, x + y]),
]


@pytest.mark.parametrize("kernel", [xrt.layer_norm, xrt.rms_norm, xrt.softmax])
@pytest.mark.parametrize(("before", "after"), NEIGHBOURS)
def test_neighbours_keep_their_bits(kernel, before, after):
    x, y, z = (sample((19, 37), seed=seed) for seed in range(3))
    calls = [
        (x, y[0], z[0]),
        (x, y, z),
        (x, y[:, :1], z[0, 0, ...]),
        (x[::-1, ::-1], np.asfortranarray(y), sample(74)[::2]),
        (x, np.broadcast_to(y[:, :1], x.shape), np.broadcast_to(z[0], x.shape)),
    ]
    fused = native(lambda *inputs: after(kernel(before(*inputs)), *inputs), *calls[0])
    for (runtime, bare), call in itertools.product(zip(fused, native(kernel, x), strict=True), calls):
        expected = as_list(after(bare(before(*call)), *call))
        for actual, result in zip(as_list(runtime(*call)), expected, strict=True):
            assert_same(actual, result)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kernel", KERNELS)
def test_rows_stay_inside_their_arrays(kernel, dtype):
    def operands(length):
        return [sample(shape, dtype, seed) for seed, shape in enumerate([(3, length)] * 2 + [length] * 2)]

    runtimes = native(lambda x, y, z, w: kernel(x + y) * z + w, *operands(16))
    for length, runtime in itertools.product(LENGTHS, runtimes):
        arrays = operands(length)
        expected = runtime(*arrays)
        guarded, out = list(map(before_guard_page, arrays)), before_guard_page(arrays[0])
        for target in (out, guarded[0]):
            runtime(*guarded, out=target)
            assert_equal(target, expected)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("length", [48, 1001])
def test_rows_that_bypass_the_caches(kernel, length):
    rows = sample((7, length))
    copies = 4_300_000 // rows.size
    x = np.tile(rows, (copies, 1))
    for runtime in native(kernel, x, threads=2):
        assert_same(runtime(x), np.tile(runtime(rows), (copies, 1)))
