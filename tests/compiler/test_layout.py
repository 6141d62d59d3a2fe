"""Reshapes whose strides are even, though the symbolic sizes do not show it."""

import numpy as np
import pytest
from support import check_formula, whole_numbers

import xruntime as xrt


@pytest.mark.parametrize(
    "source",
    [
        "(-(x + 1).reshape(x.shape[0], 4, x.shape[1] // 4)).reshape(x.shape[0] * 4, x.shape[1] // 4) * 2",
        "(-(x + 1).reshape(x.shape[0], 4, x.shape[1] // 4)).reshape(x.shape[0] * 4, x.shape[1] // 4).cumsum(0)",
        "y.reshape(y.shape[0], 4, y.shape[1] // 4), x @ y.T",
    ],
)
def test_an_axis_split_by_a_quotient(source):
    x, y = whole_numbers((3, 8)), whole_numbers((24, 24), seed=1)
    check_formula(source, (x, x), (y.T, y[::2]), (y[::-1, :12], y[:12].T))


def test_a_join_that_the_strides_of_one_call_do_not_allow(backend):
    g = xrt.Subgraph()
    g.mark_output((g.input("x", [None] * 3) + 1).reshape(-1, 6)[::2])
    rt, cube = xrt.Runtime(g, backend=backend), whole_numbers((6, 6, 6))
    for x in (cube, cube.T, cube[:, :3], cube[::-1], cube[:, :1], cube):
        assert np.array_equal(rt(x), (x + 1).reshape(-1, 6)[::2])
