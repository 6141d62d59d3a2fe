"""What `--shape` means: the shapes of the inputs that no file gives."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence

from xruntime.cli.failures import UsageError
from xruntime.graph.node import Slot
from xruntime.insight.samples import BATCH, axis_labels, decoder_mask, is_cache, open_axes, sample_shapes

Shape = tuple[int, ...]
_Choice = dict[str | Slot, int | Shape]  # a size for a label, or a whole shape for an input

_SIZES = re.compile(r"([0-9]+)(?:\.\.([0-9]+))?")
_BATCHES, _LENGTHS = [1, 8], [8, 32, 128]
_MOST_CASES = 10_000


def shape_cases(
    inputs: Sequence[Slot],
    options: Sequence[str],
    given: Mapping[Slot, Shape],
    *,
    sweep: bool,
    known: Mapping[str, int],
) -> list[list[Shape]]:
    """Every combination that the options ask for. With `sweep` and no options, a few sizes for each open axis.

    `known` has the sizes of the labels that the graph itself fixes.
    """
    labels = open_axes(inputs)
    # ONNX Runtime's GroupQueryAttention takes several tokens after a past only for one sequence.
    is_decoder = any(map(is_cache, inputs))
    groups: dict[str, list[_Choice]] = {}
    for option in options:
        name, _, value = option.rpartition("=")
        groups.setdefault(name, []).extend(_choices(inputs, labels, name, value))
    if sweep and not options and not given:
        batches, lengths = [
            [label for label in labels if (labels[label] == BATCH) is kind and label not in known]
            for kind in (True, False)
        ]
        if mask := decoder_mask(inputs):  # its length follows from the others
            taken = {label for slot in inputs if slot is not mask for label in axis_labels(slot)}
            lengths = [label for label in lengths if label in taken or label not in axis_labels(mask)]
        for names, sizes in ((batches, [1] if is_decoder else _BATCHES), (lengths, _LENGTHS)):
            if names:
                groups[names[0]] = [dict.fromkeys(names, size) for size in sizes]
    cases = list(itertools.islice(itertools.product(*groups.values()), _MOST_CASES + 1))
    if len(cases) > _MOST_CASES:
        raise UsageError(f"--shape asks for more than {_MOST_CASES:,} combinations")
    fixed: _Choice = {slot: given[slot] for slot in inputs if slot in given}
    chosen = [{key: value for choice in (*case, fixed) for key, value in choice.items()} for case in cases]
    if is_decoder:
        labels = {label: 1 if size == BATCH else size for label, size in labels.items()}
    return [_resolve(inputs, {**labels, **known}, choice) for choice in chosen]


def _choices(inputs: Sequence[Slot], labels: Mapping[str, int], name: str, value: str) -> list[_Choice]:
    slots = [slot for slot in inputs if slot.name == name]
    if name in labels and not slots:
        return [{name: size} for part in value.split(",") for size in _sizes(part)]
    if name and not slots:
        known = f"the inputs are {[slot.name for slot in inputs]}, and the open axes are {list(labels)}"
        raise UsageError(f"--shape names {name!r}, but {known}")
    axes = [_sizes(part) for part in re.split("[x,]", value.strip("[](), "))]
    mask = decoder_mask(inputs)
    slots = slots or [slot for slot in inputs if _fits(slot, axes) and slot is not mask]
    if not slots:
        declared = ", ".join(f"{slot} {slot.labelled_shape}" for slot in inputs)
        raise UsageError(f"--shape {value} fits none of the inputs: {declared}")
    shapes = itertools.islice(itertools.product(*axes), _MOST_CASES + 1)
    return [dict.fromkeys(slots, shape) for shape in shapes]


def _sizes(text: str) -> list[int]:
    """One size; or for "8..100", the doublings 8, 16, 32, 64, and 100."""
    match = _SIZES.fullmatch(text.strip())
    if not match or int(match[1]) > int(match[2] or match[1]):
        raise UsageError(f"{text!r} in --shape is not a size or a range; write 2x128, NAME=2x128 or AXIS=8..512")
    size, last = int(match[1]), int(match[2] or match[1])
    sizes = []
    while size < last:
        sizes.append(size)
        size = 2 * size or 1
    return [*sizes, last]


def _fits(slot: Slot, axes: list[list[int]]) -> bool:
    if not slot.pinned:
        return True
    pairs = zip(slot.shape, axes, strict=False)
    return len(axes) == len(slot.shape) and all(sizes == [pin] for pin, sizes in pairs if isinstance(pin, int))


def _resolve(inputs: Sequence[Slot], defaults: Mapping[str, int], choice: _Choice) -> list[Shape]:
    """An input's shape also sets the axes of the same label in other inputs."""
    sizes: dict[str, int] = dict(defaults)
    shapes = {slot: shape for slot, shape in choice.items() if isinstance(slot, Slot) and isinstance(shape, tuple)}
    for slot, shape in shapes.items():
        sizes.update((label, n) for label, n in zip(axis_labels(slot), shape, strict=False) if isinstance(label, str))
    sizes.update((label, size) for label, size in choice.items() if isinstance(label, str) and isinstance(size, int))
    return sample_shapes(inputs, sizes, shapes, [label for label in choice if isinstance(label, str)])
