"""Constant matrices in the form that a matmul kernel reads, packed once and held once. Only C++ knows that form."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xruntime import _native
from xruntime.graph.dtypes import DType, NDArray
from xruntime.graph.sizes import key
from xruntime.graph.value import size_of
from xruntime.primitives.step import Transform
from xruntime.program.layout import Layout
from xruntime.program.records import MatMulTypes


def nbytes(b: Layout) -> int:
    assert b.storage.weight is not None
    return math.prod(_as_stack(b).shape) * b.storage.weight.dtype.itemsize


class _Stack(NamedTuple):
    """A view of a weight as matrices, one after another."""

    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def of(self, array: NDArray) -> NDArray:
        return np.ndarray(self.shape, array.dtype, array, self.offset, self.strides)


def _as_stack(b: Layout) -> _Stack:
    """Leading axes along which `b` stays the same count as one matrix."""
    is_stacked = len(b.shape) == 3 and key(b.strides[0]) != 0 and key(b.shape[0]) != 1
    count, stride = (b.shape[0], b.strides[0]) if is_stacked else (1, 0)
    shape, strides = (tuple(map(size_of, dims)) for dims in ((count, *b.shape[-2:]), (stride, *b.strides[-2:])))
    return _Stack(size_of(b.offset), shape, strides)


def packed(backend: _native.Backend, types: MatMulTypes, b: Layout, *, release: bool) -> NDArray:
    """With `release`, a weight that is packed in full gives up its own array."""
    weight, stack = b.storage.weight, _as_stack(b)
    assert weight is not None
    panels = weight.derived.get((backend, types, stack))
    if panels is None:
        matrices = stack.of(weight.array)
        panels = weight.derived[backend, types, stack] = _native.pack_matrices(backend, types, matrices)
        by_stride = matrices.transpose(np.argsort(matrices.strides)[::-1])
        if release and matrices.size == weight.array.size and by_stride.flags.c_contiguous:
            unpack = functools.partial(_native.unpack_matrices, backend, types, panels)
            weight.release(functools.partial(_restored, unpack, weight.shape, weight.dtype, stack))
    return panels


def packed_from(backend: _native.Backend, types: MatMulTypes, b: Layout, transform: Transform) -> NDArray | None:
    weight, stack = b.storage.weight, _as_stack(b)
    assert weight is not None
    name = backend, types, stack, transform
    if name not in weight.derived:
        matrices = transform(stack.of(weight.peek()))
        weight.derived[name] = None if matrices is None else _native.pack_matrices(backend, types, matrices)
    return weight.derived[name]


def _restored(unpack: Callable[[NDArray], None], shape: tuple[int, ...], dtype: DType, stack: _Stack) -> NDArray:
    array = np.empty(shape, dtype)
    unpack(stack.of(array))
    return array
