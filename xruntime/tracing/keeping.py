"""`keep=` on a compiled function: intermediates come back beside its result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from xruntime.graph.definition import Replay
from xruntime.graph.names import add_output, find_tensor
from xruntime.tracing.results import Builder


def keep_in(replay: Replay, names: Sequence[str], result: str | Builder) -> Builder:
    """Adds outputs to the replay. Gives what makes `(result, {name: array})` of them."""
    recorded = replay.definition
    count = len(recorded.outputs)
    replay.definition = replace(recorded, outputs=dict(recorded.outputs))
    for name in names:
        add_output(replay.definition, name, find_tensor(recorded, name))

    def build(outputs: Sequence[Any], registers: Sequence[Any]) -> Any:
        own, kept = outputs[:count], dict(zip(names, outputs[count:], strict=True))
        if isinstance(result, str):
            return own[0] if result == "array" else own, kept
        return result(own, registers), kept

    return build
