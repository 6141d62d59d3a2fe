"""`precision=`, and weights that are held in 16 bits without it."""

import os
import pickle

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_features__
from support import assert_same, before_guard_page, build, sample

import xruntime as xrt

ERRORS = {"bfloat16": (5e-4, 3e-3), "int8": (2e-3, 1.5e-2), "int4": (3e-2, 0.1)}  # of a product of normal values

IS_EMULATED = "XRT_EMULATE" in os.environ  # tools/emulate hides BF16 from us, but not from NumPy


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def weight_bytes(rt, *arrays):
    return sum(array.nbytes for array in rt._plan(*arrays).kept[0])


def in_bfloat16(x):
    return (x.view(np.uint32) & 0xFFFF0000).view(np.float32)


@pytest.mark.parametrize("precision", ERRORS)
@pytest.mark.parametrize(("k", "n"), [(70, 90), (800, 129), (384, 13)])
def test_a_product_is_as_close_as_its_bits_allow_and_ignores_its_batch(backend, precision, k, n):
    w, bias = sample((k, n), seed=1), sample(n, seed=2)
    x = sample((2, 23, k)) * np.float32(10.0 ** np.linspace(-35, 30, 23))[:, None]
    rt = xrt.Runtime(build(lambda x: x @ w, x), backend=backend, precision=precision)
    y, exact = rt(before_guard_page(x)), x.astype(float) @ w
    size = np.linalg.norm(exact, axis=(0, 2), keepdims=True)
    low, high = ERRORS[precision]
    assert y.dtype == np.float32 and low < relative_error(y / size, exact / size) < high
    for rows in (1, 2, 3, 5, 6, 7, 0) if backend != "reference" else (0,):
        assert_same(rt(x[:1, :rows]), y[:1, :rows])
    with_bias = xrt.Runtime(build(lambda x: np.maximum(x @ w + bias, 0), x), backend=backend, precision=precision)
    assert_same(with_bias(np.asfortranarray(x)), np.maximum(y + bias, 0))


@pytest.mark.parametrize("channels", [9, 16, 45])
def test_bfloat16_rounds_both_operands_where_the_cpu_has_such_products(native_backend, channels):
    w, x = in_bfloat16(sample((83, channels, 3, 3), seed=1)), sample((2, channels, 9, 14))
    has_products = native_backend == "avx512" and __cpu_features__.get("AVX512BF16") and not IS_EMULATED
    rounded = in_bfloat16((x.view(np.uint32) + 0x7FFF + (x.view(np.uint32) >> 16 & 1)).view(np.float32))
    expected = xrt.conv((rounded if has_products else x).astype(float), w, stride=2, padding=1)
    graph = build(lambda x: xrt.conv(x, w, stride=2, padding=1), x)
    rt = xrt.Runtime(graph, backend=native_backend, precision="bfloat16")
    assert relative_error(rt(x), expected) < 1e-6
    assert_same(pickle.loads(pickle.dumps(rt))(x), rt(x))


def test_int8_gives_the_same_bits_on_every_backend(native_backend):
    w, filters = sample((40, 33), seed=1), sample((40, 12, 3, 3), seed=2)
    x = sample((3, 12, 9, 8))
    graph = build(lambda x: np.moveaxis(xrt.conv(x, filters, padding=1), 1, -1) @ w, x)
    expected = xrt.Runtime(graph, backend="reference", precision="int8")(x)
    assert_same(xrt.Runtime(graph, backend=native_backend, precision="int8")(x), expected)


@pytest.mark.parametrize("k", [1, 15, 64, 403])
def test_int8_rounds_rows_alike_on_every_backend(native_backend, k):
    w, x = sample((k, 20), seed=1), sample((3, 50, 2 * k))
    x[0, 0], x[0, 1], x[0, 2], x[0, 3], x[0, 4] = 0, abs(x[0, 1]), -abs(x[0, 2]), x[0, 3] * 1e-40, -0.0
    x[1, :4, 0] = np.nan, -np.nan, np.inf, -np.inf
    graph = build(lambda x: x @ w, x[..., :k])
    rt, reference = (xrt.Runtime(graph, backend=name, precision="int8") for name in (native_backend, "reference"))
    for rows in x[..., :k], x[::-1, 1:8, ::2], before_guard_page(x[..., :k]), x[:, :0, :k], x[1, 0, :k]:
        assert_same(rt(rows), reference(rows))


@pytest.mark.parametrize("precision", ERRORS)
def test_zeros_stay_zeros_and_nan_stays_in_its_row(backend, precision):
    w, x = sample((64, 70), seed=1), sample((6, 64))
    w[:, 3], x[0], x[1, 5], x[2, 63], x[3, 0], x[4] = 0, 0, np.nan, np.inf, -np.inf, x[4] * 1e37
    y = xrt.Runtime(build(lambda x: x @ (w / 100), x), backend=backend, precision=precision)(x)
    assert not y[0].any() and not y[4:, 3].any()
    assert not np.isfinite(y[1:4]).any() and np.isfinite(y[4:]).all()


@pytest.mark.parametrize("precision", ERRORS)
def test_weights_that_are_not_finite_are_left_alone(backend, precision):
    w, x = sample((64, 70), seed=1), sample((3, 64))
    w[4, 4] = np.inf
    graph = build(lambda x: x @ w, x)
    assert_same(xrt.Runtime(graph, backend=backend, precision=precision)(x), xrt.Runtime(graph, backend=backend)(x))


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_each_image_of_a_convolution_has_its_own_range(backend, precision):
    w = sample((70, 10, 3, 3), seed=1)
    x = (sample((3, 10, 8, 11)) + np.float32([0, 3, -3])[:, None, None, None]) * np.float32([1e-3, 1, 1e4])[
        :, None, None, None
    ]
    rt = xrt.Runtime(build(lambda x: xrt.conv(x, w, padding=1), x), backend=backend, precision=precision)
    y, exact = rt(x), xrt.conv(x.astype(float), w, padding=1)
    for image in range(3):
        assert ERRORS[precision][0] < relative_error(y[image], exact[image]) < ERRORS[precision][1]
        assert_same(rt(x[image : image + 1]), y[image : image + 1])


def test_small_groups_stay_in_float32():
    w, x = sample((24, 8, 3, 3), seed=1), sample((1, 24, 8, 11))
    graph = build(lambda x: xrt.conv(x, w, groups=3), x)
    assert_same(xrt.Runtime(graph, precision="int8")(x), xrt.Runtime(graph)(x))


@pytest.mark.parametrize(("precision", "share"), [(None, 1), ("bfloat16", 0.5), ("int8", 0.28), ("int4", 0.16)])
def test_variants_share_the_narrow_weights(native_backend, precision, share):
    w, x = sample((768, 128), seed=1), sample((4, 768))
    rt = xrt.Runtime(build(lambda x: x @ w, x), backend=native_backend, precision=precision)
    assert share * 0.9 < weight_bytes(rt, x) / w.nbytes <= share
    largest = [max(rt._plan(array).kept[0], key=np.size) for array in (x, x[None])]
    assert largest[0] is largest[1]


def test_a_compiled_function_narrows_only_its_constants_and_pickles_the_option():
    w, x = sample((64, 64), seed=1), sample((5, 64))
    frozen = xrt.constant(w)
    assert ERRORS["int8"][0] < relative_error(xrt.compile(lambda x: x @ frozen, precision="int8")(x), x @ w) < 0.02
    assert relative_error(xrt.compile(lambda x: x @ w, precision="int8")(x), x @ w) < 1e-6
    rt = xrt.Runtime(build(lambda x: x @ w, x), precision="int4")
    assert_same(pickle.loads(pickle.dumps(rt))(x), rt(x))
    with pytest.raises(ValueError, match=r"one of .* not 'int3'"):
        xrt.compile(lambda x: x, precision="int3")


@pytest.mark.parametrize("narrow", [in_bfloat16, lambda w: np.float32(np.float16(w)), np.float16])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_weight_with_16_bits_takes_half_the_memory_for_the_same_result(native_backend, narrow, is_transposed):
    w, bias = narrow(sample((128 + 21, 450) if is_transposed else (450, 128 + 21), seed=1)), sample(128 + 21)
    w.flat[:4] = narrow(np.float32([np.inf, -0.0, 1e-7, np.nan]))

    def layer(x, w):
        return x @ (w.T if is_transposed else w) + bias

    x = sample((40, 450))
    graph = build(lambda x: layer(x, x.graph.constant(w)), x)
    rt, given = xrt.Runtime(graph, backend=native_backend), xrt.Runtime(build(layer, x, w), backend=native_backend)
    for rows in (1, 2, 3, 7, 40):
        assert_same(rt(x[:rows]), given(x[:rows], w))
    assert weight_bytes(rt, x) < 0.7 * 4 * w.size
    assert_same(pickle.loads(pickle.dumps(rt))(x), given(x, w))


@pytest.mark.parametrize("precision", ERRORS)
def test_weights_on_the_left_are_narrowed_too(native_backend, precision):
    w, x = sample((70, 96), seed=1), sample((2, 9, 96))
    left, right = (build(f, x) for f in (lambda x: (w @ x.mT).mT, lambda x: x @ w.T))
    assert_same(*[xrt.Runtime(graph, backend=native_backend, precision=precision)(x) for graph in (left, right)])


def test_a_split_function_is_narrowed_from_its_second_call_whatever_the_size():
    w, x, calls = xrt.constant(sample((64, 64), seed=1)), sample((2, 64)), []

    @xrt.compile(precision="int8")
    def layer(x):
        calls.append(None)
        return np.maximum(x @ w, 0) * 2 + 1

    whole = xrt.compile(lambda x: np.maximum(x @ w, 0) * 2 + 1, precision="int8", strict=True)
    assert not np.array_equal(layer(x), whole(x))
    assert_same(layer(x), whole(x))
