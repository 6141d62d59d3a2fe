"""Whatever goes wrong becomes one message on stderr and a non-zero exit."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator

from xruntime.errors import Error, UnsupportedError
from xruntime.insight.text import printable


class UsageError(Error):
    """Arguments or files that the command cannot use."""


class MalformedCommandError(UsageError):
    exit_code = 2


@contextlib.contextmanager
def one_message() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would report it again at exit
        sys.exit(1)
    except Exception as error:
        # Only the list of what a model lacks has further lines, indented. Any other line break came from a name.
        lines = _message(error).split("\n  ") if isinstance(error, UnsupportedError) else [_message(error)]
        print("error: " + "\n  ".join(map(printable, lines)), file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 1))


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, Error):
        return str(error)
    if isinstance(error, MemoryError):
        return f"not enough memory: {error}".removesuffix(": ")
    return f"{type(error).__name__}: {error}"
