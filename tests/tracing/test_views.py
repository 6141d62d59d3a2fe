"""Which results are views, checked against NumPy op by op and in random programs."""

import contextlib

import numpy as np
import pytest
from support import assert_equal, whole_numbers

import xruntime as xrt
from xruntime.graph.registry import OPS

OPTIONS = [(), (0,), (1,), (0, 1), (1, 0), (2,), ((2, 8),), ((4, 4),), (float,)]


def write_through(function, options):
    def program(x):
        z = x.copy()
        result = function(z, *options)
        first = result[0] if isinstance(result, (list, tuple)) else result
        z += 1
        seen = first + 0
        first[...] = 0
        return z, seen

    return program


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sorted(n for n in OPS if not isinstance(getattr(np, n, np.add), np.ufunc)))
def test_a_result_is_a_view_exactly_where_numpys_is(name):
    x = whole_numbers((4, 4), np.float64)
    for options in OPTIONS if not name.startswith("empty") else []:
        program = write_through(getattr(np, name), options)
        try:
            expected = program(x)
        except (ValueError, TypeError, IndexError, AttributeError, ZeroDivisionError):
            continue
        with contextlib.suppress(xrt.UnsupportedError):
            z, seen = xrt.compile(program, strict=True, backend="reference")(x)
            assert_equal(z, expected[0])
            np.testing.assert_allclose(seen, expected[1], rtol=1e-14, atol=1e-14, err_msg=str(options))


@pytest.mark.parametrize("view", ["np.transpose(a=x)", "np.flip(m=x)", "np.asarray(x, order='f')", "np.ravel(x, 'f')"])
@pytest.mark.parametrize("order", "CF")
def test_views_with_keywords_and_orders(view, order):
    scope = {"np": np}
    exec(f"def write(x):\n {view}[0] = 1", scope)
    ours, plain = np.zeros((2, 3), order=order), np.zeros((2, 3), order=order)
    xrt.compile(scope["write"])(ours)
    scope["write"](plain)
    assert_equal(ours, plain)


VIEWS = ["{}.T", "{}[::-1]", "{}[1:]", "{}[..., :-1]", "{}[..., ::2]", "{}[None]", "{}[-1:]", "{}.reshape(-1)"]
VIEWS += ["{}.ravel()", "np.flip({})", "np.ascontiguousarray({})", "np.asarray({})", "{}.swapaxes(0, -1)"]
VIEWS += ["{}.copy()", "{} * 2", "{}.flatten()", "np.atleast_2d({})", "{}.reshape(1, -1)", "{}.astype(np.int64)"]
WRITES = ["{0} += 1", "{0}[...] = 3", "{0}[:1] = {1}.sum()", "{0}[{0} > 0] -= 2", "{0}[1:] = {0}[:-1]"]
WRITES += ["np.negative({0}, out={0})", "{0}[..., ::2] *= -1", "{0}[::-1] += {0}"]


def random_program(rng):
    names, lines = ["x", "z"], ["z = x + 1"]
    for _ in range(10):
        if rng.random() < 0.6:
            lines.append(f"v{len(names)} = {rng.choice(VIEWS).format(rng.choice(names))}")
            names.append(f"v{len(names)}")
        else:
            lines.append(rng.choice(WRITES).format(*rng.choice(names, 2)))
    kept = ", ".join(f"{name} + 0" for name in rng.choice(names, 3))
    return "def program(x):\n    " + "\n    ".join([*lines, f"return {kept}"])


@pytest.mark.parametrize("seed", range(60))
def test_random_programs_of_views_and_writes(seed):
    source, scope = random_program(np.random.default_rng(seed)), {"np": np}
    exec(source, scope)
    compiled = xrt.compile(scope["program"], strict=True)
    for shape, order in [((3, 4), "C"), ((5, 2), "C"), ((4, 3), "F"), ((1, 1), "C"), ((2, 0), "C")]:
        x, plain_x = (np.array(whole_numbers(shape, np.int64), order=order) for _ in range(2))
        expected = scope["program"](plain_x)
        try:
            actual = compiled(x)
        except xrt.UnsupportedError as error:
            assert "view or a copy" in str(error), source
            continue
        for pair in zip((x, *actual), (plain_x, *expected), strict=True):
            np.testing.assert_array_equal(*pair, source, strict=True)
