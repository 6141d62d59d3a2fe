"""Constant matrices in the form that a matmul kernel reads, packed once and held once. Only C++ knows that form."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xruntime import _native
from xruntime._native import Encoding
from xruntime.graph.dtypes import FLOAT16, FLOAT32, UINT16, DType, NDArray
from xruntime.graph.sizes import key
from xruntime.graph.value import size_of
from xruntime.primitives.narrow_matmul import FEWEST_NARROW_COLUMNS
from xruntime.primitives.quantization import from_bfloat16_bits
from xruntime.primitives.step import Transform
from xruntime.program.layout import Layout
from xruntime.program.records import KERNEL_DTYPE, MatMulTypes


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


def packed(
    backend: _native.Backend, types: MatMulTypes, b: Layout, *, may_narrow: bool, may_round: bool, release: bool
) -> tuple[NDArray, MatMulTypes]:
    """The panels, and the types of their kernel.

    With `may_round`, a kernel for bfloat16 weights may round its other operand too. With `release`, a weight that is
    packed in full gives up its array.
    """
    weight, stack = b.storage.weight, _as_stack(b)
    assert weight is not None
    name = backend, types, stack, may_narrow, may_round
    if name not in weight.derived:
        array = weight.array
        if may_narrow and weight.dtype is FLOAT32 and stack.shape[-1] >= FEWEST_NARROW_COLUMNS:
            array, types, stack = _narrowed(backend, array, types, stack)
        if may_round and types.encoding is Encoding.exact_bfloat16:
            types = types._replace(encoding=Encoding.bfloat16)
        matrices = stack.of(array)
        panels = _native.pack_matrices(backend, types, matrices)
        weight.derived[name] = panels, types
        by_stride = matrices.transpose(np.argsort(matrices.strides)[::-1])
        if release and matrices.size == array.size and by_stride.flags.c_contiguous:
            unpack = functools.partial(_native.unpack_matrices, backend, types, panels)
            weight.release(functools.partial(_restored, unpack, weight.shape, array.dtype, weight.dtype, stack))
    found: tuple[NDArray, MatMulTypes] = weight.derived[name]
    return found


def _narrowed(
    backend: _native.Backend, array: NDArray, types: MatMulTypes, stack: _Stack
) -> tuple[NDArray, MatMulTypes, _Stack]:
    """Many models are trained in 16 bits and saved in 32. Their products are the same with half the memory."""
    bits = np.empty(array.shape, UINT16)
    for dtype, encoding in (UINT16, Encoding.exact_bfloat16), (FLOAT16, Encoding.plain):
        if _native.narrow_without_loss(backend, array, bits, dtype is FLOAT16):
            halved = _Stack(stack.offset // 2, stack.shape, tuple([stride // 2 for stride in stack.strides]))
            return bits.view(dtype), types._replace(b=KERNEL_DTYPE[dtype], encoding=encoding), halved
    return array, types, stack


def packed_from(backend: _native.Backend, types: MatMulTypes, b: Layout, transform: Transform) -> NDArray | None:
    weight, stack = b.storage.weight, _as_stack(b)
    assert weight is not None
    name = backend, types, stack, transform
    if name not in weight.derived:
        matrices = transform(stack.of(weight.peek()))
        weight.derived[name] = None if matrices is None else _native.pack_matrices(backend, types, matrices)
    return weight.derived[name]


def _restored(
    unpack: Callable[[NDArray], None], shape: tuple[int, ...], held: DType, dtype: DType, stack: _Stack
) -> NDArray:
    array = np.empty(shape, held)
    unpack(stack.of(array))
    return from_bfloat16_bits(array) if held is UINT16 and dtype is FLOAT32 else array.astype(dtype, copy=False)
