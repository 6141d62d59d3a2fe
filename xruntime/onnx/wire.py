"""Protocol Buffers' wire format.

Reading it here costs less than importing `onnx`, and lets a weight go from the file straight into its array.
"""

from __future__ import annotations

import mmap
from typing import Any

import numpy as np

from xruntime.graph.dtypes import NDArray

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
Buffer = bytes | mmap.mmap


class MalformedError(Exception):
    """Bytes that are not the message they should be."""


def _varint(data: Buffer, position: int) -> tuple[int, int]:
    """A signed 64-bit integer, and the position after it."""
    value = 0
    for shift in range(0, 70, 7):
        byte = data[position]
        position += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return (value + 2**63) % 2**64 - 2**63, position
    raise MalformedError("an integer is too long")


class Message:
    """One level of a message. A field's entries are integers, or the spans of their bytes."""

    __slots__ = ("data", "fields")

    def __init__(self, data: Buffer, span: slice) -> None:
        self.data = data
        self.fields: dict[int, list[Any]] = {}
        try:
            end = self._split(span.start, span.stop)
        except IndexError:
            end = None
        if end != span.stop:
            raise MalformedError("it ends in the middle of a field")

    def _split(self, position: int, stop: int) -> int:
        data, fields = self.data, self.fields
        entry: int | slice
        while position < stop:
            tag = data[position]
            tag, position = (tag, position + 1) if tag < 128 else _varint(data, position)
            kind = tag & 7
            if kind == _DELIMITED or kind == _VARINT:  # noqa: SIM109
                number = data[position]
                number, position = (number, position + 1) if number < 128 else _varint(data, position)
            elif kind in (_FIXED32, _FIXED64):
                number = 4 if kind == _FIXED32 else 8
            else:
                raise MalformedError("a field is of no known kind")
            if tag < 8 or (number < 0 and kind != _VARINT):
                raise MalformedError("a field has an impossible number or length")
            if kind == _VARINT:
                entry = number
            else:
                entry = slice(position, position + number)
                position += number
            fields.setdefault(tag >> 3, []).append(entry)
        return position

    def __contains__(self, field: int) -> bool:
        return field in self.fields

    def spans(self, field: int) -> list[slice]:
        entries = self.fields.get(field, [])
        if int in map(type, entries):
            raise MalformedError("an integer stands where bytes should")
        return entries

    def messages(self, field: int) -> list[Message]:
        return [Message(self.data, span) for span in self.spans(field)]

    def message(self, field: int) -> Message:
        """Empty if it is absent."""
        return Message(self.data, (self.spans(field) or [slice(0, 0)])[-1])

    def texts(self, field: int) -> list[str]:
        return [self.data[span].decode(errors="backslashreplace") for span in self.spans(field)]

    def text(self, field: int) -> str:
        return self.texts(field)[-1] if field in self.fields else ""

    def integers(self, field: int) -> list[int]:
        """Packed or not."""
        found = []
        for entry in self.fields.get(field, ()):
            if type(entry) is int:
                found.append(entry)
                continue
            packed, position = self.data[entry], 0
            if packed and packed[-1] >= 128:
                raise MalformedError("it ends in the middle of an integer")
            while position < len(packed):
                value, position = _varint(packed, position)
                found.append(value)
        return found

    def integer(self, field: int) -> int:
        return (self.integers(field) or [0])[-1]

    def floats(self, field: int, itemsize: int = 4) -> NDArray:
        """Packed or not."""
        packed = b"".join([self.data[span] for span in self.spans(field)])
        if len(packed) % itemsize:
            raise MalformedError("it ends in the middle of a number")
        return np.frombuffer(packed, f"<f{itemsize}")
