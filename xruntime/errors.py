"""The exceptions that xruntime raises."""

from typing import Any


class Error(Exception):
    """The base of every xruntime exception."""

    origin: Any = None  # the node that raised it in a run, until its message says so


class ShapeError(Error, ValueError):
    """Shapes, axes or other arguments that an op or an input cannot take."""


class GraphError(Error, ValueError):
    """A subgraph or a model that is not well formed, or a tensor that is not part of it."""


class CallError(GraphError, TypeError):
    """Arguments that do not match the inputs."""


class DTypeError(Error, TypeError):
    """A dtype that an op or an input cannot take."""


class StateError(Error, RuntimeError):
    """Calls in the wrong order, such as `invoke` before `setup`, or from two threads where one is allowed."""


class NaNError(Error, FloatingPointError):
    """A NaN found while `nan_check` is on."""


class UnsupportedError(Error, NotImplementedError):
    """An op, dtype or construct that xruntime lacks."""

    location = ""  # the user's `file:line`, if a compiled function raised it

    @classmethod
    def at(cls, location: str, reason: str) -> "UnsupportedError":
        """The error for a construct at a `file:line`."""
        error = cls(f"{location}: {reason}")
        error.location = location
        return error

    @property
    def reason(self) -> str:
        """The message without its location."""
        return str(self).removeprefix(f"{self.location}: ")


class BoundsError(Error, IndexError):
    """An index out of range."""


class DomainError(Error, ValueError):
    """A value that an op refuses, such as a negative integer exponent."""


class ReadOnlyError(UnsupportedError, ValueError):
    """A write that NumPy would refuse too."""


class SizeOverflowError(ShapeError, MemoryError):
    """Sizes whose product does not fit in 64 bits."""


class SizeDivisionError(ShapeError, ZeroDivisionError):
    """A size divided by one that is 0."""


class UndeterminedError(UnsupportedError):
    """A size, rank or dtype that is known only once the subgraph runs."""
