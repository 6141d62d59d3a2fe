"""ONNX's element types, and the tensors that a file stores."""

from __future__ import annotations

import io
import math
import mmap
import os
from typing import NamedTuple

import numpy as np

from xruntime.errors import GraphError
from xruntime.graph.dtypes import FLOAT16, FLOAT32, FLOAT64, INT64, UINT16, UINT32, UINT64, DType, NDArray, as_dtype
from xruntime.graph.value import check_rank
from xruntime.onnx.wire import MalformedError, Message

_TYPE_NAMES = (
    "undefined float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64 uint32 uint64 complex64 "
    "complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 int4 float4e2m1 float8e8m0 "
    "uint2 int2 float6e2m3 float6e3m2"
)
_NAME_OF_TYPE = dict(enumerate(_TYPE_NAMES.split()))
DTYPE_OF: dict[int, DType] = {code: as_dtype(_NAME_OF_TYPE[code]) for code in (*range(1, 8), *range(9, 14))}

# TensorProto's fields.
_DIMS, _DATA_TYPE, _FLOATS, _INT32S, _INT64S, _NAME, _RAW, _DOUBLES, _UINT64S = 1, 2, 4, 5, 7, 8, 9, 10, 11
_EXTERNAL_DATA, _DATA_LOCATION = 13, 14
_SMALL_BYTES = 4096
_OWN_MAPPING_BYTES = 1 << 18


def type_name(code: int) -> str:
    return _NAME_OF_TYPE.get(code, f"number {code}")


class Source(NamedTuple):
    """Where a model's tensors come from."""

    file: io.FileIO | io.BytesIO
    path: str | None


class StoredTensor:
    """A tensor whose elements are read only when they are asked for."""

    __slots__ = ("_message", "_source", "element_type", "name")

    def __init__(self, message: Message, source: Source) -> None:
        self._message, self._source = message, source
        self.name, self.element_type = message.text(_NAME), message.integer(_DATA_TYPE)

    def read(self) -> NDArray:
        """An array that shares nothing with the file."""
        message, dtype = self._message, DTYPE_OF[self.element_type]
        shape = message.integers(_DIMS)
        check_rank(len(shape))
        if min(shape, default=0) < 0 or math.prod(filter(None, shape)) >= 2**60:
            raise MalformedError(f"tensor {self.name!r} has the shape {shape}")
        count, stored = math.prod(shape), dtype.newbyteorder("<")
        if _DATA_LOCATION in message and message.integer(_DATA_LOCATION):
            elements = self._read_external(self._source.path, count, stored)
        elif _RAW in message:
            span = message.spans(_RAW)[-1]
            self._check_length(span.stop - span.start, count * dtype.itemsize)
            if span.stop - span.start <= _SMALL_BYTES:
                elements = np.frombuffer(message.data[span], stored)
            else:
                elements = _read_array(self._source.file, span.start, count, stored)
        else:
            elements = self._read_listed(dtype)
            self._check_length(elements.nbytes, count * dtype.itemsize)
        return elements.reshape(shape)

    def _check_length(self, found: int, needed: int) -> None:
        if found != needed:
            raise MalformedError(f"tensor {self.name!r} has {found} bytes, but its shape takes {needed}")

    def _read_listed(self, dtype: DType) -> NDArray:
        if dtype in (FLOAT32, FLOAT64):
            return self._message.floats(_FLOATS if dtype is FLOAT32 else _DOUBLES, dtype.itemsize)
        field = _INT64S if dtype is INT64 else _UINT64S if dtype in (UINT32, UINT64) else _INT32S
        integers = np.array(self._message.integers(field), INT64)
        return integers.astype(UINT16).view(FLOAT16) if dtype is FLOAT16 else integers.astype(dtype)

    def _read_external(self, model_path: str | None, count: int, dtype: DType) -> NDArray:
        entries = {entry.text(1): entry.text(2) for entry in self._message.messages(_EXTERNAL_DATA)}
        location, needed = entries.get("location", ""), count * dtype.itemsize
        subject = f"tensor {self.name!r} keeps its data in {location!r}"
        if model_path is None:
            raise GraphError(f"{subject}, and a model in memory has no folder; give load_onnx the model's path")
        offset, length = entries.get("offset", "0"), entries.get("length", str(needed))
        if not (offset.isdecimal() and length.isdecimal()) or "\0" in location:
            raise MalformedError(f"{subject}, at offset {offset!r} with length {length!r}")
        self._check_length(int(length), needed)
        path = _beside(model_path, location)
        if path is None:
            raise GraphError(f"{subject}, which is outside the model's folder")
        if not os.path.isfile(path):
            raise GraphError(f"{subject}, but there is no such file beside {model_path!r}")
        if int(offset) + needed > os.path.getsize(path):
            raise GraphError(f"{subject}, which is truncated")
        with io.FileIO(path) as file:
            return _read_array(file, int(offset), count, dtype)


def _beside(model_path: str, location: str) -> str | None:
    """The real path of a file in the model's folder, or None if `location` or a link leads out of it.

    A model that is itself a link, as in Hugging Face's cache, has the folder of its target too.
    """
    if os.path.isabs(location) or os.path.normpath(location).split(os.sep)[0] == os.pardir:
        return None
    folder = os.path.realpath(os.path.dirname(model_path))
    path = os.path.realpath(os.path.join(folder, location))
    beside_target = os.path.dirname(path) == os.path.dirname(os.path.realpath(model_path))
    return path if beside_target or os.path.commonpath([folder, path]) == folder else None


def _allocate(count: int, dtype: DType) -> NDArray:
    """A large weight gets pages of its own, all at once. They go back to the system when it has been packed."""
    if count * dtype.itemsize < _OWN_MAPPING_BYTES:
        return np.empty(count, dtype)
    try:
        pages = mmap.mmap(-1, count * dtype.itemsize, mmap.MAP_PRIVATE | getattr(mmap, "MAP_POPULATE", 0))
    except OSError as error:
        raise MemoryError(f"cannot allocate {count * dtype.itemsize} bytes for a weight") from error
    return np.frombuffer(pages, dtype)


def _read_array(file: io.FileIO | io.BytesIO, offset: int, count: int, dtype: DType) -> NDArray:
    array = _allocate(count, dtype)
    remaining = array.view(np.uint8).data
    file.seek(offset)
    while remaining:
        done = file.readinto(remaining)
        if not done:
            raise MalformedError("it became shorter while it was read")
        remaining = remaining[done:]
    return array
