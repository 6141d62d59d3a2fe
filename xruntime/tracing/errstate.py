"""`np.errstate` around a traced function, in it, or on it as a decorator."""

from __future__ import annotations

import contextlib
from types import CellType, FunctionType
from typing import Any

import numpy as np

from xruntime.errors import UnsupportedError
from xruntime.float_errors import DEFAULT, SETTING, are_quiet, is_quiet
from xruntime.tracing.held import hold
from xruntime.tracing.probes import ARGS, Probe

REASON = "np.errstate asks to hear of floating-point errors, which only NumPy's own loops notice"
_WRAPPER_CODE = np.errstate()(print).__code__


def with_guard(probes: list[Probe]) -> list[Probe]:
    """The probes, and then those that pass only under a setting like the present one."""
    root = len(probes) + 2
    read: list[Probe] = [*probes, ("root", ARGS, hold(SETTING)), ("context", root, None)]
    if SETTING.get() is DEFAULT:
        return [*read, ("is", root + 1, hold(DEFAULT))]
    return [*read, ("call", root + 1, is_quiet), ("is", root + 2, hold(is_quiet(SETTING.get())))]


def in_trace(**modes: Any) -> contextlib.AbstractContextManager[None]:
    """What `with np.errstate(...)` becomes."""
    if not (modes.keys() <= {"all", *np.geterr()} and are_quiet(modes.values())):
        raise UnsupportedError(REASON)
    return contextlib.nullcontext()


def quietly_wrapped(thing: Any) -> Any:
    """The function under `@np.errstate(...)`, if that asks for no more than warnings."""
    if type(thing) is not FunctionType or thing.__code__ is not _WRAPPER_CODE:
        return None
    # The modes are private, so the same wrapper is put around `np.geterr`.
    inner = vars(thing)["__wrapped__"]
    cells = [CellType(np.geterr) if cell.cell_contents is inner else cell for cell in thing.__closure__ or ()]
    modes = FunctionType(_WRAPPER_CODE, thing.__globals__, closure=tuple(cells))()
    return inner if are_quiet(modes.values()) else None
