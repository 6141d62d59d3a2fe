"""Sizes and arrays for inputs that nobody has given."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from xruntime.graph.dtypes import FLOATS, NDArray
from xruntime.graph.node import Slot

BATCH, LENGTH = 2, 32  # not 1, which may get a plan of its own
Shape = tuple[int, ...]
_TOKENS = ("input_ids", "inputs_embeds")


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


def sample_shapes(
    inputs: Sequence[Slot], sizes: Mapping[str, int], given: Mapping[Slot, Shape], chosen: Collection[str]
) -> list[Shape]:
    """`sizes` has every label. Those that are not `chosen` yield to what a decoder needs."""
    shapes = {slot: given[slot] if slot in given else _shape_with(slot, sizes) for slot in inputs}
    tokens = next((slot for slot in inputs if slot.name in _TOKENS and len(shapes[slot]) >= 2), None)
    caches = [slot for slot in inputs if is_cache(slot) and len(shapes[slot]) > 2]
    if tokens is None or not caches:
        return list(shapes.values())

    def is_set(slot: Slot, axis: int) -> bool:
        label = axis_labels(slot)[axis]
        return slot in given or isinstance(label, int) or label in chosen

    def suggest(slot: Slot, axis: int, size: int) -> None:
        if len(shapes[slot]) >= 2 and not is_set(slot, axis):
            shape = list(shapes[slot])
            shape[axis] = size
            shapes[slot] = tuple(shape)

    mask, (batch, new) = decoder_mask(inputs), shapes[tokens][:2]
    past = next((shapes[slot][-2] for slot in caches if is_set(slot, -2)), None)
    if past is None:
        is_told = mask is not None and is_set(mask, -1) and len(shapes[mask]) == 2
        past = max(shapes[mask][-1] - new, 0) if mask and is_told else shapes[caches[0]][-2]
    for slot in inputs:
        if slot in caches:
            suggest(slot, -2, past)
        elif slot is mask or slot.name == "position_ids":
            suggest(slot, -1, past + new if slot is mask else new)
        else:
            continue
        suggest(slot, 0, batch)
    return list(shapes.values())


def decoder_mask(inputs: Sequence[Slot]) -> Slot | None:
    """It spans the past tokens and the new ones, whatever its labels say."""
    masks = [slot for slot in inputs if slot.name == "attention_mask" and len(slot.shape) == 2]
    return masks[0] if masks and any(map(is_cache, inputs)) else None


def is_cache(slot: Slot) -> bool:
    return str(slot.name).startswith("past_key_values") and ".encoder." not in str(slot.name)


def _shape_with(slot: Slot, sizes: Mapping[str, int]) -> Shape:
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
