"""ONNX's element types: their numbers, their names, and the dtypes that hold them."""

from __future__ import annotations

from typing import NamedTuple

from xruntime.graph.dtypes import FLOAT32, INT8, TRAITS, UINT8, DType

_TYPE_NAMES = (
    "undefined float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64 uint32 uint64 complex64 "
    "complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 int4 float4e2m1 float8e8m0 "
    "uint2 int2 float6e2m3 float6e3m2"
)
_NAME_OF_TYPE = dict(enumerate(_TYPE_NAMES.split()))


class StoredType(NamedTuple):
    """An element type that is no dtype of ours."""

    bits: int
    carrier: DType  # holds all its values


STRING, BFLOAT16 = 8, 16
STORED_TYPES = {
    BFLOAT16: StoredType(16, FLOAT32),
    21: StoredType(4, UINT8),
    22: StoredType(4, INT8),
    25: StoredType(2, UINT8),
    26: StoredType(2, INT8),
}
DTYPE_OF: dict[int, DType] = {traits.onnx: dtype for dtype, traits in TRAITS.items()}
DTYPE_OF |= {code: stored.carrier for code, stored in STORED_TYPES.items()}


def type_name(code: int) -> str:
    return _NAME_OF_TYPE.get(code, f"number {code}")
