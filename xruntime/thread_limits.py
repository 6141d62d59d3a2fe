"""Lets threadpoolctl see and cap our threads.

We never import it ourselves, since that sets an environment variable. We register once the program has.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from xruntime import _native
from xruntime.machine import default_threads

_NO_LIMIT = 1 << 30


class _NoLimit(int):
    """Shows as the default thread count, but restoring it does not cap a runtime that was given more."""

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


def _register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # before 3.2
        return

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "xruntime"
        filename_prefixes = ("_native.",)
        check_symbols = ("xruntime_thread_limit",)
        limit: int | None = None

        def get_num_threads(self) -> int:
            return self.limit or _NoLimit(default_threads())

        def set_num_threads(self, num_threads: int) -> None:
            Controller.limit = None if isinstance(num_threads, _NoLimit) else num_threads
            _native.set_thread_limit(min(self.limit or _NO_LIMIT, _NO_LIMIT))

        def get_version(self) -> None:
            return None

    threadpoolctl.register(Controller)


class _RegisteringLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _register(module)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "threadpoolctl" else None
        if spec is None or type(spec.loader) is not SourceFileLoader:
            return None
        spec.loader = _RegisteringLoader(name, spec.loader.path)
        return spec


def register_with_threadpoolctl() -> None:
    if "threadpoolctl" in sys.modules:
        _register(sys.modules["threadpoolctl"])
    else:
        sys.meta_path.insert(0, _Finder)
