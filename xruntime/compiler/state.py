"""Finds the outputs of a stream that only add to their inputs, as a cache of keys does.

A call makes such an output in the memory of its input (`native/python/room.h`), so the program writes only what is
new. The input itself stays as it was, and needs none of the care that `in_place.py` takes. Only in a ragged batch
does a short sequence's new row replace its padding, and then nothing else may read that input.
"""

from __future__ import annotations

import dataclasses
from collections import Counter

from xruntime.compiler.rewriting import Graph, count_readers
from xruntime.graph.value import Value, in_order, inheriting_origin
from xruntime.primitives.heads import Heads
from xruntime.primitives.movement import Assemble, whole
from xruntime.primitives.step import Result


def assemble_unchanged_state(graph: Graph) -> Graph:
    """An output that is its own input is a concatenation of one piece."""
    outputs = list(graph.outputs)
    for output, source in graph.state.items():
        if (value := outputs[output]) is graph.inputs[source]:
            with inheriting_origin(value):
                outputs[output] = Assemble(value.shape, [(value, whole(value.shape))])
    return dataclasses.replace(graph, outputs=outputs)


def find_extensions(graph: Graph, bound: list[Value]) -> dict[Value, int]:
    """Each such output, and the position of its input. `bound` has the values that are written to the outputs."""
    if not graph.state:
        return {}
    readers = count_readers(in_order(bound + graph.checks), bound)
    return {
        value: source
        for output, source in graph.state.items()
        if (value := graph.outputs[output]) is bound[output] and _extends(value, graph.inputs[source], readers)
    }


def _extends(value: Value, past: Value, readers: Counter[Value]) -> bool:
    if isinstance(value, Assemble):
        return value.operands[0] is past and (len(value.operands) == 1 or value.joined_axis is not None)
    step, index = (value.operands[0], value.index) if isinstance(value, Result) else (value, 0)
    if not isinstance(step, Heads):
        return False
    part = step.parts[index]
    return part.past is past and (part.starts is None or readers[past] == 1)
