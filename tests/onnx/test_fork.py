"""A process that forks while another of its threads loads a model gives a child that can load models too."""

import inspect
import multiprocessing
import threading

import numpy as np
import pytest
from isolated import linux_only

import xruntime as xrt
from xruntime.onnx.operators import OPERATORS
from xruntime.onnx.operators.table import Operator
from xruntime.onnx.tensors import StoredTensor

from .models import parse

MODEL = parse("(float[n] x) => (float[n] y) <float[1] w = {2}> { y = Mul(x, w) }")


def load_and_run():
    assert xrt.Runtime(xrt.load_onnx(MODEL), threads=1)(np.float32([3])).tolist() == [6]


@linux_only
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(("owner", "name"), [(StoredTensor, "_read"), (StoredTensor, "_dims"), (inspect, "signature")])
def test_a_fork_in_the_middle_of_a_load(monkeypatch, owner, name):
    """The loading thread is held inside a function whose result is cached."""
    used = OPERATORS["Mul"]
    monkeypatch.setitem(OPERATORS, "Mul", Operator(used.rule, used.since, used.float16, used.choices))
    original, inside, forked = getattr(owner, name), threading.Event(), threading.Event()

    def held(*args):
        if not inside.is_set():
            inside.set()
            forked.wait()
        return original(*args)

    monkeypatch.setattr(owner, name, held)
    loader = threading.Thread(target=xrt.load_onnx, args=[MODEL])
    child = multiprocessing.get_context("fork").Process(target=load_and_run)
    loader.start()
    try:
        assert inside.wait(10)
        child.start()
    finally:
        forked.set()
        loader.join()
    child.join(10)
    status = child.exitcode
    child.kill()
    assert status == 0
