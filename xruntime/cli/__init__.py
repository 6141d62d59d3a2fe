"""The `xruntime` command. It needs the `cli` extra."""

from __future__ import annotations

import gc
import importlib.util
import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    if not importlib.util.find_spec("rich"):
        sys.exit("error: the command line needs Rich: pip install 'xruntime[cli]'")
    if arguments is None:
        gc.freeze()  # the process is ours, and no collection need visit what has been imported
    from xruntime import __version__, backends
    from xruntime.cli.arguments import dispatch
    from xruntime.cli.commands import COMMANDS
    from xruntime.cli.failures import one_message

    with one_message():
        version = f"xruntime {__version__} ({', '.join(backends())})"
        dispatch(COMMANDS, version, sys.argv[1:] if arguments is None else arguments)
    sys.exit(0)
