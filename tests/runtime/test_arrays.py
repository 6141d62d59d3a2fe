import array
import gc
import itertools
import weakref

import numpy as np
import pytest
from random_graphs import LAYOUTS, laid_out
from support import assert_equal, assert_same, build, formula, sample, whole_numbers

import xruntime as xrt
from xruntime.graph.dtypes import DTYPES


class Foreign:
    """A tensor of another library, which offers only DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def copier(dtype, **options):
    return xrt.Runtime(build(lambda x: x, np.zeros(1, dtype)), **options)


@pytest.mark.parametrize("layout", sorted(set(LAYOUTS)))
@pytest.mark.parametrize("source", ["x * 2 + 1", "x.reshape(-1)", "x.sum(1)", "x @ x.mT"])
def test_every_layout_of_an_input_and_of_out(source, layout, backend, rng):
    x = laid_out(rng, whole_numbers((3, 18, 21)), layout)
    x.flags.writeable = False
    expected = formula(source)(x.astype(np.float32))
    rt = xrt.Runtime(build(formula(source, xrt), x), backend=backend)
    np.testing.assert_array_equal(rt(x), expected)
    if layout != "broadcast":
        out = laid_out(rng, np.zeros_like(expected), layout)
        assert rt(x, out=out) is out
        np.testing.assert_array_equal(out, expected)


def test_other_things_that_hold_numbers(tmp_path):
    rt, values = copier(np.float32), np.float32([1, 2, 3])
    records = np.zeros(3, [("flag", "u1"), ("x", "f4")])
    records["x"] = values
    mapped = np.memmap(tmp_path / "x", np.float32, "w+", shape=3)
    mapped[:] = values
    for source in (records["x"], mapped, array.array("f", values), memoryview(values), Foreign(values), range(1, 4)):
        assert type(rt(source)) is np.ndarray
        assert_same(rt(source), values)
    assert_same(rt(np.float32(2)), np.float32(2))


def test_dlpack_in_and_out():
    x, y = sample((4, 6)), np.zeros((6, 4), np.float32)
    rt = copier(np.float32)
    rt(Foreign(x[::-1].T), out=Foreign(y))
    assert_same(y, x[::-1].T)
    with pytest.raises(xrt.DTypeError, match="float64"):
        rt(Foreign(np.ones(3)))


@pytest.mark.parametrize("source", [None, "12", {1: 2}, object(), np.ones(2, complex), np.ma.ones(2, "f"), ["a"], 1j])
def test_things_that_are_no_array_of_numbers(source):
    with pytest.raises(xrt.DTypeError, match="'x'"):
        copier(np.float32)(source)


@pytest.mark.parametrize("declared", DTYPES, ids=str)
def test_another_dtype_is_converted_only_where_no_value_can_change(declared):
    rt = copier(declared)
    for given in DTYPES:
        if given.kind == "f":
            extremes = np.array([np.finfo(given).max, np.finfo(given).smallest_subnormal, -0.5], given)
        else:
            extremes = np.array([0, 1] if given.kind == "b" else [np.iinfo(given).min, np.iinfo(given).max], given)
        with np.errstate(all="ignore"):
            converted = extremes.astype(declared)
        if converted.tolist() == extremes.tolist():
            assert_same(rt(extremes), converted)
        else:
            with pytest.raises(xrt.DTypeError, match=f"declared {declared} but is {given}"):
                rt(np.zeros(1, given))


def test_python_numbers_take_the_declared_dtype():
    assert_same(copier(np.float16)([[0.1, 2], [True, 1e9]]), np.float16([[0.1, 2], [1, np.inf]]))
    assert_same(copier(np.uint64)([2**64 - 1, 1]), np.uint64([2**64 - 1, 1]))
    assert_same(copier(np.float32)(2**70), np.float32(2**70))
    assert_same(copier(np.int8)([]), np.int8([]))
    refused = [
        (np.int32, 2.0),
        (np.int32, [1, 2.5]),
        (np.int8, 128),
        (np.uint8, [-1]),
        (bool, 2),
        (np.float64, 10**400),
    ]
    for dtype, source in refused:
        with pytest.raises(xrt.DTypeError, match="'x'"):
            copier(dtype)(source)
    with pytest.raises(xrt.ShapeError, match="'x' is not rectangular"):
        copier(np.int8)([[1], [2, 3]])


@pytest.mark.parametrize("shape", [(), (0, 3), (5, 3), (300, 300)])
def test_a_result_belongs_to_the_caller(shape, backend):
    x = sample(shape)
    rt = copier(np.float32, backend=backend)
    result = rt(x.T)
    tail = rt(x).reshape(-1)[1:]
    assert type(result) is np.ndarray and result.flags.c_contiguous and result.flags.writeable
    for _ in range(3):
        rt(np.zeros(shape, np.float32))
    rt.trim()
    del rt
    gc.collect()
    assert_same(result, x.T)
    assert_same(tail, x.reshape(-1)[1:])
    result.resize(200_000, refcheck=False)
    assert_same(result[: x.size], x.T.reshape(-1))


def test_a_call_keeps_no_array_even_if_it_fails(backend):
    rt = xrt.Runtime(build(lambda x, y: x.reshape(x.shape[0], -1)[y], sample(4), np.zeros(2, int)), backend=backend)
    for shape, index in [(4, 0), (4, 9), ((), 0), ((4, 1, 1), 9)]:
        arrays = [sample(shape), np.full(2, index), np.empty((2, 1), np.float32)]
        alive = [weakref.ref(array) for array in arrays]
        try:
            rt(*arrays[:2], out=arrays[2])
        except xrt.Error:
            assert index or not shape
        del arrays
        assert not any(ref() is not None for ref in alive)


def test_setup_keeps_its_arrays_until_the_next_reshape():
    rt, x, y = copier(np.float32), np.float32([7]), np.float32([0])
    rt.setup({"x": x, "output0": y})
    alive = weakref.ref(x)
    del x
    rt.invoke()
    assert y == 7 and alive() is not None
    rt.reshape_runtime()
    assert alive() is None


PLACES = ["m[1:-1]", "m[:-2]", "m[2:]", "m[1:-1][::-1]", "m[1:-1].T"]
OVERLAPPING = ["x * y + x", "x + y.T", "x[::-1]", "x + x[0]", "x - y.sum(0)", "x - y.max(1, keepdims=True)", "x @ y"]
OVERLAPPING += ["x.cumsum(1)", "xp.roll(x, 1, 0)", "x + x.sum()", "x.reshape(2, -1)[::-1].reshape(x.shape)"]


@pytest.mark.parametrize("source", OVERLAPPING)
def test_out_may_overlap_an_input(source, backend, fuse):
    square = whole_numbers((150, 150))
    rt = xrt.Runtime(build(formula(source, xrt), square, square), backend=backend, fuse=fuse)
    for place, shared in itertools.product(PLACES, (True, False)):
        m = whole_numbers((152, 150))
        x, out = m[1:-1], eval(place)
        y = x if shared else square
        expected = formula(source)(x.copy(), y.copy()).copy()
        rt(x, y, out=out)
        assert np.array_equal(out, expected), place


def test_outputs_may_swap_the_inputs(backend):
    x, y = sample(5000), sample(5000, seed=1)
    expected = x + y, x - y
    results = xrt.Runtime(build(lambda x, y: (x + y, x - y), x, y), backend=backend)(x, y, out=(y, x))
    assert results[0] is y and results[1] is x
    np.testing.assert_equal(results, expected)


def test_out_may_be_a_wider_view_of_its_input(backend):
    memory = np.zeros(50_000, np.float64)
    x = memory.view(np.float32)[:50_000]
    x[:] = np.arange(50_000)
    xrt.Runtime(build(lambda x: x.astype(np.float64), x), backend=backend)(x, out=memory)
    assert_equal(memory, np.arange(50_000.0))


def test_a_large_result_starts_in_another_part_of_its_page_than_numpys_arrays():
    """Those start 16 bytes in. Just beyond that, each store would hold up the next load."""
    result = xrt.compile(np.negative)(np.ones(100_000))
    assert 512 <= result.ctypes.data % 4096 <= 4096 - 512
