import pickle
import re
import sys

import numpy as np
import pytest
from support import assert_same, build, formula, sample

import xruntime as xrt


def here():
    return re.escape(f"{__file__}:{sys._getframe(1).f_lineno}")


def test_the_classes():
    bases = {xrt.ShapeError: ValueError, xrt.GraphError: ValueError, xrt.DTypeError: TypeError}
    bases |= {xrt.StateError: RuntimeError, xrt.NaNError: FloatingPointError, xrt.UnsupportedError: NotImplementedError}
    assert all(issubclass(ours, base) and issubclass(ours, xrt.Error) for ours, base in bases.items())


def test_a_shape_error_names_the_op_its_tensors_and_the_line(backend, fuse):
    g = xrt.Subgraph()
    price, weight = g.input("price", [3]), g.input("weight", [3])
    total, line = xrt.multiply(price, weight, out=g.output("total")), here()
    g.mark_output(total + 1)
    rt = xrt.Runtime(g, backend=backend, fuse=fuse)
    words = rf"multiply\('price': float32 \(2, 4\), 'weight': float32 \(5,\)\) -> 'total' at {line}"
    with pytest.raises(xrt.ShapeError, match=words):
        rt(sample((2, 4)), sample(5))
    rt.reshape_input(price, [2, 4])
    rt.reshape_input(weight, [5])
    with pytest.raises(xrt.ShapeError, match=words):
        rt.reshape_runtime()


def test_a_dtype_error_comes_at_definition():
    x = xrt.Subgraph().input("x", ["n", 2])
    define, line = lambda: x & 1, here()
    with pytest.raises(xrt.DTypeError, match=rf"bitwise_and\('x': float32 \(\?, 2\)\) at {line}"):
        define()


def test_a_fault_in_the_data_names_the_sizes_of_its_own_call(backend, fuse):
    g = xrt.Subgraph()
    table, ids = g.input("table", ["n", 4]), g.input("ids", ["m"], np.int64)
    rows, line = xrt.take(table, ids, axis=0), here()
    g.mark_output(rows * 2)
    rt = xrt.Runtime(g, backend=backend, fuse=fuse, threads=2)
    rt(sample((3, 4)), [0, 1])
    words = rf"take\('table': float32 \(9, 4\), 'ids': int64 \(90001,\)\) at {line}: index -10 .* size 9"
    with pytest.raises(IndexError, match=words) as caught:
        rt(sample((9, 4)), np.append(np.zeros(90_000, int), -10))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert_same(rt(sample((9, 4)), np.zeros(90_001, int))[-1], sample((9, 4))[0] * 2)


def test_a_size_divided_by_zero_is_one_of_our_errors():
    g = xrt.Subgraph()
    x = g.input("x", ["n", "m"])
    g.mark_output(x[: 6 // x.shape[1]])
    rt = xrt.Runtime(g)
    assert rt(sample((5, 2))).shape == (3, 2)
    with pytest.raises(ZeroDivisionError, match=r"getitem\('x': float32 \(5, 0\)\)") as caught:
        rt(sample((5, 0)))
    assert isinstance(caught.value, xrt.Error)


def vast(*shape):
    return np.broadcast_to(np.float32(1), shape)


@pytest.mark.parametrize(
    ("source", "shapes"),
    [
        ("x + y", [(2**45,), (1,)]),
        ("x + y", [(2**31, 1), (2**31,)]),
        ("x + y", [(2**40, 1), (2**40,)]),
        ("(x + y).cumsum(1)[:1, :1]", [(2**22, 1), (2**22,)]),
        ("(x + y).cumsum(1)[:1, :1]", [(2**40, 1), (2**40,)]),
        ("x @ y", [(2**24, 1), (1, 2**24)]),
        ("xp.softmax(x, -1)[:1]", [(2**50,), (1,)]),
        ("xp.concatenate([x, y] * 8)", [(2**60,), (2**60,)]),
    ],
)
def test_sizes_that_cannot_be_met_are_a_memory_error(source, shapes, backend, fuse):
    small = [sample([min(size, 2) for size in shape]) for shape in shapes]
    rt = xrt.Runtime(build(formula(source, xrt), *small), backend=backend, fuse=fuse)
    before = rt(*small)
    with pytest.raises((MemoryError, ValueError) if backend == "reference" else MemoryError):
        rt(*[vast(*shape) for shape in shapes])
    assert_same(rt(*small), before)


@pytest.mark.parametrize("shape", [(2**62, 2**62), (2**63 - 1,), (2**21,) * 3, (2**40,), (2**62, 2**62, 0, 2**62)])
def test_a_vast_reshape_is_refused(shape, native_backend):
    rt = xrt.Runtime(build(lambda x: -(x + 1), sample(1)), backend=native_backend, fuse=False)
    for warm in (False, True):
        if warm:
            rt(sample([2] * len(shape)))
        rt.reshape_input("x", shape)
        with pytest.raises((MemoryError, xrt.ShapeError)):
            rt.reshape_runtime()
    assert rt(1.0) == -2


def test_an_empty_tensor_may_have_vast_axes(backend, fuse):
    rt = xrt.Runtime(build(lambda x: ((x + 1).sum(0), x.cumsum(0)), sample((1, 1, 1))), backend=backend, fuse=fuse)
    assert [y.shape for y in rt(vast(2**40, 0, 2**10))] == [(0, 2**10), (2**40, 0, 2**10)]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("x + y", "axis 1 of the result would be both 3 and 4"),
        ("np.where(x > 0, 0, y[None])", "axis 2 of the result would be both 3 and 4"),
        ("np.broadcast_to(x, y.shape)", "3 cannot become the 4 of axis 1"),
        ("xrt.setitem(y, ..., x)", "3 cannot become the 4 of axis 1"),
        ("x @ y.T", "3 and 4 differ: axis 1 of the first operand, and axis 0 of the second"),
        ("np.vecdot(x.T, y.T, axis=0)", "axis 0 of the first operand, and axis 0 of the second"),
        ("np.tensordot(x, y[None], (1, 2))", "axis 1 of the first operand, and axis 2 of the second"),
        ("np.einsum('ij,kj', x, y)", "axis 1 of operand 1 has size 4, but 'j' is 3"),
        ("np.concatenate([x, y])", r"\(2, 3\) and \(2, 4\) differ in axis 1"),
        ("np.stack([x, y])", r"\(2, 3\) and \(2, 4\) differ in axis 1"),
        ("np.split(y, 3, 1)", "axis 1 of size 4"),
        ("y.repeat([1, 2, 3], 1)", "axis 1 of size 4"),
        ("y[:, np.array([True, False, True])]", "axis 1 of size 4"),
        ("y[None, :, -y.shape[1] * 2 + 3]", "index -5 is out of bounds for axis 1"),
        ("y[None, :, y[0].astype(int) * 0 + 9]", "index 9 is out of bounds for axis 1 of size 4"),
        ("np.take_along_axis(y, y.astype(int) * 0 - 9, 1)", "index -9 is out of bounds for axis 1 of size 4"),
        ("xrt.setitem(y, (..., y[0].astype(int) * 0 + 9), 0)", "index 9 is out of bounds for axis 1 of size 4"),
        ("y[None, [0], [-y.shape[1] * 2 + 3]]", "out of bounds for axis 1"),
    ],
)
def test_a_message_names_the_axis_at_fault(source, words):
    rt = xrt.Runtime(build(formula(source), sample((2, 3)), sample((2, 3))))
    with pytest.raises(xrt.Error, match=f"<string>:1: .*{words}"):
        rt(sample((2, 3)), sample((2, 4)))


def test_a_message_names_the_axis_of_an_input_or_output_at_fault():
    g = xrt.Subgraph()
    g.mark_output(g.input("a", ["n", 3]) + g.input("b", [1, "n"]).T, "y")
    rt, a, b = xrt.Runtime(g), sample((2, 3)), sample((1, 2))
    for call, words in [
        (lambda: rt(sample((2, 4)), b), "'a' has shape .* axis 1 must be 3"),
        (lambda: rt(sample(3), b), "'a' has shape .* rank must be 2"),
        (lambda: rt(a, sample((1, 5))), "'b' has shape .* axis 1 differs"),
        (lambda: rt.reshape_input("b", [2, 2]), f"axis 0 must be 1 .at {__file__}"),
        (lambda: rt(a, b, out=sample((2, 4))), f"'y' has shape .* axis 1 must be 3 .at {__file__}"),
    ]:
        with pytest.raises(xrt.ShapeError, match=words):
            call()


@pytest.mark.parametrize("names", ["x", "xy"])
def test_a_dict_of_inputs_is_told_to_unpack(names):
    feed = {name: sample(3) for name in names}
    rt = xrt.Runtime(build(lambda *inputs: sum(inputs), *feed.values()))
    with pytest.raises(TypeError, match=rf"use `rt\(\*\*feed\)` .at {__file__}"):
        rt(feed)


def test_advice_fits_what_was_passed():
    rt = xrt.Runtime(build(lambda x, y: x + y, sample(3), sample(3)))
    with pytest.raises(TypeError, match=r"use rt\(\*arrays\)"):
        rt([sample(3), sample(3)])
    with pytest.raises(xrt.DTypeError, match=rf"'x' needs an array of float32, not NoneType .at {__file__}"):
        rt(None, sample(3))
