import copy
import multiprocessing
import os
import pickle
import threading
import time

import numpy as np
import pytest
from isolated import in_new_process, linux_only, status, unsanitized
from random_graphs import Formula
from support import build, whole_numbers

import xruntime as xrt

WEIGHT, X = whole_numbers((64, 300)), whole_numbers((2000, 64))


def model(x):
    return np.maximum(x @ WEIGHT, 0).reshape(x.shape[0], 3, -1).max(1)


def run_stepwise(rt):
    y = np.empty((len(X), 100), np.float32)
    rt.reshape_input("x", X.shape)
    rt.reshape_runtime()
    rt.setup({"x": X, "output0": y})
    rt.invoke()
    return y


def assert_in_a_fork(condition):
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(not condition()))
    child.start()
    child.join(60)
    code = child.exitcode
    child.kill()
    assert code == 0


@linux_only
@unsanitized
@in_new_process
def test_a_fork_after_use_gets_workers_of_its_own():
    engines, expected = [xrt.Runtime(build(model, X), threads=3), xrt.compile(model, strict=True, threads=3)], model(X)

    def works():
        return all(np.array_equal(engine(X), expected) for engine in engines) and status("Threads") == 3

    def works_and_forks_again():
        assert works()
        assert_in_a_fork(works)
        return True

    assert works()
    assert_in_a_fork(works_and_forks_again)
    assert works()


@unsanitized
@in_new_process
def test_a_fork_while_other_threads_are_in_a_call():
    rt, compiled, expected = (
        xrt.Runtime(build(model, X), threads=4),
        xrt.compile(model, strict=True, threads=4),
        model(X),
    )
    calls = [lambda: rt(X), lambda: compiled(X), lambda: run_stepwise(rt)]
    stop = threading.Event()

    def keep_calling(call):
        while not stop.is_set():
            assert np.array_equal(call(), expected)

    threads = [threading.Thread(target=keep_calling, args=[call], daemon=True) for call in calls]
    for thread in threads:
        thread.start()
    for _ in range(10):
        assert_in_a_fork(lambda: all(np.array_equal(call(), expected) for call in calls))
    stop.set()
    for thread in threads:
        thread.join()


@in_new_process
def test_exit_while_workers_and_daemon_threads_run():
    """A crash, a hang or a message at exit fails it."""
    rt, started = xrt.Runtime(build(model, X), threads=4), threading.Semaphore(0)

    def call_for_ever(rows):
        while True:
            rt(X[:rows])
            rt(X[:rows].astype(">f4"))
            started.release()
            time.sleep(0)

    for rows in (1, 100, 2000):
        threading.Thread(target=call_for_ever, args=[rows], daemon=True).start()
    for _ in range(50):
        assert started.acquire(timeout=60)


@pytest.mark.parametrize("clone", [lambda rt: pickle.loads(pickle.dumps(rt)), copy.deepcopy, copy.copy])
def test_a_copy_has_the_options_and_shapes_but_no_bindings(clone, backend):
    rt = xrt.Runtime(build(model, X[:2]), backend=backend, threads=2, fuse=False, nan_check=True)
    expected = run_stepwise(rt)
    twin = clone(rt)
    assert (twin.backend, twin.threads, twin.nan_check, twin.arena_bytes) == (backend, 2, True, rt.arena_bytes)
    assert twin.shape("output0") == expected.shape
    with pytest.raises(xrt.StateError, match="setup"):
        twin.invoke()
    assert np.array_equal(twin(X), expected)


@pytest.mark.parametrize("shape", [(5, 7), (2**40, 64)])
def test_a_runtime_whose_shapes_cannot_be_planned_is_pickled(shape):
    rt = xrt.Runtime(build(model, X[:2]))
    rt.reshape_input("x", shape)
    assert np.array_equal(pickle.loads(pickle.dumps(rt))(X), model(X))


def test_a_pickle_holds_each_weight_once_and_no_later_edit():
    g = build(model, X)
    rt = xrt.Runtime(g)
    g.mark_output(g.constant(X), "later")
    assert WEIGHT.nbytes < len(pickle.dumps(rt)) < WEIGHT.nbytes + 10_000


def test_random_runtimes_work_in_another_process():
    formulas = [Formula(seed) for seed in range(40)]
    cases = [(formula, arrays) for formula in formulas if formula.expected(arrays := next(formula.stream()))]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        for formula, arrays in cases:
            results = pool.apply(xrt.Runtime(formula.subgraph()), arrays)
            formula.assert_matches(results, formula.expected(arrays))
