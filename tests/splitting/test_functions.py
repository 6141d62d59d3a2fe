"""Every kind of Python function is split, or else runs as it is."""

import asyncio
import functools
import linecache
import pickle
import runpy
import statistics
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from regions import CALLS, Split, regions_of

import xruntime as xrt
from xruntime.splitting import costs, split

X = np.arange(-3.0, 5)
total = 0.0


def affine(x, gain=2, *, bias=1):
    return x * gain + bias


def logged(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)

    return wrapper


@logged
@logged
def decorated(x):
    return x * 2 + 1


class Base:
    def forward(self, x):
        return x * 2 + 1

    @classmethod
    def make(cls, x):
        return x * 2 + (cls is Layer) * x + x


class Layer(Base):
    def __init__(self):
        self.__gain = X

    def forward(self, x):
        __shifted = super().forward(x) * self.__gain - 1
        return __shifted, Layer.__name__

    __call__ = forward


def recursive(x, depth):
    return recursive(x * 2 - 1, depth - 1) if depth else x


def imports_inside(x):
    import numpy as xp

    return xp.abs(x) + xp.pi


def defines_things(x):
    class Inner:
        pass

    def inner():
        return x

    x = x * 2 + 1
    return inner(), Inner.__qualname__, inner.__qualname__, [y for y in range(2)]  # noqa: C416


@pytest.mark.parametrize(
    ("function", "count"),
    [
        (decorated, 1),
        (Layer().forward, 2),
        (Layer(), 2),
        (Layer.make, 1),
        (functools.partial(affine, gain=3), 1),
        (functools.partial(recursive, depth=3), 0),
        (imports_inside, 1),
        (defines_things, 1),
        (lambda x: [affine(x, gain) for gain in (1, 2, 3)], 3),
        (lambda x: sum(affine(x, gain) for gain in (1, 2)), 2),
        ([lambda x: x * 2, lambda x: x * 3 + 1][1], 1),
        (np.errstate(all="ignore")(affine), 0),
        (np.sort, 0),
    ],
)
def test_kinds_of_callable(function, count):
    assert len(regions_of(function, X)) == count


def test_recursion_adds_no_frames():
    def depth():
        frame, count = sys._getframe(), 0
        while frame := frame.f_back:
            count += 1
        return count

    def function(x, levels):
        x = x * 2 - 1
        if levels:
            return function(x, levels - 1)
        return depth()

    split = Split(function)
    for _ in range(CALLS):
        assert split(X, 5) - split(X, 0) == 5
    assert split.ran


def test_closures_and_globals_are_live():
    count, gain = X, 2

    def function(x):
        global total
        nonlocal count
        count = count + x * gain
        total = (count * 2).sum()

    split = Split(function)
    for gain in range(CALLS):  # noqa: B007
        split(X)
    assert count.tolist() == (X * 7).tolist() and total == (X * 14).sum() and len(split.ran) == 1


def test_generators_and_coroutines():
    def steps(x):
        while True:
            x = (yield x * 2 + 1) * x - 1

    async def later(x):
        return (await asyncio.sleep(0, x * 2 + 1)) * x - 1

    def function(x):
        running = steps(x)
        return next(running), running.send(2), running.send(3), running.__qualname__, asyncio.run(later(x))

    assert len(regions_of(function, X)) == 7


def test_changed_defaults_and_code_are_obeyed():
    def function(x, gain=2):
        return x * gain + 1

    split = Split(function)
    assert split.check(X)
    function.__defaults__ = (3,)
    assert split.check(X, calls=1)
    function.__code__ = (lambda x, gain: x - gain).__code__
    assert split(X).tolist() == (X - 3).tolist()


def test_libraries_are_not_split():
    split = Split(lambda x: statistics.fmean(x) + np.percentile(x, 50))
    split.check(X)
    assert [function.code.co_name for function in split.splitter.functions.values() if function.source] == ["<lambda>"]


def test_calls_that_lead_to_no_region_end_up_as_written():
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    split = Split(fibonacci)
    split.check(15)
    assert split.splitter.resolve(fibonacci, None) is fibonacci


def test_a_function_that_reads_its_own_variables_is_left_alone():
    def function(x):
        y = x * 2
        z = y + 1
        return sorted(locals()), z

    assert regions_of(function, X) == []


SOURCE = "import numpy as np\ndef function(x):\n    return np.abs(x) * 2 + (x is 1) + len('\\d')\n"


def test_a_file_that_has_changed_is_not_trusted(tmp_path):
    path = tmp_path / "module.py"
    path.write_text(SOURCE)
    with warnings.catch_warnings(action="ignore"):
        function = runpy.run_path(str(path))["function"]
    with warnings.catch_warnings(record=True, action="always") as heard:
        assert regions_of(function, X)
    assert heard == []
    path.write_text(SOURCE.replace("* 2", "* 3"))
    linecache.clearcache()
    assert regions_of(function, X) == []
    path.write_text(SOURCE.replace("* 2", "* 2.5"))
    with warnings.catch_warnings(action="ignore"):
        assert regions_of(runpy.run_path(str(path))["function"], X)
    path.unlink()
    linecache.clearcache()
    assert regions_of(function, X) == []


def test_a_notebook_cell(monkeypatch):
    """Its statements are compiled one by one, and its source is only in linecache."""
    cell, names = "import numpy as np\ndef function(x):\n    return np.abs(x) * 2\n", {}
    monkeypatch.setitem(linecache.cache, "<cell>", (len(cell), None, cell.splitlines(keepends=True), "<cell>"))
    for statement in ("import numpy as np", cell.removeprefix("import numpy as np")):
        exec(compile(statement, "<cell>", "exec"), names)
    assert regions_of(names["function"], X)


@pytest.mark.parametrize("terms", [150, 400])
def test_a_very_long_expression_does_not_overflow_the_stack(terms, tmp_path):
    path = tmp_path / "long.py"
    path.write_text(f"def function(x):\n    return {' + '.join('x' * terms)}\n")
    split = Split(runpy.run_path(str(path))["function"])
    for _ in range(3):
        assert split(X).tolist() == (X * terms).tolist()


def test_threads_fill_their_own_rows():
    def fill(out, i):
        for j in range(20):
            out[i] += X * i + j

    split, out = Split(fill), np.zeros((32, len(X)))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(functools.partial(split.splitter.call, out), range(32)))
    assert out.tolist() == (20 * X * np.arange(32)[:, None] + 190).tolist() and split.ran


def test_importing_xruntime_leaves_the_splitter_unloaded():
    code = "import sys, xruntime; sys.exit('xruntime.splitting.functions' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_pickle(monkeypatch):
    monkeypatch.setattr(costs, "WARM_UP_NS", 0)
    warm = split(affine, functools.partial(xrt.compile, strict=True))
    for _ in range(CALLS):
        warm(X)
    assert pickle.loads(pickle.dumps(warm))(X, bias=5).tolist() == (X * 2 + 5).tolist()
