import os
from pathlib import Path

import numpy as np
import pytest

import xruntime as xrt

pytest.register_assert_rewrite("support")
# So that the processes which tests start import the same xruntime.
os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(xrt.__file__).parents[1]), os.environ.get("PYTHONPATH", ".")])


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
