"""Finds the outputs of a stream that only add to their inputs, as a cache of keys does.

A call makes such an output in the memory of its input (`native/python/room.h`), so the program writes only what is
new. The input itself stays as it was, and needs none of the care that `in_place.py` takes.
"""

from __future__ import annotations

import dataclasses

from xruntime.compiler.rewriting import Graph
from xruntime.graph.value import Value, inheriting_origin
from xruntime.primitives.movement import Assemble, whole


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
    return {
        value: source
        for output, source in graph.state.items()
        if (value := graph.outputs[output]) is bound[output]
        and isinstance(value, Assemble)
        and value.operands[0] is graph.inputs[source]
        and (len(value.operands) == 1 or value.joined_axis is not None)
    }
