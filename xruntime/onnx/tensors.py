"""The tensors that a file stores."""

from __future__ import annotations

import contextlib
import io
import math
import mmap
import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from xruntime.errors import GraphError, UnsupportedError
from xruntime.graph.dtypes import (
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT64,
    UINT8,
    UINT16,
    UINT32,
    UINT64,
    UNSIGNED,
    DType,
    NDArray,
)
from xruntime.graph.value import check_rank
from xruntime.onnx.element_types import BFLOAT16, DTYPE_OF, STORED_TYPES, type_name
from xruntime.onnx.fields import SparseTensorProto, StringStringEntryProto, TensorProto
from xruntime.onnx.lazy import lazy_attribute
from xruntime.onnx.limits import MAX_UNPACKED_BYTES, check_limit
from xruntime.onnx.wire import MalformedError, Message

_SMALL_BYTES = 4096
_OWN_MAPPING_BYTES = 1 << 18
_MADV_POPULATE_WRITE = 23  # of Linux 5.14, which Python does not name


class _Extent(NamedTuple):
    """A tensor's place in a file of external data."""

    path: str
    offset: int
    dtype: DType
    shape: tuple[int, ...]


@dataclass
class TensorSource:
    """Where a model's tensors come from."""

    file: io.FileIO | io.BytesIO
    path: str | None
    external: dict[_Extent, NDArray] = field(default_factory=dict)  # so that tied weights are read once
    paths: dict[str, str | None] = field(default_factory=dict)  # what `_beside` gave for each location


class StoredTensor:
    """A tensor whose elements are read only when they are asked for.

    For one of `STORED_TYPES`, the shape, the dtype and the array are those of its bits: uint16, or packed bytes.
    """

    def __init__(self, message: Message, source: TensorSource) -> None:
        self._message, self._source = message, source
        self.name, self.element_type = message.text(TensorProto.NAME), message.int32(TensorProto.DATA_TYPE)

    @lazy_attribute
    def dims(self) -> tuple[int, ...]:
        shape = self._dims()
        check_rank(len(shape))
        if min(shape, default=0) < 0 or math.prod(filter(None, shape)) >= 2**60:
            raise MalformedError(f"tensor {self.name!r} has the shape {shape}")
        return tuple(shape)

    @lazy_attribute
    def shape(self) -> tuple[int, ...]:
        """Packed bytes have rows if each starts with a byte of its own, and are otherwise flat."""
        if not self.is_packed:
            return self.dims
        per_byte = 8 // STORED_TYPES[self.element_type].bits
        if self.dims and self.dims[-1] % per_byte == 0:
            return (*self.dims[:-1], self.dims[-1] // per_byte)
        return (-(-math.prod(self.dims) // per_byte),)

    @property
    def is_packed(self) -> bool:
        return self.element_type in STORED_TYPES and self.element_type != BFLOAT16

    @property
    def dtype(self) -> DType:
        if self.element_type in STORED_TYPES:
            return UINT8 if self.is_packed else UINT16
        if self.element_type not in DTYPE_OF:
            raise MalformedError(f"tensor {self.name!r} has the dtype {type_name(self.element_type)}")
        return DTYPE_OF[self.element_type]

    @lazy_attribute
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @lazy_attribute
    def array(self) -> NDArray:
        """The elements, in memory that does not depend on the file."""
        return self._read().reshape(self.shape)

    def texts(self) -> list[str]:
        """The elements of a tensor of strings."""
        texts = self._message.texts(TensorProto.STRING_DATA)
        if len(texts) != math.prod(self.dims):
            raise MalformedError(f"tensor {self.name!r} has {len(texts)} strings for the shape {self.dims}")
        return texts

    @lazy_attribute
    def extent(self) -> _Extent | None:
        """Where its external data lies, checked. None if the data is in the model's own file."""
        if not self._message.enum(TensorProto.DATA_LOCATION, 2):
            return None
        pairs = self._message.messages(TensorProto.EXTERNAL_DATA)
        entries = {pair.text(StringStringEntryProto.KEY): pair.text(StringStringEntryProto.VALUE) for pair in pairs}
        location, model_path = entries.get("location", ""), self._source.path
        subject = f"tensor {self.name!r} keeps its data in {location!r}"
        if model_path is None:
            raise GraphError(f"{subject}, and a model in memory has no folder; give load_onnx the model's path")
        offset, length = entries.get("offset") or "0", entries.get("length") or "0"
        if not all(number.isdecimal() and len(number) < 100 for number in (offset, length)) or "\0" in location:
            raise MalformedError(f"{subject}, at offset {offset!r} with length {length!r}")
        self._check_length(int(length) or self.nbytes)
        if location not in self._source.paths:
            self._source.paths[location] = _beside(model_path, location)
        path = self._source.paths[location]
        if path is None:
            raise GraphError(f"{subject}, which is outside the model's folder")
        if not os.path.isfile(path):
            raise GraphError(f"{subject}, but there is no such file beside {model_path!r}")
        if int(offset) + self.nbytes > os.path.getsize(path):
            raise GraphError(f"{subject}, which is truncated")
        return _Extent(path, int(offset), self.dtype, self.shape)

    @lazy_attribute
    def pages(self) -> mmap.mmap | None:
        """For a large weight, memory of its own, which goes back to the system when the weight has been packed."""
        if self.nbytes < _OWN_MAPPING_BYTES:
            return None
        in_file = [span.stop - span.start for span in self._message.spans(TensorProto.RAW_DATA)]
        if not (self.extent or in_file[-1:] == [self.nbytes]):
            return None
        try:
            pages = mmap.mmap(-1, self.nbytes, mmap.MAP_PRIVATE)
        except OSError as error:
            raise MemoryError(f"cannot allocate {self.nbytes} bytes for a weight") from error
        _advise(pages, getattr(mmap, "MADV_HUGEPAGE", 0))
        return pages

    def _dims(self) -> list[int]:
        return self._message.integers(TensorProto.DIMS)

    def _read(self) -> NDArray:
        stored = self.dtype.newbyteorder("<")
        if extent := self.extent:
            if extent not in self._source.external:
                with io.FileIO(extent.path) as file:
                    self._source.external[extent] = _read_array(file, extent.offset, self._allocate(stored))
            return self._source.external[extent]
        if spans := self._message.spans(TensorProto.RAW_DATA):
            self._check_length(spans[-1].stop - spans[-1].start)
            if self.nbytes <= _SMALL_BYTES:
                return np.frombuffer(self._message.data[spans[-1]], stored)
            return _read_array(self._source.file, spans[-1].start, self._allocate(stored))
        elements = self._read_listed(self.dtype)
        self._check_length(elements.nbytes)
        return elements

    def _allocate(self, dtype: DType) -> NDArray:
        if self.pages is None:
            return np.empty(math.prod(self.shape), dtype)
        _advise(self.pages, _MADV_POPULATE_WRITE)
        return np.frombuffer(self.pages, dtype)

    def _check_length(self, found: int) -> None:
        if found != self.nbytes:
            raise MalformedError(f"tensor {self.name!r} has {found} bytes, but its shape takes {self.nbytes}")

    def _read_listed(self, dtype: DType) -> NDArray:
        message = self._message
        if dtype in (FLOAT32, FLOAT64):
            return message.floats(
                TensorProto.FLOAT_DATA if dtype is FLOAT32 else TensorProto.DOUBLE_DATA, dtype.itemsize
            )
        if dtype in (INT64, UINT32, UINT64):
            listed = message.integers(TensorProto.INT64_DATA if dtype is INT64 else TensorProto.UINT64_DATA)
            return np.array(listed, INT64).astype(dtype)
        integers = np.array(message.integers(TensorProto.INT32_DATA), INT64).astype(np.int32)
        # A narrow float is listed as its bits.
        return integers.astype(UNSIGNED[dtype.itemsize]).view(dtype) if dtype in FLOATS else integers.astype(dtype)


class SparseTensor(StoredTensor):
    """Some values and their indices. It is read as a dense tensor, with zeros elsewhere."""

    def __init__(self, message: Message, source: TensorSource) -> None:
        super().__init__(Message(message.data), source)
        self._shape = message.integers(SparseTensorProto.DIMS)
        self.values = StoredTensor(message.message(SparseTensorProto.VALUES), source)
        self.indices = StoredTensor(message.message(SparseTensorProto.INDICES), source)
        self.name, self.element_type = self.values.name, self.values.element_type

    def _dims(self) -> list[int]:
        return self._shape

    def _read(self) -> NDArray:
        if self.is_packed:
            raise UnsupportedError(f"tensor {self.name!r} is sparse and has the dtype {type_name(self.element_type)}")
        values, dense = self.values.array.ravel(), np.zeros(self.shape, self.dtype)
        if values.size:
            # An index is a place in the flat tensor, or a row of coordinates.
            indices = self.indices.array
            target = dense.reshape(-1) if indices.ndim == 1 else dense
            fits = indices.dtype.kind == "i" and indices.shape in [values.shape, (values.size, dense.ndim)]
            if not (fits and indices.size and ((indices >= 0) & (indices < target.shape)).all()):
                raise MalformedError(f"the indices of sparse tensor {self.name!r} do not fit its values and shape")
            target[tuple(indices.reshape(values.size, -1).T)] = values
        return dense


def check_unpacked_size(tensors: Iterable[StoredTensor]) -> None:
    """Sparse tensors, and tensors that overlap in an external file, take more memory than their files."""
    tensors = set(tensors)
    sparse = [tensor for tensor in tensors if isinstance(tensor, SparseTensor)]
    tensors.update(part for tensor in sparse for part in (tensor.values, tensor.indices))
    external = {tensor.extent: tensor.nbytes for tensor in tensors if tensor.extent}
    overlap = sum(external.values()) - sum(map(os.path.getsize, {extent.path for extent in external}))
    unpacked = sum(tensor.nbytes for tensor in sparse) + max(overlap, 0)
    check_limit(unpacked, MAX_UNPACKED_BYTES, "bytes of sparse or overlapping weights")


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


def map_pages(tensors: Iterable[StoredTensor]) -> None:
    """Before any tensor is read. Linux joins mappings that are untouched, so that huge pages can span them."""
    for tensor in tensors:
        _ = tensor.pages


def _advise(pages: mmap.mmap, advice: int) -> None:
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            pages.madvise(advice)


def _read_array(file: io.FileIO | io.BytesIO, offset: int, array: NDArray) -> NDArray:
    remaining = array.view(np.uint8).data
    file.seek(offset)
    while remaining:
        done = file.readinto(remaining)
        if not done:
            raise MalformedError("it became shorter while it was read")
        remaining = remaining[done:]
    return array
