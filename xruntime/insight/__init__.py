"""Explanations, profiles and pictures of plans. Only `methods` is imported before one is asked for."""

from contextvars import ContextVar
from typing import Any

# While a call is explained or profiled, its parts and tasks run through this visitor; see `visits.py`.
current_visitor: ContextVar[Any] = ContextVar("current_visitor", default=None)
