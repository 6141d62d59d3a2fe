"""Stored values take the axis order that saves a transposition, and windows are views."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from programs import plan_of, records_of
from support import assert_equal, check, check_formula, whole_numbers

import xruntime as xrt


def pointwise(x, w):
    """A 1 x 1 convolution of images that have their channels first."""
    return (x.transpose(0, 2, 3, 1) @ w).transpose(0, 3, 1, 2)


def two_layers(x, w, bias):
    return pointwise(np.maximum(pointwise(x, w) + bias[:, None, None], 0), w)


def residual_layers(x, w, bias):
    x = np.maximum(pointwise(x, w), 0)
    for _ in range(2):
        x = np.maximum(pointwise(x, w) - x, 0)
    return x


@pytest.mark.parametrize(("function", "layers"), [(two_layers, 2), (residual_layers, 3)])
def test_what_lies_between_channels_last_layers_stays_channels_last(function, layers):
    compiled = xrt.compile(function, strict=True)
    for shape in [(2, 6, 5, 7), (1, 6, 3, 3), (3, 6, 1, 40)]:
        arrays = whole_numbers(shape), whole_numbers((6, 6), seed=1), whole_numbers(6, seed=2)
        assert_equal(compiled(*arrays), function(*arrays))
        assert plan_of(compiled, *arrays).kinds == ["matmul"] * layers


def strides_written(function, *arrays):
    """Of the first step's store, in bytes."""
    compiled = xrt.compile(function, strict=True)
    (program,) = records_of(compiled, *arrays)
    assert_equal(compiled(*arrays), function(*arrays))
    registers = compiled._inspect(arrays, {}, False)[1]
    return [registers[stride] for stride in program.steps[0].accesses[-1].strides]


@pytest.mark.parametrize(
    ("source", "strides"),
    [
        ("(t := x.T * 2).cumsum(0), t.cumsum(1)", [4, 20]),
        ("(x.T * 2).T @ x.T", [4, 20]),
        ("(x.T * 2) @ x", [12, 4]),
        ("(x.T * 2).reshape(-1).cumsum()", [12, 4]),
        ("(x.T * x.reshape(x.T.shape)).cumsum(0)", [12, 4]),
    ],
)
def test_a_result_lies_as_its_operands_do_unless_its_reader_minds(source, strides):
    assert strides_written(eval(f"lambda x: ({source})"), whole_numbers((3, 5))) == strides


def memory_order(source):
    """Of the first step's result, outermost axis first."""
    strides = strides_written(eval(f"lambda x: {source}", {"np": np, "xrt": xrt}), whole_numbers((2, 4, 6)))
    return "".join(map(str, np.argsort(strides)[::-1]))


ROTATED = "(t := x.transpose(1, 2, 0) * 2)"  # of shape (4, 6, 2), with its last axis outermost


@pytest.mark.parametrize(
    ("source", "order"),
    [
        (f"{ROTATED}.cumsum(0)", "201"),
        (f"{ROTATED}.transpose(2, 0, 1) @ x[0].T", "201"),
        (f"{ROTATED}.transpose(1, 2, 0) @ x[0]", "012"),
        (f"({ROTATED}.cumsum(0)[:, :, :1] + t) @ x[0, :2]", "012"),
        (f"np.concatenate([{ROTATED}, t + 1], 1).cumsum(0)", "201"),
        (f"({ROTATED}.cumsum(0) + xrt.softmax(t * 0))", "012"),
        ("(x.transpose(1, 2, 0) * x[0, 0, :2]).cumsum(0)", "201"),
        ("(x.transpose(1, 2, 0) * x[:, :1, :].transpose(1, 2, 0)).cumsum(0)", "201"),
        ("(x.transpose(1, 2, 0)[1:, ::2] * 2).cumsum(0)", "201"),
        ("(x.transpose(1, 2, 0)[:, None] * 2).cumsum(0)", "201"),
        ("(x.transpose(1, 2, 0).reshape(-1, len(x)) * 2).cumsum(0)", "10"),
        (f"{ROTATED}.reshape(24, 2).T.copy().cumsum(0) + t.cumsum(0).reshape(2, 24)", "012"),
    ],
)
def test_orders_pass_through_views_in_both_directions(source, order):
    assert memory_order(source) == order


def test_a_pool_is_one_step_on_its_input():
    pool = xrt.compile(lambda x: sliding_window_view(x, (3, 3), (1, 2))[:, ::2, ::2].max((-2, -1)), strict=True)
    x = whole_numbers((2, 21, 40))
    assert plan_of(pool, x)[:2] == (["planar max pool"], [])
    assert_equal(pool(x), pool.__wrapped__(x))


def test_one_plan_serves_windows_of_any_width(backend):
    total = xrt.compile(lambda x, width: sliding_window_view(x, width).sum(-1), strict=True, backend=backend)
    x = whole_numbers(5000)
    for width in (2, 3, 1025, 2048, 4900):
        assert_equal(total(x, width), total.__wrapped__(x, width))
    assert total._variant_count == 1
    assert_equal(total(x, 4999), total.__wrapped__(x, 4999))  # too few results to fill a vector
    assert total._variant_count <= 2


@pytest.mark.parametrize(
    "source",
    [
        "W(x * 2, 3, 1) + 1",
        "W(x.T, (2, 3)).reshape(-1, 6)",
        "W(x[::-1], (2, 2), (0, 0))[::2].sum(0)",
        "W(x, 3, 1) @ x[:3]",
    ],
)
def test_windows_among_other_views(source):
    x = whole_numbers((6, 9))
    check_formula(source.replace("W", "np.lib.stride_tricks.sliding_window_view"), x, x.T, whole_numbers((40, 70))[::2])


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("taps", [17, 1500])
def test_a_convolution_may_be_long(taps, mode):
    check(lambda x, y: np.convolve(x, y, mode), (whole_numbers(1600), whole_numbers(taps, seed=1)))
