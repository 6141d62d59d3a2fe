import os

import pytest

from xruntime.graph.definition import Replay
from xruntime.primitives.reductions import Normalize

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture
def lowerings(monkeypatch):
    """A list that grows by one for each variant that is lowered."""
    seen = []
    run = Replay.run

    def counted(replay, *args, **kwargs):
        if replay.table.lowering:
            seen.append([value.shape for value in replay.inputs])
        return run(replay, *args, **kwargs)

    monkeypatch.setattr(Replay, "run", counted)
    return seen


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
