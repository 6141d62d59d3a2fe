"""The dtypes, and the one table of what the rest of the package needs to know about each."""

from typing import Any, NamedTuple

import numpy as np

from xruntime.errors import DTypeError, UnsupportedError

DType = np.dtype[Any]
NDArray = np.ndarray[Any, DType]

BOOL = np.dtype("bool")
INT8, INT16, INT32, INT64 = map(np.dtype, ("int8", "int16", "int32", "int64"))
UINT8, UINT16, UINT32, UINT64 = map(np.dtype, ("uint8", "uint16", "uint32", "uint64"))
FLOAT16, FLOAT32, FLOAT64 = map(np.dtype, ("float16", "float32", "float64"))
OBJECT = np.dtype(object)  # of a sequence of tensors, which goes from task to task, and which no step may touch


class Traits(NamedTuple):
    kind: str  # "b", "i", "u" or "f". NumPy's own `kind` is "V" for a float that another package defines.
    digits: int  # it holds every whole number of up to this many bits
    stored: DType  # what kernels take its bytes for
    working: DType  # what its arithmetic runs in, before the result is rounded back
    onnx: int  # its number in `TensorProto.DataType`


TRAITS: dict[DType, Traits] = {
    BOOL: Traits("b", 1, UINT8, BOOL, 9),
    INT8: Traits("i", 7, INT8, INT8, 3),
    INT16: Traits("i", 15, INT16, INT16, 5),
    INT32: Traits("i", 31, INT32, INT32, 6),
    INT64: Traits("i", 63, INT64, INT64, 7),
    UINT8: Traits("u", 8, UINT8, UINT8, 2),
    UINT16: Traits("u", 16, UINT16, UINT16, 4),
    UINT32: Traits("u", 32, UINT32, UINT32, 12),
    UINT64: Traits("u", 64, UINT64, UINT64, 13),
    FLOAT16: Traits("f", 11, FLOAT16, FLOAT32, 10),
    FLOAT32: Traits("f", 24, FLOAT32, FLOAT32, 1),
    FLOAT64: Traits("f", 53, FLOAT64, FLOAT64, 11),
}

DTYPES: tuple[DType, ...] = tuple(TRAITS)
FLOATS = frozenset(dtype for dtype, traits in TRAITS.items() if traits.kind == "f")
NARROW_FLOATS = frozenset(dtype for dtype in FLOATS if TRAITS[dtype].working is not dtype)  # only for storage
SIGNED = {dtype.itemsize: dtype for dtype, traits in TRAITS.items() if traits.kind == "i"}
UNSIGNED = {dtype.itemsize: dtype for dtype, traits in TRAITS.items() if traits.kind == "u"}
_CANONICAL = {spelling: dtype for dtype in DTYPES for spelling in (dtype.newbyteorder(), dtype)}


class UnsupportedDTypeError(UnsupportedError, DTypeError):
    """A dtype that is not in the table."""


def as_dtype(spec: Any) -> DType:
    """One of DTYPES itself, in native byte order, so that dtypes may be compared with `is`."""
    try:
        dtype = np.dtype(spec)
    except TypeError as error:
        raise DTypeError(f"{spec!r} is not a dtype") from error
    found = _CANONICAL.get(dtype)
    if found is None:
        raise UnsupportedDTypeError(f"dtype {dtype} is not supported; the dtypes are {', '.join(map(str, DTYPES))}")
    return found


def result_dtype(spec: Any) -> DType:
    """The dtype that an op is asked for. Arrays may come in either byte order, but a result has the machine's."""
    dtype = as_dtype(spec)
    if not np.dtype(spec).isnative:
        raise UnsupportedDTypeError(
            f"dtype {np.dtype(spec)} is not in native byte order; use {dtype}, and convert the result after the run"
        )
    return dtype
