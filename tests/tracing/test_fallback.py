"""A function that is not one native call still does what the plain function does, and tracing it has no effect."""

import copy
import datetime
import math
import os
import sys
import threading
import warnings

import numpy as np
import pytest
from support import assert_equal, sample
from traced import agree, assert_alike, cases, traces

import xruntime as xrt
from xruntime.tracing.cache import MOST_RETRACES

X = sample((3, 4), np.float64)

PROGRAM = """
import collections, functools, io, itertools, types
import numpy as np
calls, log, table, ticks, stream = 0, [], dict(), itertools.count(), io.StringIO()
state, counts = types.SimpleNamespace(n=0, total=np.zeros(4)), collections.defaultdict(int)
generator, push = np.random.default_rng(0), log.append
class lazy:
    def __init__(self, function): functools.update_wrapper(self, function)
    def __get__(self, instance, owner): return self.__wrapped__(instance)
class Counter:
    n = 0
    step = lazy(lambda self: self.next)
    @property
    def next(self):
        self.n += 1
        return self.n
    def __getattr__(self, name): return self.next
    def __radd__(self, other): return other * self.next
    def __str__(self): return "1" * self.next
    def __enter__(self): return self
    def __exit__(self, *error): return True
    __array_ufunc__ = None
counter = Counter()
@functools.lru_cache
def cached(n):
    push(n)
    return n
def bump():
    global calls
    calls += 1
def swallowing(x):
    try: push(1)
    except BaseException: return -x
    return x
def function(x):
    state.total += x.sum(0)
    {}
    return x + state.total
def observe():
    seen = calls, log, table, vars(state), dict(counts), counter.n, Counter.n, stream.getvalue()
    return *seen, repr(ticks), generator.bit_generator.state
"""


def program(statement):
    scope = {"__name__": "user"}
    exec(PROGRAM.format(statement), scope)
    return scope


@pytest.mark.parametrize(
    "statement",
    [
        "state.n += len(x); x = x / state.n",
        "state.total = state.total * 0.5",
        "setattr(state, 'n', state.n + 1)",
        "Counter.n += 1",
        "bump()",
        "log.append(len(x))",
        "push(1)",
        "alias = log; alias += [1]",
        "table[len(table)] = 1",
        "x = x + table.setdefault('a', 1)",
        "x = x + counts[len(counts)]",
        "x = x + next(ticks)",
        "x = x + sum(itertools.islice(ticks, 2))",
        "x = x + generator.random()",
        "print(x.shape, file=stream)",
        "list(map(push, [1, 2]))",
        "x = x * counter.next",
        "x = x * counter.anything",
        "x = x * counter.step",
        "x = x + counter",
        "x = x * len(str(counter))",
        "x = x * cached(len(x))",
        "x = swallowing(x)",
        "with counter: push(1)",
        "x = np.apply_along_axis(lambda row: push(1) or row, 0, np.ones((3, 4)))",
        "state.__dict__['n'] += 1",
    ],
)
def test_an_effect_happens_once_in_each_call_and_never_in_a_trace(statement):
    ours, plain = program(statement), program(statement)
    with pytest.raises(xrt.UnsupportedError):
        xrt.compile(ours["function"], strict=True)(X)
    assert_alike(ours["observe"](), plain["observe"]())
    compiled = xrt.compile(ours["function"])
    for _ in range(3):
        assert_alike(compiled(X), plain["function"](X))
        assert_alike(ours["observe"](), plain["observe"]())


def test_the_environment_files_and_warnings(monkeypatch, tmp_path):
    def warns(x):
        warnings.warn("careful", stacklevel=1)
        return x

    path = str(tmp_path / "gain.npy")
    functions = [xrt.compile(f) for f in (lambda x: x * float(os.getenv("XRT_GAIN")), lambda x: x * np.load(path))]
    for gain in (1.0, 2.0):
        monkeypatch.setenv("XRT_GAIN", str(gain))
        np.save(path, gain)
        for compiled in functions:
            assert_equal(compiled(X), X * gain)
    with warnings.catch_warnings(record=True, action="always") as caught:
        xrt.compile(warns)(X)
    assert len(caught) == 1


def test_equal_arguments_may_differ():
    noon = datetime.datetime(2020, 1, 1, 12, tzinfo=datetime.UTC)
    compiled = xrt.compile(lambda x, time: x * time.hour)
    for time in (noon, noon.astimezone(datetime.timezone(datetime.timedelta(hours=2)))):
        agree(compiled, X, time)


def test_an_array_with_ops_of_its_own_keeps_them():
    compiled = xrt.compile(lambda x: abs(x * x).sum())
    for x in (X, np.ma.array(X, mask=X > 0), X * 1j, X):
        assert_alike(compiled(x), compiled.__wrapped__(x))
    assert compiled._refusal(X) is None
    pandas = pytest.importorskip("pandas")
    assert xrt.compile(lambda x: x.std())(pandas.Series(X[0])) == pandas.Series(X[0]).std()


def test_a_refusal_names_its_line_and_serves_only_its_own_calls():
    def function(x):
        if len(x) > 3:
            return np.fft.fft(x).real
        return x

    compiled = xrt.compile(function)
    for n in (4, 2, 5, 3, 6):
        agree(compiled, sample(n))
    refusal = compiled._refusal(sample(9))
    assert refusal.location == f"{__file__}:{function.__code__.co_firstlineno + 2}" and "fft" in refusal.reason
    assert compiled._refusal(sample(1)) is None and traces(compiled) == 2


def test_a_refused_call_is_remembered_natively():
    compiled, called = xrt.compile(lambda x: x.tolist()), []
    compiled(X)
    sys.setprofile(lambda frame, event, _: called.append(frame.f_code.co_name))
    try:
        compiled(X)
    finally:
        sys.setprofile(None)
    assert "<lambda>" in called and "_miss" not in called


def counts_down(x, n):
    while n > 0:
        x, n = x + 1, n - 1
    return x


@cases(lambda x, n: sum(x * i for i in range(n)), lambda x, n: sum(row * 2 for row in np.ones((n, 4))), counts_down)
def test_one_refusal_serves_every_long_loop(function):
    compiled = xrt.compile(function)
    for n in (1000, 1001):
        agree(compiled, X, n)
        assert compiled._refusal(X, n)
    assert traces(compiled) == 1
    assert compiled._refusal(X, 3) is None


def test_a_function_that_keeps_retracing_gives_up():
    compiled = xrt.compile(lambda x: x * np.hanning(len(x)))
    for n in range(2, 30):
        agree(compiled, sample(n))
    assert traces(compiled) == MOST_RETRACES + 1
    assert "new traces" in compiled._refusal(sample(40)).reason


def test_a_long_function_may_have_a_branch():
    def function(x):
        for _ in range(60):
            x = sum(x * 0.125 for _ in range(7))
        return x if len(x) > 2 else -x

    compiled = xrt.compile(function, backend="reference")
    assert [compiled._refusal(sample(n)) for n in (3, 2, (2, 2))] == [None] * 3


def writes_then_fails(x, ids):
    x[0] = 7
    return x[1:] + ids


def raises_its_own(x, ids):
    if len(ids) > 4:
        raise KeyError(len(ids))
    return x


@cases(
    lambda x, ids: x + ids, lambda x, ids: x[ids], lambda x, ids: x.T[len(ids) - 1], writes_then_fails, raises_its_own
)
def test_a_call_raises_what_the_plain_function_raises(function):
    good, bad = np.arange(4) % 3, np.arange(5)
    for first in (good, bad):
        compiled = xrt.compile(function)
        for ids in (first, bad, good, bad):
            if ids is good:
                agree(compiled, X.copy(), ids)
                assert compiled._refusal(X.copy(), ids) is None
                continue
            ours, plain = X.copy(), X.copy()
            with pytest.raises((ValueError, LookupError)) as expected:
                function(plain, ids)
            with pytest.raises(expected.type) as caught:
                compiled(ours, ids)
            assert (caught.type, str(caught.value)) == (expected.type, str(expected.value))
            assert_equal(ours, plain)


def test_arguments_that_overlap_or_are_read_only():
    def shift(x, y):
        x += 1
        y *= x

    compiled, ours, plain = xrt.compile(shift), np.arange(6.0), np.arange(6.0)
    compiled(np.ones(5), np.ones(5))
    compiled(ours[1:], ours[:-1])
    shift(plain[1:], plain[:-1])
    assert_equal(ours, plain)
    with pytest.raises(ValueError, match="output array is read-only"):
        compiled(np.broadcast_to(1.0, 5), np.ones(5))


def outcome(function, *args):
    args = copy.deepcopy(args)
    try:
        return function(*args), args
    except (ArithmeticError, ValueError) as error:
        return type(error).__name__


@pytest.mark.parametrize(
    ("source", "usual", "unusual"),
    [
        ("a**2 * (a**2 - 1) / 12", 10, 100_000),
        ("a**0.5", 4.0, -4.0),
        ("a**0.5", 4, -4),
        ("a**-1", 2.0, 0.0),
        ("a**-1", 2, 0),
        ("a**2", 2.0, 1e200),
        ("2.0**a", 2, 5000),
        ("3**a", 2, 50),
        ("int(a) % 7", 9.0, 1e30),
        ("(int(a) + int(a)) % 7", 9.0, 6e18),
        ("int(a) * int(a) % 7", 9.0, 1e15),
        ("int(a) ** 3 % 7", 9.0, 1e15),
        ("(int(a) << 60) % 7", 1.0, 100.0),
        ("math.sqrt(a)", 4.0, -4.0),
        ("math.log(a)", 4, 0),
        ("math.exp(a)", 1.0, 1000.0),
        ("math.exp(a)", 1.0, math.inf),
        ("max(a, 0)", 1.0, -1.0),
    ],
)
def test_pythons_numbers(source, usual, unusual):
    scope = {"math": math}
    exec(f"def function(x, a):\n x += 1\n return {source}", scope)
    compiled = xrt.compile(scope["function"])
    for a in (usual, unusual, usual):
        assert_alike(outcome(compiled, X, a), outcome(scope["function"], X, a))
    assert compiled._refusal(X.copy(), usual) is None


def raises_inside(x):
    with np.errstate(invalid="raise"):
        return np.sqrt(x)


@cases(raises_inside, np.errstate(all="raise")(lambda x: np.sqrt(x)))
def test_errstate_in_the_function(function):
    with pytest.raises(FloatingPointError):
        xrt.compile(function)(X)


def test_errstate_around_the_call():
    compiled = xrt.compile(lambda x: np.sqrt(x))
    for _ in range(2):
        agree(compiled, X)
        with np.errstate(invalid="raise"), pytest.raises(FloatingPointError):
            compiled(X)
        with np.errstate(invalid="ignore"):
            assert compiled._refusal(X) is None
    assert traces(compiled) == 1


def test_trim_and_nan_check_reach_the_regions():
    def function(x):
        y = np.exp(np.log(x) * 0.5).sum(0) + 1
        return y.tolist()

    compiled, x = xrt.compile(function), np.ones((1000, 1000))
    for _ in range(5):
        compiled(x)
    assert any(region._latest() for region in compiled._regions)
    compiled.trim()
    assert not any(region._latest() for region in compiled._regions)
    compiled.nan_check = True
    with pytest.raises(xrt.NaNError), np.errstate(invalid="ignore"):
        for _ in range(5):
            compiled(-x)


def adds_at(x, ids):
    np.add.at(x, ids, 1)


@cases(
    adds_at,
    lambda x, ids: np.bincount(ids, minlength=3),
    lambda x, ids: np.isin(ids, ids[:10]),
    lambda x, ids: np.interp(ids, ids[:3], ids[1:4]),
)
def test_numpy_runs_what_it_runs_faster(function):
    ids = np.arange(10_000) % 3
    compiled = xrt.compile(function)
    agree(compiled, X.copy(), ids)
    assert "faster" in compiled._refusal(X.copy(), ids).reason
    agree(xrt.compile(function, strict=True), X.copy(), ids)


@cases(lambda x, a: x * a.ndim, lambda x, a: x + a.sum(), lambda x, a: x.reshape(-1, *(a * 2).shape))
def test_a_float_has_none_of_an_arrays_attributes(function):
    agree(xrt.compile(function, strict=True), X, np.float64(2))
    with pytest.raises(AttributeError, match="'float' object"):
        xrt.compile(function)(X, 2.0)


def test_a_loop_sees_another_thread_change_its_variable():
    is_done = False

    def wait(x):
        while not is_done:
            pass
        return x + 1

    def finish():
        nonlocal is_done
        is_done = True

    threading.Timer(0.05, finish).start()
    assert_equal(xrt.compile(wait)(X), X + 1)


def drops_a_gather(x, i):
    x[i]
    return x + 1


def drops_a_scatter(x, i):
    y = x.copy()
    y[i] = 0
    return x + 1


def overwrites_a_gather(x, i):
    y = x[i]
    y[1] = 0
    return y


@cases(lambda x, i: x[i][:1] * 2, lambda x, i: x[i][i[:1]], drops_a_gather, drops_a_scatter, overwrites_a_gather)
def test_a_bad_index_raises_though_its_element_is_not_needed(function):
    compiled = xrt.compile(function, strict=True)
    agree(compiled, X, np.array([0, -3]))
    for bad in (3, -4):
        with pytest.raises(IndexError, match="out of bounds for axis 0"):
            compiled(X, np.array([0, bad]))


WEIGHTS = [1.0, 2.0]


@cases(lambda x: x.sum() * WEIGHTS, lambda x: x.sum() * (1, 2), lambda x: x[0, 0] + np.float32(2) * WEIGHTS)
def test_a_float_cannot_repeat_a_list(function):
    with pytest.raises(TypeError, match="can't multiply sequence"):
        xrt.compile(function)(X)


@cases(
    lambda x: x.argmax() * WEIGHTS,
    lambda x: x[0] + np.int64(2) * WEIGHTS,
    lambda x: (x, np.float64(2) - WEIGHTS, WEIGHTS / np.float64(2), np.float64(2) == WEIGHTS, np.int8(1) < WEIGHTS),
)
def test_a_numpy_scalar_meets_a_list(function):
    agree(xrt.compile(function), X)
