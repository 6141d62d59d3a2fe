"""Under ASan, a step that overruns its buffer is caught, although the arena is one allocation."""

import subprocess
import sys

import pytest

from xruntime import _native

OVERRUN = """
import numpy as np, xruntime as xrt
from xruntime.compiler import pipeline

plan_arena = pipeline.plan_arena

def plan_too_little(lifetimes, gap):
    for storage in lifetimes:
        storage.nbytes = storage.nbytes - 64
    return plan_arena(lifetimes, gap)

pipeline.plan_arena = plan_too_little
xrt.compile(lambda x: (x + 1) * 2 - 3, fuse=False, backend="baseline")(np.ones(1024, np.float32))
"""


@pytest.mark.skipif(not _native.ARENA_GAP, reason="needs the build of make sanitize")
def test_an_overrun_between_buffers_is_reported():
    assert "use-after-poison" in subprocess.run([sys.executable, "-c", OVERRUN], capture_output=True, text=True).stderr
