import numpy as np
import pytest
from support import assert_equal, assert_same, sample

import xruntime as xrt


@pytest.fixture
def rt(backend, fuse):
    g = xrt.Subgraph()
    a, b = g.input("a", [3]), g.input("b", [3])
    g.mark_output((a + b) * a, "y")
    return xrt.Runtime(g, backend=backend, fuse=fuse)


def bindings(a=3, b=3):
    return {"a": sample(a), "b": sample(b, seed=1), "y": np.zeros(np.broadcast_shapes(a, b), np.float32)}


def assert_invokes(rt, bound):
    rt.invoke()
    assert_same(bound["y"], (bound["a"] + bound["b"]) * bound["a"])


def plan(rt, **shapes):
    for name, shape in shapes.items():
        rt.reshape_input(name, shape)
    rt.reshape_runtime()


def test_invoke_reads_what_the_arrays_hold_now_and_rebinding_needs_no_reshape(rt):
    for bound in (bindings(), bindings() | {"a": sample(6).astype(">f4")[::2], "b": np.arange(3, dtype=np.int16)}):
        rt.setup(bound)
        for _ in range(2):
            assert_invokes(rt, bound)
            bound["a"] += 1
            bound["b"] *= 2


def test_invoke_never_runs_on_stale_shapes_or_arrays(rt):
    with pytest.raises(xrt.StateError, match="setup"):
        rt.invoke()
    rt.setup(bound := bindings())
    rt.reshape_input("a", [3])
    for action in (rt.invoke, lambda: rt.setup(bound), lambda: rt.shape("y"), lambda: rt.arena_bytes):
        with pytest.raises(xrt.StateError, match="reshape_runtime"):
            action()
    rt.reshape_runtime()
    with pytest.raises(xrt.StateError, match="setup"):
        rt.invoke()
    assert not bound["y"].any()


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"b": None}, xrt.StateError, "'b' is not bound"),
        ({"y": None}, xrt.GraphError, "'y' is not bound"),
        ({"z": sample(3)}, xrt.GraphError, "'z' is not an input or an output"),
        ({"a": sample(1)}, xrt.ShapeError, r"'a' has shape \(1,\), but \(3,\)"),
        ({"y": sample((1, 3))}, xrt.ShapeError, r"'y' has shape \(1, 3\), but \(3,\)"),
        ({"a": sample(3, np.float64)}, xrt.DTypeError, "'a' was declared float32 but is float64"),
        ({"y": sample(3, np.float64)}, xrt.DTypeError, "'y' is float32, but its array is float64"),
        ({"y": [0.0] * 3}, xrt.DTypeError, "'y' needs an array"),
        ({"y": np.broadcast_to(np.float32(0), 3)}, ValueError, "read-only"),
    ],
)
def test_a_refused_setup_keeps_the_earlier_bindings(rt, change, error, words):
    rt.setup(bound := bindings())
    with pytest.raises(error, match=words):
        rt.setup({name: array for name, array in (bindings() | change).items() if array is not None})
    assert_invokes(rt, bound)


def test_a_bound_array_that_is_altered_in_place_is_noticed(rt):
    rt.setup(bound := bindings())
    bound["a"].resize(2, refcheck=False)
    with pytest.raises(xrt.ShapeError, match="'a'"):
        rt.invoke()
    bound["a"].resize(3, refcheck=False)
    bound["y"].flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        rt.invoke()
    bound["y"].flags.writeable = True
    assert_invokes(rt, bound)


def test_broadcasting_is_decided_at_every_reshape(rt):
    pairs = [((1,), (400,)), ((400,), (1,)), ((1,), (1,)), ((0,), (1,)), ((), ()), ((5, 1), (7,)), ((400,), (400,))]
    for a, b in [*pairs, ((2, 1) * 8, (1, 2) * 8)] * 2:
        plan(rt, a=a, b=b)
        rt.setup(bound := bindings(a, b))
        assert rt.shape("y") == bound["y"].shape
        assert_invokes(rt, bound)


def test_zero_is_no_wildcard_and_a_failed_reshape_can_be_mended(rt):
    with pytest.raises(xrt.ShapeError, match=r"\(0,\) and \(3,\)"):
        plan(rt, a=[0])
    with pytest.raises(xrt.StateError):
        rt.invoke()
    plan(rt, a=[1])
    rt.setup(bound := bindings(1, 3))
    assert_invokes(rt, bound)


def test_calls_and_trim_leave_the_stepwise_state_alone(rt):
    rt.setup(bound := bindings())
    arena = rt.arena_bytes
    for rank in range(16):
        for other in range(5):  # more variants than the cache holds
            rt(sample((1,) * rank), sample((2,) * other))
    with pytest.raises(xrt.ShapeError):
        rt(sample(2), sample(5))
    rt.trim()
    assert (rt.shape("a"), rt.shape("y"), rt.arena_bytes) == ((3,), (3,), arena)
    assert_invokes(rt, bound)


def test_open_sizes_need_a_reshape_first():
    g = xrt.Subgraph()
    x, weight = g.input("x", ["n", 2]), g.constant(sample((2, 5)))
    hidden = x @ weight
    y = g.mark_output(hidden.sum(1))
    rt = xrt.Runtime(g)
    with pytest.raises(xrt.StateError, match=r"'x'.* has no shape yet"):
        rt.reshape_runtime()
    with pytest.raises(xrt.GraphError, match="is not an input"):
        rt.reshape_input(y, [4])
    rt.reshape_input(x, np.array([4, 2]))
    rt.reshape_runtime()
    assert [rt.shape(t) for t in (x, weight, hidden, y)] == [(4, 2), (2, 5), (4, 5), (4,)]


def test_arguments_by_position_and_by_name(rt):
    a, b = sample(4), sample(4, seed=1)
    assert_same(rt(b=b, a=a), (a + b) * a)
    assert_same(rt(a, b=b, out=None), (a + b) * a)
    bad = {"'b' is missing": ((a,), {}), "3 arrays": ((a, b, b), {}), "'a' is given twice": ((a, b), {"a": a})}
    bad |= {"'y' is not an input": ((a, b), {"y": a}), "one array for each": ((a, b), {"out": (a, b)})}
    for words, (args, kwargs) in bad.items():
        with pytest.raises(TypeError, match=words):
            rt(*args, **kwargs)


def test_options_are_checked():
    g = xrt.Subgraph()
    g.mark_output(g.input("x", [1]))
    assert xrt.backends()[-1] == "reference" and xrt.Runtime(g).backend == xrt.backends()[0]
    with pytest.raises(xrt.UnsupportedError, match="'cuda'"):
        xrt.Runtime(g, backend="cuda")
    with pytest.raises(ValueError, match="at least 1"):
        xrt.Runtime(g, threads=0)


@pytest.fixture
def reshaper(backend):
    g = xrt.Subgraph()
    x, shape, axis = g.input("x", [6]), g.input("shape", [2], np.int64), g.input("axis", [], np.int32)
    g.mark_output(xrt.reshape(x, shape).sum(axis, keepdims=True), "y")
    return xrt.Runtime(g, backend=backend)


def test_a_call_reads_the_inputs_that_decide_a_shape(reshaper):
    x = np.arange(12, dtype=np.float32)
    for shape, axis in [([2, 6], 0), ([3, -1], 1), ([1, 2, 6], -1), (np.array([3, 0, 4], ">i2")[::-2], 0), ([12], 0)]:
        assert_equal(reshaper(x, shape, axis), x.reshape(shape).sum(axis, keepdims=True))
        with pytest.raises(xrt.ShapeError, match="reshape"):
            reshaper(x[:11], shape, axis)


def test_stepwise_such_an_input_is_given_by_value(reshaper):
    with pytest.raises(xrt.StateError, match=r"'shape' decides a shape.*value="):
        reshaper.reshape_runtime()
    with pytest.raises(xrt.ShapeError, match="'shape'"):
        reshaper.reshape_input("shape", [3], value=[2, 3])
    shape, x, y = np.array([2, 3]), np.arange(6, dtype=np.float32), np.zeros((2, 1), np.float32)
    reshaper.reshape_input("shape", [2], value=shape)
    reshaper.reshape_input("axis", [], value=1)
    shape[:] = 3, 2
    reshaper.reshape_runtime()
    reshaper.setup({"x": x, "shape": shape, "axis": 1, "y": y})
    with pytest.raises(xrt.StateError, match="'shape' no longer holds"):
        reshaper.invoke()
    shape[:] = 2, 3
    reshaper.invoke()
    assert y.tolist() == [[3], [12]]
