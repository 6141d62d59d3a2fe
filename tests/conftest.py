import gc
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import xruntime as xrt
from xruntime import _native, machine
from xruntime.engine import EngineBase
from xruntime.graph.value import Value, current_node

pytest.register_assert_rewrite("support")
# So that the processes which tests start import the same xruntime.
os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(xrt.__file__).parents[1]), os.environ.get("PYTHONPATH", ".")])


def pytest_runtest_setup():
    """Hides what outlives a test from the cycle collector, which would spend most of a second on PyTorch's objects."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def no_rule_writes_equals():
    """`==` on a value is identity. In a rule that is a slip for `equal`, and would quietly give False."""

    def compare(value, other):
        in_rule = current_node.get() is not None and "compiler" not in sys._getframe(1).f_globals["__name__"]
        assert not in_rule, "a rule compares values with equal() or not_equal(), or with `is`"
        return NotImplemented

    Value.__eq__ = compare
    yield
    del Value.__eq__


@pytest.fixture(params=xrt.backends())
def backend(request):
    return request.param


@pytest.fixture(params=[name for name in xrt.backends() if name != "reference"])
def native_backend(request):
    return request.param


@pytest.fixture(params=[True, False], ids=["fused", "unfused"])
def fuse(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def lowerings(monkeypatch):
    """A list that grows by one for each variant that is lowered."""
    seen = []
    run = EngineBase._run

    def counted(engine, replay, *args):
        seen.append([value.shape for value in replay.inputs])
        return run(engine, replay, *args)

    monkeypatch.setattr(EngineBase, "_run", counted)
    return seen


@pytest.fixture
def use_cpu():
    yield _native.set_cpu
    _native.set_cpu(_native.CpuInfo(**machine.cache_sizes()))
