"""Merges `NonZero`s of one mask. PyTorch writes one for each use of the mask, and each would end a part."""

from __future__ import annotations

from xruntime.onnx.model import OnnxGraph


def without_repeated_searches(graph: OnnxGraph) -> OnnxGraph:
    """The nodes must be in topological order, and stay so."""
    found: dict[str, str] = {}  # by the mask
    nodes = list(graph.nodes)
    for index, node in enumerate(nodes):
        if node.op_type == "NonZero" and len(node.inputs) == len(node.outputs) == 1:
            first = found.setdefault(node.inputs[0], node.outputs[0])
            if first != node.outputs[0]:
                nodes[index] = node._replace(op_type="Identity", inputs=[first])
    return graph._replace(nodes=nodes)
