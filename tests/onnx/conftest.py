import os

import pytest

from xruntime.primitives.reductions import Normalize

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture
def norm_kernels(monkeypatch):
    """A list of the spelled-out norms that the compiler recognises."""
    seen = []
    make = Normalize.__init__

    def noted(kernel, *args, **kwargs):
        make(kernel, *args, **kwargs)
        seen.append(kernel)

    monkeypatch.setattr(Normalize, "__init__", noted)
    return seen
