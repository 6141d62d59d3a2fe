"""Counts the steps and bytes of plans, and checks that each still gives NumPy's answer."""

import numpy as np
import pytest
from programs import plan_of
from random_graphs import NumPy
from support import as_list, whole_numbers

import xruntime as xrt

ROWS, COLS = 10, 64
MATRIX, ROW, COLUMN = 4 * ROWS * COLS, 4 * COLS, 4 * ROWS
W, B = whole_numbers((COLS, COLS), seed=3), whole_numbers(COLS, seed=4)


def plan(source, fuse=True):
    """The kinds of the steps, and the sizes of the arena's buffers."""
    arrays = [whole_numbers(shape, seed=seed) for seed, shape in enumerate([(ROWS, COLS), (ROWS, COLS), COLS])]
    function = eval(f"lambda xp, x, y, z: ({source})", {"np": np, "W": W, "B": B})
    g = xrt.Subgraph()
    for result in as_list(function(xrt, g.input("x", ["n", COLS]), g.input("y", ["n", COLS]), g.input("z", [COLS]))):
        g.mark_output(result)
    rt = xrt.Runtime(g, fuse=fuse)
    for result, expected in zip(as_list(rt(*arrays)), as_list(function(NumPy(), *arrays)), strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-5, strict=True)
    kinds, buffers, _ = plan_of(rt, *arrays)
    return " ".join(kinds), buffers


@pytest.mark.parametrize(
    "source",
    [
        "(x + y) * (x - y) + z",
        "(s := x + y) * s, s - x, s",
        "xp.where(x > 0, x, y).astype(np.float64) + (y.astype(np.int8) >> 1)",
        "(x + y).T * 2",
        "(x + y)[::-2, 1:] * 2",
        "x[1:] - x[:-1]",
        "(x + y).reshape(-1) * 2",
        "(x + y).reshape(-1, 4, 16).transpose(1, 0, 2)",
        "x * xp.exp(x * 0 + 1) * B",
        "x.reshape(-1) * xp.arange(x.size)",
        "x / x.shape[0], x.astype(np.float64) * -x.size",
        "xp.take(x, [3, 1], axis=0) * z",
        "[xp.exp(x).sum(), x + y][1]",
    ],
)
def test_an_elementwise_region_and_its_views_are_one_step(source):
    assert plan(source) == ("elementwise", [])


def test_the_indices_of_rows_and_columns_are_counted_once():
    assert plan("xp.tril(x)") == ("elementwise elementwise elementwise", [8 * ROWS, 8 * COLS])


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ("x.T[::2, None]", "copy"),
        ("(x * y).sum(-1)", "reduction"),
        ("(x * y).sum(0), x.max(0)", "reduction"),
        ("((x[:, None] - y[None]) ** 2).sum(-1)", "reduction"),
        ("(x + y).reshape(-1, 4, 16).max(-1)", "reduction"),
        ("xp.sqrt((x * x).sum(-1)) + 1", "rows"),
        ("(d := x - x.mean(-1, keepdims=True)) / xp.sqrt((d * d).mean(-1, keepdims=True) + 1e-5) * z + z", "rows"),
        ("(s := x + y), s / xp.linalg.norm(s, axis=1, keepdims=True)", "rows"),
        ("xp.softmax(x * 2, -1) * y", "rows"),
        ("xp.maximum(x @ W + B, 0) + y", "matmul"),
        ("(x @ y.T > 0).astype(np.int8)", "matmul"),
        ("x.reshape(-1, 2, 32)[:, 0] @ W[:32]", "matmul"),
        ("xp.softmax(x @ y.T * 0.125, -1) @ y", "attention"),
    ],
)
def test_what_surrounds_a_heavier_op_joins_its_step(source, kind):
    assert plan(source) == (kind, [])


@pytest.mark.parametrize(
    ("source", "kinds"),
    [
        ("xp.concatenate([x + 1, y * 2], 1)", "elementwise elementwise"),
        ("xp.concatenate([xp.concatenate([x @ W, y], 1), x], 1)", "matmul copy copy"),
        ("x.cumsum(1).T", "cumsum"),
    ],
)
def test_pieces_are_written_where_they_belong(source, kinds):
    assert plan(source) == (kinds, [])


def test_an_op_on_a_smaller_operand_runs_at_its_own_extent():
    assert plan("xp.exp(x[:, :1]) * y") == ("elementwise elementwise", [COLUMN])
    assert plan("x * xp.exp(z)") == ("elementwise elementwise", [ROW])


@pytest.mark.parametrize(
    ("source", "kinds", "buffers"),
    [
        ("x - x.sum(0)", "reduction elementwise", [ROW]),
        ("x - x.sum(1)[::-1, None]", "reduction elementwise", [COLUMN]),
        ("x.sum(0), x.sum(1)", "reduction reduction", []),
        ("(e := xp.exp(x))[1:] - e[:-1]", "elementwise elementwise", [MATRIX]),
        ("(p := x @ W) - p[::-1]", "matmul elementwise", [MATRIX]),
        ("(p := x @ W), p + 1", "matmul elementwise", []),
        ("(x + y) @ W", "elementwise matmul", [MATRIX]),
        ("x.T.reshape(-1) + 1", "copy elementwise", [MATRIX]),
    ],
)
def test_where_fusing_would_be_wrong_or_would_repeat_work(source, kinds, buffers):
    assert plan(source) == (kinds, buffers)


def test_unfused_each_op_is_a_step_but_no_view_is():
    assert plan("((x + y).T[::2] * 2 - 1).T + 3", fuse=False)[0] == " ".join(["elementwise"] * 4)


def test_equal_work_is_done_once():
    assert plan("(x @ y.T) * (x @ y.T)")[0] == "matmul"
    assert plan("xp.exp(x).sum(0) + xp.exp(x).sum(0)") == ("reduction elementwise", [ROW])


def test_a_size_too_large_for_a_float_is_rounded_as_numpy_does(backend):
    g = xrt.Subgraph()
    g.mark_output(g.constant(np.float32(1)) * g.input("x", ["n"], bool).size)
    rt = xrt.Runtime(g, backend=backend)
    for size in (3, 2**24, 2**24 + 3, 2**40 + 2**16 + 1, 0):
        assert rt(np.broadcast_to(True, size)) == np.float32(size)


def test_no_algebra_is_folded():
    g = xrt.Subgraph()
    x = g.input("x", [2])
    for result in (x * 0, x - x, x / x):
        g.mark_output(result)
    assert np.isnan(xrt.Runtime(g)([np.inf, np.nan])).all()


def test_a_stream_of_new_shapes_makes_few_variants(rng):
    g = xrt.Subgraph()
    x, mask = g.input("x", [None] * 3), g.input("mask", [None] * 3)
    hidden = xrt.layer_norm((x @ W)[:, 1:], B, B) * mask[:, 1:]
    g.mark_output(xrt.concatenate([hidden.mean(1), x[:, 0]], -1).reshape(-1, 4))
    rt = xrt.Runtime(g)
    for batch, tokens in rng.integers(1, 40, (300, 2)):
        result = rt(whole_numbers((batch, tokens, COLS)), whole_numbers((batch, tokens, 1)))
        assert result.shape == (32 * batch, 4)
    assert rt._variant_count <= 3


@pytest.mark.parametrize(
    ("source", "kinds", "buffers"),
    [
        ("x @ z", "reduction", []),
        ("(x > 0).any(1)", "rows", []),
        ("x.T.prod(0)", "prod", []),
        ("x[::2].reshape(-1, 4, 16).transpose(1, 0, 2).reshape(4, -1, 2, 8) + 1", "elementwise", []),
        ("x[:, :32].reshape(-1, 2, 16).reshape(-1, 32) + 1", "elementwise", []),
        ("x.reshape(-1, 4, 16).transpose(1, 0, 2)[:, :, None].reshape(2, 2, -1, 16) + 1", "elementwise", []),
        ("(d := x * 2 + 1)[1:] - d[:-1]", "elementwise", []),
        ("(d := x * z + z)[1:] - d[:-1]", "elementwise", []),
        ("(d := x * y)[1:] - d[:-1]", "elementwise elementwise", [MATRIX]),
        ("(d := x * 2 * 3 * 4)[1:] - d[:-1]", "elementwise elementwise", [MATRIX]),
        ("xp.concatenate([e := xp.exp(x), e])", "elementwise copy copy", [MATRIX]),
        ("(x @ W)[:3] + 1", "matmul", []),
        ("(x @ W)[:, :3] + 1", "matmul elementwise", [MATRIX]),
        ("(x @ W).T + 1", "matmul", []),
        ("(x.reshape(2, -1, 64) @ xp.stack([W, W.T])).reshape(-1, 64) + y", "matmul elementwise", [MATRIX]),
        ("(x.reshape(-1, 2, 32).transpose(1, 0, 2) @ W[:32]).reshape(-1, 64) * 2", "matmul elementwise", [2 * MATRIX]),
        ("xp.concatenate([x - x.max(1, keepdims=True), y])", "reduction elementwise copy", [COLUMN]),
        ("x.sum(1) + xp.arange(x.shape[0])", "reduction elementwise", [COLUMN]),
    ],
)
def test_each_special_path_is_taken_where_it_should_be(source, kinds, buffers):
    assert plan(source) == (kinds, buffers)


def test_unfused_a_matmul_takes_no_epilogue():
    assert plan("x @ W + B", fuse=False)[0] == "matmul elementwise"


@pytest.mark.parametrize(("length", "kinds"), [(1 << 16, ["rows"]), ((1 << 16) + 1, ["reduction", "elementwise"])])
def test_a_row_that_would_leave_the_cache_is_not_fused(length, kinds):
    assert (
        plan_of(xrt.compile(lambda x: x - x.max(1, keepdims=True), strict=True), whole_numbers((2, length))).kinds
        == kinds
    )


def test_writes_to_an_intermediate_that_nothing_else_reads_go_to_one_buffer():
    def function(x):
        y = x * 2
        for row in range(20):
            y[row] = row
        y[[1, 2]] = 5
        return y

    counts = plan_of(xrt.compile(function, strict=True), whole_numbers((30, COLS)))
    assert counts.buffers == []
    assert counts.elements < 2 * 30 * COLS
