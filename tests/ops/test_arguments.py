"""Each argument that the installed NumPy takes is obeyed or refused, and what NumPy refuses is an error here too."""

import copy

import numpy as np
import pytest
from support import as_list, assert_same, build, formula, outcome

import xruntime as xrt

ARRAYS = [
    np.arange(-5.0, 7).reshape(3, 4),
    np.array([1.5, -2, 3, 0.25]),
    np.array([0, 1, 1, 0]),
    np.array([1, 200, 3, 0], np.uint8),
]


def assert_like_numpy(function, *others):
    """The same results and writes, or the same class of error."""
    plain = copy.deepcopy(ARRAYS)
    expected = outcome(function, *plain)
    for run in (xrt.compile(function, strict=True), *others):
        arrays = copy.deepcopy(ARRAYS)
        if isinstance(expected, type):
            with pytest.raises(expected) as caught:
                run(*arrays)
            assert isinstance(caught.value, (xrt.Error, OverflowError))
            continue
        for pair in zip([*as_list(run(*arrays)), *arrays], [*expected, *plain], strict=True):
            assert_same(*pair)


@pytest.mark.parametrize(
    "source",
    [
        "z.choose(y, y * 2), z.choose([y, -y]), (z * 5).choose(y, y * 2, y * 3, mode='clip')",
        "np.choose(z * 5, [y, -y], mode=1)",
        "y.clip(0, max=1), y.clip(max=1), np.clip(y, 0, 1, order='C', subok=True, where=True)",
        "x.sum(where=[1, 0, 2, 0]), x.mean(where=1), x.max(where=[0.5, 0, 0, 0], initial=-9)",
        "x.any(where=[0, 1, 0, 0])",
        "x.sum(where=[z[1], 1, 0, 0]), np.add.reduce(x, where=np.int64(0)), np.add(y, 1, where=np.True_)",
        "x.sum(where=z)",
        "x.sum(initial=y)",
        "x.max(initial=y[:0])",
        "np.logaddexp.reduce(x, initial=y)",
        "x.take([20], mode=0), x.take([20], mode=1), x.take(z, mode=None), x.take([1.7]), x.take([[]])",
        "np.convolve(y, [1, 2], 0), np.convolve(y, [1, 2], 1), np.correlate(y, [1, 2], 2)",
        "np.convolve(y, y, 3)",
        "np.matmul(x, y, order='C', subok=False), np.vecdot(x, y, order='K'), np.vecmat(y, x.T, order='C')",
        "np.matvec(x, y, keepdims=True)",
        "np.linalg.outer(x, y)",
        "x.repeat(2.0), np.roll(y, 1.0), *np.split(y, 2.0), np.rot90(x, 1.0), np.triu(x, 1.0), np.cov(y, ddof=0.0)",
        "np.var(x, ddof=np.int64(0), correction=4), np.cov(x[:2].T, x[2:], rowvar=False, ddof=0)",
        "np.add.accumulate(y, None), np.add.accumulate(x, (1,))",
        "np.add.accumulate(x, None)",
        "np.full_like(y, x[:1]), np.pad(w, 1, constant_values=-1), np.isposinf(x=y)",
        "x.view(type=np.ndarray), x.view(np.int64, np.ndarray), z.view(None), x.view(np.ndarray)",
        "x.all(dtype=bool), x.any(0, None, None, True), x.all(1, dtype=None, where=y > 0)",
        "x.all(dtype=np.int8)",
        "x.reshape(None), x.conj(None), x.conjugate(None)",
        pytest.param(
            "np.reshape(x, None)",
            marks=pytest.mark.skipif(
                np.lib.NumpyVersion(np.__version__) < "2.4.0", reason="NumPy 2.3 takes None for a missing shape"
            ),
        ),
        "np.linalg.norm(x, 1, axis=1.0), np.linalg.vector_norm(x, axis=np.float32(0), ord=1)",
        "np.sum(x, 0, keepdims=np._NoValue), np.sum(x, 0, None, None, np._NoValue), np.ptp(x, 0, None, np._NoValue)",
        "np.argmax(x, 0, keepdims=np._NoValue), np.average(x, 0, keepdims=np._NoValue)",
        "np.max(x, 0, initial=np._NoValue, where=np._NoValue), np.diff(x, prepend=np._NoValue)",
        # NumPy's releases differ in these.
        "np.where(z, w, -1)",
        "np.where(z, w, xp.size(x) * 100)",
        "np.choose(z, [w, -1])",
        "np.select([z > 0], [w], 300)",
        "np.concatenate([w, -1], None)",
        "np.add.outer(w, 1), np.multiply.outer(0.5, y.astype(np.float32)), np.add.outer(w, xp.size(x))",
        "np.add.outer(w, 300)",
        "np.linspace(y / z, y / z, 3)",
        "np.gradient(y, w + np.int64(2**60)), np.gradient(y, w.astype(np.int8))",
        "np.unwrap(w, period=100.0)",
        "(z > 0) ** 2",
    ],
)
def test_an_expression(source):
    assert_like_numpy(formula(source), lambda *arrays: xrt.Runtime(build(formula(source), *arrays))(*arrays))


@pytest.mark.parametrize(
    "source",
    [
        "np.put(y, z > 0, [7, 8, 9, 10])",
        "np.put(y, True, 5), np.put(y, (2, 3), [5, 6]), np.put(y, [0.5], 4)",
        "np.put(y, [5], 9, mode='wrap'), np.put(x, [-5, 99], [9, 8], 'clip')",
        "y.put(indices=z, values=[5, 6, 7]), x.put([13], 1, mode='wrap'), np.put(w, [0], [])",
        "np.put(y, y, 1)",
        "np.putmask(y, z, 9), np.copyto(x, 1, where=[1, 0, 0, 1])",
        "np.putmask(w, z, y)",
        "np.copyto(y, 1, where=z)",
        "np.fill_diagonal(x, [1, 2])",
        "np.fill_diagonal(x, y)",
        "np.fill_diagonal(x.reshape(6, 2), [7, 8, 9], wrap=True)",
        "np.fill_diagonal(x.reshape(-1)[:8].reshape(2, 2, 2), 9), np.fill_diagonal(x, [])",
        "np.fill_diagonal(x.reshape(2, 2, 3), 1)",
        "np.put_along_axis(y, z > 0, 5, 0)",
        "np.put_along_axis(x, z, 5, 0)",
        "np.add(y, 1, out=y, where=z)",
        "np.power(z + 2, z - 1, out=z, where=z > 0)",
        "np.power(z + 2, [-1, 2, 3, -1], out=z, where=z > 0), np.broadcast_shapes(x.shape, [1, 1])",
        "np.add.at(w, z, -1)",
        "np.concatenate([z[:2] + 2**60, w[:2].astype(np.uint64)], out=z, casting='unsafe')",
        "np.copyto(y, np.stack(np.split(y, len(y) / 2))[::-1].ravel()), np.modf(y, None, None)",
    ],
)
def test_a_write(source):
    assert_like_numpy(formula(f"[{source}, x][-1]"))


@pytest.mark.parametrize(
    "source",
    [
        "np.clip(y, 0, 1, out=y, where=z > 0)",
        "np.vecdot(x, x, axes=[0, 0])",
        "np.matvec(x, y, axes=[(0, 1), 0, 0])",
        "np.modf(y, y)",
        "np.divmod(y, 2, out=(None, y))",
        "y.astype(int, casting='same_value')",
        "np.array(x, ndmax=2)",
        "x.view(type=np.matrix)",
        "np.cross(y[:2], y[2:])",
        "np.triu(x, 0.5)",
    ],
)
def test_an_option_that_we_lack_is_refused(source):
    with pytest.raises(xrt.UnsupportedError):
        xrt.compile(formula(source), strict=True)(*copy.deepcopy(ARRAYS))


def test_writes_through_reshape_of_none_and_conj():
    def write(x, y, z, w):
        x.reshape(None)[0] = 7
        x[1].conj(y)
        return x + y

    assert_like_numpy(write)
