"""Protocol Buffers' wire format.

Reading it here costs less than importing `onnx`, and lets a weight go from the file straight into its array.
"""

from __future__ import annotations

import mmap
from collections.abc import Collection
from typing import Any

import numpy as np

from xruntime.graph.dtypes import NDArray

_VARINT, _FIXED64, _DELIMITED, _GROUP_START, _GROUP_END, _FIXED32 = range(6)
Bytes = bytes | mmap.mmap


class MalformedError(Exception):
    """Bytes that are not the message they should be."""


def _varint(data: Bytes, position: int) -> tuple[int, int]:
    """A signed 64-bit integer, and the position after it."""
    value = 0
    for shift in range(0, 70, 7):
        byte = data[position]
        position += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value if value < 2**63 else (value + 2**63) % 2**64 - 2**63, position
    raise MalformedError("an integer is too long")


def _int32(value: int) -> int:
    return (value + 2**31) % 2**32 - 2**31


class Message:
    """One level of a message, which may be given in several parts.

    It is read as protobuf reads it: the parts of a message merge, the last of a scalar wins, numbers may be
    packed or not, and an entry of the wrong wire type is an unknown field, which is skipped.
    """

    __slots__ = ("_fields", "data")

    def __init__(self, data: Bytes, *parts: slice) -> None:
        self.data = data
        # Each entry is a wire type, an integer or the span of some bytes, and the position after it.
        self._fields: dict[int, list[tuple[int, Any, int]]] = {}
        for part in parts:
            try:
                end = self._split(part.start, part.stop)
            except IndexError:
                end = None
            if end != part.stop:
                raise MalformedError("it ends in the middle of a field")

    def _split(self, position: int, stop: int) -> int:
        data, fields = self.data, self._fields
        groups: list[int] = []  # those that are open; ONNX has none, so their fields are unknown ones
        entry: int | slice
        while position < stop:
            tag = data[position]
            if tag & 135 == _DELIMITED and tag > 7 and (number := data[position + 1]) < 128 and not groups:
                # Most fields are short strings.
                start, position = position + 2, position + 2 + number
                fields.setdefault(tag >> 3, []).append((_DELIMITED, slice(start, position), position))
                continue
            tag, position = (tag, position + 1) if tag < 128 else _varint(data, position)
            field, kind = tag >> 3, tag & 7
            if kind == _DELIMITED or kind == _VARINT:  # noqa: SIM109
                number = data[position]
                number, position = (number, position + 1) if number < 128 else _varint(data, position)
            elif kind in (_FIXED32, _FIXED64):
                number = 4 if kind == _FIXED32 else 8
            elif kind == _GROUP_START:
                groups.append(field)
                continue
            elif kind == _GROUP_END and groups and groups.pop() == field:
                continue
            else:
                raise MalformedError("a field is of no known kind")
            if field < 1 or (number < 0 and kind != _VARINT):
                raise MalformedError("a field has an impossible number or length")
            if kind == _VARINT:
                entry = number
            else:
                entry = slice(position, position + number)
                position += number
            if not groups:
                fields.setdefault(field, []).append((kind, entry, position))
        if groups:
            raise MalformedError("it ends in the middle of a group")
        return position

    def _entries(self, field: int, *kinds: int) -> list[Any]:
        entries = self._fields.get(field)
        return [entry for kind, entry, _ in entries if kind in kinds] if entries else []

    def _last(self, field: int, wanted: int) -> Any:
        for kind, entry, _ in reversed(self._fields.get(field, ())):
            if kind == wanted:
                return entry
        return None

    def spans(self, field: int) -> list[slice]:
        return self._entries(field, _DELIMITED)

    def messages(self, field: int) -> list[Message]:
        entries = self._fields.get(field)
        return [Message(self.data, span) for kind, span, _ in entries if kind == _DELIMITED] if entries else []

    def message(self, field: int) -> Message:
        """Empty if it is absent."""
        return Message(self.data, *self.spans(field))

    def choose(self, delimited: Collection[int], integers: Collection[int] = ()) -> int | None:
        """Which field of a `oneof` is set. Giving one of them clears the others, and that is done here."""
        given = sorted(
            (end, field)
            for wanted, members in ((_DELIMITED, delimited), (_VARINT, integers))
            for field in members
            for kind, _, end in self._fields.get(field, ())
            if kind == wanted
        )
        if not given:
            return None
        chosen = given[-1][1]
        cleared = max((end for end, field in given if field != chosen), default=0)
        for field in {field for _, field in given}:
            self._fields[field] = [entry for entry in self._fields[field] if entry[2] > cleared]
        return chosen

    def texts(self, field: int) -> list[str]:
        data, entries = self.data, self._fields.get(field, ())
        return [data[span].decode("utf-8", "backslashreplace") for kind, span, _ in entries if kind == _DELIMITED]

    def text(self, field: int) -> str:
        span = self._last(field, _DELIMITED)
        return "" if span is None else self.data[span].decode("utf-8", "backslashreplace")

    def integers(self, field: int) -> list[int]:
        found = []
        for entry in self._entries(field, _VARINT, _DELIMITED):
            if type(entry) is int:
                found.append(entry)
                continue
            packed, position = self.data[entry], 0
            if packed.isascii():  # each has one byte
                found += packed
                continue
            if packed[-1] >= 128:
                raise MalformedError("it ends in the middle of an integer")
            while position < len(packed):
                value, position = _varint(packed, position)
                found.append(value)
        return found

    def integer(self, field: int, default: int = 0) -> int:
        found: int | None = self._last(field, _VARINT)
        return default if found is None else found

    def int32(self, field: int) -> int:
        return _int32(self.integer(field))

    def enum(self, field: int, count: int) -> int:
        """Of an enum whose values are 0 up to `count`. Any other is an unknown field."""
        for kind, entry, _ in reversed(self._fields.get(field, ())):
            if kind == _VARINT and 0 <= (value := _int32(entry)) < count:
                return value
        return 0

    def floats(self, field: int, itemsize: int = 4) -> NDArray:
        spans = self._entries(field, _FIXED32 if itemsize == 4 else _FIXED64, _DELIMITED)
        if any((span.stop - span.start) % itemsize for span in spans):
            raise MalformedError("it ends in the middle of a number")
        return np.frombuffer(b"".join([self.data[span] for span in spans]), f"<f{itemsize}")

    def float32(self, field: int) -> float:
        spans = self._entries(field, _FIXED32)
        return float(np.frombuffer(self.data[spans[-1]], "<f4")[0]) if spans else 0.0
