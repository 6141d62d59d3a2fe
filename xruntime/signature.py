"""A graph's inputs and outputs, as far as they are known before any call."""

from __future__ import annotations

import contextlib

from xruntime.errors import Error
from xruntime.graph.definition import Definition, TensorInfo
from xruntime.graph.node import Slot
from xruntime.graph.scope import Scope
from xruntime.graph.sizes import Dim, SizeTable, key
from xruntime.graph.value import Input


def describe_inputs(definition: Definition) -> list[TensorInfo]:
    return [
        TensorInfo(str(slot.name), slot.dtype, tuple(slot.labelled_shape) if slot.pinned else None)
        for slot in definition.inputs
    ]


def describe_outputs(definition: Definition) -> list[TensorInfo]:
    """What the file declares, and where that leaves gaps, what the rules give for symbolic sizes."""
    declared = [definition.declared.get(name, TensorInfo(name, None, None)) for name in definition.outputs]
    if all(info.dtype is not None and info.shape is not None and None not in info.shape for info in declared):
        return declared
    inferred = _inferred(definition)
    return [
        _merged(info, inferred[slot]) if slot in inferred else info
        for info, slot in zip(declared, definition.outputs.values(), strict=True)
    ]


def _inferred(definition: Definition) -> dict[Slot, TensorInfo]:
    scope = Scope(SizeTable(), {}, definition.all_sources())
    labelled: dict[str, Dim] = {}
    of_any_rank = {slot for slot in definition.inputs if not slot.pinned}
    for index, slot in enumerate(definition.inputs):
        shape: list[Dim] = []
        for axis, size in enumerate(slot.labelled_shape):
            dim = size if slot.pinned and isinstance(size, int) else scope.table.leaf("dim", index, axis)
            shape.append(labelled.setdefault(size, dim) if isinstance(size, str) else dim)
        assert slot.dtype is not None
        scope.values[slot] = Input(index, tuple(shape), slot.dtype, scope.table, lambda index: None)
    for node in definition.nodes:
        with contextlib.suppress(Error):  # a call will report it
            scope.run_known([node])
        if not of_any_rank.isdisjoint(node.reads):
            of_any_rank.update(node.outputs)
    labels: dict[object, str] = {key(dim): label for label, dim in labelled.items()}

    def describe(slot: Slot) -> TensorInfo:
        value = scope.bind(slot)
        sizes = [size if isinstance(size, int) else labels.get(size) for size in map(key, value.shape)]
        return TensorInfo("", value.dtype, None if slot in of_any_rank else tuple(sizes))

    return {slot: describe(slot) for slot in definition.outputs.values() if slot.weight or slot in scope.values}


def _merged(declared: TensorInfo, inferred: TensorInfo) -> TensorInfo:
    shape = inferred.shape if declared.shape is None else declared.shape
    if shape and inferred.shape and len(shape) == len(inferred.shape):
        shape = tuple([found if size is None else size for size, found in zip(shape, inferred.shape, strict=True)])
    return TensorInfo(declared.name, inferred.dtype if declared.dtype is None else declared.dtype, shape)
