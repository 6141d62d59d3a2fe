"""`nan_check`: a variant in which every float input and result is searched for NaN."""

from __future__ import annotations

import numpy as np

from xruntime.errors import NaNError
from xruntime.graph.definition import Replay
from xruntime.graph.node import Node, Slot
from xruntime.graph.value import ValueOf
from xruntime.primitives.maps import elementwise
from xruntime.primitives.reductions import first_true


def run_with_nan_checks(replay: Replay) -> None:
    for slot in replay.definition.inputs:
        _watch(replay, slot, f"input {slot}", None)

    def watch_results(node: Node) -> None:
        for slot in node.outputs:
            _watch(replay, slot, "its result", node)

    replay.run(watch_results)


def _watch(replay: Replay, slot: Slot, name: str, origin: Node | None) -> None:
    value = replay.values[slot]
    if value.dtype.kind != "f":
        return
    shape = value.shape

    def error(place: int, value_of: ValueOf) -> Exception:
        index = np.unravel_index(place, [value_of(dim) for dim in shape])
        return NaNError(f"NaN in {name} at index {tuple(map(int, index))}")

    replay.checks.append(first_true(elementwise("isnan", value), error))
    replay.checks[-1].origin = origin
