"""Names for the tensors that the loader adds to a graph."""

from __future__ import annotations

from xruntime.onnx.model import OnnxGraph


def tensor_names(graph: OnnxGraph) -> set[str]:
    """Those of the graph, and of the graphs within it."""
    names = {*graph.initializers, *[info.name for info in (*graph.inputs, *graph.outputs)]}
    for node in graph.nodes:
        names.update(node.inputs, node.outputs, *map(tensor_names, node.graphs.values()))
    return names


def new_name(name: str, names: set[str]) -> str:
    while name in names:
        name += "_"
    names.add(name)
    return name
