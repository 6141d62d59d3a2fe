"""An input may change rank, but never under code that took an axis or a count from the old one."""

import pickle

import numpy as np
import pytest
from support import assert_same, build, check, formula, whole_numbers

import xruntime as xrt


@pytest.mark.parametrize(
    "source",
    [
        "x.sum(axis=x.ndim - 1)",
        "x.sum(axis=len(x.shape) - 1)",
        "x.sum(axis=np.ndim(x) - 1)",
        "x.sum(axis=len(np.shape(x)) - 1)",
        "x.sum(axis=(x * 2).T.ndim - 1)",
        "x.sum(axis=tuple(range(1, x.ndim)))",
        "x.sum(axis=len([size for size in x.shape]) - 1)",
        "x.sum(axis=len(x.shape[::-1]) - 1)",
        "x.sum(axis=len((1,) + x.shape) - 2)",
        "x.sum(axis=len([*x.shape]) - 1)",
        "x * x.sum(0).ndim",
        "xrt.ones(x.sum(keepdims=True).shape)",
        "x * x.sum((0, 1)).size",
        "x * len(x + np.ones((2, 3)))",
        "sum(x + np.ones((2, 3)))",
        "np.gradient(x)",
    ],
)
def test_a_rank_that_was_read_cannot_change(source):
    first = whole_numbers((2, 3))
    rt = pickle.loads(pickle.dumps(xrt.Runtime(build(formula(source), first))))
    with pytest.raises(xrt.ShapeError, match=r"rank of input 'x' cannot change, since <string>:1 read"):
        rt(whole_numbers((4, 2, 3)))
    assert_same(rt(first), formula(source)(first))


def test_a_size_that_another_rank_moves_to_another_input_is_refused():
    def padded_with_rows(x, y):
        return xrt.ones((x + y).shape[0])

    rt = xrt.Runtime(build(padded_with_rows, np.ones((1, 3)), np.ones(3)))
    assert rt(np.ones((5, 3)), np.ones((1, 3))).shape == (5,)
    with pytest.raises(xrt.ShapeError, match="rank of input 'y' cannot change"):
        rt(np.ones((1, 3)), np.ones((5, 3)))


@pytest.mark.parametrize(
    "source",
    [
        "x.T, x.mT, x.sum(-1), x[..., 0], x.ravel(), (x > 0) ** 2",
        "x * bool(f'{x.shape}')",
        "x.reshape(-1, 3).sum(x.reshape(-1, 3).ndim - 1)",
        "x * x.reshape(-1, 3).shape[1]",
    ],
)
def test_a_rank_may_change_where_all_that_was_read_still_holds(source):
    check(formula(source), whole_numbers((2, 3)), whole_numbers((4, 2, 3)))
