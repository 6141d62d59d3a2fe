"""`nan_check`: a variant in which every float input and result is searched for NaN."""

from __future__ import annotations

from xruntime.errors import NaNError
from xruntime.graph.definition import Replay
from xruntime.graph.dtypes import FLOATS
from xruntime.graph.node import Node, Slot
from xruntime.primitives.checks import Check
from xruntime.primitives.maps import elementwise
from xruntime.program.faults import Fault


def run_with_nan_checks(replay: Replay) -> None:
    for slot in replay.given:
        _watch(replay, slot, f"input {slot}", None)

    def watch_results(node: Node) -> None:
        for slot in node.outputs:
            _watch(replay, slot, "its result", node)

    replay.run(watch_results)


def _watch(replay: Replay, slot: Slot, name: str, origin: Node | None) -> None:
    value = replay.values[slot]
    if value.dtype not in FLOATS:
        return
    fault = Fault(NaNError, "NaN in {subject} at index {index}", name, value.shape)
    replay.checks.append(Check(elementwise("isnan", value), fault))
    replay.checks[-1].origin = origin
