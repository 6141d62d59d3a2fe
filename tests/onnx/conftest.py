import os

import pytest

from xruntime.graph.definition import Replay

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
