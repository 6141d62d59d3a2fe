"""Sizes and arrays for inputs that nobody has given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from xruntime.graph.dtypes import FLOATS, NDArray
from xruntime.graph.node import Slot

BATCH, LENGTH = 2, 32  # not 1, which may get a plan of its own


def open_axes(inputs: Sequence[Slot]) -> dict[str, int]:
    """A sample size for each label of an axis that is not fixed."""
    sizes: dict[str, int] = {}
    for slot in inputs:
        for axis, label in enumerate(axis_labels(slot)):
            if isinstance(label, str):
                for term in _terms(label):
                    if not term.isdecimal():
                        sizes.setdefault(term, BATCH if axis == 0 and len(slot.shape) > 1 else LENGTH)
    return sizes


def axis_labels(slot: Slot) -> list[int | str]:
    """Open axes without a label are taken to agree with those at the same position in other inputs."""
    return [f"axis{axis}" if size is None else size for axis, size in enumerate(slot.labelled_shape)]


def shape_with(slot: Slot, sizes: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(
        label if isinstance(label, int) else sum(int(t) if t.isdecimal() else sizes[t] for t in _terms(label))
        for label in axis_labels(slot)
    )


def sample_array(slot: Slot, shape: Sequence[int]) -> NDArray:
    """Floats are random, masks let everything through, and other integers are 0, which is a valid index."""
    assert slot.dtype is not None
    if slot.dtype.kind == "b" or "mask" in str(slot.name).lower():
        return np.ones(shape, slot.dtype)
    if slot.dtype in FLOATS:
        return np.asarray(np.random.default_rng(0).random(tuple(shape), np.float32), slot.dtype)
    return np.zeros(shape, slot.dtype)


def _terms(label: str) -> list[str]:
    """Exporters label a decoder's mask "past + new"."""
    return [term.strip() for term in label.split("+")]
