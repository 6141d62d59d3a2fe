"""`np.errstate`. Native code notices no floating-point error, so it may run only while NumPy would at most warn."""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Iterable
from types import CellType, FunctionType
from typing import Any

import numpy as np
from numpy._core.umath import _extobj_contextvar as _setting

from xruntime.errors import UnsupportedError
from xruntime.tracing.held import hold
from xruntime.tracing.probes import ARGS, Probe

REASON = "np.errstate asks to hear of floating-point errors, which only NumPy's own loops notice"
_DEFAULT = contextvars.Context().run(_setting.get)
_WRAPPER_CODE = np.errstate()(print).__code__


def _are_quiet(modes: Iterable[Any]) -> bool:
    return all(mode in (None, "ignore", "warn") for mode in modes)


@functools.lru_cache(maxsize=16)
def _is_quiet(setting: object) -> bool:
    """`setting` is the present one. It is opaque, and serves only as the cache's key."""
    return _are_quiet(np.geterr().values())


def is_quiet() -> bool:
    return _is_quiet(_setting.get())


def with_guard(probes: list[Probe]) -> list[Probe]:
    """The probes, and then those that pass only under a setting like the present one."""
    root = len(probes) + 2
    read: list[Probe] = [*probes, ("root", ARGS, hold(_setting)), ("context", root, None)]
    if _setting.get() is _DEFAULT:
        return [*read, ("is", root + 1, hold(_DEFAULT))]
    return [*read, ("call", root + 1, _is_quiet), ("is", root + 2, hold(is_quiet()))]


def in_trace(**modes: Any) -> contextlib.AbstractContextManager[None]:
    """What `with np.errstate(...)` becomes."""
    if not (modes.keys() <= {"all", *np.geterr()} and _are_quiet(modes.values())):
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
    return inner if _are_quiet(modes.values()) else None
