"""Arrays in .npy and .npz files. Nothing is ever unpickled."""

from __future__ import annotations

import contextlib
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from xruntime.cli.failures import UsageError
from xruntime.graph.dtypes import NDArray
from xruntime.insight.files import replacing

_SIGNATURES = (b"\x93NUM", b"PK\x03\x04", b"PK\x05\x06")
_UNNAMED = re.compile(r"arr_\d+")
_LIKE_A_PATH = re.compile(r"(^|/)\.{0,2}(/|$)|\\|^[A-Za-z]:(?!\d+$)")  # "y:0" is TensorFlow's way, not a drive


def read_inputs(arguments: Sequence[str], names: Sequence[str]) -> dict[str, NDArray]:
    """Arrays go to the inputs that they are named for. The others go to the remaining inputs, in order."""
    found: dict[str, NDArray] = {}
    unnamed: list[tuple[str, NDArray]] = []
    for argument in arguments:
        name, path = split_argument(argument, names)
        with _opened(path) as (keys, read):
            for key, target in _targets(path, keys, name, names):
                if target in found:
                    raise UsageError(f"input {target!r} is given twice")
                if target is None:
                    unnamed.append((path, read(key)))
                else:
                    found[target] = read(key)
    remaining = [name for name in names if name not in found]
    if len(unnamed) > len(remaining):
        raise UsageError(f"{unnamed[len(remaining)][0]} is one array too many: the inputs are {list(names)}")
    return found | {name: array for name, (_, array) in zip(remaining, unnamed, strict=False)}


def archive_keys(names: Sequence[str]) -> dict[str, str]:
    """The key of each name in a .npz: itself, or percent-encoded if unpacking or NumPy would misread it."""
    keys, taken = {}, {*names}
    members = {f"{name}.npy" for name in names}
    for name in names:
        key = name
        if _LIKE_A_PATH.search(name) or not name.isprintable() or name in members:
            key = re.sub(rb"[^\w-]", lambda byte: b"%%%02X" % ord(byte[0]), name.encode()).decode()
            while key in taken:
                key += "_"
            taken.add(key)
        keys[name] = key
    return keys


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
            for name, key in archive_keys(list(arrays)).items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.save(member, arrays[name], allow_pickle=False)


def split_argument(argument: str, names: Sequence[str]) -> tuple[str | None, str]:
    """The input that it names, if any, and the path."""
    if "=" not in argument or Path(argument).exists():
        return None, argument
    for name in names:
        if argument.startswith(f"{name}="):
            return name, argument[len(name) + 1 :]
    raise UsageError(f"{argument.partition('=')[0]!r} is not an input: the inputs are {list(names)}")


def _targets(path: str, keys: list[str], name: str | None, names: Sequence[str]) -> list[tuple[str, str | None]]:
    """The arrays of a file that are wanted, each with its input, or with None for the next that has no array."""
    inputs = {key: name for name, key in archive_keys(names).items()} | {name: name for name in names}
    if name is None:
        return [(key, inputs.get(key)) for key in keys if key in inputs or len(keys) == 1 or _UNNAMED.fullmatch(key)]
    matching = keys if len(keys) == 1 else [key for key in keys if inputs.get(key) == name]
    if not matching:
        raise UsageError(f"{path} holds {keys}, and none is named {name!r}")
    return [(matching[0], name)]


@contextlib.contextmanager
def _opened(path: str) -> Iterator[tuple[list[str], Callable[[str], NDArray]]]:
    """The keys of a file's arrays, and a function that reads one."""
    with open(path, "rb") as stream:
        file = stream if stream.seekable() else io.BytesIO(stream.read())
        signature = file.read(4)
        if signature not in _SIGNATURES:
            raise UsageError(f"{path} is not a .npy or a .npz file")
        file.seek(0)
        try:
            if signature == _SIGNATURES[0]:
                yield [Path(path).stem], lambda key: np.load(file, allow_pickle=False)
                return
            archive = zipfile.ZipFile(file)
            keys = [member.removesuffix(".npy") for member in archive.namelist() if member.endswith(".npy")]
            if not keys:  # such as PyTorch's files, which are zip archives too
                raise UsageError(f"{path} holds no NumPy array; write it with np.save or np.savez")
            yield keys, lambda key: np.lib.format.read_array(archive.open(f"{key}.npy"), allow_pickle=False)
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            problem = "it holds Python objects, which are never unpickled" if "allow_pickle" in str(error) else error
            raise UsageError(f"{path} cannot be read: {problem}") from None
