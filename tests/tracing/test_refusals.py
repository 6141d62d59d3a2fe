"""What cannot be traced is refused under `strict=True`, at the user's line."""

import itertools
import math
import random

import numpy as np
import pytest
from numpy.random import rand
from support import sample
from traced import agree, assert_refused, cases

import xruntime as xrt

GENERATOR, LEGACY = np.random.default_rng(0), np.random.RandomState(0)
NORMAL = GENERATOR.normal
TABLE, KEPT, TICKS = np.arange(4.0), [], itertools.count()


class Noisy:
    def apply(self, v):
        return v + np.random.rand()


def noise(n, generator=GENERATOR):
    return generator.standard_normal(n)


def swallows_the_refusal(v):
    try:
        return v * float(v.sum())
    except Exception:
        return v


@cases(
    lambda v: v if v.sum() > 0 else -v,
    lambda v: v if (v > 0).any() else -v,
    lambda v: v[0] > 0 and v[1] > 0,
    lambda v: v[v > 0],
    lambda v: v[v > 0].argmax(),
    lambda x: x[x[:, 0] > 0].sum(axis=1),
    lambda v: v / max(v.std(), 1e-8),
    lambda v: np.sort(v[v > 0]),
    lambda v: len(v[v > 0]),
    lambda v, w: v[v > 0] + v[w > 0],
    lambda v, w: v[v > 0] + w,
    lambda x: x[:, x[0] > 0],
    lambda v: v[: (v > 0).sum()],
    lambda v: v if TABLE[0] else -v,
)
def test_branches_and_shapes_that_depend_on_values(function):
    assert_refused(function, r"np\.where")


@cases(
    lambda v: float(v[0]),
    lambda v: int(v.sum()),
    lambda v: v.sum().item(),
    lambda v: v.tolist(),
    lambda v: math.sqrt(v[0]),
    lambda v: math.gamma(v[0]),
    lambda ids: [1, 2, 3, 4][ids[0]],
    lambda ids: list(range(ids[1])),
    lambda v: f"{v[0]:.2f}",
    lambda v: np.vectorize(math.sin)(v),
    lambda v: np.ma.array(v),
    swallows_the_refusal,
)
def test_python_that_needs_values(function):
    assert_refused(function, "values|as Python|`try`")


@cases(
    lambda v: v + np.random.rand(),
    lambda v: v + np.random.normal(size=len(v)),
    lambda v: v + rand(5),
    lambda v: v + GENERATOR.random(5),
    lambda v: v + LEGACY.randn(5),
    lambda v: v + NORMAL(),
    lambda v: v + noise(len(v)),
    lambda v: v + np.random.default_rng().random(),
    lambda v: v + np.random.Generator(np.random.PCG64()).random(),
    lambda v: v + np.random.RandomState().rand(),
    lambda v: v + (lambda kind: kind().rand())(np.random.RandomState),
    lambda v: GENERATOR.shuffle(v),
    lambda v: v + random.random(),
    lambda v: Noisy().apply(v),
)
def test_random_draws(function):
    assert_refused(function, "has to run as Python")


@cases(
    lambda v: np.fft.fft(v),
    lambda v: np.unique(v),
    lambda v: np.where(v > 0),
    lambda x: np.linalg.svd(x),
    lambda v: np.linalg.inv(np.diag(TABLE)),
    lambda v: v.nonzero(),
    lambda v: v.strides,
    lambda v: v * 1j,
    lambda v: KEPT.append(v * 2),
    lambda v: v + next(TICKS),
    lambda v: lambda: v,
    lambda v: (x for x in v),
)
def test_strict_never_falls_back(function):
    assert_refused(function, None)


def test_the_line_is_that_of_the_helper_at_fault():
    def helper(v):
        return v if v[0] else -v

    message = assert_refused(lambda v: helper(v) + 1, "np.where")
    assert message.startswith(f"{__file__}:{helper.__code__.co_firstlineno + 1}:")


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_arrays_whose_ops_differ_are_refused_even_after_a_trace():
    compiled = xrt.compile(lambda x: x * x, strict=True)
    x = sample((2, 2))
    agree(compiled, x)
    for other in (np.matrix(x), np.ma.array(x, mask=x > 0), x.astype(complex), x.astype(object)):
        with pytest.raises(xrt.UnsupportedError):
            compiled(other)
    agree(compiled, x)


def test_a_shape_error_names_the_arguments_and_the_line_on_any_call():
    def add(left, right):
        return left + right

    compiled = xrt.compile(add, strict=True)
    for _ in range(2):
        with pytest.raises(
            xrt.ShapeError, match=rf"'left'.*\(3,\).*'right'.*\(4,\).*:{add.__code__.co_firstlineno + 1}"
        ):
            compiled(sample(3), sample(4))
        agree(compiled, sample(3), sample(3))


def test_the_functions_own_errors_pass_through():
    def checked(v):
        if len(v) < 2:
            raise KeyError(f"only {len(v)}")
        return v

    compiled = xrt.compile(checked, strict=True)
    agree(compiled, sample(3))
    with pytest.raises(KeyError, match="only 1"):
        compiled(sample(1))
    with pytest.raises(TypeError, match="missing"):
        compiled()


def test_a_mask_is_not_taken_for_indices():
    assert_refused(lambda x: x[np.ix_(x[:, 0] > 0, [0, 1])], "left to NumPy")
