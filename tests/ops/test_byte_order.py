"""Arrays may come in either byte order. Whatever would show that order gives NumPy's values or is refused."""

import numpy as np
import pytest
from support import assert_same, build, formula

import xruntime as xrt

NATIVE = np.float32([1, -2, 3])
SWAPPED = NATIVE.astype(NATIVE.dtype.newbyteorder())
OTHER = np.dtype(np.int32).newbyteorder().str


@pytest.mark.parametrize(
    "source",
    [
        "x.view({})",
        "x.astype({})",
        "x.astype({}, copy=False)",
        "np.add(x, 1, dtype={}, casting='unsafe')",
        "x.sum(0, {})",
        "x.mean(dtype={})",
        "x.cumsum(dtype={})",
        "np.concatenate([x, x], dtype={}, casting='unsafe')",
        "np.matmul(x, x, dtype={}, casting='unsafe')",
        "np.zeros_like(x, {})",
        "np.full_like(x, 2, {})",
        "xrt.asarray(x, {})",
        "xrt.arange(x.size, dtype={})",
        "xrt.eye(x.size, dtype={})",
        "np.linspace(x, 9, 3, dtype={})",
    ],
)
def test_no_result_is_in_the_other_order(source):
    function = formula(source.format(repr(OTHER)))
    for run in (lambda: build(function, NATIVE), lambda: xrt.compile(function, strict=True)(NATIVE)):
        with pytest.raises(xrt.UnsupportedError, match="byte order"):
            run()


def test_an_output_cannot_be_declared_in_the_other_order():
    with pytest.raises(xrt.UnsupportedError, match="byte order"):
        xrt.Subgraph().output("y", dtype=OTHER)


@pytest.mark.parametrize(
    "source", ["x.view(np.int32)", "x[::-1].copy().view(np.int32)", "np.arange(3, dtype=np.int32).view(x.dtype)"]
)
def test_a_compiled_view_serves_only_native_arguments(source):
    compiled = xrt.compile(formula(source), strict=True)
    for _ in range(2):
        assert_same(compiled(NATIVE), formula(source)(NATIVE))
        with pytest.raises(xrt.UnsupportedError, match="byte order"):
            compiled(SWAPPED)


@pytest.mark.parametrize("captured", [np.copy, xrt.constant])
def test_a_view_of_a_swapped_capture_is_refused(captured):
    table = captured(SWAPPED)
    with pytest.raises(xrt.UnsupportedError, match="byte order"):
        xrt.compile(lambda x: x + table.view(np.int32), strict=True)(NATIVE)


def test_the_builder_refuses_a_view_of_what_was_swapped_until_it_is_converted():
    g = xrt.Subgraph()
    x, table = g.input("x", [3], SWAPPED.dtype), g.constant(SWAPPED)
    for operand in (x, table, x[::-1].reshape(1, 3), SWAPPED):
        with pytest.raises(xrt.UnsupportedError, match="byte order"):
            xrt.view(operand, np.int32)
    g.mark_output((x + table).view(np.int32))
    g.mark_output(x.astype(np.float32).view(np.int32))
    for result, expected in zip(xrt.Runtime(g)(SWAPPED), (NATIVE * 2, NATIVE), strict=True):
        assert_same(result, expected.view(np.int32))


@pytest.mark.parametrize("source", ["np.asarray(x, np.float32)", "x.astype(np.float32, copy=False)"])
def test_a_conversion_of_a_swapped_array_is_not_that_array(source):
    convert = formula(source)

    @xrt.compile(strict=True)
    def doubled(x):
        y = convert(x)
        y *= 2
        return y

    native, swapped = NATIVE.copy(), SWAPPED.copy()
    assert doubled(native) is native
    with pytest.raises(xrt.UnsupportedError, match="byte order"):
        doubled(swapped)
    assert_same(swapped, SWAPPED)


def test_a_swapped_array_may_be_written_to():
    target = SWAPPED.copy()
    xrt.compile(lambda x, out: np.add(x, SWAPPED, out=out), strict=True)(SWAPPED, target)
    assert_same(target, (NATIVE * 2).astype(SWAPPED.dtype))
