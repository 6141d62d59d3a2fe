import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import xruntime as xrt

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def graph():
    g = xrt.Subgraph()
    x = g.input("x", ["n", 3])
    shifted = x + 1
    doubled = shifted * 2
    g.mark_output(doubled - x, "y")
    return g, shifted


def test_by_tensor_by_printed_name_and_by_line(backend, fuse):
    g, shifted = graph()
    line = f"test_keep.py:{graph.__code__.co_firstlineno + 4}"
    rt = xrt.Runtime(g, keep=[shifted, "multiply_1", line], backend=backend, fuse=fuse)
    assert rt.output_names == ["y", "add_1", "multiply_1", line]
    assert_array_equal(rt(X), [X + 2, X + 1, 2 * X + 2, 2 * X + 2])
    assert list(g.outputs) == ["y"] and shifted.name is None


def test_one_name_an_input_and_an_output():
    g, _ = graph()
    assert xrt.Runtime(g, keep="add_1").output_names == ["y", "add_1"]
    rt = xrt.Runtime(g, keep=["x", "y"])
    assert rt.output_names == ["y", "x_kept", "y_kept"]
    assert_array_equal(rt(X), [X + 2, X, X + 2])


def test_a_kept_tensor_is_bound_stepwise():
    g, shifted = graph()
    rt, y, kept = xrt.Runtime(g, keep=[shifted]), np.empty_like(X), np.empty_like(X)
    rt.reshape_input("x", X.shape)
    rt.reshape_runtime()
    rt.setup({"x": X, "y": y, shifted: kept})
    rt.invoke()
    assert_array_equal(kept, X + 1)


def test_what_is_not_there_is_refused():
    g, _ = graph()
    with pytest.raises(xrt.GraphError, match="closest names are 'multiply_1'"):
        xrt.Runtime(g, keep=["multiply"])
    for stranger in (graph()[1], 3):
        with pytest.raises(xrt.GraphError):
            xrt.Runtime(g, keep=[stranger])


def halve(x):
    half = x / 2
    return half + 1


def model(x):
    first = halve(x)
    alias = first
    for _ in range(2):
        x = x * alias
    return halve(x).sum()


def test_a_compiled_function_keeps_variables(backend):
    f = xrt.compile(model, keep=["first", "alias", "x", "half", "half#2", "multiply_1"], backend=backend)
    for x in (X, X[:1]):
        result, kept = f(x)
        first = x / 2 + 1
        last = x * first * first
        assert result == model(x)
        assert_array_equal(list(kept.values()), [first, first, last, x / 2, last / 2, x * first])
    assert list(pickle.loads(pickle.dumps(f))(X)[1]) == list(kept)


def test_results_of_any_structure_and_writes_survive():
    def update(x):
        step = x + 1
        x += step
        return {"total": x.sum()}

    x = X.copy()
    result, kept = xrt.compile(xrt.compile(update), keep="step")(x)
    assert result == {"total": 36}
    assert_array_equal([x, kept["step"]], [2 * X + 1, X + 1])
    (a, b), kept = xrt.compile(lambda x: (x + 1, x + 2), keep="add_2")(X)
    assert_array_equal([a, b, kept["add_2"]], [X + 1, X + 2, X + 2])


def test_an_unknown_variable_and_a_nested_keep_are_refused():
    with pytest.raises(xrt.GraphError, match="'first'"):
        xrt.compile(model, keep=["frist"])(X)
    inner = xrt.compile(halve, keep=["half"])
    with pytest.raises(xrt.UnsupportedError, match="keep="):
        xrt.compile(lambda x: inner(x)[0], strict=True)(X)


def test_a_view_is_never_kept_with_an_outdated_value():
    def update(x):
        y = x + 1
        read, unread = y[0], y[1]  # noqa: F841
        y *= 2
        return read + 1

    assert_array_equal(xrt.compile(update, keep="read")(X)[1]["read"], [2, 4, 6])
    with pytest.raises(xrt.GraphError):
        xrt.compile(update, keep="unread")(X)


def test_reading_variables_keeps_no_frame_alive():
    f = xrt.compile(model)

    def caller():
        local = np.ones(3)
        f(X)
        return weakref.ref(local)

    gone = caller()
    gc.collect()
    assert gone() is None
