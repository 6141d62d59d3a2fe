"""A folder of files that appear whole or not at all, and are checked whenever they are opened.

No file is changed in place, since other processes may have mapped it. One that fails its check is removed.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import mmap
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from xruntime.graph.dtypes import UINT8, UINT64, NDArray

_ALIGNMENT, _PAGE = 64, 4096
_COLUMNS, _ROWS_PER_SUM = 1021, 512
_UNFINISHED = "unfinished."
_LONGEST_WRITE = 3600  # seconds


class Place(NamedTuple):
    """Of an array's bytes."""

    file: str
    offset: int
    nbytes: int


def digest(data: Any) -> str:
    """Of a buffer, or of lists and dicts."""
    buffer: Any = json.dumps(data, sort_keys=True).encode() if isinstance(data, (list, dict)) else data
    return hashlib.sha256(buffer).hexdigest()[:32]


class Folder:
    """Reading gives None for a file that is missing or damaged. Writing may raise `OSError`."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._mapped: dict[str, NDArray] = {}

    def names(self, prefix: str = "") -> list[str]:
        try:
            return sorted(name for name in os.listdir(self.path) if name.startswith(prefix))
        except OSError:
            return []

    def keep_only(self, prefixes: tuple[str, ...]) -> None:
        """It spares what another process may still be writing."""
        for name in self.names():
            with contextlib.suppress(OSError):
                is_new = time.time() - os.path.getmtime(self._path(name)) < _LONGEST_WRITE
                if not name.startswith(prefixes) and not (name.startswith(_UNFINISHED) and is_new):
                    self.remove(name)

    def remove(self, name: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._path(name))

    def read(self, name: str) -> bytes | None:
        try:
            with open(self._path(name), "rb") as file:
                check, data = file.readline(), file.read()
        except OSError:
            return None
        if check == _check_line(name, data):
            return data
        self.remove(name)
        return None

    def write(self, name: str, data: bytes) -> None:
        with self._temporary([_check_line(name, data), data]) as temporary:
            os.replace(temporary, self._path(name))

    def array(self, place: Place) -> NDArray | None:
        """Read-only bytes, in pages that all processes share."""
        mapped = self._map(place.file)
        return None if mapped is None else mapped[place.offset : place.offset + place.nbytes]

    def write_arrays(self, prefix: str, arrays: Sequence[NDArray]) -> list[Place]:
        """Processes that write the same bytes at the same time end up with one file."""
        pieces, spans, end = [], [], 0
        for array in arrays:
            pieces += [array, np.zeros(-array.nbytes % _ALIGNMENT, UINT8)]
            spans.append((end, array.nbytes))
            end += array.nbytes + pieces[-1].nbytes
        with self._temporary([*pieces, bytes(_PAGE - end % _PAGE)]) as temporary:
            name = f"{prefix}.{_checksum(_mapping(temporary))}"
            if self._map(name) is None:
                try:
                    os.link(temporary, self._path(name))
                except FileExistsError:
                    pass
                except OSError:  # the file system has no hard links
                    os.replace(temporary, self._path(name))
        return [Place(name, *span) for span in spans]

    def _map(self, name: str) -> NDArray | None:
        if name not in self._mapped:
            try:
                mapped = _mapping(self._path(name))
            except OSError:
                return None
            if mapped.size % _PAGE or not name.endswith(_checksum(mapped)):
                self.remove(name)
                return None
            self._mapped[name] = mapped
        return self._mapped[name]

    @contextlib.contextmanager
    def _temporary(self, pieces: Iterable[Any]) -> Iterator[str]:
        os.makedirs(self.path, exist_ok=True)
        name = _UNFINISHED + os.urandom(8).hex()
        try:
            with open(self._path(name), "xb") as file:
                file.writelines(pieces)
            yield self._path(name)
        finally:
            self.remove(name)

    def _path(self, name: str) -> str:
        return os.path.join(self.path, name)


def _check_line(name: str, data: bytes) -> bytes:
    return f"{name} {digest(data)}\n".encode()


def _mapping(path: str) -> NDArray:
    with open(path, "rb") as file:
        if not os.fstat(file.fileno()).st_size:
            return np.empty(0, UINT8)
        flags = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)
        return np.frombuffer(mmap.mmap(file.fileno(), 0, flags, mmap.PROT_READ), UINT8)


def _checksum(mapped: NDArray) -> str:
    """Every start pays for this, so it is the digest of sums, which run at the speed of memory.

    The sums go down the columns of a table. Neighbouring words are then in different sums, where their changes cannot
    cancel. The table's width is a prime, so a sector or a page that has moved lands in other columns.
    """
    words = mapped.view(UINT64)
    table = words[: words.size - words.size % _COLUMNS].reshape(-1, _COLUMNS)
    sums = [table[start : start + _ROWS_PER_SUM].sum(axis=0) for start in range(0, len(table), _ROWS_PER_SUM)]
    return digest(np.concatenate([*sums, words[table.size :], np.array([words.size], UINT64)]))
