"""Constant matrices in the panels that the matmul kernel reads, packed once and held once."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from xruntime import _native
from xruntime.graph.dtypes import NDArray
from xruntime.graph.sizes import keys, product
from xruntime.program.layout import Layout


def nbytes(b: Layout) -> int:
    assert b.storage.weight is not None
    return int(product(b.shape[-2:])) * b.storage.weight.dtype.itemsize


def packed(backend: _native.Backend, b: Layout, *, release: bool) -> NDArray:
    """With `release`, a weight that the panels hold in full gives up its own array."""
    weight = b.storage.weight
    assert weight is not None
    fixed: Any = keys((b.offset, *b.shape[-2:], *b.strides[-2:]))
    offset, shape, strides = fixed[0], fixed[1:3], fixed[3:]
    panels = weight.derived.get((backend, *fixed))
    if panels is None:
        matrix = np.ndarray(shape, weight.dtype, weight.array, offset, strides)
        panels = weight.derived[backend, *fixed] = backend.pack(matrix)
        if release and matrix.size == weight.array.size and (matrix.flags.c_contiguous or matrix.flags.f_contiguous):
            order = "C" if matrix.flags.c_contiguous else "F"
            weight.release(functools.partial(_unpack, backend, panels, shape, order, weight.shape))
    return panels


def _unpack(backend: _native.Backend, panels: NDArray, shape: Any, order: Any, whole: tuple[int, ...]) -> NDArray:
    (depth, cols), width = shape, backend.panel_bytes // panels.itemsize
    matrix = np.empty(shape, panels.dtype, order)
    for first in range(0, cols, width):
        panel = panels[first * depth : (first + width) * depth].reshape(depth, -1)
        matrix[:, first : first + width] = panel[:, : cols - first]
    return matrix.ravel(order).reshape(whole)
