"""No command writes over a file that it reads, or writes one file twice, under whatever names."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from xruntime.cli.failures import UsageError
from xruntime.onnx.files import external_data_files


def refuse_overwriting(destinations: Sequence[Path], model: Path, array_files: Sequence[str]) -> None:
    targets = [os.path.realpath(path) for path in destinations]
    for path, target in zip(destinations, targets, strict=True):
        if targets.count(target) > 1 and (path.is_file() or not path.exists()):
            raise UsageError(f"{path} would be written twice; give each option a file of its own")
        if not os.path.isfile(target):
            continue
        for source in (str(model), *array_files, *external_data_files(model)):
            if os.path.exists(source) and os.path.samefile(source, target):
                raise UsageError(f"writing {path} would overwrite the input {source}; choose another file")
