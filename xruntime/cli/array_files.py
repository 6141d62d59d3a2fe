"""Arrays in .npy and .npz files. Nothing is ever unpickled."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from xruntime.cli.failures import UsageError
from xruntime.graph.dtypes import NDArray
from xruntime.insight.files import replacing

_SIGNATURES = (b"\x93NUM", b"PK\x03\x04", b"PK\x05\x06")


def read_inputs(arguments: Sequence[str], names: Sequence[str]) -> dict[str, NDArray]:
    """Arrays go to the inputs that they are named for. The others go to the remaining inputs, in order."""
    found: dict[str, NDArray] = {}
    unnamed: list[tuple[str, NDArray]] = []
    for argument in arguments:
        name, path = _split(argument, names)
        arrays = _read(path)
        if name is not None:
            if name not in arrays and len(arrays) != 1:
                raise UsageError(f"{path} holds {list(arrays)}, and none is named {name!r}")
            arrays = {name: arrays.get(name, next(iter(arrays.values())))}
        for key, array in arrays.items():
            if key in found:
                raise UsageError(f"input {key!r} is given twice")
            if key in names:
                found[key] = array
            elif len(arrays) == 1 or key.startswith("arr_"):
                unnamed.append((path, array))
    remaining = [name for name in names if name not in found]
    if len(unnamed) > len(remaining):
        raise UsageError(f"{unnamed[len(remaining)][0]} is one array too many: the inputs are {list(names)}")
    return found | {name: array for name, (_, array) in zip(remaining, unnamed, strict=False)}


def check_destination(path: Path, names: Sequence[str]) -> None:
    if path.suffix not in (".npy", ".npz"):
        raise UsageError(f"{path}: the output must be a .npy or a .npz file")
    if path.suffix == ".npy" and len(names) > 1:
        raise UsageError(f"{path}: a .npy file holds one array, but the outputs are {list(names)}; use .npz")


def write_outputs(path: Path, arrays: Mapping[str, NDArray]) -> None:
    with replacing(path) as file:
        if path.suffix == ".npy":
            np.save(file, next(iter(arrays.values())), allow_pickle=False)
            return
        with zipfile.ZipFile(file, "w") as archive:  # np.savez would take an output named "file" for its own argument
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)


def _split(argument: str, names: Sequence[str]) -> tuple[str | None, str]:
    if "=" not in argument or Path(argument).exists():
        return None, argument
    for name in names:
        if argument.startswith(f"{name}="):
            return name, argument[len(name) + 1 :]
    raise UsageError(f"{argument.partition('=')[0]!r} is not an input: the inputs are {list(names)}")


def _read(path: str) -> dict[str, NDArray]:
    with open(path, "rb") as stream:
        file = stream if stream.seekable() else io.BytesIO(stream.read())
        if file.read(4) not in _SIGNATURES:
            raise UsageError(f"{path} is not a .npy or a .npz file")
        file.seek(0)
        try:
            loaded = np.load(file, allow_pickle=False)
            arrays = {Path(path).stem: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            problem = "it holds Python objects, which are never unpickled" if "allow_pickle" in str(error) else error
            raise UsageError(f"{path} cannot be read: {problem}") from None
    arrays = {name: member for name, member in arrays.items() if isinstance(member, np.ndarray)}
    if not arrays:  # such as PyTorch's files, which are zip archives too
        raise UsageError(f"{path} holds no NumPy array; write it with np.save or np.savez")
    return arrays
