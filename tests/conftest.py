import numpy as np
import pytest

import xruntime as xrt

pytest.register_assert_rewrite("support")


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
