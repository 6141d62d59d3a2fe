"""Finishes a call of a graph in parts, and writes its results to `out=`."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from xruntime.calls.externals import Externals
from xruntime.errors import UnsupportedError
from xruntime.flow.parts import Stop
from xruntime.graph.dtypes import OBJECT, NDArray
from xruntime.graph.node import MAPS_OF_LABELS, STRING_LABELS, Slot


class Finishing(Externals):
    def _continuation(self, stop: Stop) -> Callable[[list[NDArray], Any], Any]:
        runtime = weakref.proxy(self)
        return lambda pool, out: runtime._finish(stop, pool, out)

    def _finish(self, stop: Stop, pool: list[NDArray], out: Any) -> Any:
        """The rest of a call whose first part has run."""
        targets = [None] * len(self._definition.outputs) if out is None else out
        targets = list(targets) if isinstance(targets, (tuple, list)) else [targets]
        if len(targets) != len(self._definition.outputs):
            self._refuse_arguments(tuple(self._definition.inputs), {})
        results = stop.finish(pool)
        objects = {
            place: _returned(name, slot, results[place], targets[place])
            for place, (name, slot) in enumerate(self._definition.outputs.items())
            if results[place].dtype is OBJECT
        }
        if out is not None:
            results = self._written(results, targets)
        for place, returned in objects.items():
            results[place] = returned
        return results[0] if len(results) == 1 else tuple(results)

    def _written(self, results: list[NDArray], targets: list[Any]) -> list[NDArray]:
        """Copies each result that has a target, once all of them are seen to fit."""
        arrays = list(results)
        for place, (result, target) in enumerate(zip(results, targets, strict=True)):
            if target is not None:
                index = len(self._definition.inputs) + place
                arrays[place] = self._accept(index, target, result.dtype)
                if arrays[place].shape != result.shape:
                    self._refuse_binding(index, arrays[place].shape, result.shape)
        for array, result in zip(arrays, results, strict=True):
            np.copyto(array, result)
        return arrays


def _returned(name: str, slot: Slot, objects: NDArray, target: Any) -> Any:
    """A classifier's labels stay an array, and its maps become a list."""
    if slot.made_by not in (STRING_LABELS, MAPS_OF_LABELS):
        raise UnsupportedError(f"output {name!r} is a sequence or an optional, and only tensors can be returned")
    if target is not None:
        raise UnsupportedError(f"output {name!r} holds Python objects, so no array can be bound to it")
    return objects.tolist() if slot.made_by == MAPS_OF_LABELS else objects
