"""Assignment and `out=` have NumPy's meaning, views included."""

import contextlib
import functools

import numpy as np
import pytest
from support import assert_equal, sample
from traced import agree, cases, check_over_sizes, collector, traces

import xruntime as xrt

WRITES = []
case = collector(WRITES)


@case
def operators_in_place(x, y):
    z = x * 2
    alias = z
    z += y
    z *= 3
    z -= y[0]
    z /= 2
    z **= 2
    return alias


@case
def in_place_keeps_the_dtype(v, x):
    z = v + 1
    z += x[:, 0]
    return z


@case
def scalars_are_not_updated_in_place(v, a):
    total = first = v[0]
    total += 1
    b = a
    b += 1
    return total, first, a, b


@case
def a_scalar_is_a_copy(v):
    z = v.copy()
    first = z[0]
    z[0] = z[-1]
    z[-1] = first
    return z


@case
def slices(x):
    z = np.zeros((len(x) + 2, 4))
    z[1:-1] = x
    z[0], z[-1] = z[1], z[-2]
    z[:, ::2] += 1
    z[1:] += z[:-1]
    z[..., 3] = 7
    return z


@case
def views_see_their_base(x):
    z = x + 1
    row, column, flipped = z[0], z[:, 1], z[::-1].T
    z *= 2
    return row, column, flipped


@case
def bases_see_their_views(x):
    z = x.copy()
    inner = z[1:][:, 1:]
    inner.T[0] = 5
    other = z[-1]
    inner -= 1
    np.flip(z, 1)[0] = np.arange(4)
    np.rot90(z)[1] += 3
    np.moveaxis(z[None], 0, -1)[0, 0] = 9
    np.squeeze(np.expand_dims(z, 0), 0)[1, 1] = 2
    np.asarray(z)[1, 2] = 4
    return z, other, inner


@case
def reshapes_of_contiguous_arrays_are_views(x):
    z = np.zeros(x.shape)
    flat = z.ravel()
    flat[::5] = 1
    z.reshape(-1, 2, 2)[:, 1] += x[:, :2]
    doubled = x * 2
    doubled.reshape(-1)[1] = 8
    return z, flat, doubled


@case
def copies_are_not_views(x, ids):
    z = x + 0
    for copy in (z.flatten(), z.copy(), np.array(z), z.astype(float), z[:, ids], z[[0, 1]], +z, np.tile(z, 1)):
        copy[0] = 1
    return z


@case
def a_temporary_may_be_reshaped_whatever_its_strides(x):
    z = (x.T * 2).reshape(-1)
    z += 1
    return z


@case
def parts_of_a_split(x):
    z = x * 1
    left, right = np.split(z, 2, axis=1)
    left += right
    for row in z.T:
        row *= 2
    np.einsum("ij->ji", z)[0] = 3
    return z, right


@case
def bits_of_a_view(v):
    z = v + 0
    z.view(np.uint32)[1:] &= 0x7FFFFFFF
    return z


@case
def masks(x, y):
    z = x.copy()
    z[z < 0] = 0
    z[y > 0] += 1
    z[x[:, 0] > 0] *= 2
    z[x > 1] = -y[x > 1]
    small = np.abs(x) < 0.5
    z[small] = np.exp(x[small]) * y[small] + len(x)
    z[~small] -= x[~small]
    z[:, x[0] > 0] = 4
    z[:, np.array([True, False, False, True])] += x[:, :2]
    return z


@case
def masks_on_rows(x):
    z, chosen = x.copy(), x[:, 0] > 0
    z[chosen] = x[chosen] * np.arange(4)
    z[chosen, 1] = x[chosen, 2]
    z[~chosen, 2:] += 1
    z[np.arange(len(z)) % 2 == 0] -= 1
    z.flat[::3] = 0
    return z


@case
def a_selection_is_updated_in_place(v, ids):
    z, chosen = v.copy(), v > 0
    part = alias = z[chosen]
    part += 1
    z[chosen] = alias
    signed = ids - 2
    signed[signed >= 0] = 3 ** signed[signed >= 0]
    return z, signed


@case
def an_index_array_of_rank_0_makes_a_copy(x):
    z = x.copy()
    row = z[np.array(0)]
    row += 1
    z[np.array(1)] += 2
    return z, row


@case
def conversions_that_make_views(v, ids):
    z, places = v.copy(), ids.copy()
    np.float32(z)[0] = 5
    z.astype(np.float32, casting="safe", copy=False)[1] = 6
    np.asarray(z, order="C")[1] += 1
    np.ix_(places, places)[1][0, 0] = 9
    return z, places


@case
def flat_takes_values_of_any_shape(x, y):
    whole, repeated, filled = x.copy(), x.copy(), x.copy()
    whole.flat[:] = y.T
    repeated.flat[1:] = [1, 2, 3]
    np.put(repeated, [0], [7, 8])
    filled.flat = 3
    np.put_along_axis(filled, np.array([2]), 1, None)
    large = whole.ravel() > 0
    whole.flat[large] = whole.flat[large] * 2
    return whole, repeated, filled


@case
def index_arrays(v, ids):
    hot = np.zeros((len(ids), 4), np.float32)
    hot[np.arange(len(ids)), ids] = v
    counts = np.zeros(4, int)
    np.add.at(counts, ids, 1)
    once = np.zeros(4)
    once[ids] += 1
    return hot, counts, once


@case
def out_arguments(x, y):
    z = np.empty_like(x)
    assert np.add(x, y, out=z) is z
    np.multiply(z, 2, z)
    np.maximum(z[:, 0], 0, out=z[:, 1])
    np.clip(z, -1, 1, out=z)
    sums = np.empty(len(x))
    np.sum(z, axis=1, out=sums)
    return z, sums, np.divide(x, y, out=np.zeros_like(x), where=y > 0)


@case
def functions_that_write(x, v):
    z = np.outer(v, v)
    np.fill_diagonal(z, np.inf)
    np.nan_to_num(z, copy=False, posinf=3)
    np.copyto(z, 0, where=z < 0)
    np.putmask(z, z > 3, -1)
    np.put(z, [1], 5)
    picked = np.empty_like(x)
    picked.fill(2)
    np.put_along_axis(picked, x.argmax(1)[:, None], 1, axis=1)
    return z, picked


@case
def arrays_from_constants(v):
    table = np.array([[1.0, 2.0], [3.0, 4.0]])
    table[0, 1] = v[0]
    steps = np.arange(3)
    steps += len(v)
    total = np.zeros(())
    total += v[1]
    return table, steps, total


@case
def writes_to_arguments(x, y, v):
    x += y
    y[0] = 0
    v[1:][v[1:] > 0] = 1
    x.reshape(-1)[0] = 3
    return x.sum(0)


@case
def only_writes(v):
    np.negative(v, out=v)


@cases(*WRITES)
def test_writes_match_numpy(function, backend):
    check_over_sizes(function, backend=backend)


def test_a_written_argument_is_returned_itself():
    def double(x):
        x *= 2
        return x

    whole = np.ones((3, 4))
    part = whole[:, ::2]
    assert xrt.compile(double, strict=True)(part) is part
    assert_equal(whole, np.tile([2.0, 1.0], (3, 2)))


def test_a_captured_array_is_written_on_every_call():
    state = {"total": np.zeros(3, np.float32)}

    @xrt.compile(strict=True)
    def accumulate(v):
        state["total"] += v
        return state["total"] * 1

    for count in (1, 2, 3):
        assert_equal(accumulate(np.ones(3, np.float32)), np.full(3, count, np.float32))
    assert_equal(state["total"], np.full(3, 3, np.float32))


def test_arrays_in_a_dict_argument_are_written():
    @xrt.compile(strict=True)
    def descend(params, rate):
        for name in params:
            params[name] -= rate

    for rate in (1.0, 2.0):
        params = {"w": np.zeros(3), "b": np.ones(2)}
        descend(params, rate)
        assert_equal(np.concatenate([*params.values()]), np.array([0, 0, 0, 1, 1]) - rate)
    assert traces(descend) == 1


def test_an_argument_may_be_given_again_as_the_destination():
    compiled = xrt.compile(lambda x, out: np.add(x, 1, out=out) + x, strict=True)
    x, out = np.zeros(2), np.zeros(2)
    for destination, expected in [(out, 1.0), (x, 2.0), (out, 3.0)]:
        assert_equal(compiled(x, destination), np.full(2, expected))


def test_a_write_that_cannot_be_done_is_refused_before_any_other():
    @xrt.compile(strict=True)
    def update(x, y):
        x += 1
        y += x

    x, y = np.zeros(4), np.zeros(4)
    with pytest.raises(xrt.UnsupportedError, match="overlaps"):
        update(x[1:], x[:-1])
    y.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        update(x, y)
    assert not x.any()


def test_read_only_arrays_and_views_refuse_writes():
    frozen = np.zeros(3)
    frozen.flags.writeable = False
    for write in (lambda x: frozen.fill(1), lambda x: np.broadcast_to(x + 1, (2, 3)).fill(1)):
        with pytest.raises(ValueError, match="read-only"):
            xrt.compile(write, strict=True)(np.zeros(3))


def test_a_reshape_that_strides_turn_into_a_copy_is_never_taken_for_a_view():
    @xrt.compile(strict=True)
    def poke(x):
        z = x * 2
        z.reshape(-1)[0] = 8
        return z

    agree(poke, sample((3, 4)))
    with pytest.raises(xrt.UnsupportedError, match="view or a copy"):
        poke(sample((3, 4)).T)


@pytest.mark.parametrize("order", "CF")
def test_a_conversion_to_another_order_is_never_taken_for_a_view(order):
    @xrt.compile(strict=True)
    def poke(x):
        np.asarray(x.T if order == "C" else x, order=order)[0] = 8

    with pytest.raises(xrt.UnsupportedError, match="view or a copy"):
        poke(sample((3, 4)))


def test_in_place_ops_check_dtypes_and_shapes():
    def add_into(x, y):
        z = x.copy()
        z += y
        return z

    compiled = xrt.compile(add_into, strict=True)
    with pytest.raises(TypeError):
        compiled(np.arange(3), np.ones(3))
    agree(compiled, np.ones(3), np.ones(1))
    for shapes in [(1, 3), (3, (1, 3))]:
        with pytest.raises(ValueError, match="shape"):
            compiled(*map(np.ones, shapes))


@pytest.mark.parametrize("index", [0, slice(None), [0], np.array([True, False])], ids=repr)
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64])
@pytest.mark.parametrize("is_argument", [True, False])
def test_a_float_that_no_integer_holds_is_not_assigned(index, dtype, is_argument):
    def assign(x, a):
        x[index] = a

    compiled = xrt.compile(assign, strict=True)
    for value, error in [(2.5, None), (-0.5, None), (np.nan, ValueError), (2.0**64, OverflowError), (3.0, None)]:
        x, expected = np.ones(2, dtype), np.ones(2, dtype)
        call = (
            functools.partial(compiled, a=value)
            if is_argument
            else xrt.compile(functools.partial(assign, a=value), strict=True)
        )
        for function, array in [(call, x), (functools.partial(assign, a=value), expected)]:
            with pytest.raises(error) if error else contextlib.nullcontext():
                function(array)
        assert_equal(x, expected)


def test_other_scalars_that_do_not_fit_are_not_assigned():
    @xrt.compile(strict=True)
    def assign(x, v, k):
        x[0], x[1:] = v[0], [k]

    agree(assign, np.ones(2, np.int8), np.array([-128.5]), 127)
    for first, k, error in [(np.nan, 1, ValueError), (128.0, 1, OverflowError), (1.0, 128, OverflowError)]:
        with pytest.raises(error):
            assign(np.ones(2, np.int8), np.array([first]), k)


@cases(
    lambda x, v: np.sum(x[:1], 1, out=x[:, 0]),
    lambda x, v: np.putmask(x, x[0] > 0, 1),
    lambda x, v: np.copyto(x[:, 0], v, casting="no"),
    lambda x, v: x.fill(x[0]),
    lambda x, v: x.imag.fill(1),
)
def test_writes_that_numpy_rejects(function):
    for candidate in (function, xrt.compile(function, strict=True)):
        with pytest.raises((ValueError, TypeError)):
            candidate(sample((3, 4), np.float64), sample(3, np.float32))


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("indexing", ["xy", "ij"])
def test_a_meshgrid_that_is_not_copied_sees_writes(sparse, indexing):
    def function(v, w):
        grids = np.meshgrid(v, [1, 2], w[1:], copy=False, sparse=sparse, indexing=indexing)
        v += 1
        w *= 2
        return grids

    check_over_sizes(function)


@cases(lambda x: x.astype(x.dtype, copy=False), lambda x: x.conj(), lambda x: np.nan_to_num(x, copy=False))
def test_chosen_elements_that_are_not_copied_see_writes(function):
    def program(v):
        mask = v > 0
        chosen = v[mask]
        alias = function(chosen)
        alias += 1
        v[mask] = chosen

    check_over_sizes(program)


def test_a_view_that_numpy_computed_does_not_go_stale():
    def function(v):
        line = np.arange(4.0)
        trimmed = np.trim_zeros(line)
        line += 1
        return v + trimmed.sum()

    agree(xrt.compile(function), sample(3))


@pytest.mark.parametrize("dtype", [np.float32, np.int64, bool])
@pytest.mark.parametrize("index", ["0", "x.size - 1", "x.argmax()", "0, ...", "[0]", "0, None"])
def test_one_element_takes_no_sequence(index, dtype):
    scope = {}
    exec(f"def function(x): x[{index}] = x[1:2]", scope)
    x = np.arange(3).astype(dtype)
    try:
        scope["function"](x.copy())
    except ValueError:
        with pytest.raises(xrt.ShapeError, match="one element"):
            xrt.compile(scope["function"], strict=True)(x)
    else:
        agree(xrt.compile(scope["function"], strict=True), x)
