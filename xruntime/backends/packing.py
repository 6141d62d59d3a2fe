"""Constant matrices in the form that a matmul kernel reads, packed once and held once. Only C++ knows that form."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from xruntime import _native
from xruntime.graph.dtypes import DType, NDArray
from xruntime.graph.sizes import keys, product
from xruntime.program.layout import Layout
from xruntime.program.records import MatMulTypes


def nbytes(b: Layout) -> int:
    assert b.storage.weight is not None
    return int(product(b.shape[-2:])) * b.storage.weight.dtype.itemsize


def packed(backend: _native.Backend, types: MatMulTypes, b: Layout, *, release: bool) -> NDArray:
    """With `release`, a weight that is packed in full gives up its own array."""
    weight = b.storage.weight
    assert weight is not None
    fixed: Any = keys((b.offset, *b.shape[-2:], *b.strides[-2:]))
    offset, shape, strides = fixed[0], fixed[1:3], fixed[3:]
    panels = weight.derived.get((backend, types, *fixed))
    if panels is None:
        matrix = np.ndarray(shape, weight.dtype, weight.array, offset, strides)
        panels = weight.derived[backend, types, *fixed] = _native.pack_matrix(backend, types, matrix)
        if release and matrix.size == weight.array.size and (matrix.flags.c_contiguous or matrix.flags.f_contiguous):
            unpack = functools.partial(_native.unpack_matrix, backend, types, panels)
            weight.release(functools.partial(_restored, unpack, weight.shape, weight.dtype, shape, strides))
    return panels


def _restored(
    unpack: Callable[[NDArray], None], whole: tuple[int, ...], dtype: DType, shape: Any, strides: Any
) -> NDArray:
    """The weight's own array, of which the packed matrix is a view with that shape and those strides."""
    array = np.empty(whole, dtype)
    unpack(np.ndarray(shape, dtype, array, 0, strides))
    return array
