"""Everything that runs on several threads of one process."""

import contextlib
import ctypes
import gc
import os
import platform
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from isolated import in_new_process, linux_only, status, unsanitized
from support import assert_same, build, sample, whole_numbers

import xruntime as xrt

WEIGHT = whole_numbers((48, 40))
WEIGHT = xrt.constant(WEIGHT)


def model(x):
    hidden = np.maximum(x @ WEIGHT, 0)
    return (hidden - hidden.max(-1, keepdims=True)) * 2


def model_runtime(**options):
    return xrt.Runtime(build(model, sample((2, 48))), **options)


@pytest.fixture(params=[3, 16])
def threads(request):
    return request.param


def on_threads(count, work):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(work, range(count)))
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("engine", [model_runtime, lambda **options: xrt.compile(model, strict=True, **options)])
def test_many_threads_call_one_engine(engine, backend, threads):
    shared = engine(backend=backend, threads=threads)

    def work(seed):
        rng = np.random.default_rng(seed)
        for turn in range(20):
            x = whole_numbers((*[1] * rng.integers(4), rng.choice([0, 1, 7, 900]), 48), seed=seed)
            assert np.array_equal(shared(x), model(x))
            with pytest.raises(xrt.ShapeError):
                shared(x[..., 1:])
            if seed == 0 and turn in (5, 12):
                shared.trim()

    on_threads(6, work)


def test_runtimes_of_one_subgraph_are_built_side_by_side():
    g, x = build(model, sample((2, 48))), whole_numbers((50, 48))
    names = xrt.backends() * 2
    for result in on_threads(len(names), lambda index: xrt.Runtime(g, backend=names[index])(x)):
        assert np.array_equal(result, model(x))


def test_planning_leaves_the_collector_as_it_was():
    def plan(_):
        xrt.compile(lambda x: x + 1, strict=True)(np.ones(3))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(plan, range(100)))
    assert gc.isenabled()
    gc.disable()
    try:
        plan(0)
        assert not gc.isenabled()
    finally:
        gc.enable()


def test_a_fault_in_one_call_does_not_reach_another(threads):
    table = sample((10, 8))
    rt = xrt.Runtime(build(lambda x, y: x[y] + 1, table, np.zeros(1, int)), threads=threads)

    def work(number):
        index = np.full(60_000, number)
        for _ in range(10):
            if number % 2:
                with pytest.raises(IndexError, match=f"index {10 + number} "):
                    rt(table, np.append(index, 10 + number))
            else:
                assert_same(rt(table, index), table[index] + 1)

    on_threads(4, work)


def test_calls_run_beside_the_stepwise_lifecycle(threads):
    rt = model_runtime(threads=threads)

    def work(number):
        for rows in range(1, 600, 40):
            x = whole_numbers((rows, 48), seed=number)
            y = rt(x) if number else np.empty((rows, 40), np.float32)
            if not number:
                rt.reshape_input("x", x.shape)
                rt.reshape_runtime()
                rt.setup({"x": x, "output0": y})
                rt.invoke()
            assert np.array_equal(y, model(x))

    on_threads(3, work)


class Stalling:
    """An array that keeps its reader waiting until it is told to go on."""

    def __init__(self, array):
        self.array, self.entered, self.go_on = array, threading.Event(), threading.Event()

    def __array__(self, dtype=None, copy=None):
        self.entered.set()
        assert self.go_on.wait(60)
        return self.array


def test_a_second_thread_in_the_stepwise_lifecycle_is_refused():
    rt, x, y = model_runtime(), Stalling(whole_numbers((2, 48))), np.empty((2, 40), np.float32)
    steps = [lambda: rt.reshape_input("x", [5, 48]), rt.reshape_runtime, lambda: rt.setup({}), rt.invoke]
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(rt.setup, {"x": x, "output0": y})
        assert x.entered.wait(60)
        for step in [*steps, lambda: setattr(rt, "nan_check", True)]:
            with pytest.raises(xrt.StateError, match="another thread"):
                step()
        assert np.array_equal(rt(x.array), model(x.array))
        x.go_on.set()
        first.result()
    rt.invoke()
    assert np.array_equal(y, model(x.array)) and not rt.nan_check


def test_threads_that_fight_over_the_lifecycle_corrupt_nothing():
    rt = model_runtime(threads=2)

    def work(number):
        x, y = whole_numbers((300 + number, 48)), np.zeros((300 + number, 40), np.float32)
        for _ in range(100):
            with contextlib.suppress(xrt.StateError, xrt.ShapeError):
                rt.reshape_input("x", x.shape)
                rt.reshape_runtime()
                rt.setup({"x": x, "output0": y})
                rt.invoke()
        return x, y

    written = [(x, y) for x, y in on_threads(4, work) if y.any()]
    assert written and all(np.array_equal(y, model(x)) for x, y in written)


def test_nan_check_set_during_another_threads_lowering_takes_effect():
    rt, x = model_runtime(), np.full((1, 1, 48), np.nan, np.float32)
    lower = rt._lower

    def lower_and_be_overtaken(*args):
        variant = lower(*args)
        on_threads(1, lambda _: setattr(rt, "nan_check", True))
        return variant

    rt._lower = lower_and_be_overtaken
    rt(x)
    with pytest.raises(xrt.NaNError):
        rt(x)


ENDLESS = {
    "sum": (lambda x: xrt.exp(x).sum(), (2**20, 2**20)),
    "rows": (lambda x: xrt.exp(x).sum(1), (2**20, 2**20)),
    "one row": (lambda x: xrt.exp(x).sum(), (2**40,)),
    "argmax": (lambda x: x.argmax(1), (2**20, 2**20)),
    "matmul": (lambda x: x @ x.T, (2**11, 2**17)),
    "attention": (lambda x: xrt.attention(x, x, x), (2**19, 8)),
}


@pytest.mark.parametrize("threads", [1, 2, 16])
@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c_stops_a_long_call(name, threads):
    function, shape = ENDLESS[name]
    small = sample([2] * len(shape))
    rt = xrt.Runtime(build(function, small), threads=threads)
    expected = rt(small)
    rt._plan(vast := np.broadcast_to(np.float32(1), shape))
    # The timer's thread runs only if the call has released the GIL.
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            rt(vast)
    finally:
        timer.join()
        signal.signal(signal.SIGINT, handler)
    assert_same(rt(small), expected)


def worker_ids():
    return {task for task in os.listdir("/proc/self/task") if int(task) != os.getpid()}


@linux_only
@unsanitized
@in_new_process
def test_runtimes_share_one_pool_that_starts_when_needed_and_sleeps():
    x = whole_numbers((5000, 48))
    model_runtime(threads=1)(x)
    model_runtime(threads=4)(x[:1])
    assert not worker_ids()
    for _ in range(5):
        model_runtime(threads=3)(x)
    assert len(worker_ids()) == 2

    def activity():
        time.sleep(0.1)
        tasks = [f"self/task/{task}" for task in sorted(worker_ids())]
        with contextlib.ExitStack() as files:
            states = [files.enter_context(open(f"/proc/{task}/stat")).read().split()[2] for task in tasks]
        return states, [status("voluntary_ctxt_switches", task) for task in tasks]

    asleep = next(now for now in (activity() for _ in range(100)) if now[0] == ["S", "S"])
    assert activity() == asleep


@linux_only
@unsanitized
@in_new_process
def test_a_long_call_wakes_every_sleeping_worker():
    def sleeps():
        time.sleep(0.3)
        return [status("voluntary_ctxt_switches", f"self/task/{task}") for task in sorted(worker_ids())]

    rt = xrt.Runtime(build(lambda x: np.exp(x).sum(-1), sample((2, 2))), threads=16)
    x = np.broadcast_to(sample(1 << 16), (1 << 13, 1 << 16))
    rt(x)
    before = sleeps()
    rt(x)
    assert len(before) == 15
    assert all(later > earlier for earlier, later in zip(before, sleeps(), strict=True))


@linux_only
@unsanitized
@in_new_process
def test_threadpoolctl_caps_every_runtime():
    def reported():
        return [info["num_threads"] for info in threadpoolctl.threadpool_info() if info["user_api"] == "xruntime"]

    os.environ["OMP_NUM_THREADS"] = "1"
    rt, x = model_runtime(threads=4), whole_numbers((5000, 48))
    for limit in (1, 2):
        with threadpoolctl.threadpool_limits(limit, "xruntime"):
            rt(x)
            assert (reported(), len(worker_ids())) == ([limit], limit - 1)
    rt(x)
    assert (reported(), len(worker_ids())) == ([1], 3)


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="sets glibc's fenv_t")
@pytest.mark.parametrize("count", [5, 200_000])
def test_the_callers_floating_point_state_is_ignored_and_kept(count, native_backend):
    libm, state = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    x = np.resize(np.float32([1e-40, 1, 0, 3e38, 0.1]), count)
    rt = xrt.Runtime(build(lambda x: x / 3 * 7 + x / x * 0, x), backend=native_backend, threads=2)
    expected = rt(x)
    libm.fegetenv(state)
    usual = state[7]
    odd = state[7] = 0x1F80 | 0x8040 | 0x4000  # no flag raised; subnormals flushed; rounding upwards
    libm.fesetenv(state)
    try:
        result = rt(x)
        libm.fegetenv(state)
        after = state[7]
    finally:
        state[7] = usual
        libm.fesetenv(state)
    assert_same(result, expected)
    assert after == odd
