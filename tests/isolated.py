"""Runs a function of a test file in a new interpreter, for what a whole process shows: threads, memory, exit."""

import functools
import inspect
import os
import subprocess
import sys

import pytest

import xruntime as xrt

SANITIZED = "san" in os.environ.get("LD_PRELOAD", "")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
unsanitized = pytest.mark.skipif(SANITIZED, reason="a sanitizer has its own allocator and threads")

_LAUNCH = "import runpy, sys; runpy.run_path(sys.argv[1])[sys.argv[2]].__wrapped__()"


def in_new_process(test):
    """The test passes if its process exits by itself, with status 0 and nothing on stderr."""

    @functools.wraps(test)
    def launch():
        path = os.pathsep.join([os.path.dirname(__file__), os.path.dirname(os.path.dirname(xrt.__file__))])
        environment = {**os.environ, "PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}
        environment.pop("OMP_NUM_THREADS", None)
        command = [sys.executable, "-Wignore::DeprecationWarning", "-c", _LAUNCH, inspect.getfile(test), test.__name__]
        process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        assert (process.returncode, process.stderr) == (0, ""), process.stderr

    return launch


def status(field, task="self"):
    """A number from /proc/<task>/status."""
    with open(f"/proc/{task}/status") as lines:
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))
