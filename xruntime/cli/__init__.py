"""The `xruntime` command. It needs the `cli` extra."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    if not all(importlib.util.find_spec(package) for package in ("typer", "rich")):
        sys.exit("error: the command line needs Typer and Rich: pip install 'xruntime[cli]'")
    from xruntime.cli.commands import app
    from xruntime.cli.failures import one_message

    with one_message():
        status = app(arguments, prog_name="xruntime", standalone_mode=False)
    sys.exit(status or 0)
