import itertools
import pickle
import sys

import numpy as np
import pytest
from support import assert_equal, assert_same, sample

import xruntime as xrt


def doubled(shape, **options):
    g = xrt.Subgraph()
    g.mark_output(g.input("x", shape, **options) * 2, "y")
    return xrt.Runtime(g)


def test_a_shape_of_integers_is_only_a_start():
    rt = doubled([3, 4])
    for shape in [(3, 4), (5, 1), (), (0,), (2, 0, 3), (1,) * 16]:
        assert_same(rt(sample(shape)), sample(shape) * 2)


@pytest.mark.parametrize(
    ("declared", "options", "good", "bad"),
    [
        (["batch", 4], {}, [(0, 4), (9, 4)], [(9, 5), (9, 1), (4,), (1, 9, 4)]),
        ([None, None], {}, [(2, 3), (1, 1)], [(6,), ()]),
        (["n", "n"], {}, [(3, 3), (1, 1), (0, 0)], [(3, 4), (3, 1), (0, 1)]),
        ([2, 0], {"resizable": False}, [(2, 0)], [(2, 1), (0, 0), (0,)]),
        ([], {"resizable": False}, [()], [(1,)]),
    ],
)
def test_pinned_shapes(declared, options, good, bad):
    rt = doubled(declared, **options)
    for fits, clashes in itertools.product(good, bad):
        assert rt(sample(fits)).shape == fits
        with pytest.raises(xrt.ShapeError, match="'x'"):
            rt(sample(clashes))
        with pytest.raises(xrt.ShapeError, match="'x'"):
            rt.reshape_input("x", clashes)
            rt.reshape_runtime()


def test_equal_names_agree_across_inputs_and_do_not_broadcast():
    g = xrt.Subgraph()
    g.mark_output(g.input("a", ["n"]) + g.input("b", ["n"]))
    with pytest.raises(xrt.ShapeError, match=r"'b' has shape \(1,\).*'n' is 5 in input 'a'"):
        xrt.Runtime(g)(sample(5), sample(1))


@pytest.mark.parametrize("shape", [[-1], [2**63], [1] * 17, [1.5], 3, "n", None])
def test_a_bad_shape_is_refused_where_it_is_declared(shape):
    with pytest.raises(xrt.ShapeError):
        xrt.Subgraph().input("x", shape)


def test_rank_17_is_refused_where_the_tensor_is_defined():
    g = xrt.Subgraph()
    x = g.input("x", [1] * 16)
    for define in (lambda: x[None], lambda: g.constant(np.ones([1] * 17)), lambda: g.internal([1] * 17)):
        with pytest.raises(xrt.ShapeError, match="16"):
            define()


@pytest.mark.parametrize("dtype", [complex, object, "U3", np.longdouble, "M8[s]"])
def test_other_dtypes_are_unsupported(dtype):
    with pytest.raises(xrt.UnsupportedError):
        xrt.Subgraph().input("x", [1], dtype)


def test_inference_overrides_a_declared_shape_but_not_a_dtype():
    g = xrt.Subgraph()
    x = g.input("x", [2, 3])
    with pytest.raises(xrt.DTypeError, match="float32, but 'wide' was declared float64"):
        xrt.negative(x, out=g.output("wide", dtype=np.float64))
    xrt.sum(x, axis=0, dtype=np.float64, out=xrt.Tensor(g, g.outputs["wide"]))
    xrt.negative(x, out=g.output("y", [9, 9, 9], np.float32))
    rt = xrt.Runtime(g)
    assert (rt.shape("wide"), rt.shape("y")) == ((3,), (2, 3))


@pytest.mark.parametrize("shape", [[3], ["n"]])
def test_a_wrong_dtype_is_found_when_the_reader_came_first(shape):
    g = xrt.Subgraph()
    x, t = g.input("x", shape), g.internal()
    xrt.negative(t, out=g.output("y", dtype=np.int32))
    xrt.negative(x, out=t)
    with pytest.raises(xrt.DTypeError, match="'y' was declared int32"):
        xrt.Runtime(g)


def test_an_array_that_is_an_operand_twice_is_held_once_unless_it_changed():
    g, array = xrt.Subgraph(), np.zeros((2, 2), np.float32)
    x = g.input("x", [2, 2])
    first, second = x * array.T, x + array.T
    assert len({node.inputs[1] for node in g.nodes}) == 1
    array[0, 1] = -0.0
    for tensor in (first, second, x * array.T):
        g.mark_output(tensor)
    ones, zeros = np.ones_like(array), np.zeros_like(array)
    assert_same(xrt.Runtime(g)(ones), np.array([zeros, ones, array.T]))


def test_constants_keep_the_value_that_they_had(backend):
    g, array = xrt.Subgraph(), np.arange(100, dtype=np.float32)
    x = g.input("x", [100])
    g.mark_output(x + g.constant(array) + array)
    array[:] = -1
    assert_same(xrt.Runtime(g, backend=backend)(np.zeros(100, np.float32)), 2 * np.arange(100, dtype=np.float32))


def test_any_tensor_may_be_an_output(backend, fuse):
    g = xrt.Subgraph()
    x = g.input("x", ["n"])
    shared = x + 1
    for index, tensor in enumerate([x, g.constant([1, 2]), shared, shared * 2, shared, x, shared[::-1], x + 1]):
        g.mark_output(tensor, f"y{index}")
    X = sample(5)
    results = xrt.Runtime(g, backend=backend, fuse=fuse)(X)
    for result, expected in zip(results, [X, [1, 2], X + 1, (X + 1) * 2, X + 1, X, X[::-1] + 1, X + 1], strict=True):
        assert_same(result, expected)
    assert not any(np.shares_memory(a, b) for a, b in itertools.combinations([X, *results], 2))


def test_a_subgraph_needs_no_input_and_need_not_read_one(backend):
    g = xrt.Subgraph()
    g.mark_output(g.constant(3.0) * 2)
    assert xrt.Runtime(g, backend=backend)() == 6
    g.input("unused", ["n"])
    assert xrt.Runtime(g, backend=backend)(sample(4)) == 6


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))))
def test_nodes_may_be_defined_in_any_order(order):
    g = xrt.Subgraph()
    x, y, s, t = g.input("x", ["n", 2]), g.output("y"), g.internal(), g.internal()
    nodes = [
        lambda: np.add(x, 1, out=s),
        lambda: xrt.sum(s * s, axis=1, keepdims=True, out=t),
        lambda: xrt.subtract(s, t.T.T, out=y),
        lambda: g.mark_output(-t, "z"),
    ]
    for index in order:
        nodes[index]()
    X = sample((5, 2))
    total = ((X + 1) * (X + 1)).sum(1, keepdims=True)
    np.testing.assert_equal(xrt.Runtime(g)(X), (X + 1 - total, -total))


def test_later_edits_do_not_touch_a_runtime():
    g = xrt.Subgraph()
    x = g.input("x", [3])
    middle = x + 1
    g.mark_output(middle * 2, "y")
    rt = xrt.Runtime(g)
    late = g.mark_output(middle + g.input("z", [3]), "late")
    g.mark_output(middle, "middle")
    g.internal()
    assert_equal(rt(np.ones((2, 2), np.float32)), np.full((2, 2), 4, np.float32))
    with pytest.raises(xrt.GraphError, match="'late'"):
        rt.shape(late)


def test_a_cycle_is_named():
    g = xrt.Subgraph()
    x, y, t = g.input("x", [3]), g.output("y"), g.internal()
    xrt.add(x, t, out=y)
    xrt.negative(y, out=t)
    with pytest.raises(xrt.GraphError, match=r"cycle: 'y' \(add at .*test_subgraph.py:\d+\).*negative"):
        xrt.Runtime(g)


def test_a_node_that_reads_its_own_result_is_a_cycle():
    g = xrt.Subgraph()
    y = g.output("y")
    xrt.negative(y, out=y)
    with pytest.raises(xrt.GraphError, match="cycle"):
        xrt.Runtime(g)


def test_a_tensor_is_written_exactly_once():
    g = xrt.Subgraph()
    x, y = g.input("x", [3]), g.output("y")
    with pytest.raises(xrt.GraphError, match="'y' is never written"):
        xrt.Runtime(g)
    xrt.negative(x, out=y)
    with pytest.raises(xrt.GraphError, match=r"'y' is written twice: by negative at .* and by exp at"):
        xrt.exp(x, out=y)
    for target in (x, g.constant(1.0), x + 1, np.empty(3)):
        with pytest.raises(xrt.GraphError):
            xrt.exp(x, out=target)
    assert_same(xrt.Runtime(g)(sample(3)), -sample(3))


def test_an_internal_that_is_never_written_is_named_by_its_line():
    g = xrt.Subgraph()
    t, line = g.internal(), sys._getframe().f_lineno
    g.mark_output(t + 1)
    with pytest.raises(xrt.GraphError, match=f"test_subgraph.py:{line} is never written"):
        xrt.Runtime(g)


def test_names_are_unique():
    g = xrt.Subgraph()
    x = g.input("x", [3])
    for claim in (lambda: g.input("x", [3]), lambda: g.output("x"), lambda: g.mark_output(x + 1, "x")):
        with pytest.raises(xrt.GraphError, match="'x' is already taken"):
            claim()
    g.mark_output(x + 1, "output1")
    g.mark_output(x + 2)
    rt = xrt.Runtime(g)
    assert rt.input_names == ["x"] and len(rt.output_names) == 2


def test_tensors_and_sizes_stay_in_their_subgraph():
    g, other = xrt.Subgraph(), xrt.Subgraph()
    x, stranger = g.input("x", ["n"]), other.input("stranger", ["n"])
    for use in (lambda: x + stranger, lambda: g.mark_output(stranger), lambda: xrt.exp(x, out=other.output("o"))):
        with pytest.raises(xrt.GraphError, match="another subgraph"):
            use()
    with pytest.raises(xrt.GraphError, match="another subgraph"):
        x.reshape(stranger.shape)
    with pytest.raises(xrt.GraphError, match="another subgraph"):
        x.reshape(x.shape[0] + stranger.shape[0])


def test_a_runtime_needs_an_output():
    g = xrt.Subgraph()
    g.input("x", [3])
    with pytest.raises(xrt.GraphError, match="no output"):
        xrt.Runtime(g)


def test_an_unpickled_subgraph_can_be_extended():
    g = pickle.loads(pickle.dumps(xrt.Subgraph()))
    g.mark_output(g.input("x", ["rows", "columns"]).ravel())
    assert xrt.Runtime(g)(np.ones((2, 3), np.float32)).shape == (6,)
