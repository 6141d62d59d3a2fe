import numpy as np
import pytest
from plain_attention import attention
from support import (
    DTYPES,
    FLOATS,
    assert_close,
    assert_equal,
    assert_same,
    before_guard_page,
    check,
    check_formula,
    sample,
    whole_numbers,
)

import xruntime as xrt

# Rows, inner size and columns. Once only the inner size grows, and once it is 0.
SIZES = [(5, 7, 3), (5, 700, 3), (1, 1, 1), (3, 0, 4), (0, 2, 2), (1, 33, 50), (37, 9, 41), (2, 3, 0)]


def operands(*shapes, dtype=np.float32):
    return [whole_numbers(shape, dtype, seed) for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize(
    "source",
    [
        "x @ y, xp.matmul(x, y, dtype=np.float64), x.dot(y), np.linalg.matmul(x, y), np.dot(x, 2)",
        "(y.T @ x.T).T, x.T.copy().T @ y, x @ y.T.copy().T, x @ x.T, x.T @ x, x[::-1, ::2] @ y[::2]",
        "x @ y.sum(1), x.sum(0) @ y, x.sum(0) @ y.sum(1), np.vdot(x, x), np.dot(x, y.sum(1))",
        "np.stack([x, -x]) @ y, x @ np.stack([y, y * 2]), np.stack([x, -x])[:, None] @ np.stack([y, -y, y])",
        "np.dot(np.stack([x, -x]), np.stack([y, -y, y])), xp.inner(x, y.T), x.sum(0) @ np.stack([y, -y])",
        "xp.tensordot(x, y, 1), np.tensordot(x, x), np.tensordot(y, x, (0, 1)), np.tensordot(x[:2, :3], y[:2, :3], 0)",
        "xp.vecdot(x, x), np.vecdot(y, y, axis=0, keepdims=True), np.matvec(x, y.T), np.vecmat(x, y)",
        "xp.outer(x[:, :1], y[:1]), np.kron(x[:2, :3], y[:3, :2]), np.kron(x[:2, :2].ravel(), y[:2, :2])",
        "x @ y + np.float32([[[1]], [[2]]]), x[:1] @ y + x.sum(1, keepdims=True)",
        "[np.linalg.matrix_power(np.sign(x @ x.T), n) for n in (0, 1, 2, 5)]",
        "(p := x @ y), np.maximum(p + 1, 0), p.T * 2",
    ],
)
def test_against_numpy_as_shapes_change(source):
    check_formula(source, *[operands((m, k), (k, n)) for m, k, n in SIZES], compare=assert_equal)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    make = whole_numbers if dtype.kind == "f" else sample
    source = "x @ y, x @ y[:, 0], x[0] @ y, np.einsum('ij,jk->k', x, y), np.outer(x, y[0])"
    check_formula(source, [make((4, 5), dtype), make((5, 6), dtype, 1)], compare=assert_equal)


def test_sizes_that_do_not_match_raise():
    shapes = [((2, 2, 3), (2, 3, 4)), ((2, 2, 3), (2, 1, 4)), ((2, 2, 3), (3, 3, 4)), ((1, 2, 3), (3, 3, 4))]
    check_formula("x @ y", *[operands(*pair) for pair in shapes], compare=assert_equal)


def test_nan_and_infinity_pass_through_zeros():
    x, y = np.zeros((3, 20), np.float32), np.ones((20, 19), np.float32)
    y[3, 0], y[19, 18] = np.inf, np.nan
    check_formula("x @ y", [x, y], compare=assert_equal)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_fully_connected(dtype):
    weight, bias = operands((21, 13), (21,), dtype=dtype)
    check(
        lambda x: [xrt.fully_connected(x, weight, bias), xrt.fully_connected(x, weight)],
        *operands((3, 13), (1, 13), (0, 13), (2, 50, 13), (13,), (3, 12), dtype=dtype),
        expected=lambda x: [x @ weight.T + bias, x @ weight.T],
        compare=assert_equal,
    )


def test_cross():
    source = "xp.cross(x, y), np.cross(x.T, y, axisa=0, axisc=0), np.linalg.cross(y, x)"
    check_formula(source, *[operands((n, 3), (m, 3)) for n, m in [(4, 4), (1, 5), (0, 1)]], compare=assert_equal)


SUBSCRIPTS = """ij,jk->ik ij,jk ij,kj->ki ji ii ii->i iij->ji ij-> ij,ij->i i,j ij,j i,ij bij,bjk->bik bhid,bhjd->bhij
...ij,...jk ...i,i->... i...j,j...->...i abc,bcd->da ij,jk,kl->il ij,kl,jk->li i,ij,j ,ij ijk,ikj->i aB,Bc"""


@pytest.mark.parametrize("subscripts", SUBSCRIPTS.split())
def test_einsum(subscripts):
    def call(sizes):
        labels = subscripts.split("->")[0].replace("...", "xy").split(",")
        return operands(*[[sizes[ord(label) % len(sizes)] for label in term] for term in labels])

    calls = [call(sizes) for sizes in [(2, 3, 4, 5), (5, 1, 3), (3, 0, 2, 4, 1)]]
    check(lambda *xs: np.einsum(subscripts, *xs), *calls, compare=assert_equal)


def test_einsum_broadcasts_and_takes_lists():
    source = "np.einsum('bij,bjk->bik', x, y, optimize=True), xp.einsum(x, [..., 0, 1], y, [..., 1, 2], [2, ..., 0])"
    shapes = [((2, 3, 4), (2, 4, 5)), ((1, 3, 4), (2, 1, 5)), ((2, 3, 4), (2, 3, 5))]
    check_formula(source, *[operands(*pair) for pair in shapes], compare=assert_equal)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("mask", [None, bool, float])
@pytest.mark.parametrize("options", [{}, {"causal": True, "scale": 0.25}], ids=["plain", "causal"])
def test_attention(options, mask, dtype):
    def call(batch, heads, kv_heads, queries, keys, depth):
        shapes = (batch, heads, queries, depth), (batch, kv_heads, keys, depth), (batch, kv_heads, keys, depth + 3)
        arrays = [sample(shape, dtype, seed) for seed, shape in enumerate(shapes)]
        if mask is bool:
            return [*arrays, sample((batch, 1, 1, keys), bool, 3)]
        return [*arrays, sample((heads, queries, keys), dtype, 3)] if mask else arrays

    sizes = [
        (2, 2, 2, 5, 5, 8),
        (1, 4, 2, 1, 9, 16),
        (2, 3, 1, 40, 150, 5),
        (0, 2, 2, 3, 3, 4),
        (1, 1, 1, 4, 2, 4),
        (1, 2, 2, 3, 0, 4),
        (2, 1, 3, 4, 6, 8),
    ]
    check(
        lambda *xs: xrt.attention(*xs, **options),
        *[call(*six) for six in sizes],
        expected=lambda *xs: attention(*xs, **options),
        compare=assert_close,
    )


def test_one_query_head_broadcasts_in_a_traced_shape():
    @xrt.compile(strict=True)
    def merged(q, k):
        y = xrt.attention(q, k, k)
        return y.reshape(y.shape[0], -1)

    for heads, kv_heads in [(1, 3), (4, 2), (2, 1), (1, 1)]:
        q, k = sample((heads, 3, 4)), sample((kv_heads, 5, 4))
        assert_close(merged(q, k), attention(q, k, k).reshape(max(heads, kv_heads), -1))


def test_attention_without_heads_and_with_shared_keys():
    calls = [[(3, 4), (5, 4), (5, 2)], [(2, 2, 3, 4), (1, 2, 5, 4), (2, 5, 2)]]
    check(xrt.attention, *[list(map(sample, shapes)) for shapes in calls], expected=attention, compare=assert_close)


def test_decoding_with_a_cache_gives_the_last_rows_of_the_whole():
    q, k, v = (sample((2, 9, 8), seed=seed) for seed in range(3))
    whole = attention(q, k, v, causal=True)
    check(
        lambda *xs: xrt.attention(*xs, causal=True),
        *[[q[:, start:stop], k[:, :stop], v[:, :stop]] for start, stop in [(0, 4), (4, 5), (5, 6), (6, 9)]],
        expected=lambda q, k, v: whole[:, k.shape[1] - q.shape[1] : k.shape[1]],
        compare=assert_close,
    )


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_rotary_embedding(dtype, interleaved):
    def places(pairs):
        return (
            (np.s_[..., : 2 * pairs : 2], np.s_[..., 1 : 2 * pairs : 2])
            if interleaved
            else (np.s_[..., :pairs], np.s_[..., pairs : 2 * pairs])
        )

    def rotated(x, cos, sin):
        first, second = places(min(cos.shape[-1], x.shape[-1] // 2))
        turn = cos + 1j * sin.astype(np.float64)
        turned = (x[first] + 1j * x[second].astype(np.float64)) * (
            turn[first] if cos.shape[-1] == x.shape[-1] else turn
        )
        result = x.copy()
        result[first], result[second] = turned.real, turned.imag
        return result

    def call(tokens, depth, pairs, per_feature=False):
        angles = sample((tokens, pairs), dtype, 1)
        if per_feature:
            angles = angles.repeat(2, -1) if interleaved else np.tile(angles, 2)
        return [sample((2, 3, tokens, depth), dtype), np.cos(angles), np.sin(angles)]

    calls = [call(5, 8, 4), call(1, 40, 20), call(0, 8, 4), call(3, 9, 2), call(3, 8, 4, per_feature=True)]
    check(
        lambda *xs: xrt.rotary_embedding(*xs, interleaved=interleaved), *calls, expected=rotated, compare=assert_close
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("m", "k", "n"), [(3, 3, 3), (2, 1, 2), (4, 5, 8), (7, 2, 5)])
def test_a_stack_of_tiny_products_has_the_bits_of_each_alone(native_backend, dtype, m, k, n):
    a, b, c = (sample((3, 41, *shape), dtype, seed) for seed, shape in enumerate([(m, k), (k, n), (m, n)]))
    layer = xrt.compile(lambda a, b, c: np.maximum(a @ b * 2 + c, 0), backend=native_backend, strict=True)
    expected = np.array([[layer(a[i, j], b[i, j], c[i, j]) for j in range(41)] for i in range(3)])
    assert_same(layer(*map(before_guard_page, (a, b, c))), expected)
    for part in (np.s_[:, :30], np.s_[:, ::-2]):
        assert_same(layer(a[part], before_guard_page(b)[part], c[part]), expected[part])
