"""The files that make up a model, and whether they have changed."""

from __future__ import annotations

import contextlib
import mmap
import os
import time
from collections.abc import Iterable, Iterator

from xruntime.errors import StateError
from xruntime.onnx.wire import Bytes, MalformedError, Message

Stamps = dict[str, list[int] | None]  # by path; None for a file that is missing

# The fields of onnx.proto that lead from a model to its tensors, with the kind of message that each holds.
_PARTS = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {13: "entry"},
    "entry": {},
}
_SECOND = 10**9
_FINE_TICK, _COARSE_TICK = _SECOND // 50, 2 * _SECOND  # of the clocks of file systems, at most


@contextlib.contextmanager
def contents(path: str | os.PathLike[str]) -> Iterator[Bytes]:
    with open(path, "rb") as file:
        if not os.fstat(file.fileno()).st_size:
            yield file.read()
            return
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield data


def external_data_files(model: str | os.PathLike[str]) -> list[str]:
    """Those of unused tensors too, which loading does not open. It leaves a damaged model for loading to report."""
    locations = set()
    if os.path.isfile(model):
        with contents(model) as data, contextlib.suppress(MalformedError):
            pending = [("model", Message(data, slice(0, len(data))))]
            while pending:
                kind, message = pending.pop()
                if kind == "entry" and message.text(1) == "location":
                    locations.add(message.text(2))
                pending += [(inner, part) for field, inner in _PARTS[kind].items() for part in message.messages(field)]
    return [os.path.join(os.path.dirname(model), location) for location in sorted(locations)]


def stamps_of(paths: Iterable[str]) -> Stamps:
    """Every write moves a file's change time, and unlike the modification time, no program can set that back."""
    return {path: _stamp(path) for path in paths}


def model_stamps(path: str) -> Stamps:
    """Those of a model and its external data. Any later write changes them.

    Two writes within one tick of the file system's clock get the same time, so it waits for a new file's tick to end.
    """
    stamps = stamps_of([path])
    stamps |= stamps_of(external_data_files(path))
    for *_, changed in filter(None, stamps.values()):
        tick = _FINE_TICK if changed % _SECOND else _COARSE_TICK
        if 0 < (left := changed + tick - time.time_ns()) <= tick:
            time.sleep(left / _SECOND)
    return stamps


def require_unchanged(stamps: Stamps, need: str) -> None:
    for path, stamp in stamps.items():
        if _stamp(path) != stamp:
            raise StateError(f"{need}, but {path!r} has changed or gone since it was loaded; load the model again")


def _stamp(path: str) -> list[int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
