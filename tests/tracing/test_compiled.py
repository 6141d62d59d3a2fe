"""A compiled function as a Python object: its calls, results, threads and processes."""

import collections
import dataclasses
import functools
import gc
import inspect
import multiprocessing
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_close, assert_equal, sample
from traced import agree, cases, check_over_sizes, traces

import xruntime as xrt

SCIPYS_UFUNCS = "erf erfc expit log_expit logit ndtr xlogy xlog1py entr expm1 log1p exp2 cbrt"
Stats = collections.namedtuple("Stats", "mean top")


@dataclasses.dataclass(frozen=True)
class Fit:
    slope: np.ndarray
    count: int


@xrt.compile(strict=True, threads=1)
def centre(x, axis=-1):
    """Takes the mean away."""
    return x - x.mean(axis, keepdims=True)


def halve(x):
    return x / 2


class Scaler:
    def __init__(self, scale):
        self.scale = scale

    @xrt.compile(strict=True)
    def apply(self, x):
        return self.shifted(x) * self.scale

    @xrt.compile(strict=True)
    def shifted(self, x):
        return x + 1

    @staticmethod
    @xrt.compile(strict=True)
    def negated(x):
        return -x

    @classmethod
    @xrt.compile(strict=True)
    def named(cls, x):
        return x * len(cls.__name__)

    def __call__(self, x):
        return x * self.scale


@cases(
    lambda x: (x.sum(0), x.max()),
    lambda x: (x,),
    lambda x: (),
    lambda x: None,
    lambda x: [x, x, x.T],
    lambda x: {"mean": x.mean(0), "nested": ({"count": len(x)}, [x[0, 0]])},
    lambda x: Stats(x.mean(), x.max(0)),
    lambda x: Fit(x[0] / x[1], len(x)),
    lambda x: (np.ones(3), np.float32(2), np.asarray(x[0, 0]), np.pi, x.dtype),
    lambda x: np.array([x[0, 0], x.sum(), 1.0]),
    lambda x: np.array([[np.cos(x[0, 0]), 0], [len(x), 1]]) @ x[:2],
    lambda x: centre(centre(x), axis=0) + xrt.softmax(x),
    lambda x: np.zeros(x.shape, device=x.device) + np.ndarray(x.shape).size,
    lambda x: x.__array_namespace__().zeros(x.shape[0]),
    lambda x: np.linalg.inv(np.array([[2.0, 0], [1, 1]])) @ x[:2],
)
def test_results_have_the_plain_structure(function, backend):
    check_over_sizes(function, backend=backend)


def test_results_belong_to_the_caller():
    compiled = xrt.compile(lambda x: (x, x.T, np.arange(3)), strict=True)
    x = sample((2, 3))
    for result in compiled(x):
        assert result.flags.c_contiguous and not np.shares_memory(result, x)
        result[...] = 7
    agree(compiled, x)


def test_keywords_and_containers_as_arguments():
    def function(pair, options, *rest, gain=1.0, **named):
        parts = [pair.mean, *options["parts"], *rest, *named.values()]
        return np.stack(parts).sum(0)[: options["count"]] * gain * pair.top

    compiled = xrt.compile(function, strict=True)
    for n in (3, 4, 5):
        v = sample(n, seed=n)
        agree(compiled, Stats(v, n / 2), {"parts": [v, -v], "count": n - 1}, v * 2, gain=n / 4, extra=v * 3)
    assert traces(compiled) == 1
    agree(compiled, options={"parts": [], "count": 2}, pair=Stats(v, 2))


def test_lists_of_numbers_are_data():
    compiled = xrt.compile(lambda items, shape: np.asarray(items, dtype=float).reshape(shape) * 2, strict=True)
    for n in (1, 2, 3):
        agree(compiled, list(range(2 * n)), (n, 2))
    assert traces(compiled) == 1


def test_a_new_lambda_of_the_same_code_shares_a_trace():
    compiled = xrt.compile(lambda function, x: function(x) + 1, strict=True)
    for shift in (sample(3, seed=seed) for seed in range(3)):
        agree(compiled, (lambda by: lambda x: x + by)(shift), sample(3))
    assert traces(compiled) == 1
    agree(compiled, np.exp, sample(3))


def test_strided_and_byte_swapped_arguments_share_a_trace():
    compiled = xrt.compile(lambda x: x + 1, strict=True)
    x = sample((4, 6))
    for variant in (x, x.T, x[::-1, ::2], x.astype(">f4"), np.broadcast_to(x[0], (2, 6))):
        assert_equal(compiled(variant), variant + 1)
    assert traces(compiled) == 1


def test_methods_serve_every_instance_and_keep_none_alive():
    x, first, second = sample(3), Scaler(sample(3, seed=1)), Scaler(sample(3, seed=2))
    for scaler in (first, second, first):
        assert_equal(scaler.apply(x), (x + 1) * scaler.scale)
    assert traces(Scaler.apply) == 1
    assert_equal(first.negated(x), -x)
    assert_equal(Scaler.named(x), x * 6)
    gone = weakref.ref(second)
    del second
    gc.collect()
    assert gone() is None


def test_other_callables_compile():
    scaler, x = Scaler(2.0), sample(3)
    callables = (scaler, scaler.__call__, scaler.apply, functools.partial(centre, axis=0), np.tanh, np.sum, xrt.relu)
    for compiled in map(xrt.compile, callables):
        for scaler.scale in (2.0, 3.0):
            agree(compiled, x)
    with pytest.raises(TypeError, match="takes a function"):
        xrt.compile(3, strict=True)


def test_metadata():
    assert (centre.__name__, centre.__doc__, centre.threads) == ("centre", "Takes the mean away.", 1)
    assert list(inspect.signature(centre).parameters) == ["x", "axis"]
    assert f"centre at {__file__}:" in repr(centre)


def test_a_warm_call_runs_no_python():
    weights, events = {"w": sample(3)}, []
    compiled = xrt.compile(lambda x, a: (np.exp(halve(x)) * weights["w"] * a, x / len(x)), strict=True)
    x = sample(3)
    compiled(x, 1.0)
    sys.setprofile(lambda frame, event, _: events.append(event))
    try:
        compiled(x, 2.0)
    finally:
        sys.setprofile(None)
    assert "call" not in events


def test_the_guard_on_arrays_being_distinct_runs_no_python():
    compiled, x, y, files = xrt.compile(lambda x, y: x - y if x is not y else x, strict=True), sample(3), sample(3), []
    compiled(x, y)
    sys.setprofile(lambda frame, event, _: event == "call" and files.append(frame.f_code.co_filename))
    try:
        compiled(y, x)
    finally:
        sys.setprofile(None)
    assert files == []


def test_nan_check_can_be_set_later():
    compiled = xrt.compile(lambda x: np.where(x > 0, np.log(x), 0), strict=True)
    agree(compiled, sample(8))
    compiled.nan_check = True
    with pytest.raises(xrt.NaNError, match="log"):
        compiled(sample(8))


def test_a_dropped_function_frees_what_it_captured():
    def make():
        weights = xrt.constant(np.ones(3))
        compiled = xrt.compile(lambda x: {"y": x * weights}, strict=True)
        compiled(np.ones(3))
        return weakref.ref(weights)

    gone = make()
    gc.collect()
    assert gone() is None


@cases(lambda x: x[1:] / len(x), lambda x: x.tolist(), lambda x: np.ndarray.sum(x))
def test_no_argument_outlives_its_call(function):
    compiled, x = xrt.compile(function), np.ones(3)
    gone = weakref.ref(x)
    gc.disable()
    try:
        compiled(x)
        del x
        assert gone() is None
    finally:
        gc.enable()


def test_threads_trace_and_call_side_by_side():
    def function(x, flag):
        z = np.zeros(x.shape, x.dtype)
        z[1:] = x[:-1] * len(x)
        return z if flag else -z

    compiled = xrt.compile(function, strict=True)

    def work(n):
        agree(compiled, sample((n % 7 + 1,) * (n % 2 + 1), (np.float32, np.float64, np.int32)[n % 3]), n % 5 == 0)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(120)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_calls_and_traces():
    compiled = xrt.compile(halve, strict=True)
    agree(compiled, sample(3))
    child = multiprocessing.get_context("fork").Process(
        target=lambda: [agree(compiled, sample(s)) for s in (4, (2, 2))]
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_pickle_goes_by_name_where_the_plain_function_would():
    x = sample(4)
    assert pickle.loads(pickle.dumps(centre)) is centre
    assert_equal(pickle.loads(pickle.dumps(Scaler(2.0).apply))(x), (x + 1) * 2)
    loaded = pickle.loads(pickle.dumps(xrt.compile(halve, strict=True, backend="reference", nan_check=True)))
    assert (loaded.backend, loaded.nan_check) == ("reference", True)
    assert_equal(loaded(x), x / 2)
    with pytest.raises((pickle.PicklingError, AttributeError)):
        pickle.dumps(xrt.compile(lambda x: x, strict=True))


SCRIPT = """
import pickle, sys, cloudpickle, numpy as np, xruntime as xrt
SCALE = 3
@xrt.compile
def power(x, n=2):
    return power(x, n - 1) * x if n else np.full(len(x), SCALE)
assert pickle.loads(pickle.dumps(power))(np.ones(2)).tolist() == [3, 3]
sys.stdout.buffer.write(cloudpickle.dumps(power))
"""


def test_cloudpickle_carries_a_scripts_function_to_another_process():
    pytest.importorskip("cloudpickle")
    loaded = pickle.loads(subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, check=True).stdout)
    assert loaded.__qualname__ == "power"
    assert_close(loaded(np.arange(3.0)), np.arange(3.0) ** 2 * 3)


def test_scipys_functions_along_axes():
    special = pytest.importorskip("scipy.special")
    check_over_sizes(lambda x: (special.softmax(x, axis=1), special.softmax(x), special.logsumexp(x, axis=0)))


@pytest.mark.parametrize("name", SCIPYS_UFUNCS.split())
def test_scipys_ufuncs(name):
    ufunc = getattr(pytest.importorskip("scipy.special"), name)
    compiled = xrt.compile(lambda *operands: ufunc(*operands), strict=True)
    values = np.array([0, 1, -1, 0.5, 0.5001, 0.25, 0.99, 1e-30, 3, -4, 20, np.inf, -np.inf, np.nan])
    for x in (values, values.astype(np.float32), np.arange(-2, 3), np.arange(3, dtype=np.uint8)):
        agree(compiled, *[x, x[:, None]][: ufunc.nin])
