"""No command writes over a file that it reads, or writes one file twice, under whatever names."""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from xruntime.cli.failures import UsageError
from xruntime.onnx.wire import Message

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


def refuse_overwriting(destinations: Sequence[Path], model: Path, array_files: Sequence[str]) -> None:
    targets = [os.path.realpath(path) for path in destinations]
    for path, target in zip(destinations, targets, strict=True):
        if targets.count(target) > 1 and (path.is_file() or not path.exists()):
            raise UsageError(f"{path} would be written twice; give each option a file of its own")
        if not os.path.isfile(target):
            continue
        for source in (str(model), *array_files, *_external_data_files(model)):
            if os.path.exists(source) and os.path.samefile(source, target):
                raise UsageError(f"writing {path} would overwrite the input {source}; choose another file")


def _external_data_files(model: Path) -> Iterator[str]:
    """Those of unused tensors too, which loading does not open."""
    if not model.is_file():
        return
    with open(model, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        pending = [("model", Message(data, slice(0, len(data))))]
        while pending:
            kind, message = pending.pop()
            if kind == "entry" and message.text(1) == "location":
                yield os.path.join(model.parent, message.text(2))
            pending += [(inner, part) for field, inner in _PARTS[kind].items() for part in message.messages(field)]
