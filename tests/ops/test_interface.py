"""Names, refusals, and sizes that must stay symbolic."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from support import assert_same, build, formula, sample

import xruntime as xrt
from xruntime.graph import sizes
from xruntime.graph.definition import Replay
from xruntime.graph.op import Op
from xruntime.graph.registry import OPS


def test_only_ops_are_exported():
    assert {"add", "abs", "asin", "concat", "layer_norm", "linalg", "setitem"} <= set(xrt.ops.__all__)
    assert [name for name in xrt.ops.__all__ if getattr(xrt, name) is not OPS.get(name)] == ["linalg"]


def test_ops_survive_pickle():
    ops = [op for op in OPS.values() if isinstance(op, Op)]
    assert pickle.loads(pickle.dumps(ops)) == ops


def test_an_op_on_arrays_computes_at_once():
    x = sample((3, 4))
    assert_same(xrt.concatenate([xrt.sqrt(abs(x)), x], axis=1), np.concatenate([np.sqrt(abs(x)), x], axis=1))


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("np.add(x, 1, where=x > 0)", xrt.UnsupportedError, "np.where"),
        ("np.add(x, 1, out=x.graph.internal(), where=x > 0)", xrt.UnsupportedError, "np.where"),
        ("np.add(x, 1, signature='ff->f')", xrt.UnsupportedError, "signature"),
        ("np.subtract.reduce(x)", xrt.UnsupportedError, "subtract.reduce"),
        ("np.pad(x, 1, 'median')", xrt.UnsupportedError, "median"),
        ("np.pad(x, 1, 'reflect', reflect_type='odd')", xrt.UnsupportedError, "odd"),
        ("np.ravel(x, 'K')", xrt.UnsupportedError, "order"),
        ("np.linalg.norm(x, 2)", xrt.UnsupportedError, "singular values"),
        ("np.nan_to_num(x, copy=False)", xrt.UnsupportedError, "copy"),
        ("x.astype(complex)", xrt.UnsupportedError, "complex128"),
        ("x.view(np.uint8)", xrt.UnsupportedError, "element size"),
        ("x.astype(np.int32, casting='safe')", xrt.DTypeError, "safe"),
        ("np.add(x, x, dtype=np.int32)", xrt.DTypeError, "cast"),
        ("x & x", xrt.DTypeError, "bitwise_and"),
        ("x.sum(where=x)", xrt.DTypeError, "bools"),
        ("xrt.attention(x, x, x, np.ones((3, 3), int))", xrt.DTypeError, "mask"),
        ("x.sum(2)", xrt.ShapeError, "axis 2"),
        ("x.sum((0, -2))", xrt.ShapeError, "repeat"),
        ("x.max(where=x > 0)", xrt.ShapeError, "initial"),
        ("x.reshape(-1, -1)", xrt.ShapeError, "more than one"),
        ("x.transpose(0)", xrt.ShapeError, "rank 2"),
        ("np.concatenate([x, x[0]])", xrt.ShapeError, "differ"),
        ("np.pad(x, -1)", xrt.ShapeError, "negative"),
        ("np.einsum('ij->k', x)", xrt.ShapeError, "'k'"),
        ("np.einsum('ijk', x)", xrt.ShapeError, "rank 2"),
        ("x @ 2", xrt.ShapeError, "scalar"),
        ("x[0, 0, 0]", IndexError, "too many"),
        ("x[..., ...]", IndexError, "only one"),
        ("x[1.0]", IndexError, "integer"),
        ("x[[0, 1], [0, 1, 2]]", IndexError, "broadcast"),
        ("xrt.softmax(x, dim=0)", TypeError, r"'dim'; write softmax\(x, axis=-1\)"),
        ("xrt.exp(x, base=2)", TypeError, "'base'; write exp"),
        ("x * len(x)", xrt.UnsupportedError, r"write x.shape\[0\]"),
        ("xrt.gelu(x, 'fast')", ValueError, "fast"),
    ],
)
def test_refusals(source, error, message):
    with pytest.raises(error, match=message):
        build(formula(source), sample((3, 4)))


@pytest.mark.parametrize(
    "source",
    [
        "x * x.size + x.shape[0], x < x.size, np.clip(x, 0, x.size), x / np.sqrt(x.shape[1])",
        "x.reshape(-1, x.shape[0]), x.T.ravel(), np.tile(x, x.shape), x.repeat(x.shape[0], 1), np.rot90(x)",
        "x[1:-1, ::2], x[::-1, -1], x[: x.shape[1] // 2], x[x.shape[0] - 2], x[[0, 1], [1, 0]], x[1:] - x[:-1]",
        "xrt.setitem(x, np.s_[1:-1], 0), xrt.setitem(x, x > 0, 0), xrt.setitem(x, [0, 1], 0)",
        "np.concatenate([x, x]), np.roll(x, x.shape[1], 0), *np.array_split(x, 3), *np.split(x, [x.shape[1]])",
        "np.pad(x, 2), np.pad(x, 2, 'reflect'), np.pad(x, x.shape[1] * 9, 'wrap')",
        "np.triu(x), x.diagonal(), np.diag(x[0])",
        "x.mean(), x.var(0, ddof=1), x.max(1), x.argmax(), x.cumsum()",
        "np.diff(x), *np.gradient(x), np.maximum.accumulate(x)",
        "xrt.softmax(x), xrt.layer_norm(x, x[0], x[1]), xrt.logsumexp(x), np.linalg.norm(x), np.average(x, 1, x[0])",
        "xrt.arange(x.size), xrt.arange(0, x.size, 0.5)",
        "xrt.linspace(0, 1, x.size), xrt.eye(*x.shape), *np.meshgrid(x, x)",
        "x @ x.T, np.einsum('ij,kj->ik', x, x), np.outer(x, x), xrt.attention(x, x[1:], x[1:], causal=True)",
    ],
)
def test_no_size_is_frozen(source):
    """The guards left by one shape hold for another."""
    replay = Replay(build(formula(source), sample((20, 6))).freeze(), [(20, 6)])
    replay.run()

    def at_other_shape(size, *args):
        return (31, 9)[args[1]] if size.op == "dim" else sizes.evaluate(size, *args)

    assert [sizes.fold(size, {}, at_other_shape) for size, _ in replay.table.guards] == [
        expected for _, expected in replay.table.guards
    ]


def test_the_manual_names_every_op():
    named = set(re.findall(r"`(\w+)", (Path(__file__).parents[2] / "docs" / "ops.md").read_text()))
    assert set(xrt.ops.__all__) - named == set()


def test_cov_refuses_a_second_tensor_that_numpy_would_ignore():
    with pytest.raises(xrt.UnsupportedError, match="no variables"):
        xrt.cov(np.ones((0, 3)), np.ones(3))
