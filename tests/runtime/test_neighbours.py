"""The rest of the process does not notice us."""

import gc
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
from isolated import in_new_process, unsanitized

import xruntime as xrt
from xruntime.backends import planning


def printed_by(program, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "KMP_DUPLICATE_LIB_OK"}
    command = [sys.executable, "-c", program]
    return subprocess.check_output(command, env=inherited | environment, timeout=100)


@pytest.mark.parametrize("imports", ["threadpoolctl, xruntime", "xruntime, threadpoolctl"])
def test_a_threadpoolctl_that_takes_no_plugins(tmp_path, imports):
    (tmp_path / "threadpoolctl.py").write_text("__version__ = '3.1.0'")
    path = os.pathsep.join([str(tmp_path), os.environ["PYTHONPATH"]])
    assert printed_by(f"import {imports}; print(threadpoolctl.__version__)", PYTHONPATH=path) == b"3.1.0\n"


@pytest.mark.parametrize("imports", ["threadpoolctl, xruntime", "xruntime, threadpoolctl"])
def test_threadpool_info_lists_us_and_pickles_as_plain_data(imports):
    pytest.importorskip("threadpoolctl", "3.2")
    program = f"import pickle, sys, {imports}; pickle.dump(threadpoolctl.threadpool_info(), sys.stdout.buffer)"
    listed = pickle.loads(printed_by(program))
    assert [type(info["num_threads"]) for info in listed if info["user_api"] == "xruntime"] == [int]


SETTINGS_BEFORE_AND_AFTER = """
import atexit, gc, os, random, signal, sys, threading, warnings
import numpy as np, numpy.random

def settings():
    return {
        "environment": dict(os.environ),
        "collector": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(), list(gc.callbacks)),
        "warnings": list(warnings.filters),
        "numpy": (np.geterr(), np.get_printoptions(), np.random.get_state()[1].tobytes()),
        "random": random.getstate(),
        "signals": (signal.pthread_sigmask(signal.SIG_BLOCK, []), [*map(signal.getsignal, signal.valid_signals())]),
        "interpreter": (sys.getrecursionlimit(), sys.getswitchinterval(), sys.gettrace(), sys.path[:]),
        "hooks": (sys.excepthook, threading.excepthook, sys.getprofile()),
        "subnormals": float(np.float32(1e-38) / 4),
    }

before = settings()
import xruntime as xrt
function = xrt.compile(lambda x: np.exp(x / x.sum(0)), threads=2)
function.profile(np.zeros((999, 999), np.float32), repeat=1)
try:
    xrt.compile(np.add, strict=True)(np.ones(2), np.ones(3))
except xrt.ShapeError:
    print([name for name, setting in settings().items() if setting != before[name]])
"""


def test_no_setting_of_the_process_changes():
    assert printed_by(SETTINGS_BEFORE_AND_AFTER) == b"[]\n"


@unsanitized
@in_new_process
def test_the_collector_is_left_to_other_threads_while_one_plans():
    began, go_on, make_plan = threading.Event(), threading.Event(), planning.make_plan

    def waiting_make_plan(*args, **kwargs):
        began.set()
        go_on.wait(60)
        return make_plan(*args, **kwargs)

    planning.make_plan = waiting_make_plan
    planner = threading.Thread(target=xrt.compile(lambda x: x + 1, strict=True), args=[np.ones(3)], daemon=True)
    planner.start()
    assert began.wait(60)
    if (child := os.fork()) == 0:
        os._exit(not gc.isenabled())
    assert os.waitpid(child, 0)[1] == 0
    gc.disable()
    go_on.set()
    planner.join()
    assert not gc.isenabled()


def test_threads_may_ask_for_a_pause_while_a_collection_lets_go_of_the_gil():
    program = """
import gc, time
from concurrent.futures import ThreadPoolExecutor
from xruntime.collector import collector_paused

def ask(_):
    kept = []
    for turn in range(1000):
        kept.append([[] for _ in range(turn % 5)])  # so that collections start at every allocation in turn
        with collector_paused():
            assert gc.isenabled()
    return len(kept)

gc.freeze()
gc.callbacks.append(lambda *_: time.sleep(1e-4))
gc.set_threshold(3)
with ThreadPoolExecutor(4) as pool:
    print(sum(pool.map(ask, range(4))))
"""
    assert printed_by(program) == b"4000\n"
