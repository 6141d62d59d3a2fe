"""Who watches the parts of a call, if anyone: see `insight/visits.py`, which is loaded only when it is needed."""

from contextvars import ContextVar
from typing import Any

current_visitor: ContextVar[Any] = ContextVar("current_visitor", default=None)
