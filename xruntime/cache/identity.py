"""What a plan depends on, besides its model and options."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Iterable

import numpy as np

from xruntime import _native
from xruntime.cache.folder import digest


@functools.cache
def this_cpu() -> str:
    """Single features choose a matmul's kernel, and with it the form of the packed weights."""
    umath = sys.modules.get("numpy._core._multiarray_umath")
    facts = [os.uname().machine, _native.Backend.names(), getattr(umath, "__cpu_features__", None)]
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as file:
        facts.append(next((line for line in file if line.startswith(("flags", "Features"))), ""))
    return digest(facts)


@functools.cache
def this_build() -> str:
    """The size and time of each file of the package, since a checkout changes while its version stays."""
    files = [_native.__file__]
    for folder, inner, names in os.walk(os.path.dirname(os.path.dirname(__file__))):
        inner[:] = [name for name in inner if name != "__pycache__"]
        files += [os.path.join(folder, name) for name in names if name.endswith(".py")]
    stamps = sorted((status.st_size, status.st_mtime_ns) for status in map(os.stat, files))
    return digest([sys.modules["xruntime"].__version__, np.__version__, stamps])


def has_users_operator(op_types: Iterable[str]) -> bool:
    """No file tells whether the code of such an operator has changed."""
    table = sys.modules.get("xruntime.onnx.operators.table")  # a warm start does not import it
    return table is not None and any(name in table.OPERATORS and table.OPERATORS[name].is_users for name in op_types)
