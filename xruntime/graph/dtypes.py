"""The twelve dtypes."""

from typing import Any

import numpy as np

from xruntime.errors import DTypeError, UnsupportedError

DType = np.dtype[Any]
NDArray = np.ndarray[Any, DType]

_NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
DTYPES: tuple[DType, ...] = tuple(np.dtype(name) for name in _NAMES.split())
BOOL, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64, FLOAT16, FLOAT32, FLOAT64 = DTYPES
SIGNED = {dtype.itemsize: dtype for dtype in (INT8, INT16, INT32, INT64)}
UNSIGNED = {dtype.itemsize: dtype for dtype in (UINT8, UINT16, UINT32, UINT64)}
_BY_KIND_AND_SIZE = {(dtype.kind, dtype.itemsize): dtype for dtype in DTYPES}


class UnsupportedDTypeError(UnsupportedError, DTypeError):
    """A dtype beyond the twelve."""


def as_dtype(spec: Any) -> DType:
    """One of DTYPES itself, so that dtypes may be compared with `is`."""
    try:
        dtype = np.dtype(spec)
    except TypeError as error:
        raise DTypeError(f"{spec!r} is not a dtype") from error
    found = _BY_KIND_AND_SIZE.get((dtype.kind, dtype.itemsize))
    if found is None:
        raise UnsupportedDTypeError(f"dtype {dtype} is not supported; the dtypes are {_NAMES.replace(' ', ', ')}")
    return found


def result_dtype(spec: Any) -> DType:
    """The dtype that an op is asked for. Arrays may come in either byte order, but a result has the machine's."""
    dtype = as_dtype(spec)
    if not np.dtype(spec).isnative:
        raise UnsupportedDTypeError(
            f"dtype {np.dtype(spec)} is not in native byte order; use {dtype}, and convert the result after the run"
        )
    return dtype
